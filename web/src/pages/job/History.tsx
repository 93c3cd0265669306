// CPU and memory over time. The server keeps only the latest sample, so the page gathers them.

import { useEffect } from "preact/hooks";
import { connection } from "../../api/live";
import { clock, measure, size } from "../../lib/format";
import { addSample, busyCpus, type Sample } from "../../lib/series";
import { Store } from "../../lib/store";
import { Chart } from "../../ui/Chart";
import { Card } from "../../ui/display";
import { useStore } from "../../ui/hooks";
import type { JobView } from "./context";

const MAX_HISTORIES = 16;
// An idle job's samples do not change, so no event comes; after this long that is taken as news.
const QUIET_MS = 2500;

const histories = new Map<string, Store<Sample[]>>();

function historyOf(id: string): Store<Sample[]> {
  const history = histories.get(id) ?? new Store<Sample[]>([]);
  histories.set(id, history);
  if (histories.size > MAX_HISTORIES) histories.delete(histories.keys().next().value ?? "");
  return history;
}

export function useUsageRecorder({ job, id }: JobView): void {
  useEffect(() => {
    const { state, cpu_time: cpuTime, mem_bytes: memBytes } = job;
    if (state !== "running" || job.unreachable || !memBytes) return undefined;
    const record = () => {
      if (document.hidden || connection.value !== "live") return;
      const history = historyOf(id);
      const sample = { time: Date.now() / 1000, cpuTime: cpuTime ?? 0, memBytes };
      history.set(addSample(history.value, sample));
    };
    record();
    const timer = setInterval(record, QUIET_MS);
    return () => clearInterval(timer);
  }, [job, id]);
}

const cpuLabel = (value: number) => measure(value, 3);

export function History({ job, id }: JobView) {
  const samples = useStore(historyOf(id));
  const running = job.state === "running";
  if (samples.length < (running ? 1 : 5)) return null;
  const times = samples.map((sample) => sample.time);
  const busy = busyCpus(samples);
  const aside = (now?: string) => (
    <span class="row">
      <span class="small muted">watched since {clock(times[0] ?? 0)}</span>
      {running && now && <b>{now}</b>}
    </span>
  );

  return (
    <div class="halves">
      <Card title="CPUs busy" aside={aside(busy.at(-1)?.toFixed(2))}>
        <Chart
          label="Busy CPUs since this page was opened"
          series={[{ label: "CPUs", colour: 0 }]}
          gauge={{ top: job.resources.cpus }}
          format={cpuLabel}
          data={[times, busy]}
        />
      </Card>
      <Card title="Memory in use" aside={aside(size(job.mem_bytes))}>
        <Chart
          label="Memory since this page was opened"
          series={[{ label: "Memory", colour: 2 }]}
          gauge={{ top: 0, binary: true }}
          format={size}
          data={[times, samples.map((sample) => sample.memBytes)]}
        />
      </Card>
    </div>
  );
}

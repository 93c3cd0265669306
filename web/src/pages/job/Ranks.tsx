import { useState } from "preact/hooks";
import { get, jobUrl } from "../../api/client";
import { isTrusted } from "../../api/me";
import { useResource } from "../../api/resource";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { UNKNOWN, count, duration, size } from "../../lib/format";
import { Button } from "../../ui/controls";
import { Card } from "../../ui/display";
import { Empty, Loaded, Notice, ProblemNotice } from "../../ui/feedback";
import { useAction } from "../../ui/hooks";
import { Activity } from "./Activity";
import { about, type JobView } from "./context";

const MAX_LISTED_RANKS = 1024;

export function Ranks(view: JobView) {
  const traced = view.job.trace && view.job.started_at !== null;
  if (view.job.state !== "running") {
    if (traced) return <Activity {...view} />;
    return (
      <div class="card">
        <Empty icon="host" title="No ranks are running">
          <p>While a job runs, this shows each of its processes and where in the code it is.</p>
        </Empty>
      </div>
    );
  }
  return (
    <div class="stack">
      {traced && <Activity {...view} />}
      <RankTable {...view} />
      {isTrusted() && <Stacks {...view} />}
    </div>
  );
}

function RankTable({ job, id }: JobView) {
  const usage = useResource(jobUrl(id, "usage"), types.usage, { staleOn: about(job), gapMs: 1000 });
  return (
    <div class="card scroller">
      <Loaded resource={usage}>
        {({ ranks }) => (
          <>
            <table class="table" aria-label="Ranks">
              <thead>
                <tr>
                  <th>Rank</th>
                  <th>Host</th>
                  <th>PID</th>
                  <th>Bound to CPUs</th>
                  <th class="number">CPU time</th>
                  <th class="number">Memory</th>
                </tr>
              </thead>
              <tbody>
                {ranks.slice(0, MAX_LISTED_RANKS).map((rank) => (
                  <tr key={`${rank.host} ${rank.pid}`}>
                    <td>
                      <b>{rank.rank}</b>
                      {rank.step > 0 && <span class="muted"> of step {rank.step}</span>}
                    </td>
                    <td>{printable(rank.host)}</td>
                    <td class="mono">{rank.pid}</td>
                    <td class="mono">{rank.cpus || UNKNOWN}</td>
                    <td class="number">{duration(rank.cpu_time)}</td>
                    <td class="number">{size(rank.mem_bytes)}</td>
                  </tr>
                ))}
              </tbody>
            </table>
            {ranks.length > MAX_LISTED_RANKS && (
              <p class="footnote">And {count(ranks.length - MAX_LISTED_RANKS)} more.</p>
            )}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Stacks({ id }: JobView) {
  const [stack, setStack] = useState<types.Stack | null>(null);
  const action = useAction();
  const capture = () => action.run(() => get(jobUrl(id, "stack"), types.stack).then(setStack));
  return (
    <Card
      title="Stacks"
      aside={
        <Button icon="search" aria-busy={action.busy} onClick={capture}>
          Capture stacks
        </Button>
      }
    >
      <ProblemNotice problem={action.problem} />
      <p class="muted">
        {stack
          ? `Read by ${stack.tool}. Ranks with equal stacks are shown once.`
          : "See where each rank is, as when a job seems stuck. This pauses each for a moment."}
      </p>
      {stack?.groups.map(({ step, ranks, frames, error }) => (
        <div key={`${step} ${ranks}`}>
          <h3>
            {/^\d+$/.test(ranks) ? "Rank" : "Ranks"} {ranks}
            {step > 0 && ` of step ${step}`}
          </h3>
          {error && <Notice tone="warning" title={error} />}
          {frames.length > 0 && (
            <pre class="snippet frames">{frames.map(printable).join("\n")}</pre>
          )}
        </div>
      ))}
    </Card>
  );
}

// Changes what is collected from the hosts, and how often.

import { useState } from "preact/hooks";
import { send } from "../../api/client";
import { useResource } from "../../api/resource";
import { monitor, type Monitor } from "../../api/timeline";
import { printable } from "../../lib/bytes";
import { size } from "../../lib/format";
import { Problem } from "../../lib/problem";
import { toggle } from "../../lib/timeline/view";
import { Checkbox, Field } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Loaded, Notice, announce } from "../../ui/feedback";

const TITLE = "What is collected from hosts";

export function CollectDialog({ onClose }: { onClose: () => void }) {
  const resource = useResource("/monitor", monitor);
  if (resource.phase === "ready") return <Form now={resource.value} onClose={onClose} />;
  return (
    <Dialog title={TITLE} onClose={onClose}>
      <Loaded resource={resource}>{() => null}</Loaded>
    </Dialog>
  );
}

function Form({ now, onClose }: { now: Monitor; onClose: () => void }) {
  const { settings, choices, timeline, troubles } = now;
  const [interval, setIntervalText] = useState(String(settings.interval));
  const [collect, setCollect] = useState(settings.collect);
  const [probes, setProbes] = useState(settings.probes);
  const [pcp, setPcp] = useState(settings.pcp.join(" "));
  const [filters, setFilters] = useState(settings.filters.join("\n"));

  const save = async () => {
    if (!(Number(interval) > 0)) throw new Problem(`'${interval}' is not a number of seconds`);
    const wanted = {
      interval: Number(interval),
      collect,
      probes,
      pcp: pcp.split(/[\s,]+/).filter(Boolean),
      filters: filters.split("\n").flatMap((line) => line.trim() || []),
    };
    // What is not named goes on following cox.ini.
    const changed = Object.entries(wanted).filter(
      ([name, value]) => String(value) !== String(settings[name as keyof typeof wanted]),
    );
    await send("PATCH", "/monitor", Object.fromEntries(changed), monitor);
    announce("Changed what is collected");
  };
  const boxes = (all: Monitor["choices"]["collect"], chosen: string[], set: typeof setCollect) =>
    all.map(({ name, about }) => (
      <Checkbox
        key={name}
        label={printable(name)}
        help={printable(about)}
        value={chosen.includes(name)}
        onChange={() => set(toggle(chosen, name))}
      />
    ));

  return (
    <FormDialog title={TITLE} confirm="Save" onConfirm={save} onClose={onClose}>
      {timeline.trouble && <Notice tone="error" title={timeline.trouble} />}
      {troubles.map(({ hosts, source, message }) => (
        <Notice key={hosts + source} tone="warning" title={`on ${hosts}, ${source}: ${message}`} />
      ))}
      <Field
        label="Seconds between samples"
        help={`The history takes ${size(timeline.bytes)}, and is thinned to stay within ${size(settings.budget_bytes)}`}
        value={interval}
        onChange={setIntervalText}
      />
      <div class="fields two">
        {boxes(choices.collect, collect, setCollect)}
        {boxes(choices.probes, probes, setProbes)}
      </div>
      <Field
        code
        label="PCP metrics"
        placeholder="kernel.all.pswitch"
        help="From the hosts that have Performance Co-Pilot"
        value={pcp}
        onChange={setPcp}
      />
      <Field
        code
        rows={2}
        label="Filters on the way"
        placeholder="sum network.out by switch as network.load"
        help="One on each line. They run before the samples reach the server"
        value={filters}
        onChange={setFilters}
      />
    </FormDialog>
  );
}

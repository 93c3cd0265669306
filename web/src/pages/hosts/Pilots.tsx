// How a batch pool stands: its terms, its trouble, and the batch jobs that it has submitted.

import { isNews } from "../../api/live";
import { useResource, valueOf } from "../../api/resource";
import { list } from "../../api/shape";
import * as types from "../../api/types";
import { percentEncode, printable } from "../../lib/bytes";
import { duration, plural, timestamp } from "../../lib/format";
import { foldNames } from "../../lib/hosts";
import { joinArguments } from "../../lib/shell";
import { Notice, worded } from "../../ui/feedback";

const ENDED_SHOWN = 3;

/** Each takes the colour of a job's state. */
const LOOKS = {
  asking: "queued",
  waiting: "queued",
  running: "running",
  leaving: "held",
  ended: "cancelled",
};

interface PilotsProps {
  pool: types.Pool;
  batch: NonNullable<types.Pool["batch"]>;
}

export function Pilots({ pool, batch }: PilotsProps) {
  const path = `/pilots?all=1&pool=${percentEncode(pool.name)}`;
  const all = valueOf(useResource(path, list(types.pilot), { staleOn: isNews, gapMs: 1000 })) ?? [];
  const ended = all.filter((pilot) => pilot.state === "ended").slice(-ENDED_SHOWN);
  const shown = [...all.filter((pilot) => pilot.state !== "ended"), ...ended.reverse()];
  return (
    <div class="host-summary">
      {!batch.inside && (
        <p class="small muted">
          Pilots are submitted when jobs wait: up to {plural(batch.max_hosts, "host")}, each given
          back after {duration(batch.idle)} with no work.{" "}
          {batch.options.length > 0 && <code>{printable(joinArguments(batch.options))}</code>}
        </p>
      )}
      {pool.trouble && <Notice tone="error" title={pool.trouble} hint={pool.hint} />}
      {!pool.trouble && batch.warning && <Notice tone="warning" title={batch.warning} />}
      <div class="checks pilots" aria-label={`Pilots of ${pool.name}`}>
        {shown.map((pilot) => (
          <PilotRow key={pilot.name} pilot={pilot} />
        ))}
      </div>
    </div>
  );
}

function PilotRow({ pilot }: { pilot: types.Pilot }) {
  const facts = [
    `${plural(pilot.nodes, "node")} of ${plural(pilot.cpus, "CPU")}`,
    pilot.time_limit !== null && duration(pilot.time_limit),
    foldNames(pilot.hosts),
    pilot.expected_at !== null && `expected ${timestamp(pilot.expected_at)}`,
  ];
  return (
    <div>
      <span class="badge" data-state={pilot.failed ? "failed" : LOOKS[pilot.state]}>
        {pilot.failed ? "failed" : pilot.state}
      </span>
      <div>
        <b>Pilot {printable(pilot.id || pilot.name)}</b>{" "}
        <span class="muted">· {facts.filter(Boolean).join(" · ")}</span>
        {pilot.reason && <p class="small muted">{worded(pilot.reason)}</p>}
        {pilot.failed && pilot.log && (
          <pre class="snippet">{pilot.log.trimEnd().split("\n").map(printable).join("\n")}</pre>
        )}
      </div>
    </div>
  );
}

// The hosts of one pool or label: a square for each, and rows for the first few.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { send } from "../../api/client";
import { isOwner } from "../../api/me";
import { anything } from "../../api/shape";
import type * as types from "../../api/types";
import { UNKNOWN, count, plural, size } from "../../lib/format";
import { foldNames, labelTexts, standing, type Standing } from "../../lib/hosts";
import { href } from "../../lib/route";
import { Button } from "../../ui/controls";
import { Card, Meter } from "../../ui/display";
import { Empty, announce, complain, worded } from "../../ui/feedback";
import { Icon } from "../../ui/Icon";
import { hrefWith } from "../../ui/navigation";
import { Pilots } from "./Pilots";

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const MAX_SQUARES = 2000;
const MAX_LISTED_JOBS = 3;
const MAX_LINKED_HOSTS = 500;

/** Each takes the colour of a job's state. */
const LOOKS: Record<Standing, [state: string, text: string]> = {
  up: ["done", "up"],
  owner: ["lost", "owner active"],
  draining: ["held", "draining"],
  quarantined: ["timeout", "quarantined"],
  joining: ["queued", "joining"],
  down: ["failed", "down"],
};

export function HostBadge({ host }: { host: types.Host }) {
  const [state, text] = LOOKS[standing(host)];
  return (
    <span class="badge" data-state={state}>
      {text}
    </span>
  );
}

export function JobChips({ ids, most }: { ids: number[]; most: number }) {
  return (
    <span class="chips">
      {ids.slice(0, most).map((id) => (
        <a key={id} class="chip" href={href(["jobs", id])}>
          Job {id}
        </a>
      ))}
      {ids.length > most && <span class="muted">+{count(ids.length - most)}</span>}
    </span>
  );
}

/** `only` has containers of the hosts' timeline, as TYPE:NAME. */
export function TimelineLink({ of, only }: { of: string; only: string[] }) {
  return (
    <a class="button plain" href={href(["timeline"], { only })} aria-label={`Timeline of ${of}`}>
      <Icon name="timeline" />
      Timeline
    </a>
  );
}

const isPaused = (host: types.Host) => host.drained || host.quarantined_until !== null;

interface Actions {
  onDrain: (hosts: types.Host[]) => void;
  onChange: () => void;
}

function DrainOrResume({ hosts, onDrain, onChange }: Actions & { hosts: types.Host[] }) {
  if (!isOwner()) return null;
  const names = foldNames(hosts.map((host) => host.name));
  const all = hosts.length > 1 ? " all" : "";
  const resume = () =>
    void send("POST", "/hosts/resume", { hosts: names }, anything)
      .then(() => announce(`Resumed ${names}`), complain)
      .finally(onChange);
  return hosts.every(isPaused) ? (
    <Button icon="play" aria-label={`Resume ${names}`} onClick={resume}>
      Resume{all}
    </Button>
  ) : (
    <Button icon="pause" aria-label={`Drain ${names}`} onClick={() => onDrain(hosts)}>
      Drain{all}
    </Button>
  );
}

interface GroupProps extends Actions {
  title: string;
  pool?: types.Pool;
  /** The container of the timeline that holds just these hosts, if one does. */
  container?: string;
  hosts: types.Host[];
  /** It stands before the buttons. */
  note?: ComponentChildren;
  /** More buttons for its heading. */
  children?: ComponentChildren;
}

export function HostGroup({
  title,
  pool,
  container,
  hosts,
  note,
  children,
  ...actions
}: GroupProps) {
  const [rowCount, setRowCount] = useState(FIRST_ROWS);
  const many = hosts.length > FIRST_ROWS;
  // Where not all have a row, those that need attention come first.
  const ordered = many
    ? [...hosts.filter((h) => h.reason), ...hosts.filter((h) => !h.reason)]
    : hosts;
  const hidden = hosts.length - rowCount;
  const buttons = (
    <div class="row group-buttons">
      {note}
      {hosts.length > 0 && (container ?? hosts.length <= MAX_LINKED_HOSTS) && (
        <TimelineLink
          of={title}
          only={container ? [container] : hosts.map(({ name }) => `host:${name}`)}
        />
      )}
      {hosts.length > 1 && <DrainOrResume hosts={hosts} {...actions} />}
      {children}
    </div>
  );
  return (
    <Card flush title={title} aside={buttons}>
      {(hosts.length > 1 || pool?.when_idle) && (
        <div class="host-summary">
          <p class="small muted">{summarise(hosts, pool)}</p>
          {many && hosts.length <= MAX_SQUARES && <Squares hosts={hosts} />}
        </div>
      )}
      {pool?.batch && <Pilots pool={pool} batch={pool.batch} />}
      {hosts.length === 0 && !pool?.batch && (
        <Empty icon="host" title="No host has joined this pool yet" />
      )}
      {ordered.slice(0, rowCount).map((host) => (
        <HostRow key={host.name} host={host} {...actions} />
      ))}
      {hidden > 0 && (
        <p class="footnote">
          <Button onClick={() => setRowCount(rowCount + MORE_ROWS)}>
            Show {count(Math.min(hidden, MORE_ROWS))} more
          </Button>
        </p>
      )}
      {pool?.join && (
        <div class="host-summary join">
          <p class="small muted">
            A host joins by running this. It holds a key, so pass it on in private.
          </p>
          <pre class="snippet">{pool.join}</pre>
        </div>
      )}
    </Card>
  );
}

function summarise(hosts: types.Host[], pool?: types.Pool): string {
  const standings = hosts.map(standing);
  const counts = Object.entries(LOOKS)
    .map(([name, [, text]]) => [standings.filter((each) => each === name).length, text] as const)
    .filter(([number]) => number > 0)
    .map(([number, text]) => `${count(number)} ${text}`);
  const reached = hosts.filter((host) => host.state !== "down");
  const sum = (field: "cpus" | "cpus_used") => reached.reduce((total, h) => total + h[field], 0);
  return [
    counts.join(", "),
    `${count(sum("cpus_used"))} of ${plural(sum("cpus"), "CPU")} granted`,
    pool?.when_idle && "only while their owners are away",
  ]
    .filter(Boolean)
    .join(" · ");
}

function Squares({ hosts }: { hosts: types.Host[] }) {
  return (
    <div class="squares" aria-hidden="true">
      {hosts.map((host) => {
        const [state, text] = LOOKS[standing(host)];
        const share = host.cpus > 0 ? Math.min(1, host.cpus_used / host.cpus) : 0;
        return (
          <a
            key={host.name}
            tabIndex={-1}
            href={hrefWith({ host: host.name })}
            data-state={state}
            title={`${host.name}: ${text}, ${host.cpus_used} of ${plural(host.cpus, "CPU")} granted`}
            style={{ "--filled": `${text === "up" ? 100 * share : 100}%` }}
          />
        );
      })}
    </div>
  );
}

function HostRow({ host, ...actions }: Actions & { host: types.Host }) {
  const down = host.state === "down";
  return (
    <article class="host" aria-label={host.name}>
      <div>
        <h3 class="row">
          <a class="clip" href={hrefWith({ host: host.name })} data-row>
            {host.name}
          </a>
          <HostBadge host={host} />
        </h3>
        <p class="small muted clip">{labelTexts(host.labels).join(" ")}</p>
      </div>
      {host.cpus > 0 && host.mem_bytes > 0 && (
        <>
          <Gauge label="CPUs" used={host.cpus_used} total={host.cpus} format={count} />
          <Gauge label="memory" used={host.mem_used_bytes} total={host.mem_bytes} format={size} />
          <div class="small muted wide">
            Load {down ? UNKNOWN : (host.load?.toFixed(2) ?? UNKNOWN)}
            {host.gpus > 0 && (
              <div>
                {host.gpus_used} of {plural(host.gpus, "GPU")}
              </div>
            )}
          </div>
          <JobChips ids={host.jobs} most={MAX_LISTED_JOBS} />
        </>
      )}
      <DrainOrResume hosts={[host]} {...actions} />
      {host.reason && (
        <p class={`host-reason small ${down ? "bad" : "muted"}`}>{worded(host.reason)}</p>
      )}
    </article>
  );
}

interface GaugeProps {
  label: string;
  used: number;
  total: number;
  format: (value: number) => string;
}

function Gauge({ label, used, total, format }: GaugeProps) {
  return (
    <div class="small gauge">
      <span class="clip">
        {format(used)} of {format(total)} <span class="muted">{label}</span>
      </span>
      <Meter label={`${label} granted`} used={used} total={total} />
    </div>
  );
}

// Where one attaches: each machine's load, and the jobs on it that this user may see.

import { useState } from "preact/hooks";
import { get, url } from "../api/client";
import { isNews } from "../api/live";
import { machine, type Machine } from "../api/machines";
import { caller } from "../api/me";
import { useLoaded, useResource, valueOf } from "../api/resource";
import { list } from "../api/shape";
import { usageReport, type UsageRow } from "../api/usage";
import { printable } from "../lib/bytes";
import { count, plural, size } from "../lib/format";
import { href, type Route } from "../lib/route";
import { hours } from "../lib/usage";
import { Button, Search } from "../ui/controls";
import { Facts } from "../ui/display";
import { Empty, Loaded, worded } from "../ui/feedback";
import { useTitle } from "../ui/hooks";
import { Icon } from "../ui/Icon";
import { setParams } from "../ui/navigation";
import { useSamples } from "./hosts/Traffic";

const AT_ONCE = 48;
const MOST_JOBS = 6;
const WEEK_SECONDS = 7 * 86400;
const LOOKS: Partial<Record<string, string>> = { up: "done", draining: "held", down: "failed" };

const pastWeek = (signal: AbortSignal) =>
  get(
    url("/usage", { by: "host", since: Math.floor(Date.now() / 1000) - WEEK_SECONDS }),
    usageReport,
    signal,
  );

export function Machines({ params: { search = "" } }: { params: Route["params"] }) {
  useTitle("Machines");
  const [limit, setLimit] = useState(AT_ONCE);
  const machines = useResource("/machines", list(machine), { staleOn: isNews, gapMs: 1000 });
  // Others' jobs make no events here, but they do show in the hosts' samples.
  useSamples(true, machines.reload);
  const usage = valueOf(useLoaded("week", pastWeek, { staleOn: isNews, gapMs: 30_000 }));
  const all = valueOf(machines) ?? [];
  const free = all.reduce(
    (sum, m) => sum + (m.state === "up" ? Math.max(0, m.cpus - m.cpus_used) : 0),
    0,
  );
  const wanted = search.toLowerCase();
  const shown = all
    .filter(({ name, pool, jobs }) =>
      [name, pool, ...jobs.map((job) => job.name)].some((word) =>
        word.toLowerCase().includes(wanted),
      ),
    )
    .sort((a, b) => Number(b.jobs.length > 0) - Number(a.jobs.length > 0));

  return (
    <>
      <div class="page-head">
        <div>
          <h1>Machines</h1>
          <p class="muted">
            {all.length > 0
              ? `${plural(all.length, "machine")}, ${plural(free, "CPU")} free`
              : "\u00a0"}
          </p>
        </div>
        <div class="row filters">
          <Search
            label="Machine, pool or job"
            value={search}
            onChange={(value) => setParams({ search: value })}
          />
        </div>
      </div>
      <Loaded resource={machines}>
        {() => (
          <div class="stack">
            {shown.length === 0 && (
              <Empty
                icon="host"
                title={search ? "No machine matches" : "No machine has joined yet"}
              />
            )}
            <div class="machines">
              {shown.slice(0, limit).map((each) => (
                <MachineCard
                  key={each.name}
                  machine={each}
                  week={usage?.rows.find(({ host }) => host === each.name)}
                />
              ))}
            </div>
            {shown.length > limit && (
              <Button onClick={() => setLimit(limit + AT_ONCE)}>
                Show more of {count(shown.length)}
              </Button>
            )}
          </div>
        )}
      </Loaded>
    </>
  );
}

function describeWeek({
  granted_core_hours: granted,
  available_core_hours: available,
}: UsageRow): string {
  const share = available ? `, ${Math.round((100 * granted) / available)}% of its time` : "";
  return `${hours(granted)} core-hours${share}`;
}

function MachineCard({ machine: m, week }: { machine: Machine; week?: UsageRow }) {
  const up = m.state !== "down";
  const busy = m.cpu_busy === null ? "" : `, ${Math.round(m.cpu_busy)}% busy`;
  const parts = [
    ["running", m.cpus_used - m.other_cpus],
    ["cancelled", m.other_cpus],
    ["queued", m.cpus - m.cpus_used],
  ] as const;
  return (
    <article class="card machine" aria-label={printable(m.name)}>
      <header class="card-head">
        <h2 class="row">
          <span class="clip">{printable(m.name)}</span>
          <span class="badge" data-state={LOOKS[m.state] ?? "queued"}>
            {m.state}
          </span>
        </h2>
        <span class="small muted">{printable(m.pool)}</span>
      </header>
      <div class="card-body stack small">
        {m.reason && <p class={up ? "muted" : "bad"}>{worded(m.reason)}</p>}
        {up && (
          <div class="bar" aria-hidden="true">
            {parts.map(
              ([state, cpus]) =>
                cpus > 0 && <span key={state} data-state={state} style={{ flexGrow: cpus }} />,
            )}
          </div>
        )}
        <Facts
          rows={[
            ["CPUs", up && `${count(m.cpus_used)} of ${count(m.cpus)} taken`],
            ["GPUs", up && m.gpus && `${count(m.gpus_used)} of ${count(m.gpus)} taken`],
            ["Load", up && m.load !== null && `${m.load.toFixed(2)}${busy}`],
            [
              "Memory",
              up && `${size(m.memory_in_use_bytes ?? m.mem_used_bytes)} of ${size(m.mem_bytes)}`,
            ],
            ["Past week", week && describeWeek(week)],
          ]}
        />
      </div>
      <ul class="entries">
        {m.jobs.slice(0, MOST_JOBS).map(({ id, name, user, cpus }) => (
          <li key={id}>
            <div>
              <b class="clip">{printable(name)}</b>
              <span class="clip small muted">
                Job {id} · {user !== caller().name && `${printable(user)} · `}
                {plural(cpus, "CPU")}
              </span>
            </div>
            <a
              class="button plain"
              href={href(["jobs", id])}
              aria-label={`Attach to job ${id}`}
              data-row
            >
              <Icon name="link" />
              Attach
            </a>
          </li>
        ))}
        {m.jobs.length > MOST_JOBS && (
          <li>
            <a href="#/jobs?state=running">{plural(m.jobs.length - MOST_JOBS, "more job")}</a>
          </li>
        )}
        {m.other_cpus > 0 && (
          <li class="muted">Others’ work takes {plural(m.other_cpus, "CPU")}</li>
        )}
      </ul>
    </article>
  );
}

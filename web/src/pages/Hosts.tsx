import { useState } from "preact/hooks";
import { send } from "../api/client";
import { useResource, valueOf } from "../api/resource";
import { anything, list } from "../api/shape";
import * as types from "../api/types";
import { isNews } from "../api/live";
import { percentEncode, printable } from "../lib/bytes";
import { UNKNOWN, clock, count, plural, size } from "../lib/format";
import { href } from "../lib/route";
import { givenOptions } from "../lib/submission";
import { Button, Field } from "../ui/controls";
import { FormDialog } from "../ui/Dialog";
import { Card, Meter } from "../ui/display";
import { Empty, Loaded, Notice, announce } from "../ui/feedback";
import { useTitle } from "../ui/hooks";
import { Icon } from "../ui/Icon";

const MAX_DRAWN_SLOTS = 64;
const MAX_LISTED_JOBS = 12;
const HOST_LOOKS: Partial<Record<string, string>> = { up: "done", draining: "held" };

export function Hosts() {
  useTitle("Hosts");
  const hosts = useResource("/hosts", list(types.host), { staleOn: () => true, gapMs: 1000 });
  const pools = useResource("/pools", list(types.pool), { staleOn: isNews, gapMs: 1000 });
  const [editing, setEditing] = useState<types.Pool | null>(null);
  const known = valueOf(hosts) ?? [];
  const sum = (field: "cpus" | "cpus_used") => known.reduce((total, h) => total + h[field], 0);

  return (
    <>
      <div class="page-head">
        <div>
          <h1>Hosts</h1>
          <p class="muted">
            {plural(known.length, "host")}, {count(sum("cpus_used"))} of{" "}
            {plural(sum("cpus"), "CPU")} in use
          </p>
        </div>
      </div>
      <Loaded resource={pools}>
        {(all) => (
          <div class="stack">
            {all.map((pool) => (
              <Card
                key={pool.name}
                flush
                title={`Pool ${printable(pool.name)}`}
                aside={
                  <Button icon="sliders" onClick={() => setEditing(pool)}>
                    Set slots
                  </Button>
                }
              >
                <Loaded resource={hosts}>
                  {(rows) => <PoolHosts hosts={rows.filter((host) => host.pool === pool.name)} />}
                </Loaded>
              </Card>
            ))}
          </div>
        )}
      </Loaded>
      {editing && (
        <PoolDialog
          pool={editing}
          onClose={() => {
            setEditing(null);
            pools.reload();
            hosts.reload();
          }}
        />
      )}
    </>
  );
}

function PoolHosts({ hosts }: { hosts: types.Host[] }) {
  if (hosts.length === 0) return <Empty icon="host" title="No host has joined this pool yet" />;
  return (
    <>
      {hosts.map((host) => (
        <HostRow key={host.name} host={host} />
      ))}
    </>
  );
}

function HostRow({ host }: { host: types.Host }) {
  const unlisted = host.jobs.length - MAX_LISTED_JOBS;
  return (
    <article class="host" aria-label={printable(host.name)}>
      <div>
        <h3 class="row">
          <Icon name="host" />
          <span class="clip">{printable(host.name)}</span>
          <span class="badge" data-state={HOST_LOOKS[host.state] ?? "failed"}>
            {host.state}
          </span>
        </h3>
        <p class="small muted">
          Load {host.load?.toFixed(2) ?? UNKNOWN}, {size(host.mem_available_bytes)} available
          {host.seen_at !== null && `, at ${clock(host.seen_at)}`}
        </p>
        <p class="chips">
          {host.jobs.slice(0, MAX_LISTED_JOBS).map((id) => (
            <a key={id} class="chip" href={href(["jobs", id])} data-row>
              Job {id}
            </a>
          ))}
          {unlisted > 0 && <span class="muted">and {count(unlisted)} more</span>}
        </p>
      </div>
      <Slots label="CPUs" used={host.cpus_used} total={host.cpus} />
      <Slots label="Memory" used={host.mem_used_bytes} total={host.mem_bytes} format={size} />
      <Slots label="GPUs" used={host.gpus_used} total={host.gpus} />
      {host.reason && <Notice tone="warning" title={host.reason} />}
    </article>
  );
}

interface SlotsProps {
  label: string;
  used: number;
  total: number;
  format?: (value: number) => string;
}

function Slots({ label, used, total, format = count }: SlotsProps) {
  return (
    <div class="tile">
      <div class="tile-label">{label} granted</div>
      <div class="tile-value">
        {format(used)} <small>of {format(total)}</small>
      </div>
      {total > MAX_DRAWN_SLOTS ? (
        <Meter label={`${label} granted`} used={used} total={total} />
      ) : (
        <div class="slots" aria-hidden="true">
          {Array.from({ length: total }, (_, slot) => (
            <span key={slot} class={slot < used ? "taken" : undefined} />
          ))}
        </div>
      )}
    </div>
  );
}

function PoolDialog({ pool, onClose }: { pool: types.Pool; onClose: () => void }) {
  const [values, setValues] = useState<Partial<Record<string, string>>>({});
  const save = async () => {
    await send("PATCH", `/pools/${percentEncode(pool.name)}`, givenOptions(values), anything);
    announce(`Set the slots of pool ${pool.name}`);
  };
  const field = (name: string, label: string, now: string | null) => (
    <Field
      label={label}
      placeholder={now ?? "auto"}
      value={values[name] ?? ""}
      onChange={(value) => setValues({ ...values, [name]: value })}
    />
  );
  return (
    <FormDialog
      title={`Slots of pool ${printable(pool.name)}`}
      confirm="Save"
      onConfirm={save}
      onClose={onClose}
    >
      <p class="muted">
        How much of each host jobs may take. An empty field stays as it is, and <code>auto</code>{" "}
        goes back to what the host has.
      </p>
      <div class="fields">
        {field("cpus", "CPUs", pool.cpus?.toString() ?? null)}
        {field("mem", "Memory", pool.mem_bytes === null ? null : size(pool.mem_bytes))}
        {field("gpus", "GPUs", pool.gpus?.toString() ?? null)}
      </div>
    </FormDialog>
  );
}

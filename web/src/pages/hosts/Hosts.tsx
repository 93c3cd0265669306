import { useState } from "preact/hooks";
import { isNews } from "../../api/live";
import { isOwner } from "../../api/me";
import { useResource, valueOf } from "../../api/resource";
import { list } from "../../api/shape";
import * as types from "../../api/types";
import { count, plural, size } from "../../lib/format";
import { groupByLabel, labelNames, matches } from "../../lib/hosts";
import type { Route } from "../../lib/route";
import { Button, IconButton, Search, Select } from "../../ui/controls";
import { Meter } from "../../ui/display";
import { Empty, Loaded } from "../../ui/feedback";
import { useTitle } from "../../ui/hooks";
import { setParams } from "../../ui/navigation";
import { DrainDialog, HostDialog } from "./HostDialogs";
import { HostGroup } from "./HostGroup";
import {
  AddPoolDialog,
  ChecksDialog,
  RemovePoolDialog,
  SlotsDialog,
  TermsDialog,
} from "./PoolDialogs";
import { Traffic, useSwitches } from "./Traffic";

type Task =
  | { kind: "add" }
  | { kind: "slots" | "terms" | "checks" | "remove"; pool: types.Pool }
  | { kind: "drain"; hosts: types.Host[] };

export function Hosts({ params }: { params: Route["params"] }) {
  useTitle("Hosts");
  const { search = "", by = "" } = params;
  const [revision, setRevision] = useState(0);
  const fresh = { gapMs: 1000, revision };
  const hosts = useResource("/hosts", list(types.host), { staleOn: () => true, ...fresh });
  const pools = useResource("/pools", list(types.pool), { staleOn: isNews, ...fresh });
  const [task, setTask] = useState<Task | null>(null);
  const switches = useSwitches(by === "switch");
  const known = valueOf(hosts) ?? [];
  const opened = known.find((host) => host.name === params.host);
  const onChange = () => setRevision((last) => last + 1);
  const onDrain = (chosen: types.Host[]) => setTask({ kind: "drain", hosts: chosen });
  const onClose = () => {
    setTask(null);
    setParams({ host: null });
    onChange();
  };

  const poolButtons = (pool: types.Pool) => (
    <>
      <Button
        icon="sliders"
        onClick={() => setTask({ kind: pool.batch ? "terms" : "slots", pool })}
      >
        {pool.batch ? "Settings" : "Set slots"}
      </Button>
      <Button icon="done" onClick={() => setTask({ kind: "checks", pool })}>
        Check
      </Button>
      {pool.kind !== "local" && (
        <IconButton
          icon="trash"
          label={`Remove pool ${pool.name}`}
          onClick={() => setTask({ kind: "remove", pool })}
        />
      )}
    </>
  );
  const groups = (all: types.Pool[], shown: types.Host[]) =>
    by
      ? groupByLabel(shown, by).map(([value, members]) => {
          const title = value === null ? `No ${by}` : value ? `${by}=${value}` : by;
          const container = by === "switch" && value ? `switch:${value}` : undefined;
          return (
            <HostGroup
              key={title}
              hosts={members}
              {...{ title, container, onDrain, onChange }}
              note={<Traffic of={switches.find(({ name }) => name === value)} />}
            />
          );
        })
      : all.flatMap((pool) => {
          const members = shown.filter((host) => host.pool === pool.name);
          if (search && members.length === 0) return [];
          return (
            <HostGroup
              key={pool.name}
              title={`Pool ${pool.name}`}
              pool={pool}
              container={`pool:${pool.name}`}
              hosts={members}
              {...{ onDrain, onChange }}
            >
              {isOwner() && poolButtons(pool)}
            </HostGroup>
          );
        });
  const shown = known.filter((host) => matches(host, search));

  return (
    <>
      <div class="page-head">
        <div>
          <h1>Hosts</h1>
          <p class="muted">
            {plural(known.length, "host")} in {plural(valueOf(pools)?.length ?? 0, "pool")}
          </p>
        </div>
        <div class="row filters">
          <Search
            label="Name, label or state"
            value={search}
            onChange={(value) => setParams({ search: value })}
          />
          <Select
            label="Group by"
            value={by}
            choices={[
              ["", "By pool"],
              ...labelNames(known).map((name) => [name, `By ${name}`] as const),
            ]}
            onChange={(value) => setParams({ by: value })}
          />
          {isOwner() && (
            <Button icon="plus" aria-label="Add a pool" onClick={() => setTask({ kind: "add" })}>
              <span class="wide">Add a pool</span>
            </Button>
          )}
        </div>
      </div>
      <Loaded resource={hosts}>
        {() => (
          <div class="stack">
            {shown.length > 0 ? (
              <Totals hosts={shown} />
            ) : (
              <Empty icon="search" title="No host matches" />
            )}
            <Loaded resource={pools}>{(all) => groups(all, shown)}</Loaded>
          </div>
        )}
      </Loaded>
      {opened && <HostDialog key={opened.name} host={opened} onClose={onClose} />}
      {task?.kind === "add" && <AddPoolDialog onClose={onClose} />}
      {task?.kind === "drain" && <DrainDialog hosts={task.hosts} onClose={onClose} />}
      {task?.kind === "slots" && <SlotsDialog pool={task.pool} onClose={onClose} />}
      {task?.kind === "terms" && <TermsDialog pool={task.pool} onClose={onClose} />}
      {task?.kind === "checks" && <ChecksDialog pool={task.pool} onClose={onClose} />}
      {task?.kind === "remove" && <RemovePoolDialog pool={task.pool} onClose={onClose} />}
    </>
  );
}

type Amount = "cpus" | "cpus_used" | "mem_bytes" | "mem_used_bytes" | "gpus" | "gpus_used";

function Totals({ hosts }: { hosts: types.Host[] }) {
  const up = hosts.filter((host) => host.state !== "down");
  const sum = (field: Amount) => up.reduce((total, host) => total + host[field], 0);
  return (
    <div class="card tiles">
      <Share label="Hosts reached" used={up.length} total={hosts.length} />
      <Share label="CPUs granted" used={sum("cpus_used")} total={sum("cpus")} />
      <Share
        label="Memory granted"
        used={sum("mem_used_bytes")}
        total={sum("mem_bytes")}
        format={size}
      />
      {sum("gpus") > 0 && (
        <Share label="GPUs granted" used={sum("gpus_used")} total={sum("gpus")} />
      )}
    </div>
  );
}

interface ShareProps {
  label: string;
  used: number;
  total: number;
  format?: (value: number) => string;
}

function Share({ label, used, total, format = count }: ShareProps) {
  return (
    <div class="tile share">
      <div class="tile-label">{label}</div>
      <div class="tile-value">
        {format(used)} <small>of {format(total)}</small>
      </div>
      <Meter label={label} used={used} total={total} />
    </div>
  );
}

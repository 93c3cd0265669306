import { useState } from "preact/hooks";
import { request, send, url } from "../../api/client";
import { useResource } from "../../api/resource";
import { anything, list } from "../../api/shape";
import * as types from "../../api/types";
import { percentEncode, printable } from "../../lib/bytes";
import { duration, size } from "../../lib/format";
import { joinArguments, splitArguments } from "../../lib/shell";
import { givenOptions } from "../../lib/submission";
import { Checkbox, Field, Segments } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Loaded, Notice, announce, worded } from "../../ui/feedback";
import { announceRemoval } from "./HostDialogs";

const VERDICT_LOOKS = { ok: "done", note: "running", warning: "held", failure: "failed" };

const poolUrl = (pool: types.Pool) => `/pools/${percentEncode(pool.name)}`;

const ENGINES = [
  ["slurm", "Slurm"],
  ["pbs", "PBS"],
  ["htcondor", "HTCondor"],
] as const;
const OPTIONS_HELP = "Passed on to sbatch, qsub or condor_submit";

interface PoolProps {
  pool: types.Pool;
  onClose: () => void;
}

function useFields(initial: Partial<Record<string, string>> = {}) {
  const [values, setValues] = useState(initial);
  const field = (name: string, label: string, placeholder?: string, help?: string) => (
    <Field
      key={name}
      label={label}
      help={help}
      placeholder={placeholder}
      value={values[name] ?? ""}
      onChange={(value) => setValues({ ...values, [name]: value })}
    />
  );
  return { values, field };
}

export function AddPoolDialog({ onClose }: { onClose: () => void }) {
  const { values, field } = useFields();
  const [kind, setKind] = useState<"ssh" | "batch" | "volunteer">("ssh");
  const [engine, setEngine] = useState("slurm");
  const [whenIdle, setWhenIdle] = useState(false);
  const add = async () => {
    const { name, cpus, hosts, ssh_config, listen, via, max_hosts, idle } = values;
    const own = kind === "ssh" ? { hosts, ssh_config } : { listen };
    const body =
      kind === "batch"
        ? {
            ...givenOptions({ name, kind: engine, cpus, via, max_hosts, idle }),
            options: splitArguments(values.options ?? ""),
          }
        : givenOptions({ name, kind, cpus, when_idle: whenIdle, ...own });
    announce(`Added pool ${(await send("POST", "/pools", body, types.pool)).name}`);
  };
  return (
    <FormDialog title="Add a pool" confirm="Add" onConfirm={add} onClose={onClose}>
      <Segments
        label="Kind"
        value={kind}
        onChange={setKind}
        choices={[
          ["ssh", "Hosts by ssh"],
          ["batch", "A batch system"],
          ["volunteer", "Volunteers"],
        ]}
      />
      <div class="fields two">
        {field("name", "Name", "lab")}
        {field("cpus", "CPUs of each host", "auto")}
      </div>
      {kind === "batch" && (
        <>
          <Segments label="Engine" value={engine} onChange={setEngine} choices={ENGINES} />
          <div class="fields two">
            {field("max_hosts", "Most hosts", "8")}
            {field("idle", "Give back when idle for", "5m")}
          </div>
          {field(
            "options",
            "Options of each pilot",
            "-A myproject -p long -t 8:00:00",
            OPTIONS_HELP,
          )}
          {field(
            "via",
            "Login node",
            undefined,
            "Optional: an ssh host, if the engine’s commands are not on the server’s host. If they need a module loaded, use cox pool add",
          )}
        </>
      )}
      {kind === "ssh" && [
        field("hosts", "Hosts", "lab[01-12]"),
        field(
          "ssh_config",
          "ssh configuration",
          "~/.ssh/config",
          "A full path on the server’s host. For a key that only your ssh-agent has, use cox pool add",
        ),
      ]}
      {kind === "volunteer" &&
        field(
          "listen",
          "Listen on",
          "ADDRESS:PORT",
          "Optional. Volunteers must be able to reach it",
        )}
      {kind !== "batch" && (
        <Checkbox
          label="Only when idle"
          help="Make way for each host’s owner"
          value={whenIdle}
          onChange={setWhenIdle}
        />
      )}
    </FormDialog>
  );
}

export function SlotsDialog({ pool, onClose }: PoolProps) {
  const { values, field } = useFields();
  const save = async () => {
    await send("PATCH", poolUrl(pool), givenOptions(values), anything);
    announce(`Set the slots of pool ${pool.name}`);
  };
  return (
    <FormDialog
      title={`Slots of pool ${pool.name}`}
      confirm="Save"
      onConfirm={save}
      onClose={onClose}
    >
      <p class="muted">
        How much of each host jobs may take. An empty field stays as it is, and <code>auto</code>{" "}
        goes back to what the host has.
      </p>
      <div class="fields">
        {field("cpus", "CPUs", pool.cpus?.toString() ?? "auto")}
        {field("mem", "Memory", pool.mem_bytes === null ? "auto" : size(pool.mem_bytes))}
        {field("gpus", "GPUs", pool.gpus?.toString() ?? "auto")}
      </div>
    </FormDialog>
  );
}

export function TermsDialog({ pool, onClose }: PoolProps) {
  const { values, field } = useFields({ options: joinArguments(pool.batch?.options ?? []) });
  const save = async () => {
    const { options, ...rest } = values;
    await send(
      "PATCH",
      poolUrl(pool),
      { ...givenOptions(rest), options: splitArguments(options ?? "") },
      anything,
    );
    announce(`Changed pool ${pool.name}`);
  };
  return (
    <FormDialog
      title={`Settings of pool ${pool.name}`}
      confirm="Save"
      onConfirm={save}
      onClose={onClose}
    >
      <p class="muted">
        They hold for the pilots to come. Saving also tries again after a failure.
      </p>
      <div class="fields two">
        {field("max_hosts", "Most hosts", pool.batch?.max_hosts.toString())}
        {field("idle", "Give back when idle for", duration(pool.batch?.idle ?? null))}
      </div>
      {field("cpus", "Most CPUs of a node", pool.cpus?.toString() ?? "auto")}
      {field("options", "Options of each pilot", undefined, OPTIONS_HELP)}
    </FormDialog>
  );
}

export function RemovePoolDialog({ pool, onClose }: PoolProps) {
  const remove = async () => {
    const reply = await request(url(poolUrl(pool), { force: 1 }), { method: "DELETE" });
    announceRemoval(`pool ${pool.name}`, types.removal(await reply.json()));
  };
  return (
    <FormDialog
      danger
      title={`Remove pool ${pool.name}?`}
      confirm="Remove"
      onConfirm={remove}
      onClose={onClose}
    >
      <p class="muted">
        Jobs that were submitted to it are cancelled, and other jobs’ tasks there are lost. Its
        agents leave, and take their files with them.{pool.batch && " Its pilots are cancelled."}
      </p>
    </FormDialog>
  );
}

export function ChecksDialog({ pool, onClose }: PoolProps) {
  const checks = useResource(`${poolUrl(pool)}/checks`, list(types.check));
  return (
    <Dialog title={`Checks of pool ${pool.name}`} onClose={onClose}>
      <Loaded resource={checks}>
        {(all) => (
          <div class="checks">
            {pool.trouble && <Notice tone="error" title={pool.trouble} hint={pool.hint} />}
            {all.length === 0 && <p class="muted">It has no host yet.</p>}
            {all.map(({ name, verdict, hosts, detail, hint }) => (
              <div key={name + hosts}>
                <span class="badge" data-state={VERDICT_LOOKS[verdict]}>
                  {verdict}
                </span>
                <div>
                  <b>{name}</b> <span class="muted">{hosts}</span>
                  <p>{printable(detail)}</p>
                  {hint && <p class="small muted">{worded(hint).replaceAll("`", "")}</p>}
                </div>
              </div>
            ))}
          </div>
        )}
      </Loaded>
    </Dialog>
  );
}

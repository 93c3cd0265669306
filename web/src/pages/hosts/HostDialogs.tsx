import { useState } from "preact/hooks";
import { send } from "../../api/client";
import { isOwner } from "../../api/me";
import { anything } from "../../api/shape";
import * as types from "../../api/types";
import { count, plural, size, timestamp } from "../../lib/format";
import { foldNames, labelChanges, labelTexts } from "../../lib/hosts";
import { Problem } from "../../lib/problem";
import { Button, Field } from "../../ui/controls";
import { Dialog, FormDialog } from "../../ui/Dialog";
import { Ago, Facts } from "../../ui/display";
import { Notice, announce, complain } from "../../ui/feedback";
import { HostBadge, JobChips, TimelineLink } from "./HostGroup";

const MAX_LISTED_JOBS = 40;

export function DrainDialog({ hosts, onClose }: { hosts: types.Host[]; onClose: () => void }) {
  const [reason, setReason] = useState("");
  const names = foldNames(hosts.map((host) => host.name));
  const subject = hosts.length > 1 ? plural(hosts.length, "host") : names;
  const drain = async () => {
    await send("POST", "/hosts/drain", { hosts: names, ...(reason && { reason }) }, anything);
    announce(`Draining ${subject}`);
  };
  return (
    <FormDialog title={`Drain ${subject}?`} confirm="Drain" onConfirm={drain} onClose={onClose}>
      <p class="muted">Running tasks finish, and no more start until you resume.</p>
      <Field
        label="Reason"
        help="Optional. Waiting jobs show it"
        value={reason}
        onChange={setReason}
      />
    </FormDialog>
  );
}

export function announceRemoval(subject: string, { uncleared, unconfirmed }: types.Removal): void {
  if (unconfirmed.length > 0)
    complain(
      new Problem(
        `removed ${subject}, but could not confirm the end of ${unconfirmed.join(", ")}`,
        "cancel what is still queued, or it will end by itself once it runs",
      ),
    );
  else if (uncleared.length === 0) announce(`Removed ${subject}`);
  else
    complain(
      new Problem(
        `removed ${subject}, but could not reach ${foldNames(uncleared)}`,
        "an agent, its tasks and its files may be left there",
      ),
    );
}

interface HostDialogProps {
  host: types.Host;
  onClose: () => void;
}

function RemoveHostDialog({ host, onClose }: HostDialogProps) {
  const body = { hosts: host.name, force: host.jobs.length > 0 };
  const remove = async () =>
    announceRemoval(host.name, await send("POST", "/hosts/remove", body, types.removal));
  return (
    <FormDialog
      danger
      title={`Remove ${host.name}?`}
      confirm="Remove"
      onConfirm={remove}
      onClose={onClose}
    >
      <p class="muted">Its agent leaves, and takes its files with it.</p>
      {body.force && (
        <Notice
          tone="warning"
          title={`this ends tasks of ${plural(host.jobs.length, "job")}`}
          hint="drain it first to let them finish"
        />
      )}
    </FormDialog>
  );
}

function HostFacts({ host }: { host: types.Host }) {
  const down = host.state === "down";
  return (
    <>
      {host.reason && (
        <Notice tone={down ? "error" : "warning"} title={host.reason} hint={host.hint} />
      )}
      <Facts
        rows={[
          ["State", <HostBadge key="state" host={host} />],
          ["Pool", host.pool],
          ["CPUs", host.cpus && `${count(host.cpus_used)} of ${count(host.cpus)} granted`],
          [
            "Memory",
            host.mem_bytes &&
              `${size(host.mem_used_bytes)} of ${size(host.mem_bytes)} granted, ${size(host.mem_available_bytes)} available`,
          ],
          ["GPUs", host.gpus && `${count(host.gpus_used)} of ${count(host.gpus)} granted`],
          ["Load", !down && host.load?.toFixed(2)],
          ["Jobs", host.jobs.length && <JobChips ids={host.jobs} most={MAX_LISTED_JOBS} />],
          ["Takes work until", host.ends_at && timestamp(host.ends_at)],
          ["Last heard", down && host.seen_at && <Ago time={host.seen_at} />],
        ]}
      />
    </>
  );
}

export function HostDialog({ host, onClose }: HostDialogProps) {
  const [typed, setTyped] = useState(labelTexts(host.labels).join(" "));
  const [removing, setRemoving] = useState(false);
  if (!isOwner()) {
    return (
      <Dialog title={host.name} onClose={onClose}>
        <div class="stack">
          <HostFacts host={host} />
        </div>
      </Dialog>
    );
  }
  if (removing) return <RemoveHostDialog host={host} onClose={onClose} />;
  const down = host.state === "down";
  const save = async () => {
    const labels = labelChanges(host.labels, typed);
    if (!labels) return;
    await send("POST", "/hosts/label", { hosts: host.name, labels }, anything);
    announce(`Labelled ${host.name}`);
  };
  const retry = () =>
    void send("POST", "/hosts/resume", { hosts: host.name }, anything)
      .then(() => announce(`Trying ${host.name} again`), complain)
      .finally(onClose);
  return (
    <FormDialog title={host.name} confirm="Save" onConfirm={save} onClose={onClose}>
      <HostFacts host={host} />
      <Field
        code
        label="Labels"
        placeholder="switch=s1 ssd"
        help="Those that its pool sets stay"
        value={typed}
        onChange={setTyped}
      />
      <div class="row wrap">
        <TimelineLink of={host.name} only={[`host:${host.name}`]} />
        {host.pool !== "local" && down && !host.drained && (
          <Button icon="refresh" onClick={retry}>
            Try again now
          </Button>
        )}
        {host.pool !== "local" && (
          <Button icon="trash" onClick={() => setRemoving(true)}>
            Remove from its pool
          </Button>
        )}
      </div>
    </FormDialog>
  );
}

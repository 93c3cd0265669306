import { useState } from "preact/hooks";
import { download, jobUrl, send } from "../../api/client";
import { isTrusted } from "../../api/me";
import { anything } from "../../api/shape";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { duration, plural, size } from "../../lib/format";
import { Problem } from "../../lib/problem";
import { hasEnded, isFailure, tally, type State } from "../../lib/states";
import { givenOptions, type Options } from "../../lib/submission";
import { Button, Field } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { announce, complain } from "../../ui/feedback";
import { OptionFields } from "../OptionFields";
import { isMany, may, type JobView } from "./context";
import { mayShare, ShareDialog } from "./Share";

const SIGNALS = ["USR1", "USR2", "HUP", "INT", "TERM", "STOP", "CONT", "KILL"];
const DIALOGS = {
  cancel: Cancel,
  retry: Retry,
  signal: Signal,
  renice: Renice,
  share: ShareDialog,
};

type DialogProps = JobView & { onClose: () => void };

const canRetry = (state: State) => isFailure(state) || state === "cancelled";
const noun = (id: string) => `${id.includes(".") ? "task" : "job"} ${id}`;

async function order(id: string, route: string, body: object, done: string): Promise<void> {
  await send("POST", jobUrl(id, route), body, anything);
  announce(`${done} ${noun(id)}`);
}

function wholeNumber(text: string, what: string): number {
  if (!/^\s*-?\d+\s*$/.test(text)) throw new Problem(`${what} must be a whole number`);
  return Number(text);
}

export function Controls(view: JobView) {
  const { job, id } = view;
  const [open, setOpen] = useState<keyof typeof DIALOGS | null>(null);
  const Dialog = open && DIALOGS[open];
  const wholeJob = !id.includes(".");
  const control = may(job, "control");
  const direct = (route: string, done: string) => void order(id, route, {}, done).catch(complain);

  return (
    <div class="controls" role="group" aria-label="Controls">
      {control && wholeJob && job.tasks.held > 0 && (
        <Button icon="play" tone="primary" onClick={() => direct("release", "Released")}>
          Release
        </Button>
      )}
      {control && wholeJob && job.tasks.queued > 0 && (
        <Button icon="pause" onClick={() => direct("hold", "Held")}>
          Hold
        </Button>
      )}
      {control && (isMany(view) ? tally(job.tasks, canRetry) > 0 : canRetry(job.state)) && (
        <Button icon="refresh" onClick={() => setOpen("retry")}>
          Retry
        </Button>
      )}
      {control && job.state === "running" && (
        <>
          <Button icon="signal" onClick={() => setOpen("signal")}>
            Signal
          </Button>
          <Button icon="sliders" onClick={() => setOpen("renice")}>
            Renice
          </Button>
        </>
      )}
      {may(job, "files") && job.started_at !== null && (
        <Button icon="archive" onClick={() => void download(jobUrl(id, "archive")).catch(complain)}>
          Archive
        </Button>
      )}
      {mayShare(job) && (
        <Button icon="share" onClick={() => setOpen("share")}>
          Share
        </Button>
      )}
      {control && !hasEnded(job.state) && (
        <Button icon="stop" tone="danger" onClick={() => setOpen("cancel")}>
          Cancel
        </Button>
      )}
      {Dialog && <Dialog {...view} onClose={() => setOpen(null)} />}
    </div>
  );
}

function Cancel({ job, id, onClose }: DialogProps) {
  return (
    <FormDialog
      danger
      title={`Cancel ${noun(id)}?`}
      confirm={`Cancel ${noun(id)}`}
      dismiss="Keep it"
      onConfirm={() => order(id, "cancel", {}, "Cancelled")}
      onClose={onClose}
    >
      <p>
        <strong>{printable(job.name)}</strong> gets SIGTERM, and is killed if it does not end. Its
        output and files stay.
      </p>
    </FormDialog>
  );
}

function Retry(props: DialogProps) {
  const { job, id, onClose } = props;
  const { resources } = job;
  const [options, setOptions] = useState<Options>({});
  const retry = async () => {
    const body = { options: givenOptions(options) };
    const { retried } = await send("POST", jobUrl(id, "retry"), body, types.retried);
    announce(`Queued ${plural(retried, "task")} again`);
  };
  return (
    <FormDialog title={`Retry ${noun(id)}`} confirm="Retry" onConfirm={retry} onClose={onClose}>
      <p class="muted">
        {isMany(props) && "Tasks that are done do not run again. "}
        Earlier output is kept. {isTrusted() && "An empty field stays as it is."}
      </p>
      {isTrusted() && (
        <div class="fields">
          <OptionFields
            names={["mem", "time", "cpus_per_task", "ntasks", "gpus", "retries"]}
            options={options}
            onChange={setOptions}
            placeholders={{
              mem: resources.mem_bytes ? size(resources.mem_bytes) : "no limit",
              time: job.time_limit ? duration(job.time_limit) : "no limit",
              cpus_per_task: String(resources.cpus_per_rank),
              ntasks: String(resources.ranks),
              gpus: String(resources.gpus),
              retries: String(job.retries),
            }}
          />
        </div>
      )}
    </FormDialog>
  );
}

function Signal({ id, onClose }: DialogProps) {
  const [signal, setSignal] = useState("USR1");
  const [rank, setRank] = useState("");
  const deliver = async () => {
    const body = { signal: signal.trim(), rank: rank ? wholeNumber(rank, "the rank") : undefined };
    await order(id, "signal", body, `Sent ${body.signal} to`);
  };
  return (
    <FormDialog title={`Signal ${noun(id)}`} confirm="Send" onConfirm={deliver} onClose={onClose}>
      <p class="muted">Most signals end a program that does not handle them.</p>
      <div class="fields two">
        <Field label="Signal" suggestions={SIGNALS} value={signal} onChange={setSignal} />
        <Field label="Rank" placeholder="all" value={rank} onChange={setRank} />
      </div>
    </FormDialog>
  );
}

function Renice({ job, id, onClose }: DialogProps) {
  const [nice, setNice] = useState(String(job.nice));
  const renice = async () => {
    await order(id, "renice", { nice: wholeNumber(nice, "the niceness") }, "Reniced");
  };
  return (
    <FormDialog title={`Renice ${noun(id)}`} confirm="Renice" onConfirm={renice} onClose={onClose}>
      <Field
        label="Niceness"
        help="From 0 to 19; higher gives way to other programs. Only root can lower it again."
        value={nice}
        onChange={setNice}
      />
    </FormDialog>
  );
}

import { useState } from "preact/hooks";
import { send } from "../api/client";
import * as types from "../api/types";
import { fromBytes, printable } from "../lib/bytes";
import { size } from "../lib/format";
import { Problem } from "../lib/problem";
import { href } from "../lib/route";
import { Store } from "../lib/store";
import { EMPTY_DRAFT, toSubmission, type Draft, type Options } from "../lib/submission";
import { Button, Field, FilePicker, Segments } from "../ui/controls";
import { Card } from "../ui/display";
import { Notice, ProblemNotice, complain, worded } from "../ui/feedback";
import { useAction, useStore, useTitle } from "../ui/hooks";
import { navigate } from "../ui/navigation";
import { OptionFields, OptionFlags } from "./OptionFields";

const MAX_SWEEP_BYTES = 64 << 20;
const DEFAULTS = { ntasks: "1", cpus_per_task: "1", mem: "no limit", gpus: "0", time: "no limit" };

// Outlives the page, since the next job is usually much like the last.
const draft = new Store(EMPTY_DRAFT);
// Kept until the server answers, so that sending the same draft again cannot make a second job.
let requestId: string | undefined;

function edit(change: Partial<Draft>): void {
  requestId = undefined;
  draft.set({ ...draft.value, ...change });
}

const setOptions = (options: Options) => edit({ options });

async function post(dryRun: boolean): Promise<types.Submitted> {
  const body = toSubmission(draft.value);
  if (dryRun) {
    body.options.dry_run = true;
    return send("POST", "/jobs", body, types.submitted);
  }
  requestId ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const reply = await send("POST", "/jobs", { ...body, request_id: requestId }, types.submitted);
  requestId = undefined;
  return reply;
}

async function chooseSweepFile(file: File): Promise<void> {
  if (file.size > MAX_SWEEP_BYTES) {
    throw new Problem(`'${file.name}' is larger than the limit of ${size(MAX_SWEEP_BYTES)}`);
  }
  const text = fromBytes(new Uint8Array(await file.arrayBuffer()));
  edit({ sweepFile: { name: file.name, text } });
}

export function Submit({ home }: { home?: string }) {
  useTitle("New job");
  const form = useStore(draft);
  const action = useAction();
  const [outcome, setOutcome] = useState<types.Submitted | null>(null);
  const options = { options: form.options, onChange: setOptions };

  const start = (dryRun: boolean) =>
    action.run(async () => {
      setOutcome(null);
      const reply = await post(dryRun);
      if (reply.id !== null && reply.warnings.length === 0) navigate(href(["jobs", reply.id]));
      else setOutcome(reply);
    });
  const submit = (event: Event) => {
    event.preventDefault();
    start(false);
  };

  return (
    <form class="submit stack" onSubmit={submit}>
      <div>
        <h1>New job</h1>
        <p class="muted">It starts with a minimal environment; a script can set up more.</p>
      </div>
      <Program form={form} home={home} />
      <Card title="Resources for each task">
        <div class="fields">
          <OptionFields
            names={["ntasks", "cpus_per_task", "mem", "gpus", "time", "retries"]}
            placeholders={{ ...DEFAULTS, retries: "0" }}
            {...options}
          />
        </div>
      </Card>
      <Repeat form={form} />
      <details class="card">
        <summary>Where it runs</summary>
        <div class="card-body fields">
          <OptionFields
            names={["partition", "nodes", "ntasks_per_node", "nodelist", "exclude", "constraint"]}
            {...options}
          />
        </div>
      </details>
      <details class="card">
        <summary>More options</summary>
        <div class="card-body fields two">
          <OptionFields names={["output", "dependency", "replay"]} {...options} />
          <OptionFlags
            names={["hold", "paused", "oversubscribe", "unbuffered", "scratch", "trace"]}
            {...options}
          />
        </div>
      </details>
      <div class="submit-bar stack">
        <ProblemNotice problem={action.problem} />
        {outcome && <Outcome outcome={outcome} />}
        <div class="row">
          <Button type="submit" tone="primary" icon="play" aria-busy={action.busy}>
            Submit
          </Button>
          <Button onClick={() => start(true)}>Check only</Button>
          <span class="push">
            <Button onClick={() => edit(EMPTY_DRAFT)}>Clear</Button>
          </span>
        </div>
      </div>
    </form>
  );
}

function Program({ form, home }: { form: Draft; home?: string }) {
  return (
    <Card
      title="What to run"
      aside={
        <Segments
          label="What to run"
          value={form.source}
          onChange={(source) => edit({ source })}
          choices={[
            ["command", "Command"],
            ["script", "Script"],
          ]}
        />
      }
    >
      {form.source === "command" ? (
        <Field
          code
          label="Command line"
          placeholder="./solver wing.cfg"
          help="Quotes work as in a shell. For pipes, variables or wildcards, choose Script."
          value={form.command}
          onChange={(command) => edit({ command })}
        />
      ) : (
        <Field
          code
          rows={10}
          label="Script text"
          placeholder={"#!/bin/bash\n#SBATCH -n 4\nsrun ./solver wing.cfg"}
          help="#SBATCH, #PBS and #COX lines count; the fields below override them."
          value={form.script}
          onChange={(script) => edit({ script })}
        />
      )}
      <div class="fields two">
        <Field
          code
          label="Working directory"
          placeholder={home && printable(home)}
          help="A full path on the server’s host"
          value={form.cwd}
          onChange={(cwd) => edit({ cwd })}
        />
        <OptionFields names={["job_name"]} options={form.options} onChange={setOptions} />
      </div>
    </Card>
  );
}

function Repeat({ form }: { form: Draft }) {
  return (
    <Card
      title="Tasks"
      aside={
        <Segments
          label="Tasks"
          value={form.repeat}
          onChange={(repeat) => edit({ repeat })}
          choices={[
            ["once", "One"],
            ["array", "Array"],
            ["sweep", "CSV sweep"],
            ["each_line", "Each line"],
          ]}
        />
      }
    >
      {form.repeat === "once" ? (
        <p class="muted">The program runs once. The other choices repeat it over many values.</p>
      ) : (
        <div class="fields two">
          {form.repeat === "array" ? (
            <Field
              code
              label="Indices"
              placeholder="1-500%20"
              help="Each task finds its own in COX_TASK; %20 runs 20 at a time"
              value={form.array}
              onChange={(array) => edit({ array })}
            />
          ) : (
            <SweepFile form={form} />
          )}
          <OptionFields names={["max_failures"]} options={form.options} onChange={setOptions} />
        </div>
      )}
    </Card>
  );
}

function SweepFile({ form }: { form: Draft }) {
  return (
    <div class="field">
      <span class="label">File of values</span>
      <div class="row">
        <FilePicker
          label="Choose a file"
          onPick={([file]) => file && void chooseSweepFile(file).catch(complain)}
        />
        <span class="clip mono">{printable(form.sweepFile?.name ?? "")}</span>
      </div>
      <div class="help">
        {form.repeat === "sweep"
          ? "A task for each row; write {column} in the command"
          : "A task for each line; write {} in the command"}
      </div>
    </div>
  );
}

function Outcome({ outcome: { id, warnings } }: { outcome: types.Submitted }) {
  const title = id === null ? "this job would be accepted" : `job ${id} was submitted`;
  if (warnings.length === 0) return <Notice tone="good" title={title} />;
  return (
    <Notice tone="warning" title={`${title}, with warnings`}>
      <ul>
        {warnings.map((warning) => (
          <li key={warning}>{worded(warning)}</li>
        ))}
      </ul>
      {id !== null && <a href={href(["jobs", id])}>Open job {id}</a>}
    </Notice>
  );
}

// Chooses a timeline: a job's, a file's or the hosts'.

import { useEffect, useMemo, useState } from "preact/hooks";
import { get, jobUrl, upload, url } from "../../api/client";
import { isTrusted } from "../../api/me";
import { useOptional, useResource, valueOf } from "../../api/resource";
import { list, record, text } from "../../api/shape";
import { sources } from "../../api/timeline";
import * as types from "../../api/types";
import { printable } from "../../lib/bytes";
import { Problem } from "../../lib/problem";
import { MOST_SOURCES } from "../../lib/timeline/view";
import { Checkbox, Field, FilePicker } from "../../ui/controls";
import { FormDialog } from "../../ui/Dialog";
import { Meter } from "../../ui/display";
import { ProblemNotice } from "../../ui/feedback";
import { useAction } from "../../ui/hooks";
import { Icon, type IconName } from "../../ui/Icon";

const MOST_LISTED = 5;

interface OpenDialogProps {
  /** Those in view. */
  open: readonly string[];
  /** The first of them is the page's own, and stays. */
  fixed: boolean;
  onOpen: (sources: string[]) => void;
  onClose: () => void;
}

export function OpenDialog({ open, fixed, onOpen, onClose }: OpenDialogProps) {
  const [typed, setTyped] = useState("");
  const [beside, setBeside] = useState(fixed || open.some((source) => source !== "hosts"));
  const [sent, setSent] = useState({ bytes: 0, total: 0 });
  const action = useAction();
  const life = useMemo(() => new AbortController(), []);
  useEffect(() => () => life.abort(), [life]);
  const trusted = isTrusted();
  const known = useOptional(trusted && "/timelines", sources)?.sources ?? [];
  const jobs = valueOf(useResource(url("/jobs", { limit: MOST_LISTED }), list(types.job))) ?? [];

  const choose = (source: string) => {
    const kept = beside ? open.filter((each) => each !== source) : [];
    if (kept.length >= MOST_SOURCES) {
      throw new Problem(`at most ${MOST_SOURCES} timelines go side by side`, "close one first");
    }
    onOpen([...kept, source]);
  };
  const chooseTyped = async () => {
    const source = typed.trim();
    if (!source) throw new Problem("name a job, or a file by its full path");
    if (source === "hosts" || source.startsWith("/")) choose(source);
    else if (source.includes("/")) throw new Problem("a file's path must begin with /");
    else {
      // `last` and names come to mean other jobs, and the address should not.
      const { id } = await get(jobUrl(source), types.job);
      choose(/^\d+\.\d+$/.test(source) ? source : String(id));
    }
  };
  const send = (file: File) =>
    action.run(async () => {
      const path = url("/timelines/files", { name: file.name });
      const onProgress = (bytes: number) => setSent({ bytes, total: file.size });
      const reply = await upload(path, file, onProgress, life.signal);
      choose(record({ source: text })(JSON.parse(reply)).source);
      onClose();
    });

  const offer = (source: string, icon: IconName, name: string, note: string) => (
    <li key={source}>
      <button
        type="button"
        disabled={open.includes(source)}
        onClick={() => action.run(() => Promise.resolve(source).then(choose).then(onClose))}
      >
        <Icon name={icon} />
        <b class="clip">{printable(name)}</b>
        <span class="clip muted">{printable(note)}</span>
      </button>
    </li>
  );
  return (
    <FormDialog title="Open a timeline" confirm="Open" onConfirm={chooseTyped} onClose={onClose}>
      <Field
        code
        label={trusted ? "Job or file" : "Job"}
        placeholder={trusted ? "7, last, or /scratch/run.paje" : "7, or last"}
        help={`A job’s id or name${trusted ? ", or the full path of a trace on the server’s host" : ""}`}
        value={typed}
        onChange={setTyped}
      />
      <ul class="offers">
        {offer("hosts", "host", "Hosts", "their load, and who held them")}
        {jobs
          .filter(({ rights }) => rights.includes("view"))
          .map(({ id, name, state, trace }) =>
            offer(String(id), state, `${name} (${id})`, trace ? `${state}, traced` : state),
          )}
        {known
          .filter(({ kind }) => kind === "file")
          .slice(0, MOST_LISTED)
          .map(({ source, name }) => offer(source, "file", name, source))}
      </ul>
      <div class="row wrap">
        {trusted && <FilePicker label="Upload a trace" onPick={([file]) => file && send(file)} />}
        {!fixed && (
          <span class="push">
            <Checkbox label="Beside those in view" value={beside} onChange={setBeside} />
          </span>
        )}
      </div>
      {action.busy && sent.total > 0 && (
        <Meter label="Uploaded" used={sent.bytes} total={sent.total} />
      )}
      <ProblemNotice problem={action.problem} />
    </FormDialog>
  );
}

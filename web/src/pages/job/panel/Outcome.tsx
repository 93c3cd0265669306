// Sending a steer from a control, and saying beside it what became of it.

import { useEffect, useRef, useState } from "preact/hooks";
import { steer, type Entry } from "../../../api/steering";
import { printable } from "../../../lib/bytes";
import { describeOutcome, foldReplies } from "../../../lib/panel/words";
import { Problem, toProblem } from "../../../lib/problem";
import { Icon } from "../../../ui/Icon";

const MOST_REPLIES = 20;
const MOST_CHARACTERS = 4000;

export interface Steering {
  busy: boolean;
  /** Of the latest steer. */
  outcome: Entry | Problem | null;
  /** Resolves to whether it was taken, once that is known. */
  send: (wish: object) => Promise<boolean>;
}

export function useSteering(id: string): Steering {
  const [state, setState] = useState<Omit<Steering, "send">>({ busy: false, outcome: null });
  const latest = useRef<AbortController>();
  useEffect(() => () => latest.current?.abort(), []);
  const send = async (wish: object) => {
    latest.current?.abort();
    const { signal } = (latest.current = new AbortController());
    const show = (busy: boolean, outcome: Steering["outcome"]) => {
      if (!signal.aborted) setState({ busy, outcome });
    };
    setState((old) => ({ ...old, busy: true }));
    const meanwhile = (entry: Entry) => show(entry.state === "pending", entry);
    const outcome = await steer(id, wish, signal, meanwhile).catch(toProblem);
    show(false, outcome);
    return !(outcome instanceof Problem);
  };
  return { ...state, send };
}

const lines = (text: string) =>
  (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text.trimEnd())
    .split("\n")
    .map(printable)
    .join("\n");

function Said({ tone, text }: { tone: "done" | "failed" | "queued"; text: string }) {
  return (
    <p data-state={tone}>
      <Icon name={tone} />
      <span>{text}</span>
    </p>
  );
}

const TONES = { applied: "done", pending: "queued", failed: "failed", missed: "failed" } as const;

function Answer({ entry, note }: { entry: Entry; note?: string }) {
  const replies = foldReplies(entry.replies.filter(({ failed }) => !failed));
  return (
    <>
      <Said tone={TONES[entry.state]} text={describeOutcome(entry) + (note ? `: ${note}` : "")} />
      {replies.length > 0 && (
        <pre class="snippet" tabIndex={0} aria-label="Replies">
          {replies.slice(0, MOST_REPLIES).map(({ ranks, text }) => (
            <div key={ranks}>
              <span class="muted">{ranks}:</span> {lines(text)}
            </div>
          ))}
          {replies.length > MOST_REPLIES && `and ${replies.length - MOST_REPLIES} more`}
        </pre>
      )}
    </>
  );
}

export function Outcome({ outcome, note }: { outcome: Steering["outcome"]; note?: string }) {
  return (
    <div class="outcome" role="status">
      {outcome instanceof Problem ? (
        <Said
          tone="failed"
          text={printable(outcome.message + (outcome.hint ? `; ${outcome.hint}` : ""))}
        />
      ) : (
        outcome && <Answer entry={outcome} note={note} />
      )}
    </div>
  );
}

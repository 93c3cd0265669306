// Hears of each job's end, also of one that came while the page was hidden or cut off.

import { pause } from "../lib/coalesce";
import { hasEnded, STATES } from "../lib/states";
import { jsonLines, request, url } from "./client";
import { changes, position } from "./live";
import { keyOf } from "./storage";
import * as types from "./types";

const RETRY_MS = 5000;

const isEnd = ({ kind, state }: types.JobEvent) =>
  kind === "job" && STATES.some((each) => each === state && hasEnded(each));

/** With `evenHidden`, one of the browser's hidden tabs keeps a stream. Returns what stops it. */
export function watchEndings(evenHidden: boolean, onEnd: (job: number) => void): () => void {
  const life = new AbortController();
  let hiding = new AbortController();
  let after = position.value;
  let told = after ?? 0;

  const hear = (event: types.JobEvent) => {
    const seq = event.seq ?? 0;
    after = Math.max(after ?? 0, seq);
    if (event.job === null || !isEnd(event) || seq <= told) return;
    told = seq;
    onEnd(event.job);
  };
  const read = async (follow: 1 | null, signal: AbortSignal) => {
    const response = await request(url("/events", { after, brief: 1, follow }), { signal });
    for await (const event of jsonLines(response, types.event)) hear(event);
  };

  // In turn, so that what was missed is heard before what is new.
  let turn: Promise<unknown> = Promise.resolve();
  const stopListening = changes.listen((change) => {
    const now = position.value;
    const take = async () => {
      if (change !== "all") hear(change);
      else if (after === null) after = now;
      else if (after !== now) await read(null, life.signal);
    };
    turn = turn.then(take).catch(() => null);
  });

  const keepWatch = async (signal: AbortSignal) => {
    while (!signal.aborted) {
      await read(1, signal).catch(() => null);
      await pause(RETRY_MS, signal);
    }
  };
  const onVisibility = () => {
    hiding.abort();
    if (!document.hidden || !evenHidden) return;
    const { signal } = (hiding = new AbortController());
    navigator.locks
      .request(keyOf("endings"), { signal }, () => keepWatch(signal))
      .catch(() => null);
  };
  document.addEventListener("visibilitychange", onVisibility, life);
  onVisibility();

  return () => {
    stopListening();
    life.abort();
    hiding.abort();
  };
}

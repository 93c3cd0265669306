// What a program offers to be steered by, and the steers. docs/protocol/steering.md has the fields.

import { pause } from "../lib/coalesce";
import { Emitter } from "../lib/store";
import { jobUrl, send } from "./client";
import { anything, dictionary, flag, list, maybe, number, oneOf, or, record, text } from "./shape";

const WAIT_SECONDS = 0.5;
const ASK_AGAIN_MS = 500;

const words = or(text, "");
const amount = or(number, 0);
const reading = maybe(number);

const input = {
  name: text,
  type: oneOf(["double", "int", "bool", "choice", "text", "ints", "particles", "region"] as const),
  min: reading,
  max: reading,
  choices: list(text),
};

const param = record({
  ...input,
  value: anything,
  help: words,
  exceptions: list(record({ ranks: text, value: anything })),
});
export type Param = ReturnType<typeof param>;

const argument = record({ ...input, default: anything, of: words });
export type Argument = ReturnType<typeof argument>;

const action = record({ name: text, help: words, all_ranks: flag, args: list(argument) });
export type Action = ReturnType<typeof action>;

const balance = record({
  loads: list(reading),
  objects: list(reading),
  imbalance: amount,
  threshold: amount,
  strategy: or(text, "gentle"),
  balancing: flag,
});
export type Balance = ReturnType<typeof balance>;

export const offer = record({
  state: oneOf(["waiting", "running", "pausing", "paused", "ended"] as const),
  ranks: amount,
  step: amount,
  journal: amount,
  problems: list(text),
  params: list(param),
  actions: list(action),
  balance: maybe(balance),
  panel: words,
});
export type Offer = ReturnType<typeof offer>;

export const entry = record({
  number: amount,
  step: amount,
  who: words,
  time: reading,
  state: or(oneOf(["pending", "applied", "failed", "missed"] as const), "applied"),
  reason: words,
  replayed: flag,
  awaited: amount,
  replies: list(record({ rank: number, text: words, failed: flag })),
  ranks: anything,
  set: maybe(dictionary(anything)),
  action: words,
  args: dictionary(anything),
  handler: words,
  control: words,
  steps: reading,
  balance: maybe(record({ strategy: words, threshold: reading })),
  moved: reading,
  objects: reading,
  imbalance_before: reading,
  imbalance_after: reading,
});
export type Entry = ReturnType<typeof entry>;

export const ownPanel = record({ source: text });

/** Emits at each answer to a steer, for a page that may not watch the program. */
export const answers = new Emitter<void>();

let lastTurn: Promise<unknown> = Promise.resolve();

/** Steers share one connection, and so keep their order. */
function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => null);
  return turn;
}

/**
 * Resolves to the entry once every rank has answered, or as it is when `signal` is aborted. A step may take
 * minutes, so the request is repeated rather than held, and `onPending` is told meanwhile.
 */
export async function steer(
  id: string,
  wish: object,
  signal: AbortSignal,
  onPending: (entry: Entry) => void = () => {},
): Promise<Entry> {
  const request_id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  const body = { ...wish, request_id, wait: WAIT_SECONDS };
  for (;;) {
    const answer = await inTurn(() => send("POST", jobUrl(id, "steer"), body, entry));
    answers.emit();
    if (answer.awaited === 0) return answer;
    onPending(answer);
    await pause(ASK_AGAIN_MS, signal);
    if (signal.aborted) return answer;
  }
}

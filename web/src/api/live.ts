// The one event stream that keeps every view fresh. It says what changed; views fetch that again.

import { pause } from "../lib/coalesce";
import { toProblem, Problem } from "../lib/problem";
import { Emitter, Store } from "../lib/store";
import { jsonLines, request, url } from "./client";
import * as types from "./types";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 3000;

/** "all" when anything may have changed. */
export type Change = types.JobEvent | "all";

export const changes = new Emitter<Change>();
export const connection = new Store<"connecting" | "live" | Problem>("connecting");
/** The number of the newest event that is known of. */
export const position = new Store<number | null>(null);

type Reader = (signal: AbortSignal) => Promise<"finished" | "again">;

/**
 * Keeps `read` going until it finishes, is refused for good, or the returned function is called.
 * A browser allows six connections to a host, for all its tabs, so a hidden tab gives its up.
 */
export function keepReading(read: Reader, onProblem: (problem: Problem) => void): () => void {
  let current = new AbortController();

  const attempt = async (signal: AbortSignal) => {
    const connected = new AbortController();
    const hangUp = () => connected.abort();
    signal.addEventListener("abort", hangUp);
    try {
      return await read(connected.signal);
    } catch (error) {
      const problem = toProblem(error);
      if (!signal.aborted) onProblem(problem);
      return problem.final ? "finished" : "again";
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  };

  const run = async (signal: AbortSignal) => {
    for (let delay = FIRST_RETRY_MS; !signal.aborted; delay = Math.min(2 * delay, LAST_RETRY_MS)) {
      const started = performance.now();
      if ((await attempt(signal)) === "finished") return;
      if (performance.now() - started > LAST_RETRY_MS) delay = FIRST_RETRY_MS;
      await pause(delay, signal);
    }
  };

  const restart = () => {
    current.abort();
    current = new AbortController();
    if (!document.hidden) void run(current.signal);
  };

  document.addEventListener("visibilitychange", restart);
  addEventListener("online", restart);
  restart();
  return () => {
    document.removeEventListener("visibilitychange", restart);
    removeEventListener("online", restart);
    current.abort();
  };
}

async function readEvents(signal: AbortSignal): Promise<"again"> {
  const newest = await request(url("/jobs", { limit: 1 }), { signal });
  const after = newest.headers.get("Cox-Seq");
  await newest.arrayBuffer();
  position.set(Number(after));
  connection.set("live");
  changes.emit("all");
  const response = await request(url("/events", { after, brief: 1, follow: 1 }), { signal });
  for await (const event of jsonLines(response, types.event)) {
    if (event.seq !== null) position.set(event.seq);
    changes.emit(event);
  }
  return "again";
}

/** Returns the function that stops following. */
export function followEvents(): () => void {
  connection.set("connecting");
  position.set(null);
  // Even a refusal is tried again: a proxy may answer anything while the server restarts.
  const read = (signal: AbortSignal) =>
    readEvents(signal).catch((error: unknown) => {
      const { message, hint } = toProblem(error);
      throw new Problem(message, hint);
    });
  return keepReading(read, (problem) => connection.set(problem));
}

/** True for a change of state or status, as against a new sample of a running job. */
export const isNews = (event: types.JobEvent) => event.kind !== "usage";

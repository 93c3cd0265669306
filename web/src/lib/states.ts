import { count, plural, size } from "./format";

/** In the order of a progress bar: what is over, what runs, what waits. */
export const STATES = [
  "done",
  "failed",
  "timeout",
  "lost",
  "cancelled",
  "running",
  "starting",
  "queued",
  "held",
] as const;

export type State = (typeof STATES)[number];
export type Counts = Record<State | "total", number>;

export const hasEnded = (state: State) => STATES.indexOf(state) < STATES.indexOf("running");
export const isFailure = (state: State) => ["failed", "timeout", "lost"].includes(state);

export function tally(counts: Counts, test: (state: State) => boolean): number {
  return STATES.filter(test).reduce((sum, state) => sum + counts[state], 0);
}

export const presentStates = (counts: Counts) => STATES.filter((state) => counts[state] > 0);

/** "497 done, 3 failed" */
export function describeCounts(counts: Counts): string {
  return presentStates(counts)
    .map((state) => `${count(counts[state])} ${state}`)
    .join(", ");
}

const ENDS: Partial<Record<State, string>> = {
  done: "is done",
  timeout: "ran out of time",
  lost: "was lost",
  cancelled: "was cancelled",
};

/** "Job 7 (wing) is done" */
export const describeEnd = ({ id, name, state }: { id: number; name: string; state: State }) =>
  `Job ${id} (${name}) ${ENDS[state] ?? state}`;

interface Resources {
  ranks: number;
  cpus: number;
  mem_bytes: number | null;
  gpus: number;
  nodes?: number | null;
}

/** "4 ranks · 8 CPUs · 2 GiB" */
export function describeResources({ ranks, cpus, mem_bytes, gpus, nodes }: Resources): string {
  return [
    ranks > 1 && plural(ranks, "rank"),
    nodes && nodes > 1 && plural(nodes, "host"),
    plural(cpus, "CPU"),
    mem_bytes && size(mem_bytes),
    gpus && plural(gpus, "GPU"),
  ]
    .filter(Boolean)
    .join(" · ");
}

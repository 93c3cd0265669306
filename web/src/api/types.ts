// The parts of the API's replies that the console uses. docs/api.md explains each field.

import { RIGHTS } from "../lib/rights";
import { STATES, type Counts } from "../lib/states";
import {
  dictionary,
  flag,
  list,
  maybe,
  number,
  oneOf,
  or,
  record,
  text,
  type Shape,
} from "./shape";

const state = oneOf(STATES);
const words = or(text, "");
const amount = or(number, 0);
const reading = maybe(number);

export const counts = record(
  Object.fromEntries(["total", ...STATES].map((name) => [name, amount])),
) as Shape<Counts>;

export const run = {
  task: reading,
  name: words,
  attempt: reading,
  state,
  reason: words,
  exit_code: reading,
  host: words,
  hosts: list(text),
  parts: list(record({ host: text, first_rank: amount, ranks: amount })),
  started_at: reading,
  ended_at: reading,
  elapsed: reading,
  cpu_time: reading,
  mem_bytes: reading,
  peak_mem_bytes: reading,
  output_bytes: amount,
  status: words,
  values: list(text),
};

export const task = record(run);
export type Task = ReturnType<typeof task>;

export const job = record({
  ...run,
  id: number,
  name: text,
  user: words,
  app: words,
  confined: flag,
  rights: list(oneOf(RIGHTS)),
  command: words,
  queue: words,
  workdir: words,
  kind: oneOf(["plain", "array", "sweep"]),
  columns: list(text),
  hint: words,
  tasks: counts,
  spawned: amount,
  first_failure: maybe(record({ task: number, name: words, state, reason: words })),
  parent: reading,
  children: amount,
  below: or(counts, counts({})),
  submitted_at: number,
  time_limit: reading,
  time_left: reading,
  resources: record({
    ranks: amount,
    cpus_per_rank: amount,
    cpus: amount,
    mem_bytes: reading,
    gpus: amount,
    nodes: reading,
  }),
  host_load: reading,
  output_at: reading,
  stdout: words,
  stderr: words,
  unreachable: flag,
  retries: amount,
  dependency: words,
  nice: amount,
  priority: amount,
  expected_start: reading,
  trace: flag,
  live: flag,
});
export type Job = ReturnType<typeof job>;

export const submitted = record({ id: reading, warnings: list(text) });
export type Submitted = ReturnType<typeof submitted>;

export const retried = record({ retried: amount });

export const why = record({
  groups: list(record({ state, reason: words, count: number, tasks: words })),
  attempts: list(task),
});

export const usage = record({
  ranks: list(
    record({
      rank: number,
      step: amount,
      pid: number,
      host: words,
      cpus: words,
      cpu_time: reading,
      mem_bytes: reading,
    }),
  ),
  traced: list(
    record({ rank: number, launch: amount, utilisation: reading, pending_messages: reading }),
  ),
});

export const stack = record({
  tool: words,
  groups: list(record({ step: amount, ranks: text, frames: list(text), error: words })),
});
export type Stack = ReturnType<typeof stack>;

export const entry = record({
  name: text,
  type: oneOf(["file", "dir", "link", "other"]),
  size: amount,
  modified_at: reading,
  target: words,
});
export type Entry = ReturnType<typeof entry>;

export const listing = record({ root: text, entries: list(entry), truncated: flag });
export type Listing = ReturnType<typeof listing>;

export const disk = record({ used_bytes: reading, partial: flag, free_bytes: reading });

export const plot = record({
  columns: list(text),
  x: text,
  y: list(text),
  reset: flag,
  rows: amount,
  note: words,
  unfinished: flag,
  points: list(list(reading)),
});
export type Plot = ReturnType<typeof plot>;

export const event = record({
  seq: reading,
  time: reading,
  kind: text,
  job: reading,
  task: reading,
  state: words,
  host: words,
  text: words,
});
export type JobEvent = ReturnType<typeof event>;

export const host = record({
  name: text,
  pool: text,
  state: text,
  reason: words,
  hint: words,
  stage: words,
  drained: flag,
  quarantined_until: reading,
  owner_active: flag,
  labels: dictionary(text),
  cpus: amount,
  cpus_used: amount,
  mem_bytes: amount,
  mem_used_bytes: amount,
  mem_available_bytes: reading,
  gpus: amount,
  gpus_used: amount,
  load: reading,
  jobs: list(number),
  ends_at: reading,
  seen_at: reading,
});
export type Host = ReturnType<typeof host>;

export const pool = record({
  name: text,
  kind: text,
  hosts: amount,
  cpus: reading,
  mem_bytes: reading,
  gpus: reading,
  when_idle: maybe(record({})),
  join: words,
  trouble: words,
  hint: words,
  batch: maybe(
    record({ max_hosts: amount, idle: amount, options: list(text), inside: flag, warning: words }),
  ),
});
export type Pool = ReturnType<typeof pool>;

export const pilot = record({
  name: text,
  id: words,
  state: oneOf(["asking", "waiting", "running", "leaving", "ended"] as const),
  reason: words,
  failed: flag,
  nodes: amount,
  cpus: amount,
  time_limit: reading,
  hosts: list(text),
  expected_at: reading,
  log: words,
});
export type Pilot = ReturnType<typeof pilot>;

export const removal = record({ uncleared: list(text), unconfirmed: or(list(text), []) });
export type Removal = ReturnType<typeof removal>;

export const check = record({
  name: text,
  verdict: oneOf(["ok", "note", "warning", "failure"] as const),
  hosts: text,
  detail: text,
  hint: words,
});

export const server = record({
  version: text,
  host: text,
  user_home: words,
  jobs: record({ queued: amount, running: amount }),
  problems: list(text),
});
export type Server = ReturnType<typeof server>;

export const ticket = record({ ticket: text });

export const failure = record({
  error: record({ message: text, hint: maybe(text), fields: dictionary(text) }),
});

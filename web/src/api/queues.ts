import { dictionary, flag, list, maybe, number, oneOf, record, text } from "./shape";

const user = record({
  user: text,
  jobs: number,
  running: number,
  cpus: number,
  shares: maybe(number),
  recent_core_hours: maybe(number),
});

const waitingJob = record({
  id: number,
  name: text,
  user: text,
  priority: number,
  tasks: number,
  cpus: number,
  time_limit: maybe(number),
  submitted_at: number,
  expected_start: maybe(number),
});

const queue = record({
  name: text,
  policy: oneOf(["fcfs", "priority", "backfill", "fairshare"] as const),
  default: flag,
  priority: number,
  limits: dictionary(number),
  pools: list(text),
  hosts: number,
  hosts_up: number,
  cpus: number,
  cpus_free: number,
  running: number,
  queued: number,
  waiting_jobs: number,
  users: list(user),
  waiting: list(waitingJob),
});

export const queues = record({ file: text, warnings: list(text), queues: list(queue) });

export type Queue = ReturnType<typeof queue>;

import { STATES } from "../lib/states";
import { flag, list, maybe, number, oneOf, or, record, text } from "./shape";

const words = or(text, "");
const amount = or(number, 0);

const job = record({
  id: number,
  name: text,
  user: words,
  state: oneOf(STATES),
  cpus: amount,
  live: flag,
});

export const machine = record({
  name: text,
  pool: text,
  state: text,
  reason: words,
  cpus: amount,
  cpus_used: amount,
  other_cpus: amount,
  mem_bytes: amount,
  mem_used_bytes: amount,
  gpus: amount,
  gpus_used: amount,
  load: maybe(number),
  cpu_busy: maybe(number),
  memory_in_use_bytes: maybe(number),
  jobs: list(job),
});
export type Machine = ReturnType<typeof machine>;

import { list, maybe, number, record, text } from "./shape";

const figures = {
  tasks: number,
  granted_core_hours: number,
  used_core_hours: number,
  mean_wait_seconds: maybe(number),
  longest_wait_seconds: maybe(number),
  available_core_hours: maybe(number),
  pilot_core_hours: maybe(number),
  idle_pilot_core_hours: maybe(number),
  no_record_hours: maybe(number),
};

const row = record({
  period: maybe(text),
  user: maybe(text),
  job: maybe(number),
  name: maybe(text),
  queue: maybe(text),
  pool: maybe(text),
  host: maybe(text),
  ...figures,
});

export const usageReport = record({
  rows: list(row),
  total: record(figures),
  gaps: list(record({ start: number, end: number })),
});

export type UsageReport = ReturnType<typeof usageReport>;
export type UsageRow = ReturnType<typeof row>;

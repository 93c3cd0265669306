// A user's quotas: how each is named, shown and typed.

import { count, size } from "./format";
import { hours } from "./usage";

const UNITS = ["", "K", "M", "G", "T"];

/** In the largest unit that loses nothing, as `--mem` takes it. */
export function typedSize(bytes: number): string {
  const unit = Math.max(
    0,
    UNITS.findLastIndex((_, power) => bytes > 0 && bytes % 1024 ** power === 0),
  );
  return `${bytes / 1024 ** unit}${UNITS[unit] || "B"}`;
}

/** `limit` and `use` are fields of a reply, and `option` is that of a request. */
export const QUOTAS = [
  {
    label: "CPUs at once",
    limit: "max_cpus",
    use: "cpus",
    option: "max_cpus",
    show: count,
    type: String,
  },
  {
    label: "Jobs at once",
    limit: "max_jobs",
    use: "jobs",
    option: "max_jobs",
    show: count,
    type: String,
  },
  {
    label: "Core-hours a month",
    limit: "cpu_hours",
    use: "cpu_hours",
    option: "cpu_hours",
    show: hours,
    type: String,
  },
  {
    label: "Disk",
    limit: "disk_bytes",
    use: "disk_bytes",
    option: "disk",
    show: size,
    type: typedSize,
  },
] as const;

// From the rows of a usage report to the columns of its charts.

import type { UsageRow } from "../api/usage";
import { printable } from "./bytes";

export const GROUPINGS = ["user", "job", "host", "pool", "queue"] as const;
export type Grouping = (typeof GROUPINGS)[number];

const MOST_SERIES = 6;

export interface Stacks {
  series: string[];
  /** `values` has one for each series. */
  columns: { label: string; values: number[]; noRecordHours: number }[];
}

export function hours(value: number): string {
  const digits = value === 0 || value >= 100 ? 0 : value >= 1 ? 1 : value >= 0.01 ? 2 : 4;
  const shown = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value.toLocaleString("en-US", shown);
}

export function nameOf(row: UsageRow, by: Grouping): string {
  const name = by === "job" ? row.job && `${row.job} ${row.name ?? ""}` : row[by];
  return name ? printable(name) : "(not recorded)";
}

/** The least of 1, 2, 4, 6, 8 and 10 times a power of ten that is as large, so its half is round. */
export function roundUp(value: number): number {
  if (value <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** What became of the core-hours of each period. */
export function stackByFate(periods: UsageRow[]): Stacks {
  const piloted = periods.some((row) => row.pilot_core_hours);
  return {
    series: ["Used", "Granted, not used", ...(piloted ? ["Idle in pilots"] : [])],
    columns: periods.map((row) => {
      const used = Math.min(row.used_core_hours, row.granted_core_hours);
      const idle = piloted ? [row.idle_pilot_core_hours ?? 0] : [];
      return {
        label: row.period ?? "",
        values: [used, row.granted_core_hours - used, ...idle],
        noRecordHours: row.no_record_hours ?? 0,
      };
    }),
  };
}

/** Who was granted them: the largest few of `rows`, which are by period too, and the others. */
export function stackByName(periods: UsageRow[], rows: UsageRow[], by: Grouping): Stacks {
  const totals = new Map<string, number>();
  for (const row of rows.filter((row) => row.granted_core_hours > 0)) {
    totals.set(nameOf(row, by), (totals.get(nameOf(row, by)) ?? 0) + row.granted_core_hours);
  }
  const ranked = [...totals].sort(([, a], [, b]) => b - a).map(([name]) => name);
  const named = ranked.slice(0, ranked.length > MOST_SERIES ? MOST_SERIES - 1 : MOST_SERIES);
  const others = ranked.length - named.length;
  const series = others > 0 ? [...named, `${others} others`] : named;
  const columns = stackByFate(periods).columns.map((c) => ({ ...c, values: series.map(() => 0) }));
  const byLabel = new Map(columns.map((column) => [column.label, column.values]));
  for (const row of rows.filter((row) => row.granted_core_hours > 0)) {
    const values = byLabel.get(row.period ?? "") ?? [];
    const place = named.indexOf(nameOf(row, by));
    const index = place < 0 ? named.length : place;
    values[index] = (values[index] ?? 0) + row.granted_core_hours;
  }
  return { series, columns };
}

// The history of series and of the ranks' load: how it grows, and how it is summed up for a chart.

import type { Line } from "../../../../include/cox-panel";

export type Readings = (number | null)[];

export interface Lines {
  reduction: string;
  /** By rank, or only the first if the series is reduced. Ranks may be missing. */
  lines: (Line | undefined)[];
}

const continued = <T>(old: T[] = [], from: number, more: T[]) => old.slice(0, from).concat(more);

/** Returns a new object, so that a chart can tell that its series has changed. */
export function extendLine(
  known: Lines | undefined,
  news: Line & { reduction: string; from: number },
): Lines {
  const { rank, from, reduction } = news;
  const lines = known?.lines ?? [];
  const old = lines[rank ?? 0];
  lines[rank ?? 0] = {
    rank,
    step: continued(old?.step, from, news.step),
    value: continued(old?.value, from, news.value),
    low: continued(old?.low, from, news.low),
    high: continued(old?.high, from, news.high),
  };
  return { reduction, lines };
}

export const present = ({ lines }: Lines) => lines.filter((line) => line !== undefined);

/** The mean, least and most of many lines, in at most `points` stretches of steps. */
export function envelope(lines: Line[], points: number): Line {
  const first = lines.reduce((least, { step }) => Math.min(least, step[0] ?? Infinity), Infinity);
  const last = lines.reduce((most, { step }) => Math.max(most, step.at(-1) ?? 0), 0);
  const stride = Math.ceil((last - first + 1) / points);
  const bins = new Map<number, { sum: number; count: number; low: number; high: number }>();
  for (const line of lines) {
    line.value.forEach((value, at) => {
      if (value === null) return;
      const step = last - stride * Math.floor((last - (line.step[at] ?? last)) / stride);
      const bin = bins.get(step) ?? { sum: 0, count: 0, low: value, high: value };
      bin.sum += value;
      bin.count++;
      bin.low = Math.min(bin.low, line.low[at] ?? value);
      bin.high = Math.max(bin.high, line.high[at] ?? value);
      bins.set(step, bin);
    });
  }
  const sorted = [...bins].sort(([a], [b]) => a - b);
  return {
    rank: null,
    step: sorted.map(([step]) => step),
    value: sorted.map(([, { sum, count }]) => sum / count),
    low: sorted.map(([, { low }]) => low),
    high: sorted.map(([, { high }]) => high),
  };
}

/** True for values such as a residual's, which are all positive and span decades. */
export function suitsLogScale(lines: Line[]): boolean {
  let [least, most] = [Infinity, 0];
  for (const value of lines.flatMap(({ low, high }) => [...low, ...high])) {
    if (value !== null) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  return least > 0 && most > 100 * least;
}

/** The innermost arrays are by rank. */
export interface Load {
  measure: string;
  queue_measure: string | null;
  hosts: string[];
  now: { utilisation: Readings; queue: Readings } | null;
  time: number[];
  utilisation: Readings[];
  queue: Readings[];
}

export function extendLoad(old: Load | null, news: Load & { from: number | null }): Load {
  const from = news.from ?? Infinity;
  return {
    ...news,
    hosts: news.hosts.length > 0 ? news.hosts : (old?.hosts ?? []),
    now: news.now ?? old?.now ?? null,
    time: continued(old?.time, from, news.time),
    utilisation: continued(old?.utilisation, from, news.utilisation),
    queue: continued(old?.queue, from, news.queue),
  };
}

export function mean(readings: Readings): number | null {
  const known = readings.filter((value) => value !== null);
  return known.length > 0 ? known.reduce((sum, value) => sum + value) / known.length : null;
}

export const most = (readings: Readings) =>
  readings.reduce((a, b) => (a === null || (b !== null && b > a) ? b : a), null);

/** One reading for each run of `size`. */
export function binned(readings: Readings, size: number, sum: typeof mean): Readings {
  return Array.from({ length: Math.ceil(readings.length / size) }, (_, bin) =>
    sum(readings.slice(bin * size, (bin + 1) * size)),
  );
}

/** An SVG path of bars in the unit square. Each ends at its time, and starts at the one before. */
export function barsPath(times: number[], readings: Readings, top: number): string {
  const end = times.at(-1) ?? 0;
  const bars = readings.map((value, at) => {
    const height = Math.min(1, (value ?? 0) / top);
    return `V${(1 - height).toFixed(3)}H${((times[at] ?? 0) / (end || 1)).toFixed(4)}`;
  });
  return `M0 1${bars.join("")}V1z`;
}

// The arithmetic behind the charts.

export type Point = (number | null)[];

export const MAX_POINTS = 100_000;

/** Appends points, and past the bound drops every other one but never the newest. */
export function extend(points: Point[], more: Point[]): Point[] {
  let all = points.concat(more);
  while (all.length > MAX_POINTS) all = all.filter((_, i, { length }) => (length - i) % 2 === 1);
  return all;
}

export interface Columns {
  x: number[];
  ys: (number | null)[][];
  /** False if x had to be sorted, so that a line through the points would mislead. */
  ordered: boolean;
  /** How many values a log scale cannot show. */
  hidden: number;
}

export function toColumns(points: Point[], seriesCount: number, log: boolean): Columns {
  const xOf = (point?: Point) => point?.[0] ?? -Infinity;
  const rows = points.filter((point) => point[0] !== null);
  const ordered = rows.every((point, i) => xOf(point) >= xOf(rows[i - 1]));
  if (!ordered) rows.sort((a, b) => xOf(a) - xOf(b));
  let hidden = 0;
  const ys = Array.from({ length: seriesCount }, (_, series) =>
    rows.map((point) => {
      const value = point[series + 1] ?? null;
      if (!log || value === null || value > 0) return value;
      hidden++;
      return null;
    }),
  );
  return { x: rows.map(xOf), ys, ordered, hidden };
}

export interface Sample {
  time: number;
  cpuTime: number;
  memBytes: number;
}

export const MAX_SAMPLES = 1800;
// The host samples once a second on a clock of its own; a shorter window would show the beat.
const RATE_WINDOW = 4;

export function addSample(samples: Sample[], sample: Sample): Sample[] {
  const last = samples.at(-1);
  if (last && sample.time - last.time < 0.5) return samples;
  return [...samples.slice(1 - MAX_SAMPLES), sample];
}

/** How many CPUs were busy at each sample; null where that cannot be told. */
export function busyCpus(samples: Sample[]): (number | null)[] {
  let from = 0;
  return samples.map((sample) => {
    while (sample.time - (samples[from + 1]?.time ?? Infinity) >= RATE_WINDOW) from++;
    const start = samples[from] ?? sample;
    const seconds = sample.time - start.time;
    return seconds < 1.5 || sample.cpuTime < start.cpuTime
      ? null
      : (sample.cpuTime - start.cpuTime) / seconds;
  });
}

import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { clock, measure } from "../lib/format";
import { useStore } from "./hooks";
import { resolveColour, theme } from "./theme";

const PALETTE_SIZE = 8;
const FONT_PX = 12;
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

export interface Series {
  label: string;
  /** Which of the palette's colours, from 0. */
  colour: number;
}

interface Look {
  series: Series[];
  /** A gauge is a small chart of one quantity over the time of day, filled down to zero. */
  gauge?: { top: number; binary?: boolean };
  xLabel?: string;
  log?: boolean;
  dots?: boolean;
  /** Low, with no title on its axis. */
  compact?: boolean;
  /** Two more columns of the data are the top and bottom of a band around the one series. */
  band?: boolean;
}

interface ChartProps extends Look {
  label: string;
  data: uPlot.AlignedData;
  /** Must be the same function each time, or the chart is made anew. */
  format?: (value: number) => string;
}

export const seriesColour = (index: number) => `var(--series-${index % PALETTE_SIZE})`;

function axes(element: HTMLElement, look: Look, format: (value: number) => string): uPlot.Axis[] {
  const font = `${FONT_PX}px ${getComputedStyle(element).fontFamily}`;
  const grid = { stroke: resolveColour(element, "var(--line-soft)"), width: 1 };
  const shared = { font, stroke: resolveColour(element, "var(--muted)"), ticks: { show: false } };
  const labels = (write: (value: number) => string) => (_: uPlot, splits: (number | null)[]) =>
    splits.map((value) => (value === null ? "" : write(value)));
  return [
    {
      ...shared,
      grid: { ...grid, show: !look.gauge },
      size: 28,
      space: look.compact ? 64 : 90,
      label: look.compact ? undefined : look.xLabel,
      labelFont: font,
      labelSize: 20,
      values: labels(look.gauge ? clock : (value) => measure(value, 10)),
    },
    {
      ...shared,
      grid: look.log ? { ...grid, filter: decadesOnly } : grid,
      space: look.gauge || look.compact ? 28 : 44,
      ...(look.gauge?.binary && { incrs: BINARY_STEPS }),
      values: labels(format),
      size: (_, values: string[] | null) =>
        16 + 0.62 * FONT_PX * Math.max(4, ...(values ?? []).map((value) => value.length)),
    },
  ];
}

function decadesOnly(_: uPlot, splits: number[]): (number | null)[] {
  return splits.map((value) => (measure(value, 1).match(/[1-9]/)?.[0] === "1" ? value : null));
}

const lastMinuteOrMore: uPlot.Range.Function = (plot) => {
  const times = plot.data[0];
  const end = times[times.length - 1] ?? 0;
  return [Math.min(times[0] ?? 0, end - 60), end];
};

function options(element: HTMLElement, look: Look, format: (value: number) => string) {
  const { gauge } = look;
  const fromZero: uPlot.Range.Function = (_, __, max) => [0, 1.1 * Math.max(max, gauge?.top ?? 0)];
  const series = look.series.map(({ label, colour }): uPlot.Series => {
    const stroke = resolveColour(element, seriesColour(colour));
    return {
      label,
      stroke,
      width: 1.75,
      fill: gauge && stroke.replace(")", ", 0.12)"),
      value: (_, value: number | null) => measure(value, 7),
      ...(look.dots && { paths: () => null, points: { show: true, size: 4, fill: stroke } }),
      ...(gauge && { points: { show: false } }),
    };
  });
  const [first] = series;
  const tint = resolveColour(element, seriesColour(look.series[0]?.colour ?? 0));
  const faint = (alpha: number) => tint.replace(")", `, ${alpha})`);
  const edges = (look.band ? ["highest", "lowest"] : []).map((label): uPlot.Series => ({
    ...first,
    label,
    points: { show: false },
    stroke: faint(0.4),
    width: 1, // or a spike of one step would not show
  }));
  return {
    bands: look.band ? [{ series: [2, 3], fill: faint(0.2) }] : [],
    padding: [10, 28, 0, 0],
    scales: {
      x: gauge ? { range: lastMinuteOrMore } : { time: false },
      y: gauge ? { range: fromZero } : { distr: look.log ? 3 : 1 },
    },
    axes: axes(element, look, format),
    series: [
      { label: look.xLabel, value: (_, x: number | null) => measure(x, 10) },
      ...series,
      ...edges,
    ],
    legend: { show: !gauge },
    cursor: { show: !gauge, y: false },
  } satisfies Partial<uPlot.Options>;
}

const sizeOf = (element: HTMLElement) => ({
  width: element.clientWidth,
  height: element.clientHeight,
});

const tickLabel = (value: number) => measure(value, 8);

/** Whether the user has dragged across a part, which new points must not undo. */
function isZoomed({ scales, data: [xs] }: uPlot): boolean {
  const { min, max } = scales.x ?? {};
  return (min ?? -Infinity) > (xs[0] ?? Infinity) || (max ?? Infinity) < (xs.at(-1) ?? -Infinity);
}

export function Chart({ label, data, format = tickLabel, ...look }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot>();
  const latest = useRef({ data, look });
  latest.current = { data, look };
  const appearance = useStore(theme) + JSON.stringify(look);

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    const { data, look } = latest.current;
    const plot = new uPlot(
      { ...options(element, look, format), ...sizeOf(element) },
      data,
      element,
    );
    const observer = new ResizeObserver(() => plot.setSize(sizeOf(element)));
    observer.observe(element);
    chart.current = plot;
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [appearance, format]);

  useLayoutEffect(() => {
    const plot = chart.current;
    if (!plot || plot.data === data) return;
    const zoomed = isZoomed(plot);
    plot.setData(data, !zoomed);
    if (zoomed) plot.redraw();
  }, [data]);

  return (
    <div
      ref={box}
      class={`chart ${look.gauge ? "gauge" : look.compact ? "compact" : ""}`}
      role="img"
      aria-label={label}
    />
  );
}

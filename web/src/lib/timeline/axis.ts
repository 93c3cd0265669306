// The ticks of a time axis.

import { clock, timestamp } from "../format";
import { span, type Range } from "./range";
import { decimalsFor, isDate, moment, roundUp, timeOfDay, unitFor } from "./units";

export interface Tick {
  time: number;
  label: string;
}

export interface Axis {
  ticks: Tick[];
  /** What all the labels leave out: the date, or the time from which they count. */
  base: string;
}

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const MONTH = 30 * DAY;
const TICK_GAP_PX = 96;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const WEEKDAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const CLOCK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
  ...[1, 3, 6, 12].map((count) => count * MONTH),
].sort((a, b) => a - b);

function stepFor(least: number): number {
  if (least < 1) return roundUp(least);
  return CLOCK_STEPS.find((step) => step >= least) ?? roundUp(least / (12 * MONTH)) * 12 * MONTH;
}

/** Counted rather than added up, so that it ends even where a step is lost in rounding. */
function multiples({ from, to }: Range, step: number): number[] {
  const first = Math.ceil(from / step - 1e-6);
  const length = Math.floor(to / step + 1e-6) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** "1d 6h", "2m 30s": every part that is not zero. */
function wholeSeconds(time: number): string {
  const left = Math.abs(time);
  const parts = [
    [Math.floor(left / DAY), "d"],
    [Math.floor(left / HOUR) % 24, "h"],
    [Math.floor(left / MINUTE) % 60, "m"],
    [left % MINUTE, "s"],
  ] as const;
  const text = parts.flatMap(([count, unit]) => (count > 0 ? `${count}${unit}` : [])).join(" ");
  return time < 0 ? `−${text}` : text || "0";
}

/** Where whole times would be too long to read, labels count from a round one. */
function offsetAxis(range: Range, step: number, origin: number | null): Axis {
  const [unit, name] = unitFor(step);
  const round = 1000 * unit;
  const fraction = origin === null ? 0 : origin - Math.floor(origin);
  const base = Math.floor((range.from + fraction) / round) * round - fraction;
  return {
    base: moment(origin, base, decimalsFor(round)),
    ticks: multiples({ from: range.from - base, to: range.to - base }, step).map((offset) => ({
      time: base + offset,
      label: `+${Math.round(offset / unit)} ${name}`,
    })),
  };
}

function elapsedAxis(range: Range, step: number): Axis {
  const farthest = Math.max(Math.abs(range.from), Math.abs(range.to));
  if (step < 1 && farthest / step > 1e5) return offsetAxis(range, step, null);
  const [unit, name] = unitFor(farthest);
  const label = (time: number) => {
    if (step >= 1 && farthest >= 100) return wholeSeconds(time);
    return time === 0 ? "0" : `${(time / unit).toFixed(decimalsFor(step / unit))} ${name}`;
  };
  return { base: "", ticks: multiples(range, step).map((time) => ({ time, label: label(time) })) };
}

/** Local hours, days or months, whose lengths vary. In seconds since 1970. */
function calendarTimes({ from, to }: Range, step: number): number[] {
  const first = new Date(from * 1000);
  const [year, month, day] = [first.getFullYear(), first.getMonth(), first.getDate()];
  // Days are counted from a Monday, so that weeks begin on one and ticks stay put while panning.
  const dayNumber = Date.UTC(year, month, day) / 1000 / DAY + 3;
  const nth = (index: number) => {
    const count = (unit: number, start: number) =>
      (Math.floor(start / (step / unit)) + index) * (step / unit);
    if (step >= MONTH) return new Date(year, count(MONTH, 12 * year + month) - 12 * year);
    if (step >= DAY) return new Date(year, month, day + count(DAY, dayNumber) - dayNumber);
    return new Date(year, month, day, count(HOUR, first.getHours()));
  };
  const length = Math.ceil((to - from) / step) + 3;
  const times = Array.from({ length }, (_, index) => nth(index).getTime() / 1000);
  return [...new Set(times)].filter((time) => time >= from && time <= to);
}

function calendarLabel(time: number, step: number): string {
  const date = new Date(time * 1000);
  const month = MONTHS[date.getMonth()] ?? "";
  if (step >= MONTH) return `${month} ${date.getFullYear()}`;
  if (step >= DAY || clock(time) === "00:00:00") {
    return `${WEEKDAYS[date.getDay()] ?? ""} ${date.getDate()} ${month}`;
  }
  return step >= MINUTE ? clock(time).slice(0, 5) : clock(time);
}

function clockAxis(range: Range, step: number, origin: number): Axis {
  if (step < 1e-3) return offsetAxis(range, step, origin);
  const real = { from: origin + range.from, to: origin + range.to };
  const zone = -60 * new Date(real.from * 1000).getTimezoneOffset();
  const local = { from: real.from + zone, to: real.to + zone };
  const times =
    step >= HOUR ? calendarTimes(real, step) : multiples(local, step).map((time) => time - zone);
  return {
    base: timestamp(real.from).split(" ")[0] ?? "",
    ticks: times.map((time) => ({
      time: time - origin,
      label: step < 1 ? timeOfDay(0, time, decimalsFor(step)) : calendarLabel(time, step),
    })),
  };
}

/** With an `origin`, in seconds since 1970, the labels are local dates and times. */
export function timeAxis(range: Range, width: number, origin: number | null): Axis {
  const step = stepFor((span(range) * TICK_GAP_PX) / Math.max(width, TICK_GAP_PX));
  const dated = origin !== null && isDate(origin + range.from) && isDate(origin + range.to);
  return dated ? clockAxis(range, step, origin) : elapsedAxis(range, step);
}

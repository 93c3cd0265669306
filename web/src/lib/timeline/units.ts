// Times and quantities in a timeline, which run from nanoseconds to weeks.

import { clock, duration, measure, size, timestamp } from "../format";

const SMALL_UNITS = [
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
  [1e-9, "ns"],
] as const;

/** By the names that the address has for them. */
export const TRACE_UNITS = new Map([
  ["", 1],
  ["ms", 1e-3],
  ["us", 1e-6],
  ["ns", 1e-9],
]);

/** The largest unit that `seconds` fills. */
export const unitFor = (seconds: number) =>
  SMALL_UNITS.find(([unit]) => seconds >= unit * 0.9995) ?? SMALL_UNITS[3];

/** Whether its year has four digits. */
export const isDate = (seconds: number) => seconds > -3e10 && seconds < 2.5e11;

/** How many decimals tell apart times that are `grain` from each other. */
export const decimalsFor = (grain: number) =>
  Math.max(0, Math.min(9, Math.ceil(-Math.log10(grain) - 1e-9)));

export function lapse(seconds: number): string {
  if (seconds < 0) return `−${lapse(-seconds)}`;
  if (seconds >= 100) return duration(seconds);
  if (seconds === 0) return "0 s";
  const [unit, name] = unitFor(seconds);
  return `${Number((seconds / unit).toPrecision(seconds / unit < 999.5 ? 3 : 4))} ${name}`;
}

/** The sum of an origin and a time has too few bits for a microsecond, so they are added in parts. */
function wallClock(origin: number, time: number, decimals: number): [number, string] {
  const whole = Math.floor(origin) + Math.floor(time);
  const fraction = (origin - Math.floor(origin) + (time - Math.floor(time))).toFixed(decimals);
  return [whole + parseInt(fraction), fraction.slice(1)];
}

export function timeOfDay(origin: number, time: number, decimals: number): string {
  const [whole, fraction] = wallClock(origin, time, decimals);
  return clock(whole) + fraction;
}

/** A date and time if there is an origin, and otherwise seconds. */
export function moment(origin: number | null, time: number, decimals: number): string {
  if (origin === null || !isDate(origin + time)) return `${time.toFixed(decimals)} s`;
  const [whole, fraction] = wallClock(origin, time, decimals);
  return timestamp(whole) + fraction;
}

export function quantity(value: number, unit: string): string {
  const [, rate] = /^bytes(\/s)?$/.exec(unit) ?? [];
  if (unit === "bytes" || rate) {
    return `${value < 0 ? "−" : ""}${size(Math.abs(value))}${rate ?? ""}`;
  }
  const power = Math.floor(Math.log10(Math.abs(value)) / 3);
  const prefix = Math.abs(value) >= 1e4 ? "kMGTP"[power - 1] : undefined;
  const number = prefix ? measure(value / 1000 ** power, 3) + prefix : measure(value, 3);
  if (number === "1" && /^(CPU|message|task)s$/.test(unit)) return `1 ${unit.slice(0, -1)}`;
  return unit === "%" ? `${number}%` : `${number} ${unit}`.trim();
}

export function percent(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

/** The least of 1, 2 and 5 times a power of ten that is no less. */
export function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((digit) => digit * power >= value * (1 - 1e-9)) ?? 10);
}

/** A round end for a variable's scale. */
export function scaleEnd(value: number, unit: string): number {
  if (!(value > 0)) return 0;
  return unit.startsWith("bytes") ? 2 ** Math.ceil(Math.log2(value)) : roundUp(value);
}

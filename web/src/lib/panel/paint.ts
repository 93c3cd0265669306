// Fields and particles, as pixels.

import type { Field, Particles } from "../../../../include/cox-panel";
import { mix, type Colour } from "../timeline/colours";
import type { Raster } from "../timeline/raster";
import { clamp, coarseFirst, type Lens } from "./world";

/** Lighter at each stop, so that it reads in grey and with colour blindness. */
export const RAMP_STOPS = [0x1b1a55, 0x4f2a8a, 0x93348c, 0xd44d68, 0xf4854a, 0xfbc25a, 0xfdf3b4];
const LEVELS = 256;
const NOT_FINITE = 0x8a93a1;
const RANK_COLOURS = [
  0x4c8fd6, 0xee8a3c, 0x35ab8c, 0xd46ba8, 0xd9b63a, 0x8d74dc, 0xdf6159, 0x4db8d1, 0x8cb84a,
  0xb07d56, 0x9cc3ec,
];

const RAMP = Array.from({ length: LEVELS }, (_, level) => {
  const place = (level / LEVELS) * (RAMP_STOPS.length - 1);
  const stop = Math.floor(place);
  return mix(RAMP_STOPS[stop + 1] ?? 0, RAMP_STOPS[stop] ?? 0, place - stop);
});

/** They repeat after a prime number, so that neighbours in a grid of ranks seldom share one. */
export const rankColour = (rank: number) => RANK_COLOURS[rank % RANK_COLOURS.length] ?? NOT_FINITE;

/** The colour of each value from `low` to `high`. */
export function scaleOf(low: number | null, high: number | null): (value: number) => Colour {
  const from = low ?? 0;
  const perUnit = high !== null && high > from ? (LEVELS - 1) / (high - from) : 0;
  return (value) =>
    Number.isFinite(value)
      ? (RAMP[clamp(Math.round((value - from) * perUnit), 0, LEVELS - 1)] ?? 0)
      : NOT_FINITE;
}

const toPixel = (colour: Colour) =>
  0xff000000 | ((colour & 255) << 16) | (colour & 0xff00) | (colour >> 16);

/** Each pixel takes the value under its middle, so that a coarse tile looks coarse. */
export function paintField(raster: Raster, lens: Lens, field: Field, byRank: boolean): void {
  const { pixels, ratio } = raster;
  const scale = scaleOf(field.low, field.high);
  for (const { rank, rect, shown, width, height, values } of coarseFirst(field.tiles)) {
    const [left = 0, top = 0, wide = 0, tall = 0] = lens.box(byRank ? rect : shown);
    if (byRank) raster.fill(left, top, left + wide, top + tall, rankColour(rank));
    if (byRank || values.length === 0) continue;
    const edge = (at: number, size: number) => clamp(Math.round(at * ratio), 0, size);
    const [x0, x1] = [edge(left, raster.width), edge(left + wide, raster.width)];
    const [y0, y1] = [edge(top, raster.height), edge(top + tall, raster.height)];
    const index = (pixel: number, from: number, size: number, count: number) =>
      clamp(Math.floor((((pixel + 0.5) / ratio - from) / size) * count), 0, count - 1);
    const columns = Int32Array.from({ length: x1 - x0 }, (_, x) =>
      index(x0 + x, left, wide, width),
    );
    for (let y = y0, lastRow = -1; y < y1; y++) {
      const row = height - 1 - index(y, top, tall, height);
      const start = y * raster.width + x0;
      if (row === lastRow) {
        pixels.copyWithin(start, start - raster.width, start - raster.width + columns.length);
        continue;
      }
      lastRow = row;
      for (let x = 0; x < columns.length; x++) {
        pixels[start + x] = toPixel(scale(values[row * width + (columns[x] ?? 0)] ?? NaN));
      }
    }
  }
}

/** In pixels: smaller as there are more. */
export const radiusOf = (set: Particles, lens: Lens) =>
  clamp(0.22 * Math.sqrt((lens.width * lens.height) / Math.max(1, set.id.length)), 0.75, 7);

/** The ramp's darkest stop would vanish on the ground. */
export const PARTICLE_STOPS = RAMP_STOPS.slice(1);

/** By rank too if they have no values. */
export function particleColours(set: Particles, byRank: boolean): (at: number) => Colour {
  const [low, high] = [set.low ?? 0, set.high ?? 0];
  const span = high - low || 1;
  const scale = scaleOf(low - span / (PARTICLE_STOPS.length - 1), low + span);
  return byRank || set.low === null
    ? (at) => rankColour(set.rank[at] ?? 0)
    : (at) => scale(set.value[at] ?? NaN);
}

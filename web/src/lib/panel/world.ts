// The geometry of a picture: what part of the world is in view, and what is at a place in it.

import type { Particles, Rect, Tile } from "../../../../include/cox-panel";

export type Place = [x: number, y: number];

const MOST_ZOOM = 1e5;

export const clamp = (value: number, least: number, most: number) =>
  Math.max(least, Math.min(most, value));

export const contains = ([x0, y0, x1, y1]: Rect, [x, y]: Place) =>
  x >= x0 && x <= x1 && y >= y0 && y <= y1;

export function between([ax, ay]: Place, [bx, by]: Place): Rect {
  return [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];
}

/** Larger by a share of its size on each side, and never without area. */
export function padded([x0, y0, x1, y1]: Rect, share: number): Rect {
  const fallback = (x1 - x0 || y1 - y0 || 1) / 2;
  const [dx, dy] = [x1 > x0 ? share * (x1 - x0) : fallback, y1 > y0 ? share * (y1 - y0) : fallback];
  return [x0 - dx, y0 - dy, x1 + dx, y1 + dy];
}

/** Between the world and a canvas that shows `view`. The world's y rises, and the canvas's falls. */
export class Lens {
  readonly scaleX: number;
  readonly scaleY: number;

  constructor(
    readonly view: Rect,
    readonly width: number,
    readonly height: number,
  ) {
    this.scaleX = width / (view[2] - view[0]);
    this.scaleY = height / (view[3] - view[1]);
  }

  x(worldX: number): number {
    return (worldX - this.view[0]) * this.scaleX;
  }

  y(worldY: number): number {
    return (this.view[3] - worldY) * this.scaleY;
  }

  /** Left, top, width and height. */
  box([x0, y0, x1, y1]: Rect): [number, number, number, number] {
    return [this.x(x0), this.y(y1), (x1 - x0) * this.scaleX, (y1 - y0) * this.scaleY];
  }

  place({ x, y }: { x: number; y: number }): Place {
    return [
      this.view[0] + clamp(x, 0, this.width) / this.scaleX,
      this.view[3] - clamp(y, 0, this.height) / this.scaleY,
    ];
  }
}

/** `view` moved by (dx, dy), as far as it stays inside `whole`. */
export function panned([x0, y0, x1, y1]: Rect, whole: Rect, dx: number, dy: number): Rect {
  const x = clamp(dx, whole[0] - x0, whole[2] - x1);
  const y = clamp(dy, whole[1] - y0, whole[3] - y1);
  return [x0 + x, y0 + y, x1 + x, y1 + y];
}

/** A factor above 1 shows more, and `[x, y]` stays where it is. Null once all is in view. */
export function zoomed(view: Rect, whole: Rect, [x, y]: Place, factor: number): Rect | null {
  const share = (view[2] - view[0]) / (whole[2] - whole[0]);
  if (share * factor > 0.999) return null;
  const by = Math.max(factor, 1 / MOST_ZOOM / share);
  const [x0, y0, x1, y1] = view;
  const scaled: Rect = [x + (x0 - x) * by, y + (y0 - y) * by, x + (x1 - x) * by, y + (y1 - y) * by];
  return panned(scaled, whole, 0, 0);
}

const cellArea = ({ rect: [x0, y0, x1, y1], nx, ny }: Tile) => ((x1 - x0) * (y1 - y0)) / (nx * ny);

/** In the order of painting: where tiles overlap, the finer is on top. */
export const coarseFirst = (tiles: Tile[]) => [...tiles].sort((a, b) => cellArea(b) - cellArea(a));

export const tileAt = (tiles: Tile[], place: Place) =>
  coarseFirst(tiles.filter(({ rect }) => contains(rect, place))).at(-1);

/** Null where nothing of the tile was sent. */
export function valueAt({ shown, width, height, values }: Tile, place: Place): number | null {
  if (!contains(shown, place)) return null;
  const index = (at: number, from: number, to: number, count: number) =>
    Math.min(count - 1, Math.floor(((at - from) / (to - from)) * count));
  const column = index(place[0], shown[0], shown[2], width);
  return values[index(place[1], shown[1], shown[3], height) * width + column] ?? null;
}

/** The index of the nearest particle within `reach` pixels, or -1. */
export function particleAt(set: Particles, lens: Lens, [x, y]: Place, reach: number): number {
  let [nearest, least] = [-1, reach];
  set.x.forEach((px, at) => {
    const gap = Math.hypot((px - x) * lens.scaleX, ((set.y[at] ?? NaN) - y) * lens.scaleY);
    if (gap < least) [nearest, least] = [at, gap];
  });
  return nearest;
}

export const idsWithin = (set: Particles, rect: Rect) =>
  [...set.id].filter((_, at) => contains(rect, [set.x[at] ?? NaN, set.y[at] ?? NaN]));

/** A click takes away the regions that it is in, or if there are none adds its tile. */
export function toggleRegion(regions: Rect[], tiles: Tile[], place: Place): Rect[] {
  const others = regions.filter((region) => !contains(region, place));
  const tile = others.length === regions.length && tileAt(tiles, place);
  return tile ? [...others, tile.rect] : others;
}

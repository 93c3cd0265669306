// A picture on its canvas: the values, and over them outlines, owners and the selection.

import type { Field, Particles, Rect, Tile } from "../../../../../include/cox-panel";
import { paintField, particleColours, radiusOf, rankColour } from "../../../lib/panel/paint";
import type { Lens } from "../../../lib/panel/world";
import { css, textOn } from "../../../lib/timeline/colours";
import { Raster } from "../../../lib/timeline/raster";

/** Far from every colour of the ramp. */
const CHOSEN = "#3fe0f0";
const SHADE = "#0b102080";
const SMALLEST_OUTLINED_PX = 10;
const SMALLEST_LABELLED_PX = 34;
/** Smaller particles are squares, which cost a tenth as much. */
const SMALLEST_ROUND_PX = 1.5;

type Pen = CanvasRenderingContext2D;

function put(pen: Pen, lens: Lens, paint: (raster: Raster) => void): void {
  const raster = new Raster(lens.width, lens.height, devicePixelRatio);
  paint(raster);
  pen.putImageData(new ImageData(new Uint8ClampedArray(raster.pixels.buffer), raster.width), 0, 0);
}

function drawTiles(pen: Pen, lens: Lens, { tiles }: Field): void {
  pen.font = `600 10px ${getComputedStyle(pen.canvas).fontFamily}`;
  pen.strokeStyle = "#ffffff4d";
  pen.lineWidth = 1;
  const outlines = new Path2D();
  const fineness = ({ nx, rect }: Tile) => nx / (rect[2] - rect[0]);
  const coarsest = tiles.reduce((least, tile) => Math.min(least, fineness(tile)), Infinity);
  for (const tile of tiles) {
    const { rect, rank } = tile;
    const [left, top, width, height] = lens.box(rect);
    if (Math.min(width, height) < SMALLEST_OUTLINED_PX) continue;
    const [x, y] = [Math.round(left), Math.round(top)];
    outlines.rect(x - 0.5, y - 0.5, Math.round(left + width) - x, Math.round(top + height) - y);
    if (Math.min(width, height) < SMALLEST_LABELLED_PX) continue;
    const times = Math.round(fineness(tile) / coarsest);
    const label = times > 1 ? `${rank} ×${times}` : String(rank);
    pen.fillStyle = css(rankColour(rank));
    pen.beginPath();
    pen.roundRect(x + 3, y + 3, pen.measureText(label).width + 7, 13, 4);
    pen.fill();
    pen.fillStyle = css(textOn(rankColour(rank)));
    pen.fillText(label, x + 6.5, y + 13);
  }
  pen.stroke(outlines);
}

export function drawField(pen: Pen, lens: Lens, field: Field, byRank: boolean, tiles: boolean) {
  put(pen, lens, (raster) => paintField(raster, lens, field, byRank));
  if (tiles) drawTiles(pen, lens, field);
}

export function drawParticles(
  pen: Pen,
  lens: Lens,
  set: Particles,
  byRank: boolean,
  chosen: ReadonlySet<number>,
): void {
  const radius = radiusOf(set, lens);
  const colourOf = particleColours(set, byRank);
  const each = (draw: (x: number, y: number, at: number) => void) =>
    set.x.forEach((x, at) => draw(lens.x(x), lens.y(set.y[at] ?? NaN), at));
  const circle = (x: number, y: number, size: number) => {
    pen.moveTo(x + size, y);
    pen.arc(x, y, size, 0, 2 * Math.PI);
  };
  if (radius < SMALLEST_ROUND_PX) {
    put(pen, lens, (raster) =>
      each((x, y, at) => raster.fill(x - radius, y - radius, x + radius, y + radius, colourOf(at))),
    );
  } else {
    each((x, y, at) => {
      pen.fillStyle = css(colourOf(at));
      pen.beginPath();
      circle(x, y, radius);
      pen.fill();
    });
  }
  pen.beginPath();
  each((x, y, at) => chosen.has(set.id[at] ?? -1) && circle(x, y, radius + 1.5));
  outline(pen, 1.5);
}

function outline(pen: Pen, width: number): void {
  for (const [colour, more] of [[SHADE, 2] as const, [CHOSEN, 0] as const]) {
    pen.strokeStyle = colour;
    pen.lineWidth = width + more;
    pen.stroke();
  }
}

export function drawRegions(pen: Pen, lens: Lens, regions: Rect[]): void {
  pen.beginPath();
  for (const region of regions) pen.rect(...lens.box(region));
  pen.fillStyle = `${CHOSEN}26`;
  pen.fill();
  outline(pen, 2);
}

/** Where the keyboard points. */
export function drawCross(pen: Pen, x: number, y: number): void {
  pen.beginPath();
  pen.moveTo(x - 9, y);
  pen.lineTo(x + 9, y);
  pen.moveTo(x, y - 9);
  pen.lineTo(x, y + 9);
  outline(pen, 1.5);
}

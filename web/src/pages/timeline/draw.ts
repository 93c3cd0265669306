// Puts a scene on a canvas: the raster of its rows, and then arrows, text and the axis.

import { printable } from "../../lib/bytes";
import type { Axis } from "../../lib/timeline/axis";
import { css, parseColour } from "../../lib/timeline/colours";
import { isDimmed, paintRows, type Inks, type Label, type Style } from "../../lib/timeline/paint";
import { Raster } from "../../lib/timeline/raster";
import {
  arrowsInView,
  crowding,
  hasTooManyLinks,
  xOf,
  type Arrow,
  type Scene,
} from "../../lib/timeline/scene";
import { resolveColour } from "../../ui/theme";

export const AXIS_PX = 34;
const HEAD_PX = 7;
/** Past this, arrows fade, so that the states under them can still be seen. */
const PLAIN_CROWDING = 0.03;

export type Context = CanvasRenderingContext2D;

export const font = (size: number, weight = 400) =>
  `${weight} ${size}px Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif`;

export function readInks(): Inks {
  const ink = (name: string) => parseColour(resolveColour(document.body, `var(--${name})`));
  return {
    surface: ink("surface"),
    sunken: ink("page"),
    line: ink("line"),
    softLine: ink("line-soft"),
    text: ink("text"),
    muted: ink("muted"),
  };
}

/** Sizes are then in CSS pixels. */
export function contextOf(canvas: HTMLCanvasElement, width: number, height: number, ratio: number) {
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down)
    [canvas.width, canvas.height] = [across, down];
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser has no memory for the picture");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.textBaseline = "middle";
  return context;
}

/** Cut to `room`, or empty if too little of it would be left. */
export function fitText(context: Context, text: string, room: number): string {
  const shown = printable(text.slice(0, 200));
  const { width } = context.measureText(shown);
  if (width <= room) return shown;
  const letters = Array.from(shown);
  for (let count = Math.floor((letters.length * room) / width); count >= 3; count--) {
    const cut = `${letters.slice(0, count).join("")}…`;
    if (context.measureText(cut).width <= room) return cut;
  }
  return "";
}

const rasters = new WeakMap<HTMLCanvasElement, Raster>();

/** Paints the rows from `top` down, and returns the labels that go with them. */
export function putRows(context: Context, top: number, scene: Scene, style: Style, grid: number[]) {
  const ratio = context.getTransform().a;
  let raster = rasters.get(context.canvas);
  const [width, height] = [Math.round(scene.width * ratio), Math.round(scene.height * ratio)];
  if (raster?.width !== width || raster.height !== height || raster.ratio !== ratio) {
    raster = new Raster(scene.width, scene.height, ratio);
    rasters.set(context.canvas, raster);
  }
  const labels = paintRows(raster, scene, style, grid);
  const image = new ImageData(new Uint8ClampedArray(raster.pixels.buffer), raster.width);
  context.putImageData(image, 0, Math.round(top * ratio));
  return labels;
}

function drawLabels(context: Context, labels: Label[], inks: Inks): void {
  context.font = font(11, 500);
  for (const { text, x, y, room, colour } of labels.filter(({ small }) => !small)) {
    context.fillStyle = css(colour);
    // Cut at its end, every call of MPI would read "MPI_…".
    const short = context.measureText(text).width > room ? text.replace(/^P?MPI_/, "") : text;
    context.fillText(fitText(context, short, room), x, y + 0.5);
  }
  context.font = font(10);
  for (const { text, x, y, colour } of labels.filter(({ small }) => small)) {
    context.fillStyle = `${css(inks.surface)}cc`;
    context.fillRect(x - 2, y - 6, context.measureText(text).width + 4, 12);
    context.fillStyle = css(colour);
    context.fillText(text, x, y + 0.5);
  }
}

function strokeArrows(context: Context, arrows: Arrow[], heads: boolean): void {
  // One by one: a path of thousands of crossing lines is far slower to fill.
  for (const { x0, y0, x1, y1 } of arrows) {
    context.beginPath();
    context.moveTo(x0, y0);
    context.lineTo(x1, y1);
    context.stroke();
    if (!heads) continue;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    context.beginPath();
    context.moveTo(x1, y1);
    for (const side of [angle - 0.4, angle + 0.4]) {
      context.lineTo(x1 - HEAD_PX * Math.cos(side), y1 - HEAD_PX * Math.sin(side));
    }
    context.fill();
  }
}

function drawArrows(context: Context, scene: Scene, style: Style): void {
  const arrows = arrowsInView(scene).filter(
    ({ link }) => !isDimmed(scene, style, link.type, link.value),
  );
  const crowd = crowding(scene, arrows);
  context.strokeStyle = context.fillStyle = css(style.inks.text);
  context.lineWidth = 1;
  const least = style.highlight ? 0.4 : 0.03;
  context.globalAlpha = Math.max(least, Math.min(0.8, (0.8 * PLAIN_CROWDING) / crowd));
  strokeArrows(context, arrows, crowd < 4 * PLAIN_CROWDING);
  context.globalAlpha = 1;
}

function drawAxis(context: Context, scene: Scene, axis: Axis, inks: Inks): void {
  context.fillStyle = css(inks.surface);
  context.fillRect(0, 0, scene.width, AXIS_PX);
  context.fillStyle = css(inks.line);
  context.fillRect(0, AXIS_PX - 1, scene.width, 1);
  context.font = font(11);
  if (hasTooManyLinks(scene)) {
    const note = "Too many arrows to draw at this zoom";
    context.fillStyle = css(inks.muted);
    context.fillText(note, scene.width - context.measureText(note).width - 6, 9);
  }
  for (const { time, label } of axis.ticks) {
    const x = Math.round(xOf(scene, time));
    context.fillStyle = css(inks.line);
    context.fillRect(x, AXIS_PX - 18, 1, 18);
    context.fillStyle = css(inks.muted);
    if (x + 5 + context.measureText(label).width < scene.width) {
      context.fillText(label, x + 5, AXIS_PX - 11);
    }
  }
}

/** The canvas gets the scene's size, with the axis on top. */
export function drawScene(
  canvas: HTMLCanvasElement,
  ratio: number,
  scene: Scene,
  style: Style,
  axis: Axis,
): void {
  const context = contextOf(canvas, scene.width, AXIS_PX + scene.height, ratio);
  const grid = axis.ticks.map(({ time }) => time);
  const labels = putRows(context, AXIS_PX, scene, style, grid);
  context.translate(0, AXIS_PX);
  drawArrows(context, scene, style);
  drawLabels(context, labels, style.inks);
  context.translate(0, -AXIS_PX);
  drawAxis(context, scene, axis, style.inks);
}

// The view as a PNG file, with the names and the legend that the page has as text.

import { typeOf } from "../../lib/timeline/catalog";
import { css } from "../../lib/timeline/colours";
import { nameOfRow } from "../../lib/timeline/layout";
import { legendOf } from "../../lib/timeline/legend";
import { rowsInView } from "../../lib/timeline/scene";
import type { Drawn } from "./context";
import { AXIS_PX, contextOf, drawScene, fitText, font, type Context } from "./draw";
import { indentOf } from "./Names";

const RATIO = 2;
const NAMES_PX = 220;
const MARGIN = 12;
const LEGEND_LINE_PX = 20;
const MOST_KEYS = 40;

export type Part = Drawn & { title: string };

function drawNames(context: Context, { scene, style: { inks }, axis, title }: Part): void {
  const { catalog } = scene;
  const write = (text: string, x: number, y: number, room: number, colour: number) => {
    const shown = fitText(context, text, room);
    context.fillStyle = css(colour);
    context.fillText(shown, x, y);
    return context.measureText(shown).width;
  };
  context.font = font(12, 600);
  write(title, MARGIN, 11, NAMES_PX - 2 * MARGIN, inks.text);
  context.font = font(11);
  write(axis.base, MARGIN, AXIS_PX - 9, NAMES_PX - 2 * MARGIN, inks.muted);
  context.fillStyle = css(inks.line);
  context.fillRect(0, AXIS_PX - 1, NAMES_PX, 1);
  context.fillRect(NAMES_PX - 1, 0, 1, AXIS_PX + scene.height);
  for (const row of rowsInView(scene)) {
    const y = row.top - scene.scroll + Math.min(row.height, 22) / 2;
    if (y < 6 || y > scene.height - 6) continue;
    const x = MARGIN - 4 + indentOf(row);
    const room = NAMES_PX - x - 8;
    context.font = font(12, 500);
    const name = row.first ? nameOfRow(catalog, row) : "";
    const used = write(name, x, AXIS_PX + y, room, inks.text);
    context.font = font(11);
    context.textAlign = "right";
    const type = row.type > 0 ? typeOf(catalog, row.type).name : "";
    write(type, NAMES_PX - 8, AXIS_PX + y, room - used - 8, inks.muted);
    context.textAlign = "left";
  }
}

/** The values in view, flowed into lines. */
function placeKeys(context: Context, parts: Part[], width: number) {
  const colours = new Map<string, number>();
  for (const { scene, style } of parts) {
    const shown = [{ catalog: scene.catalog, picture: scene.sheets[0]?.picture }];
    for (const { type, values } of legendOf(shown)) {
      if (type.kind === "link" || scene.hiddenTypes.has(type.name)) continue;
      for (const value of values.filter(({ name }) => !scene.hiddenValues.has(name))) {
        colours.set(value.name, style.palette.colourOf(value));
      }
    }
  }
  let [x, y] = [MARGIN, LEGEND_LINE_PX];
  context.font = font(12);
  return [...colours].slice(0, MOST_KEYS).map(([name, colour]) => {
    const text = fitText(context, name, 240);
    const room = 32 + context.measureText(text).width;
    if (x + room > width) [x, y] = [MARGIN, y + LEGEND_LINE_PX];
    x += room;
    return { text, colour, x: x - room, y };
  });
}

export async function saveImage(parts: Part[], name: string): Promise<void> {
  const inks = parts[0]?.style.inks;
  if (!inks) throw new Error("there is no picture yet");
  const canvas = document.createElement("canvas");
  const width = NAMES_PX + Math.max(...parts.map(({ scene }) => scene.width));
  const keys = placeKeys(contextOf(canvas, 1, 1, 1), parts, width);
  const legendHeight = (keys.at(-1)?.y ?? 0) + LEGEND_LINE_PX;
  const height = parts.reduce((sum, { scene }) => sum + AXIS_PX + scene.height + 1, legendHeight);
  const context = contextOf(canvas, width, height, RATIO);
  context.fillStyle = css(inks.surface);
  context.fillRect(0, 0, width, height);
  for (const part of parts) {
    const { scene, style, axis } = part;
    const diagram = document.createElement("canvas");
    drawScene(diagram, RATIO, scene, { ...style, highlight: null }, axis);
    context.drawImage(diagram, NAMES_PX, 0, scene.width, AXIS_PX + scene.height);
    drawNames(context, part);
    context.translate(0, AXIS_PX + scene.height + 1);
    context.fillStyle = css(inks.line);
    context.fillRect(0, -1, width, 1);
  }
  context.font = font(12);
  for (const { text, colour, x, y } of keys) {
    context.fillStyle = css(colour);
    context.fillRect(x, y - 5, 10, 10);
    context.fillStyle = css(inks.text);
    context.fillText(text, x + 15, y + 0.5);
  }
  const blob = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve));
  if (!blob) throw new Error("the browser could not make the image");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = `${name}.png`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

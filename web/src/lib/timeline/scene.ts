// All that one panel shows at one moment, which painting and hit testing both read.

import { typeOf, valueName, type Catalog } from "./catalog";
import { anchorY, rowsBetween, type Layout } from "./layout";
import type { Link } from "./picture";
import { shareOf, type Range } from "./range";
import type { Sheet } from "./sheets";

export const MOST_LINKS = 3000;

export interface Scene {
  catalog: Catalog;
  layout: Layout;
  sheets: Sheet[];
  range: Range;
  width: number;
  height: number;
  scroll: number;
  hiddenTypes: ReadonlySet<string>;
  hiddenValues: ReadonlySet<string>;
}

export const xOf = (scene: Scene, time: number) => shareOf(scene.range, time) * scene.width;

export const rowsInView = ({ layout, scroll, height }: Scene) =>
  rowsBetween(layout, scroll, scroll + height);

export const isHidden = ({ catalog, hiddenValues }: Scene, value: number) =>
  hiddenValues.size > 0 && hiddenValues.has(valueName(catalog, value));

export interface Arrow {
  link: Link;
  x0: number;
  y0: number;
  x1: number;
  y1: number;
}

/** Null if an end is hidden, or both are in one fold. */
export function arrowOf(scene: Scene, link: Link): Arrow | null {
  const [y0, y1] = [anchorY(scene.layout, link.sender), anchorY(scene.layout, link.receiver)];
  if (y0 === null || y1 === null || (y0 === y1 && link.sender !== link.receiver)) return null;
  const [x0, x1] = [xOf(scene, link.from), xOf(scene, link.to)];
  return { link, x0, x1, y0: y0 - scene.scroll, y1: y1 - scene.scroll };
}

/** Cuts it to a little more than the view: a canvas goes wrong with points millions away. */
export function clipArrow(arrow: Arrow, width: number, height: number): Arrow | null {
  const { x0, y0, x1, y1 } = arrow;
  const beyond = 20;
  let [enter, leave] = [0, 1];
  for (const [start, change, size] of [
    [x0, x1 - x0, width],
    [y0, y1 - y0, height],
  ] as const) {
    if (change === 0 && (start < -beyond || start > size + beyond)) return null;
    if (change === 0) continue;
    const [a, b] = [(-beyond - start) / change, (size + beyond - start) / change];
    enter = Math.max(enter, Math.min(a, b));
    leave = Math.min(leave, Math.max(a, b));
  }
  if (enter > leave) return null;
  const [dx, dy] = [x1 - x0, y1 - y0];
  const start = { x0: x0 + enter * dx, y0: y0 + enter * dy };
  return { ...arrow, ...start, x1: x0 + leave * dx, y1: y0 + leave * dy };
}

/** Past the limit, the server lets one link stand for a long stretch, which would look like a burst. */
export const hasTooManyLinks = ({ sheets }: Scene) =>
  (sheets[0]?.picture.links ?? []).reduce((sum, { count }) => sum + count, 0) > MOST_LINKS;

export function arrowsInView(scene: Scene): Arrow[] {
  if (hasTooManyLinks(scene)) return [];
  return (scene.sheets[0]?.picture.links ?? []).flatMap((link) => {
    if (scene.hiddenTypes.has(typeOf(scene.catalog, link.type).name)) return [];
    const arrow = isHidden(scene, link.value) ? null : arrowOf(scene, link);
    return (arrow && clipArrow(arrow, scene.width, scene.height)) ?? [];
  });
}

/** How much of the view the arrows would cover if none crossed. */
export const crowding = (scene: Scene, arrows: Arrow[]) =>
  arrows.reduce((sum, { x0, y0, x1, y1 }) => sum + Math.hypot(x1 - x0, y1 - y0), 0) /
  (scene.width * Math.min(scene.height, scene.layout.height));

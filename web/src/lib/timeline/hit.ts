// What lies under the pointer, as far as the picture tells.

import { bandOf, rowIndexAt, type Row } from "./layout";
import type { Lane, Link, Picture, StateMark } from "./picture";
import { span, timeAt, type Range } from "./range";
import { arrowsInView, crowding, isHidden, type Arrow, type Scene } from "./scene";
import { piecesOf } from "./sheets";

const REACH_PX = { arrow: 3, event: 5, other: 1 };
/** Among more arrows than this, the pointer would always be on one. */
const MOST_CROWDING = 0.08;

interface OnRow extends Range {
  row: Row;
  /** The time in it that is nearest to the pointer. */
  at: number;
}

export type Hit =
  | ({ kind: "state"; depth: number } & OnRow & StateMark)
  | ({ kind: "variable"; mean: number; low: number; high: number } & OnRow)
  | ({ kind: "event"; value: number; count: number; mixed: boolean } & OnRow)
  | ({ kind: "link" } & Link);

function distanceTo({ x0, y0, x1, y1 }: Arrow, x: number, y: number): number {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1);
  const share = Math.max(0, Math.min(1, along));
  return Math.hypot(x - x0 - share * dx, y - y0 - share * dy);
}

function nearestMark(picture: Picture, lane: Lane, time: number, reach: number): number | null {
  let [best, least]: [number | null, number] = [null, reach];
  for (let index = picture.firstNear(lane, time - reach); index < lane.count; index++) {
    const start = picture.start(lane, index);
    if (start > time + reach) break;
    const distance = Math.max(0, start - time, time - picture.end(lane, index));
    if (distance <= least) [best, least] = [index, distance];
  }
  return best;
}

function markAt(scene: Scene, x: number, y: number): Hit | null {
  const row = scene.layout.rows[rowIndexAt(scene.layout, y)];
  if (!row) return null;
  const time = timeAt(scene.range, x / scene.width);
  const reach =
    (REACH_PX[row.kind === "event" ? "event" : "other"] * span(scene.range)) / scene.width;
  const pieces = piecesOf(scene.sheets, row, scene.range);
  const picture = pieces.find(({ from, to }) => from <= time && time <= to)?.picture;
  if (!picture) return null;
  for (const lane of picture.lanesOf(row.container, row.type).toReversed()) {
    const band = bandOf(row, lane.depth);
    if (row.bands > 1 && (y < band.top || y >= band.top + band.height)) continue;
    const index = nearestMark(picture, lane, time, reach);
    if (index === null) continue;
    const [from, to] = [picture.start(lane, index), picture.end(lane, index)];
    const place = { row, from, to, at: Math.max(from, Math.min(to, time)) };
    if (row.kind === "variable")
      return { kind: "variable", ...place, ...picture.step(lane, index) };
    const hit: Hit =
      row.kind === "state"
        ? { kind: "state", depth: lane.depth, ...place, ...picture.state(lane, index) }
        : { kind: "event", ...place, ...picture.event(lane, index) };
    if (hit.mixed || !isHidden(scene, hit.value)) return hit;
  }
  return null;
}

/** `x` and `y` are from the corner of the view. */
export function hitAt(scene: Scene, x: number, y: number): Hit | null {
  const arrows = arrowsInView(scene);
  let [nearest, least]: [Link | null, number] = [null, REACH_PX.arrow];
  for (const arrow of arrows) {
    const distance = distanceTo(arrow, x, y);
    if (distance <= least) [nearest, least] = [arrow.link, distance];
  }
  const link: Hit | null = nearest && { kind: "link", ...nearest };
  const mark = markAt(scene, x, y + scene.scroll);
  return crowding(scene, arrows) < MOST_CROWDING ? (link ?? mark) : (mark ?? link);
}

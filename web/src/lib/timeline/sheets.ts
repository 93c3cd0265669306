// Which pictures to ask for, and how to cover a view with those at hand meanwhile.

import { rowsBetween, type Row } from "./layout";
import type { Picture } from "./picture";
import { span, type Range } from "./range";
import type { Scene } from "./scene";

const MOST_PIXELS = 8192;
const MOST_SHEETS = 5;
const PAGE_PX = 200;
/** Of the view's width, on each side, so that a short pan needs nothing new. */
const MARGIN = 0.2;

export interface Ask extends Range {
  pixels: number;
  rows: ReadonlySet<number>;
  folds: ReadonlySet<number>;
  types: ReadonlySet<number>;
  /** How often the timeline had grown. */
  growth: number;
}

/** A picture and what was asked for, since it leaves out the rows that are empty. */
export interface Sheet {
  ask: Ask;
  picture: Picture;
}

export function containersOf(rows: Row[]): Pick<Ask, "rows" | "folds"> {
  const ids = (folded: boolean) =>
    new Set(rows.filter((row) => row.folded === folded).map((row) => row.container));
  return { rows: ids(false), folds: ids(true) };
}

/** Null if it has no rows. Rows go by pages, so that most scrolling needs nothing new. */
export function askFor(scene: Scene, growth: number): Ask | null {
  const { catalog, layout, range, width, height, scroll } = scene;
  const top = Math.floor(scroll / PAGE_PX - 0.5) * PAGE_PX;
  const rows = rowsBetween(layout, top, Math.ceil((scroll + height) / PAGE_PX + 0.5) * PAGE_PX);
  const links = catalog.types.flatMap(({ kind, name }, id) =>
    kind === "link" && !scene.hiddenTypes.has(name) ? id : [],
  );
  if (rows.length === 0 || width === 0) return null;
  const types = new Set([...rows.map((row) => row.type), ...links]);
  return { ...range, pixels: width, ...containersOf(rows), types, growth };
}

/** Its pixels lie on a fixed grid, so that what is gathered in them does not shimmer in a pan. */
export function widen(ask: Ask): Ask {
  const grain = span(ask) / Math.min(ask.pixels, MOST_PIXELS / 2);
  const first = Math.floor((ask.from - MARGIN * span(ask)) / grain);
  const last = Math.ceil((ask.to + MARGIN * span(ask)) / grain);
  return { ...ask, from: first * grain, to: last * grain, pixels: last - first };
}

const includes = (all: ReadonlySet<number>, some: ReadonlySet<number>) =>
  [...some].every((id) => all.has(id));

const hasRows = (had: Ask, ask: Ask) =>
  includes(had.rows, ask.rows) && includes(had.folds, ask.folds) && includes(had.types, ask.types);

/** How many times coarser `had` is, or finer. */
function misfit(had: Ask, ask: Ask): number {
  const ratio = span(had) / had.pixels / (span(ask) / Math.min(ask.pixels, MOST_PIXELS / 2));
  return Math.max(ratio, 1 / ratio);
}

export const answers = (had: Ask, ask: Ask) =>
  had.growth === ask.growth &&
  had.from <= ask.from &&
  had.to >= ask.to &&
  misfit(had, ask) < 1.02 &&
  hasRows(had, ask);

/** Whether a request that is under way is still worth its wait. */
export const helps = (had: Ask, ask: Ask) =>
  had.from < ask.to &&
  had.to > ask.from &&
  misfit(had, ask) < 4 &&
  ([...ask.rows].some((id) => had.rows.has(id)) || [...ask.folds].some((id) => had.folds.has(id)));

/** Newest first. The widest stays too, to fill the sides when the user zooms out. */
export function keep(sheets: Sheet[], added: Sheet): Sheet[] {
  const covered = ({ ask }: Sheet) =>
    added.ask.from <= ask.from && added.ask.to >= ask.to && hasRows(added.ask, ask);
  const all = [added, ...sheets.filter((sheet) => !covered(sheet))];
  const widest = all.reduce((a, b) => (span(b.ask) > span(a.ask) ? b : a));
  return all.filter((sheet, index) => index < MOST_SHEETS - 1 || sheet === widest);
}

export interface Piece extends Range {
  picture: Picture;
}

/** The parts of `range` that can be drawn in this row, each from the newest sheet that has it. */
export function piecesOf(sheets: Sheet[], row: Row, range: Range): Piece[] {
  const pieces: Piece[] = [];
  let gaps = [range];
  for (const { ask, picture } of sheets) {
    if (!(row.folded ? ask.folds : ask.rows).has(row.container) || !ask.types.has(row.type))
      continue;
    gaps = gaps.flatMap((gap) => {
      const [from, to] = [Math.max(gap.from, picture.from), Math.min(gap.to, picture.to)];
      if (from >= to) return gap;
      pieces.push({ from, to, picture });
      const sides = [
        { from: gap.from, to: from },
        { from: to, to: gap.to },
      ];
      return sides.filter((side) => span(side) > 0);
    });
  }
  return pieces;
}

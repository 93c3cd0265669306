// From a catalog and the user's choices to rows: one for each series of each container in view.

import {
  containerName,
  findPaths,
  placeOf,
  typeOf,
  type Catalog,
  type Container,
  type Series,
} from "./catalog";

export const MOST_DEPTHS = 16;
const ROW_PADDING = 2;
const ORDER = ["state", "event", "variable"] as const;
const HEIGHTS = {
  roomy: { heading: 22, state: 18, event: 18, variable: 38 },
  compact: { heading: 15, state: 15, event: 15, variable: 20 },
};

export interface Row {
  container: number;
  /** 0 in a heading, which is the row of a container with nothing to show. */
  type: number;
  kind: "heading" | (typeof ORDER)[number];
  level: number;
  top: number;
  height: number;
  /** Nested states go below one another in so many bands, or over one another if it is 1. */
  bands: number;
  /** It is its container's first, and so bears the name. */
  first: boolean;
  /** Its parent has no row, and is named here. */
  withParent?: boolean;
  /** It stands for all below its container too. */
  folded: boolean;
}

export interface Layout {
  rows: Row[];
  height: number;
  /** For each container, the index of the row where its arrows end, or -1. */
  anchors: Int32Array;
}

export interface Choices {
  /** Names of types, of containers and of entities alike. */
  hiddenTypes: ReadonlySet<string>;
  /** Paths. */
  hidden: readonly string[];
  /** The name of a container type, all of which are folded. */
  group: string;
  /** Paths of those that are folded although `group` does not say so, or the other way round. */
  toggled: readonly string[];
  /** "TYPE:NAME". If there are any, only these containers are shown, with all above and below. */
  only: readonly string[];
  search: string;
  compact: boolean;
  /** Filters leave the containers that they hide in the catalog, with no series. */
  filtered: boolean;
  /** Containers that ended by this time are left out. */
  since: number;
  /** False leaves out the rows that only name a parent. */
  headings: boolean;
}

const ABOVE = 1;
const WITHIN = 2;

/** For each container, whether it is WITHIN one that passes, ABOVE one, or neither. */
function relatives(catalog: Catalog, passes: (container: Container) => boolean): Uint8Array {
  const { containers } = catalog;
  const marks = new Uint8Array(containers.length);
  for (const container of containers) {
    if (marks[container.parent] === WITHIN || passes(container)) marks[container.id] = WITHIN;
  }
  for (const { id, parent } of containers.toReversed()) {
    if (marks[id]) marks[parent] ||= ABOVE;
  }
  return marks;
}

function narrowings(catalog: Catalog, { only, search }: Choices): Uint8Array[] {
  const named = new Set(only);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = [
    named.size > 0 && ((c: Container) => named.has(`${typeOf(catalog, c.type).name}:${c.name}`)),
    words.length > 0 &&
      ((c: Container) => c.id > 0 && words.every((word) => c.name.toLowerCase().includes(word))),
  ];
  return tests.flatMap((test) => (test ? [relatives(catalog, test)] : []));
}

/** For each container, whether it or one below it has a row to show. */
function holders({ containers, types }: Catalog): Uint8Array {
  const marks = new Uint8Array(containers.length);
  for (const { id, parent, series } of containers.toReversed()) {
    if (marks[id] || series.some(({ type }) => types[type]?.kind !== "link")) {
      marks[id] = marks[parent] = 1;
    }
  }
  return marks;
}

export function layOut(catalog: Catalog, choices: Choices): Layout {
  const heights = HEIGHTS[choices.compact ? "compact" : "roomy"];
  const hidden = findPaths(catalog, choices.hidden);
  const toggled = findPaths(catalog, choices.toggled);
  const narrowed = narrowings(catalog, choices);
  const held = choices.filtered ? holders(catalog) : null;
  // Where only links are left, any container may be an end of one.
  const required = held?.[0] ? [...narrowed, held] : narrowed;
  const shownType = catalog.types.map(({ name }) => !choices.hiddenTypes.has(name));
  const rank = catalog.types.map(({ kind }) => ORDER.findIndex((each) => each === kind));
  const anchors = new Int32Array(catalog.containers.length).fill(-1);
  const rows: Row[] = [];
  let top = 0;

  const isShown = ({ id, type, end }: Container) =>
    end > choices.since &&
    shownType[type] &&
    !hidden.has(id) &&
    required.every((marks) => marks[id]);

  const gather = (container: Container, into: Map<number, Series>) => {
    anchors[container.id] = rows.length;
    for (const series of container.series) into.set(series.type, series);
    for (const child of container.children) if (isShown(child)) gather(child, into);
    return into;
  };

  /** `trunk` holds while the tree has not branched, where a heading would tell nothing. */
  const visit = (container: Container, level: number, trunk: boolean) => {
    const { id, children } = container;
    const grouped = id > 0 && typeOf(catalog, container.type).name === choices.group;
    const folded =
      children.length > 0 &&
      grouped !== toggled.has(id) &&
      !narrowed.some((marks) => marks[id] === ABOVE);
    const series = (folded ? [...gather(container, new Map()).values()] : container.series)
      .filter(({ type }) => shownType[type] && rank[type] !== -1)
      .sort((a, b) => (rank[a.type] ?? 0) - (rank[b.type] ?? 0) || a.type - b.type);
    const own = rows.length;
    const add = (type: number, kind: Row["kind"], bands: number) => {
      const padding = kind === "state" && !choices.compact ? 2 * ROW_PADDING : 0;
      const height = bands * heights[kind] + padding;
      const first = rows.length === own;
      rows.push({ container: id, type, kind, level, top, height, bands, first, folded });
      top += height;
    };
    for (const { type, depths } of series) {
      const kind = ORDER[rank[type] ?? 0] ?? "state";
      const stacked = kind === "state" && !folded && !choices.compact;
      add(type, kind, stacked ? Math.max(1, Math.min(depths, MOST_DEPTHS)) : 1);
    }
    const shown = folded ? [] : children.filter(isShown);
    const lone = shown.length === 1 ? shown[0] : undefined;
    const needless = id === 0 || (shown.length > 0 && !choices.headings) || (trunk && lone);
    const joined = series.length === 0 && !needless && lone?.children.length === 0;
    const passedOver = !folded && (needless || joined);
    if (series.length === 0 && !passedOver) add(0, "heading", 1);
    if (rows.length > own) anchors[id] = own;
    const below = rows.length > own ? level + 1 : level;
    for (const child of shown) visit(child, below, trunk && shown.length === 1);
    const joint = joined && rows[own];
    if (joint) joint.withParent = true;
    // A process's messages look best on the states of its one thread.
    const heir = anchors[lone?.id ?? -1] ?? -1;
    const hasStates = rows[anchors[id] ?? -1]?.kind === "state";
    if (joined || (!hasStates && rows[heir]?.kind === "state")) anchors[id] = heir;
  };

  const [root] = catalog.containers;
  if (root) visit(root, 0, true);
  return { rows, height: top, anchors };
}

export const nameOfRow = (catalog: Catalog, { container, withParent }: Row) =>
  withParent ? placeOf(catalog, container) : containerName(catalog, container);

/** The index of the row that holds `y`; the count of rows if it is below them all. */
export function rowIndexAt({ rows }: Layout, y: number): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const row = rows[middle];
    if (row && row.top + row.height <= y) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const rowsBetween = (layout: Layout, top: number, bottom: number) =>
  layout.rows.slice(rowIndexAt(layout, top), rowIndexAt(layout, bottom) + 1);

/** Where in its row a state of this depth is drawn. */
export function bandOf(row: Row, depth: number): { top: number; height: number } {
  const padding = row.height > HEIGHTS.roomy.state ? ROW_PADDING : 1;
  const height = (row.height - 2 * padding) / row.bands;
  return { top: row.top + padding + Math.min(depth, row.bands - 1) * height, height };
}

/** Where a container's arrows end, or null if it is hidden. */
export function anchorY(layout: Layout, container: number): number | null {
  const row = layout.rows[layout.anchors[container] ?? -1];
  if (!row) return null;
  const band = bandOf(row, 0);
  return band.top + band.height / 2;
}

/** Shares out `room` evenly, but gives none more than it needs. */
export function shareRoom(needs: number[], room: number): number[] {
  let [left, sharers] = [room, needs.length];
  for (const need of needs.toSorted((a, b) => a - b)) {
    if (need > left / sharers) break;
    left -= need;
    sharers--;
  }
  return needs.map((need) => (sharers > 0 ? Math.min(need, Math.floor(left / sharers)) : need));
}

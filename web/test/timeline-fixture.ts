// A small timeline, and pictures of it as the server would send them.

import { buildCatalog, type Kind } from "../src/lib/timeline/catalog";
import { layOut, type Choices } from "../src/lib/timeline/layout";
import { Picture } from "../src/lib/timeline/picture";
import type { Range } from "../src/lib/timeline/range";
import type { Scene } from "../src/lib/timeline/scene";
import { containersOf, type Sheet } from "../src/lib/timeline/sheets";

export const [STATE, LOAD, MESSAGE] = [4, 5, 6];
export const [RED, BLUE] = [1, 2];
export const type = (name: string, kind: Kind, parent: number) => ({
  name,
  kind,
  parent,
  color: null,
  unit: "",
});

/** site > node10 (> t2), node9 (> t0, t/1). Threads have states, and nodes a load. */
export const catalog = buildCatalog({
  types: [
    type("0", "container", 0),
    type("cluster", "container", 0),
    type("node", "container", 1),
    type("thread", "container", 2),
    type("STATE", "state", 3),
    { ...type("load", "variable", 2), color: "#008000" },
    type("message", "link", 0),
  ],
  values: { name: ["", "MPI_Send", "work"], type: [0, 4, 4], color: [null, "#c00000", "#0000c0"] },
  containers: {
    name: ["0", "site", "node10", "node9", "t0", "t/1", "t2"],
    type: [0, 1, 2, 2, 3, 3, 3],
    parent: [0, 0, 1, 1, 3, 3, 2],
    start: [0, 0, 0, 0, 0, 0, 0],
    end: [null, null, 8],
  },
  series: { container: [2, 3, 4, 5, 6], type: [5, 5, 4, 4, 4], depths: [0, 0, 2, 1, 1] },
});

export const PLAIN: Choices = {
  hiddenTypes: new Set(),
  hidden: [],
  group: "",
  toggled: [],
  only: [],
  search: "",
  compact: false,
  filtered: false,
  since: -Infinity,
  headings: true,
};

const float = (value: number) => new Uint32Array(Float32Array.of(value).buffer)[0] ?? 0;

export const exact = (x0: number, x1: number, value: number) => [
  float(x0),
  float(x1),
  value,
  0,
  0x00ff00ff,
];
export const mixed = (x0: number, x1: number, share: number, second: number) => [
  float(x0),
  float(x1),
  RED,
  BLUE,
  (1 << 24) | ((share + second) << 16) | (second << 8) | share,
];
export const step = (...numbers: number[]) => numbers.map(float);
export const link = (x0: number, x1: number, from: number, to: number) => [
  float(x0),
  float(x1),
  from,
  to,
  MESSAGE,
  0,
  1,
];

export type TestLane = [container: number, type: number, depth: number, marks: number[][]];

export function encode(range: Range, pixels: number, lanes: TestLane[], links: number[][] = []) {
  let at = 16 + 6 * lanes.length;
  const table = lanes.flatMap(([container, kind, depth, marks]) => {
    at += 5 * marks.length;
    return [container, kind, 1, depth, marks.length, at - 5 * marks.length];
  });
  const times = new Uint32Array(Float64Array.of(range.from, range.to, 0, 0).buffer);
  const head = [0x57584f43, 1, 7, 1, pixels, lanes.length, links.length, at, ...times];
  const marks = lanes.flatMap((lane) => lane[3].flat());
  return Uint32Array.from([...head, ...table, ...marks, ...links.flat()]).buffer;
}

export function sheetOf(range: Range, lanes: TestLane[], links: number[][] = []): Sheet {
  const rows = containersOf(layOut(catalog, PLAIN).rows);
  const ask = { ...range, pixels: 100, ...rows, types: new Set([STATE, LOAD, MESSAGE]), growth: 0 };
  return { ask, picture: new Picture(encode(range, 100, lanes, links)) };
}

/** 100 pixels for 10 seconds. */
export function sceneOf(sheets: Sheet[], changes: Partial<Scene> = {}): Scene {
  const hidden = { hiddenTypes: new Set<string>(), hiddenValues: new Set<string>() };
  const size = { width: 100, height: 300, scroll: 0 };
  const layout = layOut(catalog, PLAIN);
  return { catalog, layout, sheets, range: { from: 0, to: 10 }, ...size, ...hidden, ...changes };
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { buildCatalog, idRanges, pathOf } from "../src/lib/timeline/catalog";
import { Palette } from "../src/lib/timeline/colours";
import { examplesFor, quoteName } from "../src/lib/timeline/examples";
import { hitAt } from "../src/lib/timeline/hit";
import {
  anchorY,
  bandOf,
  layOut,
  nameOfRow,
  shareRoom,
  type Choices,
} from "../src/lib/timeline/layout";
import { legendOf } from "../src/lib/timeline/legend";
import { paintRows, type Highlight } from "../src/lib/timeline/paint";
import { Picture } from "../src/lib/timeline/picture";
import { Raster } from "../src/lib/timeline/raster";
import { arrowsInView, MOST_LINKS, type Scene } from "../src/lib/timeline/scene";
import { answers, askFor, helps, keep, widen } from "../src/lib/timeline/sheets";
import { sparkOf } from "../src/lib/timeline/spark";
import {
  BLUE,
  catalog,
  encode,
  exact,
  link,
  LOAD,
  mixed,
  PLAIN,
  RED,
  sceneOf,
  sheetOf,
  STATE,
  step,
  type,
} from "./timeline-fixture";

const TEN = { from: 0, to: 10 };
const [WHITE, GREY] = [0xffffff, 0xeeeeee];
const INKS = { surface: WHITE, sunken: GREY, line: GREY, softLine: GREY, text: 0, muted: 0 };
const SHEET = sheetOf(
  TEN,
  [
    [3, LOAD, 0, [step(0, 50, 1, 1, 1), step(50, 100, 2, 1, 4)]],
    [4, STATE, 0, [exact(0, 60, BLUE), mixed(60, 80, 128, 64)]],
    [4, STATE, 1, [exact(40, 50, RED)]],
  ],
  [link(90, 90, 4, 6)],
);

const rowsOf = (choices: Partial<Choices>, of = catalog) =>
  layOut(of, { ...PLAIN, ...choices })
    .rows.map((row) => `${nameOfRow(of, row)}${row.folded ? "+" : ""}:${row.kind[0] ?? ""}`)
    .join(" ");

function middleOf(scene: Scene, container: number, depth = 0): number {
  const row = scene.layout.rows.find((each) => each.container === container);
  assert.ok(row);
  const band = bandOf(row, depth);
  return band.top + band.height / 2;
}

function paint(scene: Scene, highlight: Highlight | null = null) {
  const raster = new Raster(scene.width, scene.height, 1);
  const labels = paintRows(raster, scene, { inks: INKS, palette: new Palette(), highlight }, []);
  const bytes = Buffer.from(raster.pixels.buffer);
  const at = (x: number, y: number) => bytes.readUIntBE(4 * (Math.floor(y) * raster.width + x), 3);
  return { at, labels: labels.map(({ text }) => text) };
}

test("rows can be folded, grouped, hidden and found", () => {
  assert.equal(rowsOf({}), "site:h node9:v t/1:s t0:s node10:v t2:s");
  assert.equal(rowsOf({ group: "node" }), "site:h node9+:s node9+:v node10+:s node10+:v");
  assert.equal(
    rowsOf({ group: "node", toggled: ["/site/node10"] }),
    "site:h node9+:s node9+:v node10:v t2:s",
  );
  assert.equal(rowsOf({ toggled: ["/site"], hiddenTypes: new Set(["load"]) }), "site+:s");
  assert.equal(
    rowsOf({ hidden: [pathOf(catalog, 5), "/site/node1"] }),
    "site:h node9:v t0:s node10:v t2:s",
  );
  assert.equal(rowsOf({ hiddenTypes: new Set(["thread"]) }), "site:h node9:v node10:v");
  assert.equal(rowsOf({ group: "node", search: "T0" }), "node9:v t0:s");
  assert.equal(rowsOf({ only: ["node:node10"] }), "node10:v t2:s");
  assert.equal(rowsOf({ search: "nothing" }), "");
  assert.equal(rowsOf({ since: 8 }), "node9:v t/1:s t0:s");
  const bare = { hiddenTypes: new Set(["load"]) };
  assert.equal(rowsOf(bare), "site:h node9:h t/1:s t0:s node10 › t2:s");
  assert.equal(rowsOf({ ...bare, headings: false }), "t/1:s t0:s t2:s");
  assert.equal(idRanges([70, 3, 1, 2, 2]), "1-3,70");
  assert.deepEqual(shareRoom([900, 100, 700], 600), [250, 100, 250]);
});

test("of 100,000 containers, only those near the view are asked for", () => {
  const ids = Array.from({ length: 100_001 }, (_, id) => id);
  const many = buildCatalog({
    types: [type("0", "container", 0), type("rank", "container", 0), type("S", "state", 1)],
    values: { name: [""], type: [0], color: [null] },
    containers: {
      name: ids.map((id) => `r${id}`),
      type: ids.map((id) => Math.min(id, 1)),
      parent: [],
      start: [],
      end: [],
    },
    series: { container: ids.slice(2), type: ids.map(() => 2), depths: [] },
  });
  const layout = layOut(many, PLAIN);
  const scene = sceneOf([], { catalog: many, layout, scroll: layout.rows[50_000]?.top });
  const ask = askFor(scene, 0);
  assert.ok(ask?.rows.has(50_001) && ask.rows.size < 50);
  assert.equal(layOut(many, { ...PLAIN, filtered: true }).rows[0]?.container, 2);
});

test("a request is made for a new scale, time or row, and dropped once it is of no use", () => {
  const ask = { ...SHEET.ask, from: 100, to: 110 };
  const had = widen(ask);
  assert.ok(answers(had, { ...ask, from: 101, to: 111 }));
  const others = [{ from: 105, to: 115 }, { to: 105 }, { growth: 1 }, { rows: new Set([4, 99]) }];
  for (const other of others) {
    assert.ok(!answers(had, { ...ask, ...other }) && helps(had, { ...ask, ...other }));
  }
  for (const other of [{ to: 101 }, { from: 200, to: 210 }, { rows: new Set([99]) }]) {
    assert.ok(!helps(had, { ...ask, ...other }));
  }
  let sheets = [SHEET];
  for (let to = 9; to > 0; to--) sheets = keep(sheets, sheetOf({ from: 0, to }, []));
  assert.deepEqual(
    sheets.map(({ ask: { to } }) => to),
    [1, 2, 3, 4, 10],
  );
});

test("a picture that is cut short or of another version is refused", () => {
  const whole = encode(TEN, 100, [[4, STATE, 0, [exact(0, 60, BLUE)]]], [link(1, 2, 4, 6)]);
  for (let length = 0; length < whole.byteLength; length++) {
    assert.throws(() => new Picture(whole.slice(0, length)), /not as expected/);
  }
  new Uint32Array(whole)[1] = 2;
  assert.throws(() => new Picture(whole), /not as expected/);
});

test("states are painted by depth, mixes by share, and variables with their range", () => {
  const scene = sceneOf([SHEET]);
  const { at, labels } = paint(scene);
  const [outer, inner] = [middleOf(scene, 4), middleOf(scene, 4, 1)];
  assert.deepEqual(
    [at(10, outer), at(45, inner), at(10, inner), at(85, outer)],
    [0xc0, 0xc00000, WHITE, WHITE],
  );
  assert.deepEqual(
    [at(70, outer + 5), at(70, outer - 3), at(70, outer - 8)],
    [0xc00000, 0xc0, WHITE],
  );
  assert.deepEqual(labels, ["5", "work", "5"]);
  const height = (x: number) =>
    Array.from({ length: 36 }, (_, y) => at(x, 23 + y)).filter((c) => c !== WHITE).length;
  assert.deepEqual([height(20), height(70)], [7, 26]);
  const { mean, most } = sparkOf(SHEET.picture, 3, LOAD);
  assert.deepEqual([mean, most], [1.5, 4]);

  assert.equal(paint(sceneOf([SHEET], { hiddenValues: new Set(["work"]) })).at(10, outer), WHITE);
  const lit = paint(scene, { type: "STATE", value: "MPI_Send" });
  assert.deepEqual([lit.at(45, inner), lit.at(10, outer)], [0xc00000, 0xdbdbf6]);
});

test("until a picture comes, older ones fill the view", () => {
  const closer = sheetOf({ from: 2, to: 4 }, [[4, STATE, 0, [exact(-1, 50, RED)]]]);
  const scene = sceneOf([closer, SHEET]);
  const { at } = paint(scene);
  assert.deepEqual(
    [15, 25, 35, 45].map((x) => at(x, middleOf(scene, 4))),
    [0xc0, 0xc00000, WHITE, 0xc0],
  );
});

test("the pointer finds a state, a step or an arrow", () => {
  const scene = sceneOf([SHEET]);
  const found = (x: number, y: number) => {
    const hit = hitAt(scene, x, y);
    return hit && `${hit.kind} ${hit.from}-${hit.to}`;
  };
  assert.equal(found(45, middleOf(scene, 4)), "state 0-6");
  assert.equal(found(45, middleOf(scene, 4, 1)), "state 4-5");
  assert.equal(found(20, middleOf(scene, 4, 1)), null);
  assert.equal(found(70, middleOf(scene, 3)), "variable 5-10");
  assert.equal(found(92, middleOf(scene, 2)), "link 9-9");
  assert.equal(found(50, 299), null);
});

test("an arrow ends at a fold, and goes with a hidden end", () => {
  const arrows = (choices: Partial<Choices>) =>
    arrowsInView(sceneOf([SHEET], { layout: layOut(catalog, { ...PLAIN, ...choices }) }));
  const folded = layOut(catalog, { ...PLAIN, group: "node" });
  assert.equal(arrows({ group: "node" })[0]?.y1, anchorY(folded, 2));
  assert.deepEqual([arrows({ toggled: ["/site"] }), arrows({ only: ["node:node9"] })], [[], []]);
  const flood = Array.from({ length: MOST_LINKS + 1 }, () => link(1, 2, 4, 6));
  assert.deepEqual(arrowsInView(sceneOf([sheetOf(TEN, [], flood)])), []);
  const far = sheetOf(TEN, [], [link(-1e9, 1e9, 4, 6)]);
  const [cut] = arrowsInView(sceneOf([far]));
  assert.deepEqual(
    [cut?.x0, cut?.x1].map((x) => Math.round(x ?? NaN)),
    [-20, 120],
  );
});

test("the legend and the examples use the timeline's names", () => {
  const legend = legendOf([{ catalog, picture: SHEET.picture }, { catalog }]);
  assert.deepEqual(
    legend.map((entry) => [entry.type, ...entry.values].map(({ name }) => name).join(" ")),
    ["STATE work MPI_Send", "load", "cluster", "node", "thread"],
  );
  assert.deepEqual(
    examplesFor(catalog).flatMap(({ filters }) => filters),
    ["group by node", "count where STATE == *MPI_* as in.mpi"],
  );
  assert.deepEqual(["pbs-task", "by", 'a "b"\\'].map(quoteName), [
    "pbs-task",
    '"by"',
    '"a \\"b\\"\\\\"',
  ]);
  const palette = new Palette();
  const colours = Array.from("abcdefghijklmnopa", (name) =>
    palette.colourOf({ name, color: null }),
  );
  assert.equal(new Set(colours).size, 16);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync } from "node:zlib";
import type { Field, Line, Particles, Rect, Tile } from "../../include/cox-panel";
import { entry } from "../src/api/steering";
import * as history from "../src/lib/panel/history";
import { RAMP_STOPS, paintField, scaleOf } from "../src/lib/panel/paint";
import { unpackField, unpackParticles } from "../src/lib/panel/unpack";
import { describeChange, describeOutcome, foldReplies } from "../src/lib/panel/words";
import * as world from "../src/lib/panel/world";
import { Raster } from "../src/lib/timeline/raster";
import { seeded } from "./random";

const UNIT: Rect = [0, 0, 1, 1];
const pack = (...columns: ArrayBufferView[]) =>
  deflateSync(Buffer.concat(columns.map(({ buffer }) => new Uint8Array(buffer)))).toString(
    "base64",
  );

function tileOf(rect: Rect, size: number, value: (at: number) => number, rank = 0): Tile {
  const values = Float32Array.from({ length: size * size }, (_, at) => value(at));
  return { rank, rect, shown: rect, nx: size, ny: size, width: size, height: size, values };
}

const lineOf = (step: number[], value: (number | null)[], rank: number | null = null): Line => ({
  ...{ rank, step, value },
  ...{ low: value, high: value },
});

test("a field's bytes become values, tile by tile", async () => {
  const tile = { rank: 0, rect: UNIT, shown: UNIT, nx: 9, ny: 9 };
  const sizes = [2, 0, 1].map((width) => ({ ...tile, width, height: width && 1 }));
  const field = { low: 10, high: 20, tiles: sizes };
  const valuesOf = async (bits: number, data: string) =>
    (await unpackField({ ...field, bits, data })).tiles.map(({ values }) => [...values]);
  assert.deepEqual(await valuesOf(8, pack(Uint8Array.of(127, 255, 254))), [[15, NaN], [], [20]]);
  assert.deepEqual(await valuesOf(32, pack(Float32Array.of(1, 2, 3))), [[1, 2], [], [3]]);
  await assert.rejects(valuesOf(8, pack(Uint8Array.of(1))), /damaged/);
});

test("particles come in five columns, and there may be none", async () => {
  const data = pack(Float64Array.of(2 ** 53), Float32Array.of(1, 2, 3), Uint32Array.of(4));
  const { id, x, y, value, rank } = await unpackParticles({ count: 1, data });
  assert.deepEqual([id[0], x[0], y[0], value[0], rank[0]], [2 ** 53, 1, 2, 3, 4]);
  assert.equal((await unpackParticles({ count: 0, data: "" })).id.length, 0);
});

test("each pixel shows the value that the pointer reads there, at any zoom", () => {
  const random = seeded(5);
  const tiles = [
    tileOf([0.25, 0.25, 0.5, 0.5], 16, () => random(100), 2), // finer, and over the next
    tileOf([0, 0, 0.5, 1], 4, () => random(100)),
    tileOf([0.5, 0, 1, 1], 8, (at) => (at % 7 ? random(100) : NaN), 1),
  ];
  const field: Field = { name: "u", step: 1, bounds: UNIT, low: 0, high: 99, tiles };
  for (const view of [UNIT, [0.3013, 0.1017, 0.7013, 0.5017] as Rect]) {
    const [lens, raster] = [new world.Lens(view, 32, 32), new Raster(32, 32, 2)];
    const expected = new Raster(32, 32, 2);
    paintField(raster, lens, field, false);
    expected.pixels.forEach((_, at) => {
      const [x, y] = [(at % 64) / 2, Math.floor(at / 64) / 2];
      const place = lens.place({ x: x + 0.25, y: y + 0.25 });
      const tile = world.tileAt(tiles, place);
      assert.ok(tile);
      expected.fill(x, y, x + 0.5, y + 0.5, scaleOf(0, 99)(world.valueAt(tile, place) ?? NaN));
    });
    assert.deepEqual(raster.pixels, expected.pixels);
  }
  const corner = tileOf(UNIT, 2, (at) => at);
  assert.deepEqual([world.valueAt(corner, [0.9, 0.1]), world.valueAt(corner, [1, 1])], [1, 3]);
  assert.equal(scaleOf(5, 5)(5), RAMP_STOPS[0]);
});

test("zooming keeps the place under the pointer, and stays inside the world", () => {
  assert.deepEqual(world.zoomed(UNIT, UNIT, [1, 0.5], 0.5), [0.5, 0.25, 1, 0.75]);
  assert.deepEqual(world.zoomed([0, 0, 0.25, 0.25], UNIT, [0.25, 0.25], 2), [0, 0, 0.5, 0.5]);
  assert.equal(world.zoomed([0, 0, 0.5, 0.5], UNIT, [0, 0], 2), null);
  assert.ok((world.zoomed(UNIT, UNIT, [0, 0], 1e-30)?.[2] ?? 0) > 1e-6);
  assert.deepEqual(world.panned([0, 0, 0.5, 0.5], UNIT, 9, -9), [0.5, 0, 1, 0.5]);
  assert.deepEqual(world.padded([0, 3, 4, 3], 0), [0, 1, 4, 5]);
});

test("a click chooses a tile or the nearest particle, and a second takes the tile away", () => {
  const tiles = [tileOf([0, 0, 0.5, 1], 1, () => 0), tileOf([0.5, 0, 1, 1], 1, () => 0)];
  const chosen = world.toggleRegion([], tiles, [0.7, 0.2]);
  assert.deepEqual(chosen, [[0.5, 0, 1, 1]]);
  assert.deepEqual(world.toggleRegion(chosen, tiles, [0.9, 0.9]), []);
  assert.deepEqual(world.toggleRegion(chosen, tiles, [5, 5]), chosen);

  const [x, y] = [Float32Array.of(0.1, 0.5, 0.55), Float32Array.of(0.5, 0.5, 0.5)];
  const set = { id: Float64Array.of(7, 8, 9), x, y } as Particles;
  const lens = new world.Lens(UNIT, 100, 100);
  assert.equal(world.particleAt(set, lens, [0.54, 0.5], 10), 2);
  assert.equal(world.particleAt(set, lens, [0.3, 0.5], 10), -1);
  assert.deepEqual(world.idsWithin(set, [0, 0, 0.52, 1]), [7, 8]);
});

test("history is cut where the server says, and many ranks fold into a band", () => {
  const news = (from: number, step: number[]) => ({
    ...lineOf(step, step, 2),
    reduction: "",
    from,
  });
  const lines = history.extendLine(history.extendLine(undefined, news(0, [1, 2, 3])), news(1, [9]));
  assert.deepEqual(history.present(lines), [lineOf([1, 9], [1, 9], 2)]);

  const band = history.envelope([lineOf([1, 2, 4], [1, 3, null]), lineOf([2, 3], [8, 5])], 2);
  assert.deepEqual(band, { ...lineOf([2, 4], [4, 5]), low: [1, 5], high: [8, 5] });
  assert.ok(history.suitsLogScale([lineOf([1, 2], [1, 1e-6])]));
  assert.ok(!history.suitsLogScale([lineOf([1, 2], [1, 0])]));
  assert.deepEqual(history.binned([1, null, 3, 5, null], 2, history.mean), [1, 4, null]);
  assert.equal(history.most([null, -2, -1]), -1);
});

test("the journal's entries are put in words", () => {
  const said = (fields: object) => describeChange(entry(fields));
  assert.equal(said({ set: { a: 1.5, b: "x\n" }, ranks: "0-2" }), "a = 1.5, b = x\\n on ranks 0-2");
  assert.equal(
    said({ action: "go", args: { at: [UNIT], ids: [1, 2] } }),
    "go(at = 1 region, ids = 1,2)",
  );
  assert.equal(said({ control: "step", steps: 3 }), "take 3 steps");
  assert.equal(
    said({ balance: {}, moved: 2, objects: 9, imbalance_before: 0.5, imbalance_after: 0.02 }),
    "balance: moved 2 of 9 objects, imbalance 50% to 2%",
  );
  const failed = entry({ state: "failed", step: 1200, reason: "no" });
  assert.equal(describeOutcome(failed), "Failed at step 1,200: no");
  const replies = [3, 0, 1, 2, 5].map((rank) => ({
    rank,
    text: rank === 3 ? "b" : "a",
    failed: false,
  }));
  assert.deepEqual(foldReplies(replies), [
    { ranks: "ranks 0-2,5", text: "a" },
    { ranks: "rank 3", text: "b" },
  ]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { list, maybe, number, record } from "../src/api/shape";
import { coalesce } from "../src/lib/coalesce";
import {
  MAX_POINTS,
  MAX_SAMPLES,
  addSample,
  busyCpus,
  extend,
  toColumns,
  type Sample,
} from "../src/lib/series";
import {
  STATES,
  describeCounts,
  describeResources,
  hasEnded,
  tally,
  type Counts,
} from "../src/lib/states";

test("thinning keeps the newest point", () => {
  const points = extend(
    [[0]],
    Array.from({ length: 3 * MAX_POINTS }, (_, i) => [i + 1]),
  );
  assert.ok(points.length <= MAX_POINTS && points.length > MAX_POINTS / 2);
  assert.deepEqual(points.at(-1), [3 * MAX_POINTS]);
});

test("points are sorted for the chart, and a log scale counts what it hides", () => {
  const points = [
    [2, 0, 5],
    [null, 1, 1],
    [1, 3, null],
  ];
  assert.deepEqual(toColumns(points, 2, true), {
    x: [1, 2],
    ys: [
      [3, null],
      [null, 5],
    ],
    ordered: false,
    hidden: 1,
  });
  assert.deepEqual(
    toColumns(
      [
        [1, -1],
        [1, 0],
      ],
      1,
      false,
    ),
    { x: [1, 1], ys: [[-1, 0]], ordered: true, hidden: 0 },
  );
});

test("busy CPUs follow the last few seconds, and a new attempt is no negative rate", () => {
  const samples = [0, 2, 4, 6, 8, 8, 8, 8, 8, 1].map((cpuTime, time) => ({
    time,
    cpuTime,
    memBytes: 0,
  }));
  assert.deepEqual(busyCpus(samples), [null, null, 2, 2, 2, 1.5, 1, 0.5, 0, null]);
});

test("the history is bounded", () => {
  let samples: Sample[] = [];
  for (let time = 0; time <= MAX_SAMPLES; time += 0.25) {
    samples = addSample(samples, { time, cpuTime: 0, memBytes: 0 });
  }
  assert.deepEqual([samples.length, samples[0]?.time], [MAX_SAMPLES, MAX_SAMPLES / 2 + 0.5]);
});

test("counts and resources in words", () => {
  const none = Object.fromEntries(STATES.map((state) => [state, 0])) as Counts;
  const counts = { ...none, total: 1503, done: 1497, lost: 3, cancelled: 1, running: 2 };
  assert.equal(describeCounts(counts), "1,497 done, 3 lost, 1 cancelled, 2 running");
  assert.equal(tally(counts, hasEnded), 1501);
  assert.equal(describeResources({ ranks: 1, cpus: 1, mem_bytes: null, gpus: 0 }), "1 CPU");
  assert.equal(
    describeResources({ ranks: 4, cpus: 8, mem_bytes: 2 ** 31, gpus: 1 }),
    "4 ranks · 8 CPUs · 2 GiB · 1 GPU",
  );
});

test("a reply of the wrong shape names its field", () => {
  const shape = record({ id: number, load: maybe(number), jobs: list(number) });
  assert.deepEqual(shape({ id: 1, extra: 2 }), { id: 1, load: null, jobs: [] });
  assert.throws(() => shape({ id: 1, jobs: ["7"] }), /at jobs/);
  assert.throws(() => shape(null), /at the reply/);
});

test("a burst of triggers makes one run at once and one after it", async () => {
  const stop = new AbortController();
  const seen: number[] = [];
  let value = 0;
  await new Promise<void>((resolve) => {
    const trigger = coalesce(
      () => {
        if (seen.push(value) === 2) resolve();
      },
      1,
      stop.signal,
    );
    for (; value < 100; value++) trigger();
  });
  stop.abort();
  assert.deepEqual(seen, [0, 100]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { href, viewOfLink } from "../src/lib/route";
import { timeAxis } from "../src/lib/timeline/axis";
import { hiddenTypes, offsetOf, rangeOf, sharesClock, wholeOf } from "../src/lib/timeline/plan";
import { confine, drawable, glide, span, timeAt, zoom } from "../src/lib/timeline/range";
import { lapse, moment, quantity } from "../src/lib/timeline/units";
import { parseView, viewParams } from "../src/lib/timeline/view";
import { seeded } from "./random";

process.env.TZ = "Europe/Paris";

const at = (date: string) => Date.parse(date) / 1000;
function labels(from: number, to: number, origin: number | null, width = 400): string {
  const { base, ticks } = timeAxis({ from, to }, width, origin);
  return [base, ...ticks.map(({ label }) => label)].join("|");
}

test("elapsed time is labelled from a week to a microsecond", () => {
  assert.equal(labels(0, 604800, null), "|0|2d|4d|6d");
  assert.equal(labels(3500, 3800, null), "|1h|1h 2m");
  assert.equal(labels(-1, 1, null), "|-1.0 s|-0.5 s|0|0.5 s|1.0 s");
  assert.equal(labels(0, 2e-6, null), "|0|0.5 µs|1.0 µs|1.5 µs|2.0 µs");
  assert.equal(
    labels(604799.000121, 604799.000124, null),
    "604799.000 s|+121 µs|+122 µs|+123 µs|+124 µs",
  );
});

test("dates are local, and stay on round hours when the clocks change", () => {
  const start = at("2026-03-27T12:00+01:00");
  assert.equal(
    labels(start, start + 4 * 86400, 0),
    "2026-03-27|Sat 28 Mar|Sun 29 Mar|Mon 30 Mar|Tue 31 Mar",
  );
  const night = at("2026-03-28T23:00+01:00");
  assert.equal(labels(0, 12 * 3600, night), "2026-03-28|Sun 29 Mar|03:00|06:00|09:00|12:00");
  assert.equal(
    labels(0, 28 * 86400, start),
    "2026-03-27|Mon 30 Mar|Mon 6 Apr|Mon 13 Apr|Mon 20 Apr",
  );
  assert.equal(labels(0, 300 * 86400, start), "2026-03-27|Apr 2026|Jul 2026|Oct 2026|Jan 2027");
  assert.equal(labels(0, 1, start + 0.25), "2026-03-27|12:00:00.5|12:00:01.0");
  assert.equal(
    labels(7.000121, 7.000123, start + 0.25, 200),
    "2026-03-27 12:00:07.250|+121 µs|+122 µs|+123 µs",
  );
  assert.equal(moment(start + 0.75, 604800.2499996, 6), "2026-04-03 13:00:01.000000");
});

test("any range has a few ticks, in order, within it and all different", () => {
  const random = seeded(4);
  for (let round = 0; round < 5000; round++) {
    const from = (random(2001) - 1000) * 10 ** (random(18) - 9);
    const range = drawable({ from, to: from + (1 + random(90)) * 10 ** (random(19) - 10) });
    const origin = [null, 0, 1798212188.25][random(3)] ?? null;
    const { ticks } = timeAxis(range, 1000, origin);
    const what = JSON.stringify({ range, origin, ticks });
    assert.ok(ticks.length >= 2 && ticks.length <= 12, what);
    const slack = span(range) / 500;
    ticks.forEach(({ time, label }, index) => {
      assert.ok(time >= range.from - slack && time <= range.to + slack, what);
      assert.ok(time > (ticks[index - 1]?.time ?? -Infinity), what);
      assert.notEqual(label, ticks[index - 1]?.label, what);
    });
  }
});

test("a zoom keeps the time under the pointer, and stops where doubles do", () => {
  let range = { from: 0, to: 604800 };
  for (let turn = 0; turn < 200; turn++) range = zoom(range, 0.75, 0.5);
  assert.ok(Math.abs(timeAt(range, 0.75) - 453600) < 1e-8);
  assert.ok(span(range) > 1e-7 && span(range) < 1e-6);
  assert.deepEqual(confine({ from: 8, to: 12 }, { from: 0, to: 10 }), { from: 6, to: 10 });
  assert.deepEqual(glide({ from: 0, to: 100 }, { from: 0, to: 1 }, 0.5), { from: 0, to: 10 });
  assert.deepEqual(drawable({ from: 3, to: 3 }), { from: 2.5, to: 3.5 });
});

test("spans and quantities have units", () => {
  assert.deepEqual([0, 1.234e-7, 0.0009996, 0.25, -2, 4000].map(lapse), [
    "0 s",
    "123 ns",
    "1 ms",
    "250 ms",
    "−2 s",
    "1h 06m",
  ]);
  assert.equal(quantity(1536, "bytes/s"), "1.5 KiB/s");
  assert.equal(quantity(99.54, "%"), "99.5%");
  assert.equal(quantity(-2.5e8, ""), "-250M");
  assert.equal(quantity(3, "messages"), "3 messages");
});

test("the address holds the view, and nonsense in it is passed over", () => {
  const view = {
    ...parseView(""),
    sources: ["7", "/a b/r&d?.paje"],
    filters: ["derive x = a + b", "hide container #3"],
    toggled: ["/site/node9"],
    from: 604799.000121,
    to: 604799.000124,
    selection: { from: -1, to: 2.5 },
    search: "100%",
  };
  const address = href(["timeline"], viewParams(view));
  assert.deepEqual(parseView(address), view);
  assert.equal(viewOfLink(`#token=ab12&${address.slice(1)}`), address);
  assert.equal(viewOfLink("#token=ab12"), "#/");
  assert.deepEqual(parseView("#/timeline?from=9&to=1&last=-4&select=x,1&source="), parseView(""));
  assert.equal(parseView("#/timeline?from=1e999").from, null);
});

test("runs line up by their starts, and a job with its hosts by the clock", () => {
  const view = parseView("");
  const run = { role: "run", origin: 1000, extent: { from: 0, to: 10 } } as const;
  const rerun = { role: "run", origin: 5000, extent: { from: 2, to: 32 } } as const;
  const load = { role: "load", origin: 0, extent: { from: 500, to: 9000 } } as const;
  assert.deepEqual(
    [sharesClock(view, [run, rerun]), sharesClock(view, [run, load])],
    [false, true],
  );
  assert.deepEqual([offsetOf(run, rerun, false), offsetOf(run, rerun, true)], [2, -4000]);
  assert.equal(offsetOf(run, load, false), 1000);
  const all = [
    { ...run, offset: 0 },
    { ...rerun, offset: 2 },
    { ...load, offset: 1000 },
  ];
  assert.deepEqual(wholeOf(all), { from: 0, to: 30 });
  assert.deepEqual(rangeOf(view, load.extent, true), { from: 5400, to: 9000 });
  assert.deepEqual(rangeOf({ ...view, last: 4 }, run.extent, false), { from: 6, to: 10 });
  assert.deepEqual(rangeOf({ ...view, from: 4 }, run.extent, false), { from: 4, to: 10 });

  const chosen = { hiddenTypes: ["state"], shownTypes: ["hosts:load"] };
  const hidden = (role: "run" | "hosts") =>
    ["state", "load", "disk.read"].map((name) => hiddenTypes(chosen, role).has(name));
  assert.deepEqual(
    [hidden("run"), hidden("hosts")],
    [
      [true, false, false],
      [false, false, true],
    ],
  );
});

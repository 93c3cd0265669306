import assert from "node:assert/strict";
import { test } from "node:test";
import { usageReport } from "../src/api/usage";
import { hours, roundUp, stackByFate, stackByName } from "../src/lib/usage";

const none = { tasks: 0, granted_core_hours: 0, used_core_hours: 0 };
const rowsOf = (...rows: object[]) =>
  usageReport({ rows: rows.map((row) => ({ ...none, ...row })), total: none }).rows;

test("a period's hours are split into used, unused and idle", () => {
  const periods = rowsOf(
    { period: "a", granted_core_hours: 5, used_core_hours: 2, no_record_hours: 3 },
    { period: "b", granted_core_hours: 1, used_core_hours: 4 },
    { period: "c", pilot_core_hours: 8, idle_pilot_core_hours: 8 },
  );
  assert.deepEqual(stackByFate(periods).columns, [
    { label: "a", values: [2, 3, 0], noRecordHours: 3 },
    { label: "b", values: [1, 0, 0], noRecordHours: 0 },
    { label: "c", values: [0, 0, 8], noRecordHours: 0 },
  ]);
  assert.equal(stackByFate(periods.slice(0, 2)).series.length, 2);
});

test("the largest users have a colour each, and the others share one", () => {
  const shares = [1, 2, 3, 4, 5, 6, 7].map((n) => ({
    period: n % 2 ? "a" : "b",
    user: `u${n}`,
    granted_core_hours: n,
  }));
  const stacks = stackByName(rowsOf({ period: "a" }, { period: "b" }), rowsOf(...shares), "user");
  assert.deepEqual(stacks.series, ["u7", "u6", "u5", "u4", "u3", "2 others"]);
  assert.deepEqual(
    stacks.columns.map(({ values }) => values),
    [
      [7, 0, 5, 0, 3, 1],
      [0, 6, 0, 4, 0, 2],
    ],
  );
});

test("hours and the tops of scales are round", () => {
  assert.deepEqual([0, 0.00123, 0.5, 12.34, 12345].map(hours), [
    "0",
    "0.0012",
    "0.50",
    "12.3",
    "12,345",
  ]);
  assert.deepEqual([0, 1, 1.1, 30, 81].map(roundUp), [1, 1, 2, 40, 100]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { describeLimits, describeStart } from "../src/lib/queues";

test("limits are worded in their own units", () => {
  assert.deepEqual(describeLimits({ max_user_jobs: 1, max_mem: 2 ** 31, max_time: 5400 }), [
    ["max_time", "1h 30m a task"],
    ["max_mem", "2 GiB a task"],
    ["max_user_jobs", "1 unfinished job a user"],
  ]);
});

test("a start that has passed is now, and a missing one is not known", () => {
  assert.deepEqual(
    [190, 100.5, 40, null].map((time) => describeStart(time, 100)),
    ["in 1m 30s", "now", "now", "not known"],
  );
});

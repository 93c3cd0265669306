import assert from "node:assert/strict";
import { test } from "node:test";
import { describeAgent } from "../src/lib/format";
import { typedSize } from "../src/lib/quota";
import { describeRights } from "../src/lib/rights";
import { describeEnd } from "../src/lib/states";

test("rights are listed in one order", () => {
  assert.equal(describeRights(["view"]), "view");
  assert.equal(describeRights(["steer", "view"]), "view and steer");
  assert.equal(describeRights(["control", "files", "view"]), "view, files and control");
});

test("a quota is offered for editing with no byte lost", () => {
  assert.deepEqual([0, 1000, 1536 << 20, 10 * 2 ** 30].map(typedSize), [
    "0B",
    "1000B",
    "1536M",
    "10G",
  ]);
});

test("a job's end is a sentence", () => {
  assert.equal(describeEnd({ id: 7, name: "wing", state: "failed" }), "Job 7 (wing) failed");
  assert.equal(
    describeEnd({ id: 7, name: "wing", state: "timeout" }),
    "Job 7 (wing) ran out of time",
  );
});

test("a login is known by its browser and system", () => {
  const edge =
    "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/124.0 Safari/537.36 Edg/124.0";
  const phone = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Version/17.5 Safari/604.1";
  assert.deepEqual([edge, phone, "curl/8"].map(describeAgent), [
    "Edge on Windows",
    "Safari on iOS",
    "curl/8",
  ]);
});

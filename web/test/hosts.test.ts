import assert from "node:assert/strict";
import { test } from "node:test";
import {
  foldNames,
  groupByLabel,
  labelChanges,
  matches,
  standing,
  type HostFacts,
} from "../src/lib/hosts";

const host = (name: string, more: Partial<HostFacts> = {}): HostFacts => ({
  name,
  pool: "lab",
  state: "up",
  stage: "",
  reason: "",
  drained: false,
  quarantined_until: null,
  owner_active: false,
  labels: {},
  ...more,
});

test("names fold as the server would read them back", () => {
  const folded = (names: string) => foldNames(names.split(" "));
  assert.equal(folded("n1"), "n1");
  assert.equal(folded("n08 n09 n10 n12 login a-1.x a-2.x"), "n[08-10,12],login,a-[1-2].x");
  assert.equal(folded("n9 n10 n011"), "n[9-10,011]");
  assert.equal(folded("r1n1 r1n2 r2n3 n n1"), "r1n[1-2],r2n3,n,n1");
});

test("a host that has failed is down even while it is tried again", () => {
  const down = { state: "down", stage: "connecting" };
  assert.equal(standing(host("a", { ...down, reason: "connecting" })), "joining");
  assert.equal(standing(host("a", { ...down, reason: "ssh: refused" })), "down");
  assert.equal(standing(host("a", { state: "draining", quarantined_until: 1 })), "quarantined");
});

test("hosts are found and grouped by their labels", () => {
  const hosts = [
    host("a", { labels: { switch: "s10" } }),
    host("b"),
    host("c", { labels: { switch: "s9", ssd: "" } }),
  ];
  const grouped = (label: string) =>
    groupByLabel(hosts, label).map(([value, [h]]) => [value, h?.name]);
  assert.deepEqual(grouped("switch"), [
    ["s9", "c"],
    ["s10", "a"],
    [null, "b"],
  ]);
  assert.deepEqual(grouped("constructor"), [[null, "a"]]);
  assert.deepEqual(
    hosts.map((each) => matches(each, " SSD switch=s ")),
    [false, false, true],
  );
});

test("edited labels become only what has changed", () => {
  assert.equal(labelChanges({ a: "1", b: "", c: "3" }, "a=1, c=4 d"), "b-,c=4,d");
  assert.equal(labelChanges({ a: "1" }, "a=1"), "");
});

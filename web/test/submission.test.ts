import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { splitCommand } from "../src/lib/shell";
import { EMPTY_DRAFT, toSubmission } from "../src/lib/submission";
import { seeded } from "./random";

test("words are those that sh finds", () => {
  const pieces = [
    "a",
    " ",
    "\t",
    "''",
    "'b $c\\'",
    '""',
    '"d \'e"',
    '"\\$\\"\\\\\\x"',
    "\\ ",
    "\\'",
    "\\\n",
    "f#",
    "{g}",
    "é",
  ];
  const random = seeded(2);
  const lines = Array.from({ length: 300 }, () =>
    Array.from({ length: 8 }, () => pieces[random(pieces.length)]).reduce<string>(
      (a, b) => a + (b ?? ""),
      "p ",
    ),
  );
  const script = lines.map((line) => `printf '<%s>' ${line} \necho`).join("\n");
  const expected = execFileSync("sh", { input: script, encoding: "utf8" }).trimEnd().split("\n");
  const found = lines.map((line) => `<${splitCommand(line)[0]?.argv.join("><") ?? ""}>`);
  assert.deepEqual(found, expected);
});

test("a comment is dropped", () => {
  assert.deepEqual(splitCommand("a b # it's > nothing"), [{ argv: ["a", "b"] }]);
});

test("a bare colon separates programs", () => {
  assert.deepEqual(splitCommand("-n 1 a ':' : -n 3 b"), [
    { argv: ["a", ":"], ntasks: 1 },
    { argv: ["b"], ntasks: 3 },
  ]);
});

test("what needs a shell is refused", () => {
  for (const line of [
    "a | b",
    "a >f",
    "a $X",
    'a "$X"',
    "a `b`",
    "a *.dat",
    "a ~/f",
    "X=1 a",
    "a; b",
  ]) {
    assert.throws(() => splitCommand(line), /needs a shell/, line);
  }
});

test("an unfinished command is refused", () => {
  assert.throws(() => splitCommand("a 'b"), /' is never closed/);
  assert.throws(() => splitCommand('a "b\\"'), /" is never closed/);
  assert.throws(() => splitCommand("a b\\"), /backslash/);
  assert.throws(() => splitCommand("-n x a"), /number of ranks/);
  for (const line of ["", "  ", "a :"]) assert.throws(() => splitCommand(line), /name a program/);
});

test("only what was filled in is sent", () => {
  const options = { mem: " 4G ", time: "", hold: false, scratch: true, max_failures: "3" };
  assert.deepEqual(toSubmission({ ...EMPTY_DRAFT, command: "a b", array: "1-3", options }), {
    argv: ["a", "b"],
    options: { mem: "4G", scratch: true },
  });
});

test("a sweep sends its file, and needs one", () => {
  const draft = {
    ...EMPTY_DRAFT,
    source: "script",
    script: "true",
    cwd: "/d",
    repeat: "sweep",
  } as const;
  assert.throws(() => toSubmission(draft), /choose the file/);
  assert.throws(() => toSubmission({ ...draft, repeat: "array" }), /no indices/);
  assert.deepEqual(toSubmission({ ...draft, sweepFile: { name: "p.csv", text: "x\n1\n" } }), {
    argv: ["script"],
    script: "true",
    cwd: "/d",
    options: { sweep: "p.csv" },
    sweep_text: "x\n1\n",
  });
});

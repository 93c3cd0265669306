import assert from "node:assert/strict";
import { test } from "node:test";
import { Frames, JsonLines } from "../src/lib/framing";
import { MAX_COLUMNS, MAX_LINES, Scrollback } from "../src/lib/scrollback";
import { chop } from "./random";

function written(...pieces: (string | Uint8Array)[]): Scrollback {
  const scrollback = new Scrollback();
  for (const piece of pieces) scrollback.write("0", "out", Buffer.from(piece));
  return scrollback;
}

const texts = ({ lines }: Scrollback) =>
  lines.map(({ spans }) => spans.map(({ text }) => text).join(""));

test("a line shows before its newline", () => {
  assert.deepEqual(texts(written("one\r\n\ntw", "o")), ["one", "", "two"]);
});

test("carriage returns, backspaces and erasing rewrite the line", () => {
  assert.deepEqual(texts(written("10%\r20%\r100%\n")), ["100%"]);
  assert.deepEqual(texts(written("abcdef\rXY\n|\b/\n")), ["XYcdef", "/"]);
  assert.deepEqual(texts(written("abcdef\rXY\x1b[K\nabc\x1b[2K\x1b[1Gd")), ["XY", "d"]);
});

test("colours become classes, and other sequences vanish", () => {
  const text =
    "\x1b]0;title\x07\x1b[?25l\x1b[1;31ma\x1b[22mb\x1b[0;48;5;1mc\x1b[38;2;0;200;0md\x1b(B\x07";
  assert.deepEqual(written(text).lines[0]?.spans, [
    { text: "a", style: "ansi-1 ansi-bold" },
    { text: "b", style: "ansi-1" },
    { text: "c", style: "" },
    { text: "d", style: "ansi-2" },
  ]);
});

test("an escape that never ends hides nothing", () => {
  assert.deepEqual(texts(written("\x1b]0;open\nnext\n")), ["0;open", "next"]);
});

test("it does not matter where the stream is cut", () => {
  const bytes = Buffer.from(
    "é\x1b[38;5;196m数\x1b[m 🚣\r\n\x1b]8;;x\x1b\\link\x1b]8;;\x1b\\ 1%\r2\n",
  );
  for (let seed = 0; seed < 200; seed++) {
    assert.deepEqual(written(...chop(bytes, seed)).lines, written(bytes).lines);
  }
});

test("the half-written lines of two tasks stay apart", () => {
  const scrollback = new Scrollback();
  for (const piece of ["1a", "2x", "1b\n", "2y\n"]) {
    scrollback.write(piece.charAt(0), "out", Buffer.from(piece.slice(1)));
  }
  assert.deepEqual(texts(scrollback), ["ab", "xy"]);
});

test("lines are bounded in number and length", () => {
  const long = written("x".repeat(2 * MAX_COLUMNS + 1));
  assert.deepEqual(
    texts(long).map(({ length }) => length),
    [MAX_COLUMNS, MAX_COLUMNS, 1],
  );
  const many = written("\n".repeat(3 * MAX_LINES), "last");
  assert.deepEqual(
    [many.lines.length, texts(many).at(-1), many.overflowed],
    [MAX_LINES, "last", true],
  );
});

test("a line that has scrolled away is continued in view", () => {
  const scrollback = written("slow");
  scrollback.write("1", "out", Buffer.from("\n".repeat(MAX_LINES)));
  scrollback.write("0", "out", Buffer.from("ly"));
  assert.equal(texts(scrollback).at(-1), "ly");
});

test("frames and lines of JSON are put together from any pieces", () => {
  for (let seed = 0; seed < 50; seed++) {
    const frames = new Frames();
    const found = chop(
      Buffer.from("out 3 4 c1\na\nb\nping 0 0 c1\nend 0 2 c2\n{}out 3 9 c3\nhalf"),
      seed,
    )
      .flatMap((piece) => frames.push(piece))
      .map(({ kind, task, cursor, bytes }) => [kind, task, cursor, Buffer.from(bytes).toString()]);
    assert.deepEqual(found, [
      ["out", "3", "c1", "a\nb\n"],
      ["ping", "0", "c1", ""],
      ["end", "0", "c2", "{}"],
    ]);
    const lines = new JsonLines();
    const values = chop(Buffer.from('{"a":"数"}\n\n[1]\n{"half'), seed).flatMap((piece) =>
      lines.push(piece),
    );
    assert.deepEqual(values, [{ a: "数" }, [1]]);
  }
});

test("a damaged frame is an error", () => {
  assert.throws(() => new Frames().push(Buffer.from("<html>\n")), /damaged/);
});

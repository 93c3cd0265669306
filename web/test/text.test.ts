import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBytes, percentEncode, printable } from "../src/lib/bytes";
import { ago, duration, measure, plural, sentence, size } from "../src/lib/format";
import { imageType, joinPath, mayHoldColumns, sortEntries } from "../src/lib/paths";
import { href, linkOfPaste, linkToPassOn, parseRoute, secretOfLink } from "../src/lib/route";
import { seeded } from "./random";

test("a name's odd bytes and controls are spelled out", () => {
  assert.equal(
    printable("caf\u{10ffe9}\n\x1b[1m\u202egpj.exe"),
    "caf\\xe9\\n\\x1b[1m\\u202egpj.exe",
  );
  assert.equal(printable("résumé 数据 🚣"), "résumé 数据 🚣");
});

test("a URL carries a name's own bytes", () => {
  assert.equal(percentEncode("a b/é'+&#\u{10ffe9}.dat"), "a%20b%2F%C3%A9%27%2B%26%23%E9.dat");
});

test("valid text is unchanged, with its byte-order mark", () => {
  assert.equal(fromBytes(Buffer.from("\ufeffé;数\r\n🚣")), "\ufeffé;数\r\n🚣");
  assert.equal(fromBytes(Uint8Array.of(0x61, 0xe9, 0x62)), "a\u{10ffe9}b");
});

test("any bytes survive the way into JSON and on into a URL", () => {
  const random = seeded(1);
  const edges = [
    0x41, 0x80, 0x8f, 0x90, 0xa0, 0xbe, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xf0, 0xf4, 0xff,
  ];
  for (let round = 0; round < 50_000; round++) {
    const bytes = Uint8Array.from({ length: random(6) }, () => edges[random(edges.length)] ?? 0);
    const decoded = percentEncode(fromBytes(bytes)).replace(/%(..)/g, (_, hex: string) =>
      String.fromCharCode(parseInt(hex, 16)),
    );
    assert.equal(decoded, Buffer.from(bytes).toString("latin1"));
  }
});

test("durations, sizes and counts", () => {
  assert.deepEqual([null, -3, 0, 0.25, 59.9, 185, 3600, 187_200].map(duration), [
    "–",
    "0s",
    "0s",
    "250ms",
    "59s",
    "3m 05s",
    "1h 00m",
    "2d 04h",
  ]);
  assert.deepEqual([0, 1023, 1536, 2 ** 20 - 1, 100 << 20, 2 ** 40].map(size), [
    "0 B",
    "1023 B",
    "1.5 KiB",
    "1 MiB",
    "100 MiB",
    "1 TiB",
  ]);
  assert.deepEqual([plural(1, "task"), plural(1000, "task")], ["1 task", "1,000 tasks"]);
  assert.deepEqual([ago(110, 100), ago(0, 59), ago(0, 7300)], ["just now", "59s ago", "2h ago"]);
});

test("measured values keep their magnitude", () => {
  const values = [0, 1234567, 0.1 + 0.2, -1.234567e-9, 6.02e23];
  assert.deepEqual(
    values.map((value) => measure(value)),
    ["0", "1234567", "0.3", "-1.2346e-9", "6.02e23"],
  );
});

test("a message starts with a capital unless it starts with a name", () => {
  assert.equal(sentence("out of memory"), "Out of memory");
  for (const kept of ["cox retry 7", "node07 is down", "a.out is missing"]) {
    assert.equal(sentence(kept), kept);
  }
});

test("a link holds any view", () => {
  const params = { path: "out/a b&c=d?#%+\u{10ffe9}.dat", y: "2,3" };
  const link = href(["jobs", "a/b?", "plot"], { ...params, x: null, log: "" });
  assert.deepEqual(parseRoute(link), { path: ["jobs", "a/b?", "plot"], params });
  assert.equal(href(["jobs", 7], { path: "a/b", y: "2,3", x: 0 }), "#/jobs/7?path=a/b&y=2,3&x=0");
  assert.deepEqual(parseRoute("#/jobs/%E0%A4").path, ["jobs", "%E0%A4"]);
});

test("a secret is found in a link, and a token also alone", () => {
  for (const kind of ["token", "link", "invite"]) {
    assert.deepEqual(secretOfLink(`https://lab:8750/cox/#${kind}=ab12`), { kind, secret: "ab12" });
  }
  assert.equal(linkOfPaste("  ab12\n"), "#token=ab12");
  for (const wrong of ["", "http://127.0.0.1:8750/", "#token=", "#other=ab12", "two words"]) {
    assert.equal(secretOfLink(linkOfPaste(wrong)), null);
  }
});

test("paths and kinds of file", () => {
  assert.equal(joinPath("", "./out//", "a.dat"), "out/a.dat");
  assert.deepEqual(["a.PNG", "a.html", "a.constructor"].map(imageType), [
    "image/png",
    undefined,
    undefined,
  ]);
  assert.deepEqual(["r.log", "r.vtk", "log"].map(mayHoldColumns), [true, false, false]);
});

test("directories come first, and numbers sort as numbers", () => {
  const entry = (name: string, type: string, size: number) => ({
    name,
    type,
    size,
    modified_at: 0,
  });
  const entries = [entry("s10", "file", 9), entry("s9", "file", 1), entry("z", "dir", 0)];
  const names = (key: string) => sortEntries(entries, key).map(({ name }) => name);
  assert.deepEqual(names("name"), ["z", "s9", "s10"]);
  assert.deepEqual(names("size"), ["z", "s10", "s9"]);
});

test("a link is passed on with the browser's address, unless only the server's reaches others", () => {
  const [local, proxied, served] = ["http://127.0.0.1:1/", "https://lab/cox/", "https://lab:2/"];
  assert.equal(linkToPassOn(local, served), served);
  assert.equal(linkToPassOn(proxied, served), proxied);
  assert.equal(linkToPassOn(`${local}cox/`, "https://[::1]:2/"), `${local}cox/`);
  assert.equal(linkToPassOn(local, ""), local);
  assert.equal(linkToPassOn("https://localhost.lab/", served), "https://localhost.lab/");
});

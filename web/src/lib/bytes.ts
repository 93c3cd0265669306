// Names are bytes. The API writes a byte that is not UTF-8 as U+10FF00 plus its value, and the
// console keeps names in that form until it shows them or puts them in a URL.

const ESCAPE_BASE = 0x10ff00;
const ESCAPED = /[\u{10ff80}-\u{10ffff}]/u;
// Controls, and the marks that reorder text, could make one name pass for another.
const UNPRINTABLE = /[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u{10ff80}-\u{10ffff}]/gu;
const SHORT_FORMS: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const encoder = new TextEncoder();
const codeOf = (character: string) => character.codePointAt(0) ?? 0;
const hex = (value: number, width: number) => value.toString(16).padStart(width, "0");

/** A name as it should be shown, with whatever is not printable spelled out. */
export function printable(name: string): string {
  return name.replace(UNPRINTABLE, (character) => {
    const code = codeOf(character);
    if (code >= ESCAPE_BASE) return `\\x${hex(code - ESCAPE_BASE, 2)}`;
    return SHORT_FORMS[character] ?? (code < 0x80 ? `\\x${hex(code, 2)}` : `\\u${hex(code, 4)}`);
  });
}

/** Percent-encodes a name's bytes, leaving nothing that a browser or a proxy would rewrite. */
export function percentEncode(name: string): string {
  return name.replace(/[^\w.~-]/gu, (character) => {
    const bytes = ESCAPED.test(character)
      ? [codeOf(character) - ESCAPE_BASE]
      : [...encoder.encode(character)];
    return bytes.map((byte) => `%${hex(byte, 2).toUpperCase()}`).join("");
  });
}

/** The length of the valid character at `at`, or 0. */
function characterLength(bytes: Uint8Array, at: number): number {
  const first = bytes[at] ?? 0;
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  const length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  let code = first & (0x7f >> length);
  for (let i = 1; i < length; i++) {
    const next = bytes[at + i] ?? 0;
    if ((next & 0xc0) !== 0x80) return 0;
    code = (code << 6) | (next & 0x3f);
  }
  const overlong = code < (length === 4 ? 0x10000 : length === 3 ? 0x800 : 0x80);
  const surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code >= ESCAPE_BASE + 0x80 ? 0 : length;
}

/** Any bytes, as the API wants them in JSON. */
export function fromBytes(bytes: Uint8Array): string {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let text = "";
  let start = 0;
  for (let at = 0; at < bytes.length;) {
    const length = characterLength(bytes, at);
    if (length === 0) {
      text += decoder.decode(bytes.subarray(start, at));
      text += String.fromCodePoint(ESCAPE_BASE + (bytes[at] ?? 0));
      start = at + 1;
    }
    at += length || 1;
  }
  return text + decoder.decode(bytes.subarray(start));
}

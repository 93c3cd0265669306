// Colours are numbers, 0xRRGGBB, since most are written straight into pixels.

export type Colour = number;

/** Of middling lightness, so that each reads on white and on black. */
const PALETTE = [
  0x4c8fd6, 0xee8a3c, 0x35ab8c, 0xd46ba8, 0xd9b63a, 0x8d74dc, 0xdf6159, 0x4db8d1, 0x8cb84a,
  0xb07d56, 0x5f6fc4, 0xf0a3a0, 0x2f8a5b, 0xb455c9, 0x9cc3ec, 0xa8902c,
];
const QUIET = 0xa3adbb;
/** Words that mean the same in every trace, for where it gives them no colour. */
const MEANINGS = new Map([
  ...["", "nobody", "idle", "free", "none"].map((name) => [name, QUIET] as const),
  ...["up", "done"].map((name) => [name, 0x62b98c] as const),
  ...["down", "failed"].map((name) => [name, 0xdf6159] as const),
  ["draining", 0xd9b63a],
]);

export const css = (colour: Colour) => `#${colour.toString(16).padStart(6, "0")}`;

/** From "#rrggbb" or "rgb(r, g, b)". */
export function parseColour(text: string): Colour {
  if (text.startsWith("#")) return parseInt(text.slice(1, 7), 16);
  const [red = 0, green = 0, blue = 0] = text.match(/[\d.]+/g)?.map(Number) ?? [];
  return (red << 16) | (green << 8) | blue;
}

/** `share` of `colour`, over `ground`. */
export function mix(colour: Colour, ground: Colour, share: number): Colour {
  const part = (shift: number) =>
    Math.round(((colour >> shift) & 255) * share + ((ground >> shift) & 255) * (1 - share)) <<
    shift;
  return part(16) | part(8) | part(0);
}

const lightness = (colour: Colour) =>
  (0.299 * (colour >> 16) + 0.587 * ((colour >> 8) & 255) + 0.114 * (colour & 255)) / 255;

export const textOn = (colour: Colour): Colour => (lightness(colour) > 0.52 ? 0x10151c : 0xffffff);

/** Old traces use pure colours, which glare. White and black are null: one is always the page's. */
function tamed(colour: Colour): Colour | null {
  const parts = [colour >> 16, (colour >> 8) & 255, colour & 255];
  const [least, most] = [Math.min(...parts), Math.max(...parts)];
  if (least > 0xf0 || most < 0x20) return null;
  return most - least > 0xd0 ? mix(colour, 0x9ca4b0, 0.55) : colour;
}

function hash(name: string): number {
  let sum = 2166136261;
  for (let at = 0; at < name.length; at++) sum = Math.imul(sum ^ name.charCodeAt(at), 16777619);
  return sum >>> 0;
}

/** Gives a name one colour in every run in view, and no two of the first few the same one. */
export class Palette {
  private readonly given = new Map<string, Colour>();

  colourOf(named?: { name: string; color: string | null }): Colour {
    if (!named) return QUIET;
    const { name, color } = named;
    const own = color ? tamed(parseColour(color)) : null;
    if (own !== null) return own;
    const known = MEANINGS.get(name.toLowerCase()) ?? this.given.get(name);
    if (known !== undefined) return known;
    const pick = (index: number) => PALETTE[index % PALETTE.length] ?? QUIET;
    if (this.given.size >= PALETTE.length)
      return mix(pick(hash(name)), pick(hash(name) >>> 8), 0.7);
    const colour = pick(this.given.size);
    this.given.set(name, colour);
    return colour;
  }
}

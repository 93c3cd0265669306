// Text attributes, as set by ANSI "select graphic rendition" sequences. Every colour becomes one
// of the theme's eight, so that output stays legible on both light and dark.

export interface Style {
  colour?: number;
  bold?: boolean;
  dim?: boolean;
  italic?: boolean;
  underline?: boolean;
}

const SWITCHES: Partial<Record<number, Style>> = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  39: { colour: undefined },
};

function nearestColour(channels: number[]): number {
  const brightest = Math.max(...channels);
  return channels.reduce((bits, value, i) => (value > brightest * 0.6 ? bits | (1 << i) : bits), 0);
}

function paletteColour(index: number): number {
  if (index < 16) return index % 8;
  if (index >= 232) return 7;
  const cube = index - 16;
  return nearestColour([Math.floor(cube / 36), Math.floor(cube / 6) % 6, cube % 6]);
}

export function applyCodes(before: Style, parameters: string): Style {
  const codes = parameters.split(";").map((code) => parseInt(code, 10) || 0);
  let style = before;
  for (let code; (code = codes.shift()) !== undefined;) {
    if (code === 0) {
      style = {};
    } else if (code === 38 || code === 48) {
      const colour =
        codes.shift() === 5 ? paletteColour(codes.shift() ?? 0) : nearestColour(codes.splice(0, 3));
      if (code === 38) style = { ...style, colour };
    } else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) {
      style = { ...style, colour: code % 10 };
    } else {
      style = { ...style, ...SWITCHES[code] };
    }
  }
  return style;
}

export function styleClass({ colour, ...switches }: Style): string {
  const names = Object.entries(switches).flatMap(([name, on]) => (on ? [name] : []));
  return [...(colour === undefined ? [] : [colour]), ...names]
    .map((name) => `ansi-${name}`)
    .join(" ");
}

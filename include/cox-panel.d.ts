// What a program's own panel is given. A panel is one JavaScript module, which the program hands to
// cox_panel(), and whose default export the console calls:
//
//     /** @param {import("./cox-panel").Cox} cox */
//     export default function (cox) {
//       const button = cox.root.appendChild(document.createElement("button"));
//       button.textContent = "Kick";
//       button.onclick = () => cox.act("kick", { force: 2 });
//       cox.on("energy", (message) => (button.title = message.text));
//     }
//
// It runs in a frame with no network, storage or imports. Bundle any library into it.

export interface Cox {
  /** Fill this. The frame grows with it, and has the console's colours, fonts and buttons. */
  readonly root: HTMLElement;

  /** Messages of `cox_publish` and `cox_publish_gathered`, starting with those that are kept. */
  on(tag: string, handle: (message: Message) => void): void;
  /** The whole history of a series, whenever it has grown: one line, or one for each rank. */
  onSeries(name: string, handle: (lines: Line[]) => void): void;
  /** The latest picture. Up to 8 fields and sets of particles may be watched. */
  onField(name: string, handle: (field: Field) => void): void;
  onParticles(name: string, handle: (particles: Particles) => void): void;
  /** At first, and whenever any of it changes. */
  onState(handle: (state: State) => void): void;

  /** A colour such as "text", "muted", "accent", "surface" or "series-0", for a canvas. The same
   * names are CSS variables. They follow `State.theme`. */
  colour(name: string): string;

  // Each steer resolves once the ranks have applied it, and is rejected with the reason otherwise.
  // `ranks` is as "0,2-5" or an array, and all of them if left out.

  set(params: Record<string, Value>, ranks?: Ranks): Promise<Applied>;
  act(action: string, args?: Record<string, Argument>, ranks?: Ranks): Promise<Applied>;
  pause(): Promise<Applied>;
  resume(): Promise<Applied>;
  step(steps?: number): Promise<Applied>;
  balance(strategy?: "gentle" | "greedy"): Promise<Applied>;
}

export type Rect = [x0: number, y0: number, x1: number, y1: number];
export type Value = number | boolean | string;
/** A list of numbers is for `ints` or `particles`, and one of rectangles for a `region`. */
export type Argument = Value | number[] | Rect[];
export type Ranks = string | number[];

export interface Applied {
  step: number;
  replies: { rank: number; text: string }[];
}

export interface State {
  state: "waiting" | "running" | "pausing" | "paused" | "ended";
  step: number;
  ranks: number;
  progress: number | null;
  status: string | null;
  params: Record<string, Value>;
  theme: "light" | "dark";
}

export interface Message {
  tag: string;
  step: number;
  /** Who sent it, or null if it was gathered. */
  rank: number | null;
  data: ArrayBuffer;
  /** What each rank gave to a gathered message, and otherwise `data` alone. */
  readonly parts: ArrayBuffer[];
  /** `data` as UTF-8. */
  readonly text: string;
}

/** Columns of up to 2,048 points. In a long run, `low` and `high` span the steps left out. */
export interface Line {
  rank: number | null;
  step: number[];
  value: (number | null)[];
  low: (number | null)[];
  high: (number | null)[];
}

interface Picture {
  name: string;
  step: number;
  bounds: Rect;
  /** The range of the values, or null if none is finite. */
  low: number | null;
  high: number | null;
}

export interface Tile {
  rank: number;
  /** Its outline, and its resolution in the program. */
  rect: Rect;
  nx: number;
  ny: number;
  /** `values` has `height` rows of `width`, which cover `shown` from its corner (x0, y0). */
  shown: Rect;
  width: number;
  height: number;
  values: Float32Array;
}

/** Scaled to about the frame's size, with values to within 1/254 of their range. */
export interface Field extends Picture {
  tiles: Tile[];
}

/** Columns of equal length. Of over about 50,000, they are a sample. */
export interface Particles extends Picture {
  total: number;
  id: Float64Array;
  x: Float32Array;
  y: Float32Array;
  value: Float32Array;
  rank: Uint32Array;
}

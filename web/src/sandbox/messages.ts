// What passes through the port between the console and a program's own panel.

import type { Applied, Field, Line, Message, Particles, State } from "../../../include/cox-panel";

export type PlainMessage = Omit<Message, "parts" | "text"> & { sizes: number[] | null };

export interface News {
  state: State;
  colours: Record<string, string>;
  series: [name: string, lines: Line[]][];
  fields: Field[];
  particles: Particles[];
  messages: PlainMessage[];
}

export interface Interests {
  series: string[];
  fields: string[];
  particles: string[];
  tags: string[];
}

/** News is sent only once the last has been `taken`, so a slow panel misses pictures. */
export type ToPanel =
  | { kind: "start"; source: string; colours: News["colours"] }
  | { kind: "news"; news: News }
  | { kind: "applied"; number: number; applied: Applied }
  | { kind: "refused"; number: number; why: string };

/** The panel can send anything at all, so the console checks each of these. */
export type FromPanel =
  | { kind: "watch"; interests: Interests }
  | { kind: "taken" }
  | { kind: "steer"; number: number; steer: object }
  | { kind: "height"; pixels: number }
  | { kind: "error"; text: string };

// All that the user has chosen in the viewer, and its form in the address.

import type { Params } from "../route";
import type { Range } from "./range";

export const MOST_SOURCES = 4;

const LISTS = {
  sources: "source",
  filters: "filter",
  hiddenTypes: "hide_type",
  /** Those that are hidden unless asked for. */
  shownTypes: "show_type",
  hiddenValues: "hide_value",
  hidden: "hide",
  toggled: "fold",
  only: "only",
} as const;

const TIMES = ["from", "to", "last"] as const;

/** Where one is empty, the viewer chooses by the sources. */
const WORDS = ["search", "group", "rows", "panels", "align", "axis", "unit", "load"] as const;

export type View = Record<keyof typeof LISTS, readonly string[]> &
  Record<(typeof WORDS)[number], string> &
  /** In the first source's time. `last` is a span that ends at the newest data, and moves with it. */
  Record<(typeof TIMES)[number], number | null> & { selection: Range | null };

function parseTime(text: string | null | undefined): number | null {
  const time = text?.trim() ? Number(text) : NaN;
  // Beyond this, the sums of times overflow.
  return Math.abs(time) < 1e100 ? time : null;
}

export function parseView(hash: string): View {
  const query = new URLSearchParams(/\?(.*)/s.exec(hash)?.[1]);
  const [from = null, to = null] = query.get("select")?.split(",").map(parseTime) ?? [];
  const view = Object.fromEntries([
    ...Object.entries(LISTS).map(([key, name]) => [key, query.getAll(name).filter(Boolean)]),
    ...WORDS.map((name) => [name, query.get(name) ?? ""]),
    ...TIMES.map((name) => [name, parseTime(query.get(name))]),
    ["selection", from !== null && to !== null && from < to ? { from, to } : null],
  ]) as View;
  if (view.from !== null && view.to !== null && view.from >= view.to) view.from = view.to = null;
  if (view.last !== null && view.last <= 0) view.last = null;
  view.sources = view.sources.slice(0, MOST_SOURCES);
  return view;
}

/** With no more digits than a screen can tell apart. */
function spell({ from, to }: Range): [number, number] {
  const decimals = Math.max(0, Math.min(20, Math.ceil(5 - Math.log10(to - from))));
  return [Number(from.toFixed(decimals)), Number(to.toFixed(decimals))];
}

export function viewParams(view: View): Params {
  const { from, to, last, selection } = view;
  const times = from !== null && to !== null ? spell({ from, to }) : [from, to];
  const lists = Object.entries(LISTS) as [keyof typeof LISTS, string][];
  return {
    ...Object.fromEntries(lists.map(([key, name]) => [name, view[key]])),
    from: times[0],
    to: times[1],
    last,
    select: selection && spell(selection).join(","),
    ...Object.fromEntries(WORDS.map((name) => [name, view[name]])),
  };
}

export const without = (list: readonly string[], item: string) =>
  list.filter((each) => each !== item);

export const toggle = (list: readonly string[], item: string) =>
  list.includes(item) ? without(list, item) : [...list, item];

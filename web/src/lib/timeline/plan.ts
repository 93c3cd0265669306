// What the viewer chooses where the user has not: the time in view, the rows, and how runs line up.

import { typeOf, type Catalog } from "./catalog";
import type { Choices } from "./layout";
import { drawable, shift, type Range } from "./range";
import type { View } from "./view";

export const UNGROUPED = "-";
const HOSTS_SPAN = 3600;
const LEAST_HOSTS_SPAN = 60;
const MOST_UNFOLDED_HOSTS = 16;
const HOST_DETAIL = [
  ...["cpu.used", "cpu.jobs", "disk.read", "disk.write", "load"],
  ...["network.in", "job.cpu", "job.memory", "cpu.wait", "memory.available"],
];
const NOT_LOAD = [...HOST_DETAIL, "processor", "state", "user", "slot", "job", "memory.used"];
/** They would push the ranks' states apart, and the Ranks tab has them. */
const RANK_DETAIL = ["utilisation", "pending"];

/** A run is a job or a file. "load" is `hosts` again, as it is shown under a job. */
export type Role = "run" | "hosts" | "load";

/** Runs share their choices of types, while the hosts' types only happen to have like names. */
export const typeKey = (role: Role, name: string) => (role === "run" ? name : `hosts:${name}`);

export function hiddenTypes(
  view: Pick<View, "hiddenTypes" | "shownTypes">,
  role: Role,
  traced = false,
): Set<string> {
  const usual = { run: traced ? RANK_DETAIL : [], hosts: HOST_DETAIL, load: NOT_LOAD }[role];
  const prefix = typeKey(role, "");
  return new Set([
    ...usual.filter((name) => !view.shownTypes.includes(typeKey(role, name))),
    ...view.hiddenTypes.flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : [])),
  ]);
}

/** Many hosts start as one line for each switch. */
function usualGroup(view: View, role: Role, catalog: Catalog): string {
  if (role !== "hosts" || view.only.length > 0 || view.search) return "";
  const count = (type: string) =>
    catalog.containers.filter((container) => typeOf(catalog, container.type).name === type).length;
  return count("host") > MOST_UNFOLDED_HOSTS && count("switch") > 1 ? "switch" : "";
}

export interface Setting {
  role: Role;
  traced: boolean;
  /** Those whose load is shown. */
  jobHosts: string[];
  since: number;
}

/** Hosts come and go for ever, so those that had gone by `from` get no row. This is the latest end
 * among them, which changes far less often than `from` does. */
export const lastEndBy = ({ containers }: Catalog, from: number) =>
  containers.reduce((last, { end }) => (end <= from ? Math.max(last, end) : last), -Infinity);

export function choicesFor(view: View, catalog: Catalog, setting: Setting): Choices {
  const { role, traced, jobHosts, since } = setting;
  return {
    hiddenTypes: hiddenTypes(view, role, traced),
    since,
    headings: role !== "load",
    hidden: view.hidden,
    toggled: view.toggled,
    group: view.group || usualGroup(view, role, catalog),
    only: role === "load" ? jobHosts.map((name) => `host:${name}`) : view.only,
    search: role === "load" ? "" : view.search,
    compact: view.rows === "compact",
    filtered: role !== "load" && view.filters.length > 0,
  };
}

export interface Timing {
  role: Role;
  origin: number | null;
  extent: Range;
}

export const canShareClock = (timings: Timing[]) => timings.every(({ origin }) => origin !== null);

/** Runs are compared from their starts, but what goes with the hosts is on their clock. */
export function sharesClock(view: View, timings: Timing[]): boolean {
  const usual = timings.some(({ role }) => role !== "run");
  return canShareClock(timings) && (view.align ? view.align === "clock" : usual);
}

/** What to add to a time of the first timeline to have the matching time in `other`. */
export function offsetOf(first: Timing, other: Timing, onClock: boolean): number {
  const timed =
    (onClock || other.role === "load") && first.origin !== null && other.origin !== null;
  if (timed) return (first.origin ?? 0) - (other.origin ?? 0);
  return other.extent.from - first.extent.from;
}

/** All that there is to see, in the first timeline's time. Beside a run, the hosts do not count. */
export function wholeOf(timings: (Timing & { offset: number })[]): Range {
  if (timings.length === 0) return { from: 0, to: 1 };
  const runs = timings.filter(({ role }) => role === "run");
  const extents = (runs.length > 0 ? runs : timings).map((t) => shift(t.extent, -t.offset));
  const from = Math.min(...extents.map((extent) => extent.from));
  const to = Math.max(...extents.map((extent) => extent.to));
  if (runs.length === 0) return { from: Math.min(from, to - LEAST_HOSTS_SPAN), to };
  return drawable({ from, to });
}

export function rangeOf(view: View, whole: Range, onlyHosts: boolean): Range {
  if (view.from !== null || view.to !== null) {
    const range = { from: view.from ?? whole.from, to: view.to ?? whole.to };
    if (range.from < range.to) return drawable(range);
  }
  const last = view.last ?? (onlyHosts ? HOSTS_SPAN : Infinity);
  return drawable({ from: Math.max(whole.from, whole.to - last), to: whole.to });
}

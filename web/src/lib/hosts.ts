// Hosts as the console groups, finds and names them.

export interface HostFacts {
  name: string;
  pool: string;
  state: string;
  stage: string;
  reason: string;
  drained: boolean;
  quarantined_until: number | null;
  owner_active: boolean;
  labels: Partial<Record<string, string>>;
}

export type Standing = "up" | "owner" | "draining" | "quarantined" | "joining" | "down";

/** Finer than the API's three states. */
export function standing(host: HostFacts): Standing {
  if (host.state === "down") return host.stage && host.stage === host.reason ? "joining" : "down";
  if (host.state === "up") return host.owner_active ? "owner" : "up";
  return host.quarantined_until !== null && !host.drained ? "quarantined" : "draining";
}

export const labelTexts = (labels: HostFacts["labels"]) =>
  Object.entries(labels)
    .map(([name, value]) => (value ? `${name}=${value}` : name))
    .sort();

/** The changes that turn `labels` into those typed, which are parted by commas or spaces. */
export function labelChanges(labels: HostFacts["labels"], typed: string): string {
  const wanted = typed.split(/[\s,]+/).filter(Boolean);
  const kept = new Set(wanted.map((label) => label.split("=")[0]));
  const present = labelTexts(labels);
  const removals = Object.keys(labels).filter((name) => !kept.has(name));
  return [
    ...removals.map((name) => `${name}-`),
    ...wanted.filter((l) => !present.includes(l)),
  ].join(",");
}

/** Every word must be part of its name, pool, standing or a label. */
export function matches(host: HostFacts, search: string): boolean {
  const known = [host.name, host.pool, standing(host), ...labelTexts(host.labels)]
    .join(" ")
    .toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => known.includes(word));
}

export const labelNames = (hosts: HostFacts[]) =>
  [...new Set(hosts.flatMap((host) => Object.keys(host.labels)))].sort();

/** By the label's value, in natural order, and last under `null` those that lack it. */
export function groupByLabel<T extends HostFacts>(
  hosts: T[],
  label: string,
): [string | null, T[]][] {
  const groups = new Map<string | null, T[]>();
  for (const host of hosts) {
    const value = Object.hasOwn(host.labels, label) ? (host.labels[label] ?? "") : null;
    const group = groups.get(value) ?? [];
    group.push(host);
    groups.set(value, group);
  }
  return [...groups].sort(([a], [b]) =>
    a === null ? 1 : b === null ? -1 : a.localeCompare(b, "en", { numeric: true }),
  );
}

interface Family {
  stem: string;
  suffix: string;
  ranges: [first: string, last: string][];
}

function spell({ stem, suffix, ranges }: Family): string {
  const text = ranges
    .map(([first, last]) => (first === last ? first : `${first}-${last}`))
    .join(",");
  return /[-,]/.test(text) ? `${stem}[${text}]${suffix}` : stem + text + suffix;
}

/** "node[01-16,20],login", in the order given. */
export function foldNames(names: string[]): string {
  const families: Family[] = [];
  for (const name of names) {
    const [, stem = name, digits = "", suffix = ""] = /^(.*?)(\d{1,9})(\D*)$/.exec(name) ?? [];
    const family = families.at(-1);
    const range = family?.ranges.at(-1);
    if (!digits || !range || family?.stem !== stem || family.suffix !== suffix) {
      families.push({ stem, suffix, ranges: digits ? [[digits, digits]] : [] });
    } else if (String(Number(range[1]) + 1).padStart(range[0].length, "0") === digits) {
      range[1] = digits;
    } else {
      family.ranges.push([digits, digits]);
    }
  }
  return families.map(spell).join(",");
}

// A timeline's names, as a tree. An id is an index, and a parent's is below its children's.

export const KINDS = ["container", "state", "variable", "event", "link"] as const;
export type Kind = (typeof KINDS)[number];

export interface Type {
  name: string;
  kind: Kind;
  parent: number;
  color: string | null;
  unit: string;
}

export interface Value {
  name: string;
  type: number;
  color: string | null;
}

export interface Series {
  type: number;
  /** How many levels its states have. */
  depths: number;
}

export interface Container {
  id: number;
  name: string;
  type: number;
  parent: number;
  start: number;
  end: number;
  /** By type, and then by name with numbers in their order. */
  children: Container[];
  series: Series[];
}

/** As the server sends it, with the long tables by column. */
export interface Tables {
  types: Type[];
  values: { name: string[]; type: number[]; color: (string | null)[] };
  containers: {
    name: string[];
    type: number[];
    parent: number[];
    start: number[];
    end: (number | null)[];
  };
  series: { container: number[]; type: number[]; depths: number[] };
}

export interface Catalog {
  types: Type[];
  values: Value[];
  containers: Container[];
}

const NO_TYPE: Type = { name: "", kind: "container", parent: 0, color: null, unit: "" };

export const typeOf = (catalog: Catalog, id: number) => catalog.types[id] ?? NO_TYPE;
export const valueName = (catalog: Catalog, id: number) => catalog.values[id]?.name ?? "";
export const containerName = (catalog: Catalog, id: number) =>
  id === 0 ? "all" : (catalog.containers[id]?.name ?? "");

/** Intl.Collator would take seconds over 100,000 names. */
function sortNaturally(siblings: Container[]): Container[] {
  const keyOf = (name: string) => name.replace(/\d+/g, (digits) => digits.padStart(12, "0"));
  return siblings
    .map((container) => ({ container, key: keyOf(container.name) }))
    .sort((a, b) => a.container.type - b.container.type || +(a.key > b.key) - +(a.key < b.key))
    .map(({ container }) => container);
}

export function buildCatalog({ types, values, containers, series }: Tables): Catalog {
  const all = containers.name.map((name, id): Container => ({
    id,
    name,
    type: containers.type[id] ?? 0,
    parent: containers.parent[id] ?? 0,
    start: containers.start[id] ?? 0,
    end: containers.end[id] ?? Infinity,
    children: [],
    series: [],
  }));
  for (const container of all) {
    if (container.parent < container.id) all[container.parent]?.children.push(container);
  }
  for (const container of all) {
    if (container.children.length > 1) container.children = sortNaturally(container.children);
  }
  series.container.forEach((id, index) => {
    all[id]?.series.push({ type: series.type[index] ?? 0, depths: series.depths[index] ?? 1 });
  });
  return {
    types,
    containers: all,
    values: values.name.map((name, id) => ({
      name,
      type: values.type[id] ?? 0,
      color: values.color[id] ?? null,
    })),
  };
}

/** From the outermost down to this one, without the root. */
export function lineage(catalog: Catalog, id: number): Container[] {
  const container = catalog.containers[id];
  if (!container || container.parent >= id) return [];
  return [...lineage(catalog, container.parent), container];
}

/** Its name after its parent's, since "thread 0" alone says little. */
export const placeOf = (catalog: Catalog, id: number) =>
  lineage(catalog, id)
    .slice(-2)
    .map(({ name }) => name)
    .join(" › ") || containerName(catalog, id);

/** Ids change with the filters and from run to run, so an address names a container by its path. */
export const pathOf = (catalog: Catalog, id: number) =>
  `/${lineage(catalog, id)
    .map(({ name }) => name)
    .join("/")}`;

export function findPaths(catalog: Catalog, paths: readonly string[]): Set<number> {
  const found = new Set<number>();
  const descend = (parent: Container | undefined, rest: string) => {
    for (const child of parent?.children ?? []) {
      if (!rest.startsWith(child.name, 1)) continue;
      const after = rest.slice(1 + child.name.length);
      if (after === "") found.add(child.id);
      else if (after.startsWith("/")) descend(child, after);
    }
  };
  for (const path of paths) {
    if (path === "/") found.add(0);
    else descend(catalog.containers[0], path);
  }
  return found;
}

/** "1-64,70" */
export function idRanges(ids: Iterable<number>): string {
  const ranges: [number, number][] = [];
  for (const id of [...new Set(ids)].sort((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.[1] === id - 1) last[1] = id;
    else ranges.push([id, id]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

// The types of the timelines in view, and the values that can be seen in them.

import { typeOf, type Catalog, type Kind, type Type, type Value } from "./catalog";
import type { Picture } from "./picture";

const FEW_VALUES = 24;
const UNSEEN = -1;
const ORDER: Kind[] = ["state", "link", "event", "variable", "container"];

export interface LegendEntry {
  type: Type;
  /** Those that take most room come first. */
  values: Value[];
}

/** For each value, the time of its states, or else a trifle for each mark. */
function weigh(catalog: Catalog, picture?: Picture): Float64Array {
  const weights = new Float64Array(catalog.values.length).fill(UNSEEN);
  const add = (value: number, weight: number) => {
    weights[value] = Math.max(0, weights[value] ?? 0) + weight;
  };
  if (!picture) return weights;
  for (const lane of picture.lanes) {
    const { kind } = typeOf(catalog, lane.type);
    if (kind === "variable") continue;
    for (let index = 0; index < lane.count; index++) {
      const time = picture.end(lane, index) - picture.start(lane, index);
      if (kind === "event") {
        add(picture.event(lane, index).value, picture.grain);
        continue;
      }
      const { value, share, second, secondShare } = picture.state(lane, index);
      add(value, time * share);
      if (secondShare > 0) add(second, time * secondShare);
    }
  }
  for (const link of picture.links) add(link.value, picture.grain);
  return weights;
}

/** Types of one name and kind are one entry, whichever timeline or level they are in. */
export function legendOf(shown: { catalog: Catalog; picture?: Picture }[]): LegendEntry[] {
  const entries = new Map<string, { type: Type; values: Map<string, [Value, number]> }>();
  const entryOf = (type: Type) => {
    const key = `${type.kind} ${type.name}`;
    const entry = entries.get(key) ?? { type, values: new Map<string, [Value, number]>() };
    entries.set(key, entry);
    return entry;
  };
  for (const { catalog, picture } of shown) {
    const used = new Set<number>();
    for (const container of catalog.containers) {
      used.add(container.type);
      for (const { type } of container.series) used.add(type);
    }
    catalog.types.forEach((type, id) => id > 0 && used.has(id) && entryOf(type));
    // A pixel names only its two commonest values, so a rare one may never be seen from afar.
    const listsAll = catalog.values.length <= FEW_VALUES;
    for (const [id, weight] of weigh(catalog, picture).entries()) {
      const value = catalog.values[id];
      if (!value || id === 0 || (weight === UNSEEN && !(listsAll && used.has(value.type))))
        continue;
      const { values } = entryOf(typeOf(catalog, value.type));
      values.set(value.name, [value, Math.max(0, weight) + (values.get(value.name)?.[1] ?? 0)]);
    }
  }
  return [...entries.values()]
    .sort((a, b) => ORDER.indexOf(a.type.kind) - ORDER.indexOf(b.type.kind))
    .map(({ type, values }) => ({
      type,
      values: [...values.values()].sort((a, b) => b[1] - a[1]).map(([value]) => value),
    }));
}

// Filters to start from, worded with the names of the timeline at hand. docs/filters.md has the language.

import type { Catalog, Kind, Type } from "./catalog";

const KEYWORDS = /^(of|as|by|where|with|under|from|to|and|or|not|abs|min|max|rate)$/;

export const quoteName = (name: string) =>
  /^[A-Za-z_][\w.-]*$/.test(name) && !KEYWORDS.test(name)
    ? name
    : `"${name.replace(/["\\]/g, "\\$&")}"`;

export interface Example {
  label: string;
  filters: string[];
}

export function examplesFor(catalog: Catalog): Example[] {
  const { types, values } = catalog;
  const find = (kind: Kind, ...patterns: RegExp[]) =>
    patterns
      .map((pattern) => types.find((t, id) => id > 0 && t.kind === kind && pattern.test(t.name)))
      .find(Boolean);
  const parentOf = (type?: Type) => (type && type.parent > 0 ? types[type.parent] : undefined);
  const valuesOf = (type: Type) => values.filter((value) => types[value.type] === type);
  const by = (type?: Type) => (type ? ` by ${quoteName(type.name)}` : "");
  const cluster = find("container", /^cluster$/i, /^grid$/i);
  const hub = find("container", /^switch$/i);
  const traffic = find("variable", /^network\.out/, /^network\./);
  const holder = find("state", /^pbs-task$/, /^user$/);
  const state = find("state", /./);
  const node = find("container", /^(node|host)$/i) ?? parentOf(parentOf(state));
  const examples: Example[] = [];
  const offer = (label: string, ...filters: string[]) => examples.push({ label, filters });

  if (holder) {
    const name = quoteName(holder.name);
    const held = valuesOf(holder).some((value) => value.name === "nobody") ? "!= nobody" : "== *";
    if (valuesOf(holder).length > 0)
      offer("Count active nodes", `count where ${name} ${held}${by(cluster)} as active`);
    const user = valuesOf(holder).find((value) => value.name !== "nobody");
    if (user) offer("Chosen users only", `select value ${quoteName(user.name)} of ${name}`);
  }
  if (traffic && hub) {
    offer(
      "Network load by switch",
      `sum ${quoteName(traffic.name)}${by(hub)} as network.load`,
      `sum network.load${by(cluster)} as network.load.all`,
    );
  }
  if (
    node &&
    !holder &&
    types.some((type) => type.kind === "container" && parentOf(type) === node)
  ) {
    offer(`Group by ${node.name}`, `group${by(node)}`);
  }
  const calls = types[values.find(({ name }) => /^P?MPI_/.test(name))?.type ?? 0];
  if (calls?.kind === "state") {
    offer("Count those in MPI", `count where ${quoteName(calls.name)} == *MPI_* as in.mpi`);
  }
  return examples;
}

// The timelines' requests and replies. docs/protocol/timelines.md explains each field.

import { buildCatalog, idRanges, KINDS } from "../lib/timeline/catalog";
import { Picture } from "../lib/timeline/picture";
import type { Params } from "../lib/route";
import { MOST_LINKS } from "../lib/timeline/scene";
import type { Ask } from "../lib/timeline/sheets";
import { get, request, url } from "./client";
import { anything, dictionary, flag, list, maybe, number, oneOf, or, record, text } from "./shape";

const words = or(text, "");
const amount = or(number, 0);
const reading = maybe(number);

/** Which timeline a request is about. */
export interface Subject {
  source: string;
  filter: readonly string[];
}

export const timelineUrl = (route: string, subject: Subject, params: Params = {}) =>
  url(`/timelines/${route}`, { ...subject, ...params });

export const sources = record({ sources: list(record({ source: text, kind: text, name: words })) });

const catalog = record({
  source: text,
  kind: oneOf(["hosts", "job", "file"] as const),
  name: words,
  revision: number,
  start: amount,
  end: amount,
  origin: reading,
  finished: flag,
  warnings: list(text),
  job: maybe(record({ id: number, hosts: list(text), traced: flag })),
  types: list(
    record({ name: text, kind: oneOf(KINDS), parent: amount, color: maybe(text), unit: words }),
  ),
  values: record({ name: list(words), type: list(number), color: list(maybe(text)) }),
  containers: record({
    name: list(text),
    type: list(number),
    parent: list(number),
    start: list(amount),
    end: list(reading),
  }),
  series: record({ container: list(number), type: list(number), depths: list(amount) }),
});

export async function fetchCatalog(subject: Subject, signal?: AbortSignal) {
  const reply = await get(timelineUrl("catalog", subject), catalog, signal);
  const { types, values, containers, series, ...facts } = reply;
  return { ...facts, ...buildCatalog({ types, values, containers, series }) };
}
export type Timeline = Awaited<ReturnType<typeof fetchCatalog>>;

export const rowParams = (ask: Partial<Pick<Ask, "rows" | "folds" | "types">>): Params => ({
  rows: idRanges(ask.rows ?? []),
  folds: idRanges(ask.folds ?? []),
  types: idRanges(ask.types ?? []),
});

export async function fetchPicture(subject: Subject, ask: Ask, signal: AbortSignal) {
  const { from, to, pixels } = ask;
  const path = timelineUrl("window", subject, {
    from,
    to,
    pixels,
    links: MOST_LINKS,
    ...rowParams(ask),
  });
  return new Picture(await (await request(path, { signal })).arrayBuffer());
}

export const progress = record({
  importing: maybe(record({ done_bytes: amount, total_bytes: reading })),
  start: amount,
  end: amount,
  finished: flag,
  error: maybe(record({ message: text, hint: maybe(text) })),
});
export type Importing = NonNullable<ReturnType<typeof progress>["importing"]>;

const fields = list(record({ name: text, text: words }));
const action = record({ name: text, label: words, confirm: maybe(text), subject: anything });
export type Action = ReturnType<typeof action>;

const entity = record({
  kind: oneOf(KINDS),
  container: number,
  type: number,
  start: number,
  end: number,
  open: flag,
  count: or(number, 1),
  depth: amount,
  value: words,
  number: reading,
  from: reading,
  to: reading,
  key: words,
  fields,
  actions: list(action),
});
export type Entity = ReturnType<typeof entity>;

export const entities = record({
  more: amount,
  entities: list(entity),
  containers: list(record({ id: number, fields, actions: list(action) })),
});

export const outcome = record({ ok: flag, text: words, output: words });

const tally = { type: text, value: maybe(text), value_id: amount, count: amount };
export const stats = record({
  exact: flag,
  states: list(
    record({
      ...tally,
      exclusive: amount,
      share: amount,
      mean: reading,
      max: reading,
      most: maybe(record({ container: text, time: amount })),
    }),
  ),
  variables: list(record({ type: text, unit: words, min: reading, mean: reading, max: reading })),
  events: list(record(tally)),
  links: list(record({ ...tally, mean: reading, size: reading })),
});
export type Stats = ReturnType<typeof stats>;

const choices = list(record({ name: text, about: words }));
export const monitor = record({
  settings: record({
    interval: number,
    collect: list(text),
    pcp: list(text),
    probes: list(text),
    filters: list(text),
    budget_bytes: amount,
  }),
  choices: record({ collect: choices, probes: choices }),
  timeline: record({ bytes: amount, trouble: words }),
  troubles: list(record({ hosts: text, source: words, message: text })),
});
export type Monitor = ReturnType<typeof monitor>;

export const top = record({
  switches: list(record({ name: text, readings: dictionary(reading) })),
});

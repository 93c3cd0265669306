import { percentEncode } from "../lib/bytes";
import { request, send } from "./client";
import { anything, flag, list, maybe, number, oneOf, record, text } from "./shape";
import { submitted, type Submitted } from "./types";

const field = record({
  name: text,
  type: oneOf([
    "integer",
    "number",
    "boolean",
    "choice",
    "text",
    "file",
    "duration",
    "size",
  ] as const),
  label: text,
  help: maybe(text),
  takes: text,
  default: anything,
  required: flag,
  limit: flag,
  fixed: flag,
  choices: list(text),
});

const source = record({ file: text, dir: text, text });

export const app = record({
  name: text,
  title: text,
  description: maybe(text),
  tab: maybe(text),
  plot: maybe(text),
  fields: list(field),
  queues: list(record({ name: text, hosts: list(text) })),
  changed_at: number,
  source: maybe(source),
});

export const apps = list(record({ name: text, title: text, description: maybe(text) }));

export type App = ReturnType<typeof app>;
export type AppField = ReturnType<typeof field>;
export type Source = ReturnType<typeof source>;

export const appUrl = (name: string) => `/apps/${percentEncode(name)}`;

const added = record({ name: text, warnings: list(text) });
export type Added = ReturnType<typeof added>;

export const addApp = (body: Partial<Source> & { demo?: string; replace?: boolean }) =>
  send("POST", "/apps", body, added);

export interface Order {
  values: Record<string, string>;
  files: Record<string, File>;
  requestId: string;
}

function describe({ values, files }: Order) {
  const sizes = Object.entries(files).map(([name, file]) => [name, file.size] as const);
  return { values, inputs: Object.fromEntries(sizes) };
}

export const checkOrder = (name: string, order: Order) =>
  send("POST", `${appUrl(name)}/jobs`, { ...describe(order), dry_run: true }, submitted);

export async function startOrder(name: string, order: Order): Promise<Submitted> {
  const files = Object.values(order.files);
  // A browser shows no reply that comes while it is still sending, so a refusal is fetched first.
  if (files.length > 0) await checkOrder(name, order);
  const json = JSON.stringify({ ...describe(order), request_id: order.requestId });
  const body = files.length > 0 ? new Blob([json, "\0", ...files]) : json;
  return submitted(await (await request(`${appUrl(name)}/jobs`, { method: "POST", body })).json());
}

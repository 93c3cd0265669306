// The address after "#" holds the whole view: #/jobs/7/plot?path=out.dat&y=2,3

/** A list is written as its name repeated. */
export type Params = Record<string, string | number | readonly string[] | null | undefined>;

export interface Route {
  path: string[];
  params: Partial<Record<string, string>>;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a link that was cut short
  }
}

export function parseRoute(hash: string): Route {
  const [path = "", ...query] = hash.replace(/^#/, "").split("?");
  return {
    path: path.split("/").filter(Boolean).map(decode),
    params: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/** A query string, with its "?", of the parameters that have a value. */
export function queryString(params: Params, encode: (value: string) => string): string {
  const pairs = Object.entries(params)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value] as const))
    .filter(([, value]) => (value ?? "") !== "")
    .map(([name, value]) => `${name}=${encode(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

const readable = (value: string) => encodeURIComponent(value).replace(/%2F|%2C/g, decode);

export function href(path: (string | number)[], params: Params = {}): string {
  return `#/${path.map((part) => encodeURIComponent(part)).join("/")}${queryString(params, readable)}`;
}

/** The token in a link that `cox web` printed. */
export function tokenOfLink(link: string): string | null {
  return /#token=([\w.~+/=-]+)/.exec(link)?.[1] ?? null;
}

/** The view that such a link opens, which `cox trace view` puts after the token. */
export const viewOfLink = (link: string) => `#${/#token=[^&]*&(\/.*)/.exec(link)?.[1] ?? "/"}`;

/** The token in what was pasted: the link, or the token alone. */
export function tokenOfPaste(text: string): string | null {
  return tokenOfLink(text) ?? /^\s*([\w-]+)\s*$/.exec(text)?.[1] ?? null;
}

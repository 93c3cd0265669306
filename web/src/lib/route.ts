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

const SECRETS = ["token", "link", "invite"] as const;
export type SecretKind = (typeof SECRETS)[number];

/** The secret in the link of `cox web`, a share link or an invitation. */
export function secretOfLink(link: string): { kind: SecretKind; secret: string } | null {
  const [, name, secret = ""] = /#(\w+)=([\w.~+/=-]+)/.exec(link) ?? [];
  const kind = SECRETS.find((each) => each === name);
  return kind ? { kind, secret } : null;
}

/** The view that such a link opens, which `cox trace view` puts after the token. */
export const viewOfLink = (link: string) => `#${/#\w+=[^&]*&(\/.*)/.exec(link)?.[1] ?? "/"}`;

export const isLoopback = (link: string) =>
  /^\w+:\/\/(localhost|127(\.\d+){3}|\[::1\])[:/]/.test(link);

/** The address that this browser uses has any proxy's prefix, but on loopback is no use to others. */
export const linkToPassOn = (ours: string, served: string) =>
  isLoopback(ours) && served && !isLoopback(served) ? served : ours;

/** What was pasted, as a link: a token may come alone. */
export const linkOfPaste = (text: string) => text.replace(/^\s*([\w-]+)\s*$/, "#token=$1");

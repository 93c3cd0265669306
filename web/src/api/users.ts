// Users, their credentials and the audit log. docs/api.md explains each field.

import { ROLES } from "../lib/rights";
import { get, request, sendAsStranger } from "./client";
import { allowance, known, me } from "./me";
import { flag, maybe, number, oneOf, or, record, text } from "./shape";
import { credential, credentialAccepted, setToken } from "./token";

const words = or(text, "");
const time = maybe(number);

export const user = record({
  name: text,
  role: oneOf(ROLES),
  state: words,
  last_login_at: time,
  ...allowance,
});
export type User = ReturnType<typeof user>;

export const invited = record({ invitation: text, link: words, invitation_expires_at: time });
export type Invited = ReturnType<typeof invited>;

export const offered = record({ name: text, role: oneOf(ROLES), expires_at: time });

export const key = record({
  id: number,
  kind: text,
  name: words,
  agent: words,
  address: words,
  used_at: time,
  expires_at: time,
  current: flag,
});
export type Key = ReturnType<typeof key>;

export const issued = record({ token: text });

export const deed = record({
  id: number,
  time,
  user: words,
  via: words,
  address: words,
  action: text,
  job: maybe(number),
  detail: words,
  outcome: words,
});
export type Deed = ReturnType<typeof deed>;

export const health = record({ portal: flag });

/** Asks the server whom the credential stands for. */
export async function identify(): Promise<void> {
  const used = credential.value;
  const caller = await get("/me", me);
  if (used !== credential.value) return;
  credentialAccepted();
  known.set(caller);
}

/** `path` is a route that gives a login for a password. */
export async function signIn(path: string, body: object): Promise<void> {
  setToken((await sendAsStranger(path, body, issued)).token);
}

/** The browser forgets its secret even if the server cannot be told. */
export function signOut(): void {
  void request("/logout", { method: "POST", body: "{}", keepalive: true }).catch(() => null);
  setToken(null);
  location.hash = "#/";
}

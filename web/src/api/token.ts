// The secrets that the browser holds. A login is shared by its tabs; a share link or an invitation
// belongs to the tab that opened it, and so never replaces a login.

import { secretOfLink, viewOfLink } from "../lib/route";
import { Store } from "../lib/store";
import { onStored, recall, remember } from "./storage";

export interface Credential {
  kind: "token" | "link";
  secret: string;
}

/** What requests carry. Null until the user has brought one. */
export const credential = new Store<Credential | null>(null);
/** Why there is none: the server turned down a new token, one that it had taken, or the link. */
export const loss = new Store<"wrong" | "expired" | "link" | null>(null);
export const invitation = new Store<string | null>(null);

let login: string | null = null;
let link: string | null = null;
let untried = false;

function choose(): void {
  const secret = link ?? login;
  if (secret === (credential.value?.secret ?? null)) return;
  loss.set(null);
  credential.set(secret === null ? null : { kind: link ? "link" : "token", secret });
}

function keepLogin(secret: string | null): void {
  remember("token", (login = secret));
}

function keepLink(secret: string | null): void {
  remember("link", (link = secret), "tab");
}

export const hasLogin = () => login !== null;

export function setToken(secret: string | null): void {
  untried = true;
  keepLogin(secret);
  setLink(null);
}

export function setLink(secret: string | null): void {
  keepLink(secret);
  setInvitation(null);
  loss.set(null);
  choose();
}

export function setInvitation(secret: string | null): void {
  remember("invite", secret, "tab");
  invitation.set(secret);
}

export function credentialAccepted(): void {
  untried = false;
}

export function credentialRefused(used: Credential | null): void {
  if (!used || used !== credential.value) return; // a late answer about one that has been replaced
  if (used.kind === "token") keepLogin(null);
  loss.set(used.kind === "link" ? "link" : untried ? "wrong" : "expired");
  credential.set(null);
}

/** False if the text is no link with a secret. */
export function takeSecret(text: string): boolean {
  const found = secretOfLink(text);
  if (found) ({ token: setToken, link: setLink, invite: setInvitation })[found.kind](found.secret);
  return found !== null;
}

/** Takes a secret out of the address, so that it is neither kept in history nor passed on. */
export function takeSecretFromAddress(): void {
  const { hash } = location;
  if (!/^#(token|link|invite)=/.test(hash)) return;
  history.replaceState(null, "", viewOfLink(hash));
  takeSecret(hash);
}

export function restoreSecrets(): void {
  [login, link] = [recall("token"), recall("link", "tab")];
  invitation.set(recall("invite", "tab"));
  choose();
  onStored("token", (secret) => {
    login = secret;
    if (!link) choose();
  });
}

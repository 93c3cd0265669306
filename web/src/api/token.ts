import { tokenOfLink, viewOfLink } from "../lib/route";
import { Store } from "../lib/store";
import { recall, remember } from "./storage";

/** Null until the user has brought one. */
export const token = new Store<string | null>(null);
/** True if the server turned the last token down. */
export const tokenRefused = new Store(false);

export function setToken(value: string | null): void {
  remember("token", value);
  tokenRefused.set(false);
  token.set(value);
}

export function refuseToken(value: string | null): void {
  if (value !== token.value) return; // a late answer about one that has been replaced
  setToken(null);
  tokenRefused.set(true);
}

/** Takes the token out of the address, so that it is neither kept in history nor shared. */
export function takeTokenFromAddress(): void {
  if (!location.hash.startsWith("#token=")) return;
  const value = tokenOfLink(location.hash);
  history.replaceState(null, "", viewOfLink(location.hash));
  if (value) setToken(value);
}

export function restoreToken(): void {
  token.set(recall("token"));
}

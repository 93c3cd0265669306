import { takeSecretFromAddress } from "../api/token";
import { href, parseRoute, type Params } from "../lib/route";
import { Store } from "../lib/store";

export const route = new Store(parseRoute(""));

export function readAddress(): void {
  takeSecretFromAddress();
  route.set(parseRoute(location.hash));
}

/** A link to this view with some parameters changed. */
export const hrefWith = (params: Params) =>
  href(route.value.path, { ...route.value.params, ...params });

/** Changes parameters without adding a step to the browser's history. */
export function setParams(params: Params): void {
  history.replaceState(null, "", hrefWith(params));
  readAddress();
}

export function navigate(link: string): void {
  location.hash = link;
}

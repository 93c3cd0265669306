// Who the console speaks for. It offers only what the server would allow, which still decides.

import { RIGHTS, ROLES } from "../lib/rights";
import { Store } from "../lib/store";
import { flag, list, maybe, number, oneOf, or, record, text } from "./shape";

export const me = record({
  name: or(text, ""),
  role: oneOf(ROLES),
  portal: flag,
  expires_at: maybe(number),
  job: maybe(number),
  rights: list(oneOf(RIGHTS)),
});
export type Me = ReturnType<typeof me>;

/** No page is drawn before it has been set. */
export const known = new Store(me({ role: "guest" }));

export const caller = () => known.value;
export const isOwner = () => caller().role === "owner";
/** The owner or a developer, who may run any command. */
export const isTrusted = () => isOwner() || caller().role === "developer";
export const isGuest = () => caller().role === "guest";

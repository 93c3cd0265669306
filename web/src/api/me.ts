// Who the console speaks for. It offers only what the server would allow, which still decides.

import { RIGHTS, ROLES } from "../lib/rights";
import { Store } from "../lib/store";
import { flag, list, maybe, number, oneOf, or, record, text } from "./shape";

const amount = maybe(number);
const quota = record({ max_cpus: amount, max_jobs: amount, cpu_hours: amount, disk_bytes: amount });
const taken = record({ cpus: amount, jobs: amount, cpu_hours: amount, disk_bytes: amount });

/** What a user may use, and does. Null is no limit, or not counted. */
export const allowance = { quota: or(quota, quota({})), use: or(taken, taken({})) };

export const me = record({
  name: or(text, ""),
  role: oneOf(ROLES),
  portal: flag,
  via: or(text, ""),
  has_password: flag,
  ...allowance,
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

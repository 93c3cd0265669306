// Grants on a job, and the notices that the server sends. docs/api.md explains each field.

import { RIGHTS } from "../lib/rights";
import { flag, list, maybe, number, oneOf, or, record, text } from "./shape";

const words = or(text, "");

export const share = record({
  id: number,
  user: maybe(text),
  label: words,
  rights: list(oneOf(RIGHTS)),
  created_by: words,
  expires_at: maybe(number),
});
export type Share = ReturnType<typeof share>;

export const granted = record({
  id: maybe(number),
  secret: words,
  link: words,
  warnings: list(text),
});
export type Granted = ReturnType<typeof granted>;

const notice = record({
  id: number,
  job: maybe(number),
  user: words,
  kind: text,
  target: text,
  on: list(text),
  everyone: flag,
});
export type ServerNotice = ReturnType<typeof notice>;

export const notices = record({ notices: list(notice), mail: flag });

export const delivery = record({ delivered: flag, detail: words });

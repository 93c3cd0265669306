// The tasks that a job has spawned, and the attributes that they share.

import type { FetchPage } from "../lib/tree";
import { get, jobUrl } from "./client";
import { list, maybe, number, or, record, text } from "./shape";
import { counts, run } from "./types";

const branch = record({
  ...run,
  task: number,
  command: or(text, ""),
  children: number,
  below: counts,
});
export type Branch = ReturnType<typeof branch>;

export const pagesOf =
  (job: number, signal: AbortSignal): FetchPage<Branch> =>
  (parent, after, limit) =>
    get(jobUrl(String(job), "tree", { parent, after, limit }), list(branch), signal);

export const attributes = list(
  record({ name: text, value: or(text, ""), size: number, task: maybe(number), time: number }),
);

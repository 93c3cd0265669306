import { isNews } from "../../api/live";
import { isTrusted } from "../../api/me";
import type { Job, JobEvent } from "../../api/types";
import type { Right } from "../../lib/rights";
import type { Route } from "../../lib/route";

/** What every part of a job's page is given. */
export interface JobView {
  job: Job;
  /** "7", or "7.3" on a task's page, however the link named it. */
  id: string;
  /** When `job` arrived. */
  at: number;
  params: Route["params"];
}

export const isTask = ({ id }: JobView) => id.includes(".");

/** True if there is a tree of spawned tasks to show. */
export const hasGrown = (view: JobView) =>
  (isTask(view) ? view.job.below.total : view.job.spawned) > 0;

/** True for the page of a whole sweep or array, as against one task or a plain job. */
export const isMany = (view: JobView) => view.job.kind !== "plain" && !isTask(view);

/** True if the page covers more than one task. */
export const hasTasks = (view: JobView) => isMany(view) || hasGrown(view);

export const may = (job: Job, right: Right) => job.rights.includes(right);

/** In a job that is not confined, to write a file is to run commands as the owner. */
export const mayWrite = (job: Job) => isTrusted() || job.confined;

export const about = (job: Job) => (event: JobEvent) => event.job === job.id;
export const newsOf = (job: Job) => (event: JobEvent) => event.job === job.id && isNews(event);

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

/** True for the page of a whole sweep or array, as against one task or a plain job. */
export const isMany = ({ job, id }: JobView) => job.kind !== "plain" && !id.includes(".");

export const may = (job: Job, right: Right) => job.rights.includes(right);

/** In a job that is not confined, to write a file is to run commands as the owner. */
export const mayWrite = (job: Job) => isTrusted() || job.confined;

export const about = (job: Job) => (event: JobEvent) => event.job === job.id;
export const newsOf = (job: Job) => (event: JobEvent) => event.job === job.id && isNews(event);

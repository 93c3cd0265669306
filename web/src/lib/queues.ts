// A queue's rules and forecasts in words.

import { duration, plural, size } from "./format";

export const POLICIES = {
  fcfs: "First come, first served",
  priority: "By priority",
  backfill: "By priority, with backfill",
  fairshare: "Fair share",
} as const;

const LIMITS: Record<string, (value: number) => string> = {
  max_time: (seconds) => `${duration(seconds)} a task`,
  default_time: (seconds) => `${duration(seconds)} unless it asks`,
  max_cpus: (value) => `${plural(value, "CPU")} a task`,
  max_gpus: (value) => `${plural(value, "GPU")} a task`,
  max_mem: (bytes) => `${size(bytes)} a task`,
  max_hosts: (value) => `${plural(value, "host")} a task`,
  max_tasks: (value) => `${plural(value, "task")} a job`,
  max_user_cpus: (value) => `${plural(value, "CPU")} a user`,
  max_user_gpus: (value) => `${plural(value, "GPU")} a user`,
  max_user_running: (value) => `${plural(value, "running task")} a user`,
  max_user_jobs: (value) => `${plural(value, "unfinished job")} a user`,
};

/** Each limit that is set: its key in cox.ini, and what it allows. */
export function describeLimits(limits: Partial<Record<string, number>>): [string, string][] {
  return Object.entries(LIMITS).flatMap(([key, describe]): [string, string][] => {
    const value = limits[key];
    return value === undefined ? [] : [[key, describe(value)]];
  });
}

export function describeStart(time: number | null, now: number): string {
  if (time === null) return "not known";
  return time - now < 1 ? "now" : `in ${duration(time - now)}`;
}

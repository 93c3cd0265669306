/* job_timeline.h - where the timeline of a task that runs with --trace or libcox is kept.
 *
 * Each attempt has a store of its own (timeline/store/store_file.h), which only grows. It may be
 * missing: before its first bytes have come home, and for good if nothing could be traced. While
 * the task runs, or if its host was lost, it may end in part of a chunk, or even of its head. One
 * from a volunteer is a stranger's bytes. docs/tracing.md says what is in it. */
#ifndef COX_SERVER_JOB_TIMELINE_H
#define COX_SERVER_JOB_TIMELINE_H

#include "server/job.h"

/* A new string, or NULL if the job has neither. Attempts count from 1. No file is touched. */
static inline char *cox_job_timeline_path(const struct cox_job *job, uint32_t task,
                                          uint32_t attempt)
{
    struct cox_task which = {.number = task, .attempt = attempt, .job_dir = job->dir};
    return job->spec->trace || job->record.live ? cox_task_trace(&which) : NULL;
}

#endif

/* control.h - what users do to jobs. `task` is a task's number, or -1 for the whole job. */
#ifndef COX_CONTROL_H
#define COX_CONTROL_H

#include "server/job.h"

/* Start no more of the job's tasks. Those that run go on. */
void cox_job_stop(struct cox_job *job, const char *reason);

/* Stop it if it has reached --max-failures. */
void cox_job_check_failures(struct cox_job *job);

/* Cancelling what has ended is no error. The second leaves what has been spawned, and no event. */
void cox_job_cancel(struct cox_job *job, int64_t task, const char *reason);
void cox_job_cancel_alone(struct cox_job *job, int64_t task, const char *reason);
/* Ctrl-C: stop the job; the caller signals what runs. */
void cox_job_interrupt(struct cox_job *job);
int cox_job_hold(struct cox_job *job, struct cox_error *err);
int cox_job_release(struct cox_job *job, struct cox_error *err);
/* Reads. Queue again whatever did not end well. Returns how many tasks that is, or -1. */
int64_t cox_job_retry(struct cox_job *job, int64_t task, const json_t *options,
                      struct cox_error *err);

#endif

/* waiting.h - why a task that could start has no host yet. */
#ifndef COX_WAITING_H
#define COX_WAITING_H

#include "server/job.h"
#include "server/portal/caller.h"

/* For a job that its pools could run. `hint` may be NULL. */
void cox_explain_waiting(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint);
/* Appends, and returns true, if anything keeps the host from starting the tasks that it has. */
bool cox_explain_hindrance(const struct cox_host *host, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint);

#endif

/* explain.h - the reason for every wait and every death, in words that a user can act on. */
#ifndef COX_EXPLAIN_H
#define COX_EXPLAIN_H

#include "server/portal/caller.h"
#include "server/run.h"

/* Each appends nothing when all is well. `hint` may be NULL. Only what `reader` may know is said.
 */
void cox_explain_job(const struct cox_job *job, const struct cox_caller *reader,
                     struct cox_buf *reason, struct cox_buf *hint);
/* A task that no host has, or that waits for a lane at one. */
void cox_explain_pending(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint);
void cox_explain_run(const struct cox_run *run, const struct cox_caller *reader,
                     struct cox_buf *reason, struct cox_buf *hint);
/* What to do about a result. `task` is -1 to speak of the whole job. */
void cox_explain_way_out(const struct cox_job *job, int64_t task, enum cox_state state,
                         const char *reason, struct cox_buf *hint);

#endif

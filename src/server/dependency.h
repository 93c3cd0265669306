/* dependency.h - jobs that wait for other jobs. */
#ifndef COX_SERVER_DEPENDENCY_H
#define COX_SERVER_DEPENDENCY_H

#include "server/job.h"

/* The job has started or ended, so those that wait for it are to be looked at again. */
void cox_dependents_notify(const struct cox_job *job);
/* Reads. Free the jobs whose wait is over, and cancel those whose wait can never end. */
void cox_dependencies_settle(struct cox_server *server);
/* Append what a blocked job waits for. */
void cox_dependencies_explain(const struct cox_job *job, struct cox_buf *out);

#endif

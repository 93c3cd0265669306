/* dependency.h - jobs that wait for other jobs. */
#ifndef COX_SERVER_DEPENDENCY_H
#define COX_SERVER_DEPENDENCY_H

#include "server/job.h"
#include "server/portal/caller.h"

#define COX_DEPENDENCY_FAILED "its dependency can never be met"

/* The job is becoming blocked, and is to be judged afresh. */
void cox_dependencies_begin(struct cox_job *job);
/* The job has started or ended, so those that wait for it are to be looked at again. */
void cox_dependents_notify(const struct cox_job *job);
/* Reads. Free the jobs whose wait is over, and cancel those whose wait can never end. */
void cox_dependencies_settle(struct cox_server *server);
/* Make a key of `ids` of each job whose outcome an unfinished job has yet to act on. */
void cox_dependencies_collect(const struct cox_server *server, struct cox_map *ids);
/* Append what a blocked job waits for. */
void cox_dependencies_explain(const struct cox_job *job, const struct cox_caller *reader,
                              struct cox_buf *out);

#endif

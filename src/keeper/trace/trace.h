/* trace.h - one run's part in its task's trace.
 *
 * It drains the rings of the processes on this host. The lead gives their records to its scribe,
 * and a member sends them to the lead, with readings of the lead's clock. */
#ifndef COX_KEEPER_TRACE_H
#define COX_KEEPER_TRACE_H

#include "keeper/crew.h"
#include "keeper/outcome.h"
#include "model/task.h"

struct cox_keeper_trace;

/* `crew` is NULL for a task on one host, and otherwise outlives the trace. */
struct cox_keeper_trace *cox_keeper_trace_create(const struct cox_site *site,
                                                 const struct cox_task *task,
                                                 struct cox_crew *crew);
void cox_keeper_trace_destroy(struct cox_keeper_trace *trace); /* accepts NULL */

/* Follow the process that has sent `memory_fd` over `socket_fd`. Both are borrowed. */
void cox_keeper_trace_admit(struct cox_keeper_trace *trace, int memory_fd, int socket_fd);
struct cox_scribe *cox_keeper_trace_scribe(const struct cox_keeper_trace *trace); /* the lead's */
/* The ranks of all hosts as they are now, at the lead; NULL at a member. */
json_t *cox_keeper_trace_describe(const struct cox_keeper_trace *trace);

/* For when no process is left: at a member before it says so, and at the lead once all have. What
 * the user should know is added to the reason. `program` is the file that was started, or NULL if
 * none was. */
void cox_keeper_trace_finish(struct cox_keeper_trace *trace, const char *program,
                             struct cox_outcome *outcome);

#endif

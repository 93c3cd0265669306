/* drivers.h - starting the first tasks of graphs (model/graph_job.h).
 *
 * A driver only waits for its subtasks, so it takes no slot and passes the scheduler by. It runs on
 * the local host, where no pilot's end cuts it short and it keeps no pilot from being given back.
 */
#ifndef COX_SERVER_DRIVERS_H
#define COX_SERVER_DRIVERS_H

#include "server/job.h"
#include "server/portal/caller.h"

enum { COX_MAX_DRIVERS = 200 };

/* Start as many of `waiting` as may run. */
void cox_drivers_start(struct cox_server *server, struct cox_jobs *waiting);
void cox_drivers_explain(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint);

#endif

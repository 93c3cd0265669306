/* demand.h - the waiting work that more hosts would let start. */
#ifndef COX_DEMAND_H
#define COX_DEMAND_H

#include "server/job.h"
#include "server/pool.h"

/* How many more of the job's tasks may have lanes now, by its own throttle and its user's limits.
 */
int64_t cox_job_allowance(struct cox_job *job);

/* `tasks` is at least 1. Returns whether to go on. It may give the job lanes, but end no job. */
typedef bool cox_demand_visitor(void *arg, struct cox_job *job, int64_t tasks);

/* Visit the jobs that wait for hosts and may use `pool`, in the order in which they would be
 * served. `tasks` is how many of each could start at once were there hosts for all: those that have
 * no lane, as far as the limits allow once the jobs before it have theirs. */
void cox_demand_visit(const struct cox_pool *pool, cox_demand_visitor *visit, void *arg);

#endif

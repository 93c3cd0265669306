/* via.h - a batch pool whose engine is behind ssh. See docs/protocol/relay.md. */
#ifndef COX_SERVER_VIA_H
#define COX_SERVER_VIA_H

#include "server/pools/batch/site.h"
#include "server/run.h"

extern const struct cox_site_ops cox_site_via;

bool cox_pool_is_via(const struct cox_pool *pool);
bool cox_via_ferries(const struct cox_pool *pool); /* and its nodes share no disk with the relay */

/* How many tasks should wait behind the grant's lanes, to go on with while the server is away; 0 on
 * a host of any other pool. */
int64_t cox_via_depth(const struct cox_grant *grant);

/* Append what there is to say of a run whose relay is out of reach. False if it is not. */
bool cox_via_explain_absence(const struct cox_run *run, struct cox_buf *reason,
                             struct cox_buf *hint);
/* For a queued job: say whether it has been left on the cluster, unless there is a hint already. */
void cox_via_explain_booking(const struct cox_job *job, struct cox_buf *hint);

#endif

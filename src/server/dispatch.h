/* dispatch.h - what the server does around each commit, and what it must be told for that. */
#ifndef COX_DISPATCH_H
#define COX_DISPATCH_H

#include "server/job.h"

void cox_dispatch_start(struct cox_server *server); /* before there is a host or a job */

/* Reads. Before: settle dependencies, give free slots to waiting tasks, and write what changed. */
void cox_dispatch_settle(struct cox_server *server);
/* Reads. After: tell hosts and watchers. */
void cox_dispatch_committed(struct cox_server *server);

/* mirror.c */

/* Anything about the host that bears on scheduling may have changed, or be about to in this turn of
 * the loop: whether it takes work, its size, labels, side or end. It is read at the next pass. */
void cox_dispatch_note_host(struct cox_host *host);
void cox_dispatch_note_job(struct cox_job *job); /* likewise */
/* The job takes `each` of the host so many more `times`, and has lanes for so many more `tasks`. */
void cox_dispatch_charge(struct cox_job *job, struct cox_host *host, struct cox_resources each,
                         int64_t times, int64_t tasks);
/* The host and the job's user are charged so much less than before, since something is lent. */
void cox_dispatch_rebate(struct cox_job *job, struct cox_host *host, struct cox_resources of_host,
                         struct cox_quota of_user);
/* It is about to be freed. */
void cox_dispatch_forget_host(struct cox_host *host);
void cox_dispatch_forget_job(struct cox_job *job);

#endif

/* dispatch.h - what the server does around each commit. */
#ifndef COX_DISPATCH_H
#define COX_DISPATCH_H

#include "server/job.h"

/* Reads. Before: settle dependencies, give free slots to waiting tasks, and write what changed. */
void cox_dispatch_settle(struct cox_server *server);
/* Reads. After: tell hosts and watchers. */
void cox_dispatch_committed(struct cox_server *server);

/* Anything about the host that bears on scheduling may have changed, or be about to in this turn of
 * the loop: whether it takes work, its size, labels, side or end. It is read at the next pass. */
void cox_dispatch_note_host(struct cox_host *host);
void cox_dispatch_forget_host(struct cox_host *host); /* it is about to be freed */

#endif

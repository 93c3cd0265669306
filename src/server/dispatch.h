/* dispatch.h - what the server does around each commit. */
#ifndef COX_DISPATCH_H
#define COX_DISPATCH_H

#include "server/job.h"

/* Reads. Before: settle dependencies, give free slots to waiting tasks, and write what changed. */
void cox_dispatch_settle(struct cox_server *server);
/* Reads. After: tell hosts and watchers. */
void cox_dispatch_committed(struct cox_server *server);

#endif

/* allocation.h - commands that are run inside a batch job of the user's own.
 *
 * Such a job has a home and a server to itself, since the user's ordinary server may be on another
 * node and outlasts it. That server's pool `allocation` has the job's nodes. */
#ifndef COX_CLI_ALLOCATION_H
#define COX_CLI_ALLOCATION_H

#include "cli/client.h"

/* If we are inside one, point COX_HOME at its home. Before any client is made. */
void cox_allocation_enter(void);
/* If so, see to it that its nodes have joined. */
int cox_allocation_ready(struct cox_client *client, struct cox_error *err);

#endif

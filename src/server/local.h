/* local.h - the pool that is this machine: it keeps one agent going. */
#ifndef COX_LOCAL_H
#define COX_LOCAL_H

#include "server/pool.h"

/* Reads. Give the local pool its host, once the other pools have theirs. */
int cox_local_open(struct cox_pool *pool, struct cox_error *err);
struct cox_host *cox_local_host(const struct cox_pool *pool); /* of server->local */

#endif

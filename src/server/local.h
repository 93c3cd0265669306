/* local.h - the pool that is this machine: it keeps one agent going. */
#ifndef COX_LOCAL_H
#define COX_LOCAL_H

#include "server/host.h"

/* Reads. Adds the host, and starts its agent once the loop runs. */
struct cox_local_pool *cox_local_create(struct cox_server *server, struct cox_error *err);
void cox_local_destroy(struct cox_local_pool *pool); /* accepts NULL */
struct cox_host *cox_local_host(const struct cox_local_pool *pool);

/* Start an agent, and again each second, for as long as none is connected. */
void cox_local_supervise(struct cox_local_pool *pool);
void cox_local_stop_supervising(struct cox_local_pool *pool);

/* Set and store the pool's limits; -1 stands for the host's own count. */
void cox_local_set_limits(struct cox_local_pool *pool, struct cox_resources limits);

#endif

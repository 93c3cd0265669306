/* hosts.h - what the routes about hosts and pools share. */
#ifndef COX_API_HOSTS_H
#define COX_API_HOSTS_H

#include "server/api/exchange.h"
#include "server/pool.h"

void cox_drain_host(struct cox_host *host, const char *reason); /* `reason` may be NULL */
/* The pool that the route's {pool} names; or NULL, having answered with an error. */
struct cox_pool *cox_exchange_pool(struct cox_exchange *exchange);

struct cox_selection {
    struct cox_host **hosts; /* the caller frees it, after a failure too */
    size_t count;
};

/* Each host of a host list, once. A pool's name stands for its hosts, and NULL for all. */
int cox_select_hosts(struct cox_server *server, const char *list, struct cox_selection *selection,
                     struct cox_error *err);
/* The same for the body's `hosts`, which must be there. */
int cox_select_given_hosts(struct cox_exchange *exchange, struct cox_selection *selection,
                           struct cox_error *err);

#endif

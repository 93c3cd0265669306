/* port.h - the TCP port of a pool whose agents dial in. It is kept in the pool's settings `listen`
 * and `advertise`, so that they find it again after a restart. */
#ifndef COX_POOL_PORT_H
#define COX_POOL_PORT_H

#include "link/tls_port.h"
#include "server/pool.h"

struct cox_pool_port;

struct cox_pool_port *cox_pool_port_create(struct cox_pool *pool,
                                           const struct cox_tls_port_ops *ops, void *arg);
void cox_pool_port_destroy(struct cox_pool_port *port);

/* Listen where --listen's `text` says, or for NULL at the first free port, and set `listen`. */
int cox_pool_port_choose(struct cox_pool_port *port, const char *text, struct cox_error *err);
/* Listen at `listen`, if it is not open yet, and keep trying. */
void cox_pool_port_open(struct cox_pool_port *port);
const char *cox_pool_port_trouble(const struct cox_pool_port *port); /* why it is shut, or NULL */

int cox_pool_set_advertised(struct cox_pool *pool, const char *list, struct cox_error *err);
/* A new object: `addresses`, each HOST:PORT, and our `network` mark if loopback does as well. */
json_t *cox_pool_whereabouts(const struct cox_pool *pool);
bool cox_pool_is_on_loopback(const struct cox_pool *pool); /* and gives no other address */

#endif

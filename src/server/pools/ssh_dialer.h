/* ssh_dialer.h - which hosts of an ssh pool are logged in to, when, and from where. These are the
 * callbacks of pool.h, and own the `state` of the pool and its hosts. */
#ifndef COX_SERVER_SSH_DIALER_H
#define COX_SERVER_SSH_DIALER_H

#include "server/pool.h"

void cox_ssh_dialer_start(struct cox_pool *pool);
void cox_ssh_dialer_host_up(struct cox_host *host);
void cox_ssh_dialer_host_away(struct cox_host *host);
void cox_ssh_dialer_host_removed(struct cox_host *host);
void cox_ssh_dialer_stop(struct cox_pool *pool);

/* The name of the host that carries its link, or NULL. */
const char *cox_ssh_dialer_relay_of(const struct cox_host *host);

#endif

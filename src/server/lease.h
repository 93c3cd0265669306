/* lease.h - the right to be the one server of a home, which may be shared between hosts. */
#ifndef COX_LEASE_H
#define COX_LEASE_H

#include "link/home.h"

#include <stdbool.h>

enum { COX_LEASE_RENEWAL_MS = 15000 };

struct cox_lease;

/* Take the lease, waiting for a server that is starting or stopping. The code is EALREADY if one
 * is serving this host's clients. */
struct cox_lease *cox_lease_take(const struct cox_home *home, struct cox_error *err);
/* False if the home has been removed, or taken over from another host. It may block. */
bool cox_lease_renew(struct cox_lease *lease);
void cox_lease_release(struct cox_lease *lease); /* accepts NULL */

#endif

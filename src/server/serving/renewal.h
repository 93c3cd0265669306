/* renewal.h - takes up the owner's certificate again when its files change. */
#ifndef COX_SERVING_RENEWAL_H
#define COX_SERVING_RENEWAL_H

#include "server/core.h"
#include "server/serving/setup.h"

struct cox_renewal;

/* Files that cannot be used leave the old certificate in place, and set the setup's `trouble`. */
struct cox_renewal *cox_renewal_start(struct cox_server *server, struct cox_setup *setup);
void cox_renewal_stop(struct cox_renewal *renewal); /* before the setup goes; accepts NULL */

#endif

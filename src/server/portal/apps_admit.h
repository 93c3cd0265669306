/* apps_admit.h - every reason that the hosts, queues and quotas have against a request. */
#ifndef COX_PORTAL_APPS_ADMIT_H
#define COX_PORTAL_APPS_ADMIT_H

#include "model/app_order.h"
#include "server/core.h"

/* Add each to the order's `reasons`, under the field that the user can change to meet it. */
void cox_apps_admit(struct cox_server *server, struct cox_app_order *order, int64_t user,
                    struct cox_spec *spec);
/* The same for room to keep its input files. */
void cox_apps_admit_inputs(struct cox_server *server, struct cox_app_order *order, int64_t user);

/* Append the names of the hosts that a member may choose in a queue. */
void cox_apps_hosts(const struct cox_server *server, const char *queue, struct cox_strv *names);

#endif

/* relay.h - what libpmix needs of a group's other hosts, and they of it, by way of the keeper.
 *
 * libpmix gives these calls no argument of ours, so there is one relay in a process. */
#ifndef COX_PMIX_RELAY_H
#define COX_PMIX_RELAY_H

#include "keeper/pmix_message.h"
#include "pmix/library.h"

/* Once, before libpmix starts. `report` is called from either thread. */
void cox_pmix_relay_start(const struct cox_libpmix *library,
                          void (*report)(const struct cox_pmix_message *message),
                          pmix_server_module_t *module);

/* Only a group that spans hosts is added. Removing another does nothing. */
void cox_pmix_relay_add(const char *group, uint32_t ranks);
void cox_pmix_relay_remove(const char *group);

/* Act on the keeper's RELEASE, WANT or SUPPLY. */
void cox_pmix_relay_handle(const struct cox_pmix_message *message);

#endif

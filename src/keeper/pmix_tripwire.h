/* pmix_tripwire.h - stands where the PMIx server would, on a host that has no libpmix.
 *
 * Most programs never call, and run unharmed. One that does needs PMIx, and so can be stopped with
 * the true reason, where it would have failed obscurely or run on as rank 0 of 1. */
#ifndef COX_PMIX_TRIPWIRE_H
#define COX_PMIX_TRIPWIRE_H

#include "base/strv.h"

struct event_base;
struct cox_pmix_tripwire;

/* Adds to `env` what leads a PMIx client here. `tripped` is called when one gives the secret
 * `name`, and must not destroy the tripwire. Returns NULL if there is no loopback network. */
struct cox_pmix_tripwire *cox_pmix_tripwire_create(struct event_base *base, const char *name,
                                                   struct cox_strv *env, void (*tripped)(void *arg),
                                                   void *arg);
void cox_pmix_tripwire_destroy(struct cox_pmix_tripwire *tripwire); /* accepts NULL */

#endif

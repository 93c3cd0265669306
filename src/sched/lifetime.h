/* lifetime.h - which tasks may start on a host that will not last. No clock. */
#ifndef COX_LIFETIME_H
#define COX_LIFETIME_H

#include "model/spec.h"

enum {
    /* Tasks are ended this long before their allocation is, so that their results get home. */
    COX_CLOSING_MS = 8000,
    COX_PILOT_START_MS = 7000 /* allowed for a pilot's agents to come up */
};

/* The least time that a task must have before it: its limit. Without one, enough to get its warning
 * signal and to do something before that. */
int64_t cox_spec_least_time_ms(const struct cox_spec *spec);
bool cox_spec_fits_in(const struct cox_spec *spec, int64_t left_ms);

#endif

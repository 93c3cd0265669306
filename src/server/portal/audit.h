/* audit.h - who did what. */
#ifndef COX_PORTAL_AUDIT_H
#define COX_PORTAL_AUDIT_H

#include "base/error.h"

#include <stdint.h>

struct cox_exchange;

/* Record a deed of the exchange's caller, in the open batch. `kind` is one word, such as "grant",
 * and `job` may be 0. The text must hold no secret. */
void cox_audit(struct cox_exchange *exchange, const char *kind, int64_t job, const char *fmt, ...)
    COX_PRINTF(4, 5);

#endif

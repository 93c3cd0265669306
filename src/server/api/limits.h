/* limits.h - each caller's share of the server; docs/limits.md has the figures. */
#ifndef COX_API_LIMITS_H
#define COX_API_LIMITS_H

#include "server/api/exchange.h"

/* Both answer the request, and return false, if it is over a limit. */

bool cox_exchange_admit(struct cox_exchange *exchange); /* once its caller is known */
/* Whether a body of this size may be held in memory. */
bool cox_exchange_admit_body(struct cox_exchange *exchange, int64_t size_bytes);

#endif

/* ration.h - keeping one member or guest from taking up what all share. */
#ifndef COX_RATION_H
#define COX_RATION_H

#include "server/api/exchange.h"

/* Of one set of workers, such a caller has one thread at a time, and further chores wait in order.
 * Returns whether the exchange's may start now. */
bool cox_ration_begin_chore(struct cox_exchange *exchange);
/* Its chore has ended, or its client has gone. Returns the exchange whose may start now, or NULL.
 */
struct cox_exchange *cox_ration_end_chore(struct cox_exchange *exchange);

#endif

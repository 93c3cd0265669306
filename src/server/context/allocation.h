/* allocation.h - processors that a task holds for others to be spawned on.
 *
 * An allocation is a hidden job that is no task of its context. So it is queued, limited, accounted
 * and recovered as any job is; its process only sleeps, and its slots are lent (sched/lending.h).
 */
#ifndef COX_ALLOCATION_H
#define COX_ALLOCATION_H

#include "sched/spread.h"
#include "server/context/ask.h"

enum { COX_MAX_ALLOCATIONS = 100000, COX_MAX_ALLOCATIONS_HELD = 1000 };

struct cox_purse;

extern const struct cox_ask_op cox_allocation_ops[];

/* In the context of `job`: the one of this number, unless it has been given back or has ended. */
struct cox_job *cox_allocation_find(const struct cox_job *job, int64_t number);
/* Give back those whose holders have ended, or whose askers have gone. */
void cox_allocations_settle(struct cox_purse *purse);

/* For a spawn on one: its queue, or that of the asker if there is none; and whether the admitted
 * task could ever fit in it, which is then noted in the spec. The second reads. */
const char *cox_allocation_queue(const struct cox_ask *ask, int64_t number);
int cox_allocation_admit(const struct cox_ask *ask, int64_t number, struct cox_spec *spec,
                         struct cox_error *err);
/* As cox_span_on, if the hosts were no larger than its parts. It has a part on each. */
struct cox_span cox_allocation_span(const struct cox_job *allocation, const struct cox_spec *spec,
                                    size_t named, struct cox_offer *const *offers, size_t count);

int64_t cox_allocation_awaited(const struct cox_ask *ask); /* its number, or 0 for other ops */
bool cox_allocation_is_at_hand(const struct cox_ask *ask); /* it has one that waits no longer */

#endif

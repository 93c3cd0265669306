/* fit.h - finding room in its domain for the first bid of a cohort: now, or to wait for. */
#ifndef COX_FIT_H
#define COX_FIT_H

#include "sched/scheduler.h"

/* fit.c */

struct cox_given {
    int64_t filled, unfilled; /* tasks that have got room, and those for which it is only kept */
};

struct cox_given cox_fit_give(struct cox_scheduler *scheduler, struct cox_bid *bid, int64_t wanted);
/* False if no task at all could start in the line's domain. */
bool cox_fit_is_thinkable(const struct cox_scheduler *scheduler, const struct cox_line *line);

/* reserve.c */

/* Whether the domain's open nodes could hold one of its tasks if they were idle. */
bool cox_fit_is_possible(struct cox_scheduler *scheduler, struct cox_bid *bid);
/* Keep room for one of them, on so many `times` the nodes that it needs. */
void cox_fit_reserve(struct cox_scheduler *scheduler, struct cox_bid *bid, size_t times);
/* Keep this of the node for the bid. A task that is over by `lent_until_ms` may use it. */
void cox_fit_keep(struct cox_scheduler *scheduler, const struct cox_bid *bid, struct cox_node *node,
                  struct cox_resources amount, int64_t lent_until_ms);
void cox_fit_release(struct cox_scheduler *scheduler); /* all that the pass has kept */

#endif

/* impasse.h - putting blocked tasks to sched/deadlock.h, and its verdict into words. */
#ifndef COX_IMPASSE_H
#define COX_IMPASSE_H

#include "server/context/purse.h"

/* Whether a task or allocation that waits for hosts could never have them while these tasks live.
 * If so `err` says why. */
bool cox_impasse_below(const struct cox_job *job, struct cox_stake *const *leads, size_t count,
                       struct cox_error *err);

/* Whether a task that waits for hosts could never have them until one that `stays` ends or lends
 * more than it does now. Blocked tasks stay too. */
bool cox_impasse_beside(const struct cox_job *job, bool (*stays)(const struct cox_run *lead));

/* Of contexts in which nothing computes, keep those that could start nothing even if all others
 * ended. Returns how many. The first is then the one to give way, and `err` says why. */
size_t cox_impasse_among(struct cox_purse **purses, size_t count, struct cox_error *err);

#endif

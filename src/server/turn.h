/* turn.h - why a job waits for its queue's policy or limits, and not for hosts. */
#ifndef COX_TURN_H
#define COX_TURN_H

#include "server/job.h"
#include "server/portal/caller.h"

/* Appends, and returns true, if its user's limits let no more of its tasks start. `hint` may be
 * NULL. */
bool cox_explain_limits(const struct cox_job *job, struct cox_buf *reason, struct cox_buf *hint);
/* There is room for it on these hosts: say whom that is kept for. */
void cox_explain_turn(const struct cox_job *job, const struct cox_caller *reader,
                      struct cox_offer *const *offers, size_t count, struct cox_buf *reason);

#endif

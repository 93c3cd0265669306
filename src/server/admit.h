/* admit.h - which queue and pools a job gets, and the refusal of one that they could never run. */
#ifndef COX_ADMIT_H
#define COX_ADMIT_H

#include "server/candidates.h"

/* Settle the spec's queue and `pools`, and its time limit if it has none. Hosts that a script's
 * directives wish for, and those pools lack, are folded into fewer, with a line added to `warnings`
 * unless that is NULL. */
int cox_admit(const struct cox_server *server, struct cox_spec *spec, struct cox_strv *warnings,
              struct cox_error *err);
/* After that, for a new job: whether its user may have another in the queue. */
int cox_admit_one_more(struct cox_server *server, const struct cox_spec *spec,
                       struct cox_error *err);
/* Whether the queue that it was given could still run it, were all its hosts up and idle. */
int cox_admit_check(const struct cox_server *server, const struct cox_spec *spec,
                    struct cox_error *err);

#endif

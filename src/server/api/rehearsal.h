/* rehearsal.h - what --dry-run finds out from the other hosts that a job might run on. */
#ifndef COX_REHEARSAL_H
#define COX_REHEARSAL_H

#include "server/api/exchange.h"

struct cox_rehearsal;

/* For a submission that has been admitted. `*rehearsal` is NULL at first. Returns 0 if the handler
 * will be run again, 1 once what the hosts said is among the submission's warnings, and -1 if none
 * of the job's hosts could run it. */
int cox_rehearse(struct cox_rehearsal **rehearsal, struct cox_exchange *exchange,
                 struct cox_submission *submission, struct cox_error *err);
void cox_rehearsal_destroy(struct cox_rehearsal *rehearsal); /* accepts NULL */

#endif

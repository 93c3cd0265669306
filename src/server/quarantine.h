/* quarantine.h - keeping work, for a while, from a host that fails what others can run. */
#ifndef COX_QUARANTINE_H
#define COX_QUARANTINE_H

#include "server/host.h"
#include "server/job.h"

/* An attempt that ran on `host` alone has ended. */
void cox_quarantine_record(struct cox_host *host, const struct cox_job *job,
                           const struct cox_run_record *run);
/* Take up a quarantine that the host's record holds. */
void cox_quarantine_restore(struct cox_host *host);
/* End any quarantine, and forget the host's failures. */
void cox_quarantine_lift(struct cox_host *host);
int64_t cox_quarantine_end_us(const struct cox_host *host); /* or 0 */

#endif

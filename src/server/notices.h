/* notices.h - what a task's keeper wants among the job's events, such as the steers that it made.
 */
#ifndef COX_SERVER_NOTICES_H
#define COX_SERVER_NOTICES_H

#include "server/run.h"

/* Record those of a PROGRESS that are new. */
void cox_run_take_notices(struct cox_run *run, const json_t *progress);

#endif

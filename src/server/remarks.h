/* remarks.h - what a task's keeper wants among the job's events, such as the steers that it made.
 */
#ifndef COX_SERVER_REMARKS_H
#define COX_SERVER_REMARKS_H

#include "server/run.h"

/* Record those of a PROGRESS that are new. */
void cox_run_take_remarks(struct cox_run *run, const json_t *progress);

#endif

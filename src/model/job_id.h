/* job_id.h - the ids of jobs, and of the hidden jobs that stand for spawned tasks.
 *
 * A hidden id has the id of its context, which is the job that a user submitted, in its high half
 * and the task's number in its low half. Users see 7.3 and never the id itself. */
#ifndef COX_JOB_ID_H
#define COX_JOB_ID_H

#include "base/units.h"

#include <stdbool.h>

#define COX_FIRST_HIDDEN_ID (INT64_C(1) << 32)

int64_t cox_hidden_id(int64_t context, uint32_t number);
bool cox_id_is_hidden(int64_t id);
int64_t cox_id_context(int64_t id);        /* an ordinary id is its own */
uint32_t cox_id_number(int64_t id);        /* of a hidden one */
struct cox_label cox_id_label(int64_t id); /* "7", "7.3" or "7's allocation 1" */

/* An allocation is a hidden job too. Its number, from 1, lies in a range above those of tasks. */
int64_t cox_allocation_id(int64_t context, int64_t number);
int64_t cox_id_allocation(int64_t id); /* 0 for any other job */

/* What the scheduler orders jobs by, the lowest first; no two have the same. A spawned task has the
 * seniority of its context. Within that the deepest go first, so that a recursion keeps few parents
 * waiting, and then the oldest. */
int64_t cox_id_seniority(int64_t id, uint32_t depth);
int64_t cox_seniority_context(int64_t seniority);
/* The spawned task's number, given that of the first that its context spawned. */
uint32_t cox_seniority_number(int64_t seniority, uint32_t first);

#endif

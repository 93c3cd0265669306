/* tasks.h - what a task may learn of the others of its context, and do to them. */
#ifndef COX_CONTEXT_TASKS_H
#define COX_CONTEXT_TASKS_H

#include "server/context/ask.h"
#include "server/portal/caller.h"

extern const struct cox_ask_op cox_task_ops[], cox_wait_ops[], cox_result_ops[];

/* Who the asker is to portal/sight.h. A confined task, or one on a volunteer's host, is not
 * trusted. */
struct cox_caller cox_ask_reader(const struct cox_ask *ask);
/* Fail it with what that reader may be told of `err`. */
void cox_ask_refuse_discreetly(struct cox_ask *ask, struct cox_error *err);
/* Whether the asker's context has a task of that number. If not, the ask has failed. */
bool cox_ask_check_task(struct cox_ask *ask, int64_t number);
/* The same for the request's field `task`, which is the asker itself if absent. */
bool cox_ask_task(struct cox_ask *ask, uint32_t *number);
/* Whether the asker may read a task's output, or end it or what it holds. One that is trusted less
 * than the rest of its context may do so only to itself and its descendants. If not, the ask has
 * failed. */
bool cox_ask_check_reach(struct cox_ask *ask, uint32_t number);

/* Reads. As cox_task_current, but it also knows of a run that has not been stored. */
struct cox_run_record cox_task_latest(struct cox_job *job, uint32_t number);
/* Reads. The answer of the op `task`. */
json_t *cox_ask_describe_task(const struct cox_ask *ask, uint32_t number);

/* wait.c */

/* The tasks that an open `wait` has not seen end, and whether one is enough. NULL for any other
 * ask. They are as of its last step. */
const uint32_t *cox_wait_awaited(const struct cox_ask *ask, size_t *count, bool *any);
/* A spawned task has ended, or will have by the end of this turn of the loop. */
void cox_waits_note_end(const struct cox_job *job);

#endif

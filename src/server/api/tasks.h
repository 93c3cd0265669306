/* tasks.h - a job's tasks as they stand, joined from memory and the store. All of it reads. */
#ifndef COX_API_TASKS_H
#define COX_API_TASKS_H

#include "server/run.h"

/* The latest word on a stored run: memory's, if it is still there. */
const struct cox_run_record *cox_run_latest(const struct cox_server *server,
                                            const struct cox_run_record *stored);
/* The run if a host has it now, or NULL. */
struct cox_run *cox_run_live(const struct cox_server *server, int64_t id);

/* A task's current run. For one that waits, `id` is 0 and `attempt` counts the earlier ones. */
struct cox_run_record cox_task_current(struct cox_job *job, uint32_t number);

/* Visit the current run of each task above `after` that is in one of `states` (bit N for state N),
 * in order, until `visit` returns false. */
void cox_tasks_walk(struct cox_job *job, int64_t after, unsigned states, cox_run_visitor *visit,
                    void *arg);

/* Whether the end of the job, or of its task if that is not -1, may be told: it is stored, or the
 * store is failing and the host keeps it. */
bool cox_has_settled(struct cox_job *job, int64_t task);

#endif

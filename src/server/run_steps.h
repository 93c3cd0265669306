/* run_steps.h - the steps of a run's life that run.c lends to parts.c. */
#ifndef COX_RUN_STEPS_H
#define COX_RUN_STEPS_H

#include "server/run.h"

/* A run in a lane of `grant`. It is to be stored, and then sent; or it comes from the store. The
 * first gives `attempt` its id and host, and takes the rest from the task's `history`. */
struct cox_run *cox_run_add(struct cox_grant *grant, uint32_t position,
                            const struct cox_history *history, struct cox_run_record *attempt);
struct cox_run *cox_run_adopt(struct cox_grant *grant, uint32_t position,
                              const struct cox_run_record *record);

/* Reads. Takes `terms`, which may be NULL. False if the run has been lost instead. */
bool cox_run_send(struct cox_run *run, json_t *terms);
void cox_run_send_cancel(const struct cox_run *run, const char *reason);

/* Add the host to the reason, unless it is there. */
void cox_result_name_host(struct cox_result *result, const char *host);

/* The run gives up its lane, its result is stored, and its host is told so. For a member that is
 * all; any other run's result is its task's. */
void cox_run_finish(struct cox_run *run, const struct cox_result *result);
/* The task never started, and waits again. It may free the run. */
void cox_run_requeue(struct cox_run *run);

#endif

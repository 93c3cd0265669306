/* spawn.h - `cox wait` and `cox cancel` inside a job, where they go by asks. */
#ifndef COX_CLI_SPAWN_H
#define COX_CLI_SPAWN_H

#include "cli/command.h"

/* Whether we are inside a job, and every operand is one of its tasks, such as 7.3. */
bool cox_names_own_tasks(const struct cox_args *args);

/* As a command's `run`. A `timeout_ms` of 0 is none. */
int cox_wait_own_tasks(const struct cox_args *args, int64_t timeout_ms, struct cox_error *err);
int cox_cancel_own_tasks(const struct cox_args *args, struct cox_error *err);

#endif

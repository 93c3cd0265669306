/* stage.h - a task's files before and after it runs: --scratch, --in, --out and --archive.
 *
 * These block for as long as the copying takes, so the keeper calls them in a child. */
#ifndef COX_STAGE_H
#define COX_STAGE_H

#include "model/task.h"

/* Make the directory `scratch_dir` and copy into it what the task needs. */
int cox_stage_in(const struct cox_task *task, const char *scratch_dir, struct cox_error *err);

/* Write the archive if one was asked for. Then, unless `scratch_dir` is NULL, bring the results
 * back and remove it. On failure it stays, and the error says where. */
int cox_stage_out(const struct cox_task *task, const char *scratch_dir, struct cox_error *err);

#endif

/* results.h - which files of a scratch directory go back, and what they are called there. */
#ifndef COX_STAGE_RESULTS_H
#define COX_STAGE_RESULTS_H

#include "base/root.h"
#include "model/task.h"

/* Append the task's --out patterns, from its working directory. */
void cox_results_globs(const struct cox_task *task, struct cox_strv *globs);

/* The path in `root` for the result `path`, as a new string, or NULL. It is another one if a
 * different task, or another host of this task, has brought that name. `remark` then says so,
 * unless it has a message already. Asking again gives the same answer. */
char *cox_results_claim(const struct cox_task *task, const struct cox_root *root, const char *path,
                        struct cox_error *remark, struct cox_error *err);

/* Where the task's --archive belongs in the job's directory, as a new string. */
char *cox_results_archive_name(const struct cox_task *task);

#endif

/* stage.h - a task's files before and after it runs: --scratch, --in, --out and --archive.
 *
 * These block for as long as the copying takes and set the umask, so the keeper calls them in a
 * child. While a scratch directory exists, SCRATCH_DIR.staged records what was copied into it. */
#ifndef COX_STAGE_H
#define COX_STAGE_H

#include "model/task.h"

/* Make the directory `scratch_dir` and copy into it what the task needs. A failure leaves nothing.
 */
int cox_stage_in(const struct cox_task *task, const char *scratch_dir, struct cox_error *err);

/* Write the archive if one was asked for. Then, unless `scratch_dir` is NULL, bring the results
 * back and remove it. On failure it stays if anything new is left in it, and the error says where.
 * A --out that matches nothing is a failure. On success `err->message` is empty, or a remark for
 * the user: that a result had to take another name. For a task that is COX_STAGED it only
 * writes the archive. */
int cox_stage_out(const struct cox_task *task, const char *scratch_dir, struct cox_error *err);

#endif

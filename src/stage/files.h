/* files.h - what staging in and staging out have in common. */
#ifndef COX_STAGE_FILES_H
#define COX_STAGE_FILES_H

#include "base/root.h"
#include "base/walk.h"
#include "model/task.h"

/* Copy a regular file to `place` in one step, with its mode and time. */
int cox_stage_copy(const struct cox_walk_entry *source, const struct cox_place *place,
                   const char *shown, bool durable, struct cox_error *err);

/* Keep a walk out of $COX_HOME, which may lie inside a working directory. */
void cox_stage_avoid_home(struct cox_walk *walk, const struct cox_task *task);

/* A number that changes when a file is written, replaced, renamed or given another mode. */
int64_t cox_stage_fingerprint(const struct cox_walk_entry *entry);

/* The file that lists the fingerprints of all that was staged in. The caller frees the path. */
char *cox_stage_record_path(const char *scratch_dir);

/* Remove a scratch directory and its record. */
int cox_stage_remove(const char *scratch_dir, struct cox_error *err);

#endif

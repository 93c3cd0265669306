/* files.h - what staging in and staging out have in common. */
#ifndef COX_STAGE_FILES_H
#define COX_STAGE_FILES_H

#include "base/map.h"
#include "base/root.h"
#include "base/walk.h"
#include "model/task.h"

/* Copy a regular file to `place` in one step, with the mode and time in `source`. */
int cox_stage_copy(const struct cox_walk_entry *source, const struct cox_place *place,
                   const char *shown, bool durable, struct cox_error *err);

/* Keep a walk out of $COX_HOME, which may lie inside a working directory. */
void cox_stage_avoid_home(struct cox_walk *walk, const struct cox_task *task);

/* Record what a scratch directory holds before its task starts, and read that back. */
int cox_stage_write_record(const struct cox_root *scratch, struct cox_error *err);
int cox_stage_read_record(const char *scratch_dir, struct cox_map *record, struct cox_error *err);
/* Whether it is new or changed. An unchanged input never comes back: the original may have been
 * edited since. */
bool cox_stage_is_result(const struct cox_map *record, const struct cox_walk_entry *entry);

/* In a scratch directory's parent, if the directories there are copies. */
#define COX_FERRIED_MARK "ferried"

/* Remove a scratch directory and its record. */
int cox_stage_remove(const char *scratch_dir, struct cox_error *err);

/* Take or release, by F_WRLCK and its like, a lock on one byte of an open file. It waits for as
 * long as it must, and does nothing on a file system that has no locks. */
void cox_stage_lock(int fd, off_t offset, short type);

char *cox_stage_boot_id(void); /* a new string; empty if it is unknown */

bool cox_stage_selects(const struct cox_strv *globs, const char *path); /* any of them does */
bool cox_may_be_loaded(const char *path, mode_t mode); /* as a program or a library */
/* Every task finds it on its PATH, as our own executable. */
bool cox_stage_is_launcher(const char *word);
/* The executable that `word` names, as a new absolute path, or NULL. `search_path` may be NULL for
 * a plain one, and `dir` for no directory at all. */
char *cox_stage_find_program(const char *word, const char *search_path, const char *dir);

#endif

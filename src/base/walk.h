/* walk.h - visiting a tree of files in constant memory, following no link. */
#ifndef COX_WALK_H
#define COX_WALK_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>
#include <sys/stat.h>

struct cox_walk_entry {
    int dir;
    const char *name; /* in `dir` */
    const char *path; /* from the top of the walk */
    struct stat status;
};

enum { COX_WALK_SKIP = 1, COX_WALK_MAX_AVOIDED = 4 };

struct cox_walk {
    /* Sees a directory before its contents. Returns 0, COX_WALK_SKIP to stay out of a directory,
     * or -1 to end the walk. */
    int (*visit)(void *arg, const struct cox_walk_entry *entry, struct cox_error *err);
    void *arg;
    const struct cox_strv *globs; /* if there are any, only what they select is visited */
    bool *matched;                /* NULL, or a flag for each glob, set once it selects something */
    bool skip_unreadable;         /* otherwise a directory that cannot be read is an error */
    struct stat avoided[COX_WALK_MAX_AVOIDED];
    size_t avoided_count;
    const struct stat *fenced; /* more of those, borrowed */
    size_t fenced_count;
};

/* Never visit or enter what is at `path`, by whatever name. It may be NULL or missing. */
void cox_walk_avoid(struct cox_walk *walk, const char *path);

/* Visit all that is below the directory `name` in `dir`. Drafts (draft.h) and files that vanish
 * meanwhile are passed over. */
int cox_walk_run(const struct cox_walk *walk, int dir, const char *name, struct cox_error *err);

/* Whether a glob selects a relative path. Globs are the shell's, ** stands for any number of
 * directories, and a selected directory brings all that is in it. */
enum cox_glob_verdict { COX_GLOB_NO, COX_GLOB_PERHAPS_BELOW, COX_GLOB_YES };
enum cox_glob_verdict cox_glob_match(const char *glob, const char *path);

#endif

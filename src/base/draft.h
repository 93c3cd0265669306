/* draft.h - a file that gets its name only once it is whole.
 *
 * Where the file system allows, it has no name at all until then, so not even SIGKILL leaves
 * anything behind. Elsewhere it is a hidden file that ends in COX_DRAFT_SUFFIX. */
#ifndef COX_DRAFT_H
#define COX_DRAFT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define COX_DRAFT_SUFFIX ".cox-part"

struct cox_draft {
    int fd;
    int dir;                  /* borrowed, like the next two */
    const char *name, *shown; /* its future name in `dir`, and the one in errors */
    char temporary[48];       /* empty while it has no name */
};

int cox_draft_open(struct cox_draft *draft, int dir, const char *name, const char *shown,
                   struct cox_error *err);
int cox_draft_write(struct cox_draft *draft, const void *data, size_t size, struct cox_error *err);
/* Put it in place of whatever has the name. `modified` may be NULL. With `durable` it is on disk
 * on return. */
int cox_draft_commit(struct cox_draft *draft, mode_t mode, const struct timespec *modified,
                     bool durable, struct cox_error *err);
/* Always due, also after a failed open. What was not committed is dropped. */
void cox_draft_close(struct cox_draft *draft);

/* Make `name` a symbolic link in one step, in place of any file or link. */
int cox_link_replace(int dir, const char *name, const char *target, const char *shown,
                     struct cox_error *err);

/* Put the names in a directory on disk, where the file system can. */
void cox_dir_sync(int dir);

#endif

/* root.h - a directory that paths cannot leave, whatever is renamed or linked meanwhile. */
#ifndef COX_ROOT_H
#define COX_ROOT_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

struct cox_root {
    int fd;
    char *path;      /* as given */
    char *real_path; /* with links resolved */
};

int cox_root_open(struct cox_root *root, const char *path, struct cox_error *err);
void cox_root_close(struct cox_root *root); /* also after a failed open */

/* What follows the root in an absolute path, or NULL if that does not begin with the root. */
const char *cox_root_relative(const struct cox_root *root, const char *path);

/* A name in an open directory. Calls on it must follow no link. */
struct cox_place {
    int dir;                 /* the caller closes it */
    char name[NAME_MAX + 1]; /* "." if the path ends in "." or "..", or is the root */
    bool exists;
    struct stat status; /* if it exists */
};

enum {
    COX_FOLLOW = 1,       /* a link at the end is followed too */
    COX_MAKE_PARENTS = 2, /* missing directories are made */
    COX_EXISTING = 4      /* a missing last name is the error ENOENT */
};

/* Find where `path` leads. One that leaves the root, by "..", by being absolute or through a link,
 * is the error EACCES. */
int cox_root_locate(const struct cox_root *root, const char *path, int flags,
                    struct cox_place *place, struct cox_error *err);

/* Make a directory there unless there is one. Its owner can always write in it. */
int cox_place_make_dir(const struct cox_place *place, mode_t mode, const char *shown,
                       struct cox_error *err);

/* Open a regular file to read it, and fill `status`. A link, FIFO or device is refused, and never
 * waited for. `shown` is its name in errors. */
int cox_open_regular(int dir, const char *name, const char *shown, struct stat *status,
                     struct cox_error *err);

/* A link's target as a new string, or NULL with errno. */
char *cox_link_target(int dir, const char *name);

bool cox_same_file(const struct stat *a, const struct stat *b);

/* Text that tells a file from any other, also from one that later gets its inode number. It is
 * empty if there is no such file. `flags` are those of statx. */
struct cox_file_id {
    char text[48];
};
struct cox_file_id cox_file_id(int dir, const char *name, int flags);

#endif

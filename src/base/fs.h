/* fs.h - whole-file operations. All of them block, and name the path when they fail. */
#ifndef COX_FS_H
#define COX_FS_H

#include "base/buf.h"

#include <stdbool.h>
#include <sys/types.h>

/* Write everything, through interruptions and a descriptor left non-blocking. -1 sets errno. */
int cox_write_all(int fd, const void *data, size_t size);
/* Read until `size` bytes or the end. Returns the count, or -1 with errno. */
ssize_t cox_read_all(int fd, void *data, size_t size);

/* Append a file to `out`. More than `limit_bytes` is EFBIG. */
int cox_file_read(const char *path, size_t limit_bytes, struct cox_buf *out, struct cox_error *err);
/* Append up to `size` bytes from `offset`, waiting on no pipe or device. Returns 0 or an errno. */
int cox_file_read_piece(const char *path, off_t offset, size_t size, struct cox_buf *out);
/* The first line of a small file as a new string, or NULL with errno. */
char *cox_file_first_line(const char *path);
/* Replace a file in one step; with `durable`, it is on disk on return. */
int cox_file_replace(const char *path, const void *data, size_t size, mode_t mode, bool durable,
                     struct cox_error *err);

/* mkdir -p */
int cox_dir_make(const char *path, mode_t mode, struct cox_error *err);
/* Make a directory that only this user can enter, or check that the existing one is such. */
int cox_dir_make_private(const char *path, struct cox_error *err);
/* rm -rf, following no symbolic link. A missing path is no error. */
int cox_tree_remove(const char *path, struct cox_error *err);

/* `path` if it is absolute, and otherwise `dir`/`path`. The caller frees it. */
char *cox_path_join(const char *dir, const char *path);
const char *cox_path_base(const char *path); /* what follows the last slash */
char *cox_path_dir(const char *path);        /* what precedes it, or "."; the caller frees it */
/* Whether `path` is `dir` or lies below it, by their text. */
bool cox_path_within(const char *path, const char *dir);

#endif

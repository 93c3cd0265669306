/* transfer.h - copying files and directories from a job and to it. */
#ifndef COX_PROBE_TRANSFER_H
#define COX_PROBE_TRANSFER_H

#include "cli/probe/job_path.h"

/* As `cox get` and `cox put`: the local path may be a directory or "-", and `destination` NULL. */
int cox_download(const struct cox_job_path *source, const char *destination, struct cox_error *err);
int cox_upload(const char *source, const struct cox_job_path *destination, struct cox_error *err);

/* One file, to `name` in `dir`. It grows under cox_partial_name, from where a later call goes on.
 * `shown` is its name in messages. */
int cox_download_file(const struct cox_job_path *source, int dir, const char *name,
                      const char *shown, struct cox_error *err);
/* One file, to a descriptor that cannot be rewound. */
int cox_download_stream(const struct cox_job_path *source, int fd, struct cox_error *err);
/* Whether the local file `fd`, of `size_bytes`, has all the bytes of `source` and no others. */
bool cox_download_is_current(const struct cox_job_path *source, int fd, int64_t size_bytes);
char *cox_partial_name(const char *name);

/* Write the answer to a GET of `route`, which is freed, to the file `destination` or to "-". */
int cox_download_archive(const struct cox_job_path *source, struct cox_buf *route,
                         const char *destination, struct cox_error *err);

/* A descriptor for "-", or for a path that is a pipe or a device, such as /dev/null, and must not
 * be replaced. -1 for any other. */
int cox_open_stream(const char *destination);

#endif

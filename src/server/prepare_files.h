/* prepare_files.h - what prepare.c asks of the file system. Nothing here waits on a pipe or device.
 */
#ifndef COX_PREPARE_FILES_H
#define COX_PREPARE_FILES_H

#include "model/proposal.h"

/* Append up to `most_bytes` of a regular file, and store its whole size. -1 sets errno, to ESPIPE
 * for a pipe or device. */
int cox_prepare_read(const char *path, size_t most_bytes, struct cox_buf *out, int64_t *size_bytes);

/* Something that the job needs is not there, as `err` says. That is a warning, and 0, for a job
 * that is to wait, since an earlier job or the user may yet make it. Otherwise it is -1. */
int cox_prepare_missing(struct cox_proposal *proposal, const struct cox_error *err);

/* Check the working directory and the files to read and write, of a finished proposal. */
int cox_prepare_check_files(struct cox_proposal *proposal, struct cox_error *err);

#endif

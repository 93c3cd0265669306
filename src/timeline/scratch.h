/* scratch.h - room on disk for what does not fit in memory. */
#ifndef COX_SCRATCH_H
#define COX_SCRATCH_H

#include "base/error.h"

/* An empty file with no name under $TMPDIR, open for reading and writing; or -1. */
int cox_scratch_open(struct cox_error *err);
/* Word errno for such a file. */
int cox_scratch_fail(struct cox_error *err);

#endif

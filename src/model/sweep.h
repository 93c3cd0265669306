/* sweep.h - the files of --sweep and --each-line, as people save them. docs/sweeps.md has the
 * rules. */
#ifndef COX_SWEEP_H
#define COX_SWEEP_H

#include "base/buf.h"
#include "base/strv.h"

#include <stdint.h>

enum { COX_MAX_COLUMNS = 1000 };

struct cox_sweep {
    /* Set by the caller. */
    const char *file; /* for messages */
    /* The variables of the columns that the job seems to use, such as COX_VALUE_alpha. They tell
     * the header from a title, and the delimiter from text. */
    const struct cox_strv *wanted;
    struct cox_strv *warnings;

    /* The result, which the caller frees even after a failure. */
    struct cox_strv columns;
    struct cox_buf rows; /* each value followed by a NUL */
    uint32_t row_count;  /* at least 1 */
};

/* Each changes `text`, which stays the caller's. */
int cox_sweep_read_table(struct cox_sweep *sweep, struct cox_buf *text, struct cox_error *err);
int cox_sweep_read_lines(struct cox_sweep *sweep, struct cox_buf *text, struct cox_error *err);

#endif

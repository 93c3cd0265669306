/* submission.h - from a request, as docs/api.md describes it, to a checked spec. */
#ifndef COX_SUBMISSION_H
#define COX_SUBMISSION_H

#include "model/notice.h"
#include "model/spec.h"

enum { COX_MAX_SCRIPT_BYTES = 4 << 20, COX_MAX_SWEEP_BYTES = 64 << 20 };

struct cox_submission {
    struct cox_spec *spec;
    /* A sweep's values, row after row and column after column, each followed by a NUL. There is
     * one row for each task, in their order: rows that --array left out are not here. */
    struct cox_buf rows;
    struct cox_strv warnings; /* such as each directive that was ignored */
    struct cox_notice_wishes notices;
    int64_t owner; /* the user's id, which the server fills in */
};

/* Apply to a stored spec the options that `cox retry` may change: resources, limits, retries. On
 * failure the spec is unchanged. */
int cox_spec_amend(struct cox_spec *spec, const json_t *options, struct cox_error *err);

/* Point the items of `values`, which has room for each column, at the row that starts at `row`.
 * Returns the start of the next. */
char *cox_submission_row(char *row, struct cox_strv *values);

void cox_submission_free(struct cox_submission *submission);

#endif

/* describe.h - jobs, as the API gives them, put into words. */
#ifndef COX_DESCRIBE_H
#define COX_DESCRIBE_H

#include "base/json.h"
#include "base/units.h"

/* Each label is empty for what is not known. */
struct cox_label cox_job_label(const json_t *job); /* "7" or "7.3" */
struct cox_label cox_seconds_label(const json_t *object, const char *key);
struct cox_label cox_bytes_label(const json_t *object, const char *key);
struct cox_label cox_moment_label(const json_t *object, const char *key);

bool cox_job_is_sweep(const json_t *job); /* an array or a sweep, rather than one of its tasks */
bool cox_job_has_ended(const json_t *job);
/* Append "497 done, 3 failed", from a job or from such counts as its `tasks`. */
void cox_state_counts(const json_t *counts, struct cox_buf *out);
void cox_job_counts(const json_t *job, struct cox_buf *out);

/* Append "14:05:00, in 3m05s" or "now"; nothing if that is not known. */
void cox_job_expected_start(const json_t *job, struct cox_buf *out);

/* Append its hosts as node[1-3]. */
void cox_job_hosts(const json_t *job, struct cox_buf *out);

/* Append a task's "re=100, mesh=fine"; nothing without `values`. */
void cox_job_values(const json_t *columns, const json_t *values, struct cox_buf *out);

/* "job 7 failed: REASON" and the hint, in `verdict` or on standard error. */
void cox_job_explain(const json_t *job, struct cox_error *verdict);
void cox_job_report(const json_t *job);
/* On standard output, what `cox show` prints. */
void cox_job_print(const json_t *job);

#endif

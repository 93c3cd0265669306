/* view.h - jobs and tasks as the API shows them. All of it reads. */
#ifndef COX_VIEW_H
#define COX_VIEW_H

#include "server/api/tasks.h"

/* With a `task` other than -1, that task's fields replace the job's. */
json_t *cox_view_job(struct cox_job *job, int64_t task);
/* The same with `expected_start`, which costs too much to work out for each job of a list. */
json_t *cox_view_job_ahead(struct cox_job *job, int64_t task);
json_t *cox_view_run(struct cox_job *job, const struct cox_run_record *run);

/* Each sets null for 0, which stands for "not yet" or "not known". */
void cox_view_set_seconds(json_t *object, const char *key, int64_t microseconds);
void cox_view_set_count(json_t *object, const char *key, int64_t count);

#endif

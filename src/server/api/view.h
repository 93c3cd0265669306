/* view.h - jobs and tasks as the API shows them. All of it reads. */
#ifndef COX_VIEW_H
#define COX_VIEW_H

#include "server/api/tasks.h"
#include "server/portal/caller.h"

/* With a `task` other than -1, that task's fields replace the job's. A reader without the right
 * to view it gets the same fields, with nothing in those that say what it runs or has said. */
json_t *cox_view_job(struct cox_job *job, int64_t task, const struct cox_caller *reader);
/* The same with `expected_start`, which costs too much to work out for each job of a list. */
json_t *cox_view_job_ahead(struct cox_job *job, int64_t task, const struct cox_caller *reader);
/* For its archive, which whoever has its files may read: it names no other job. */
json_t *cox_view_job_on_file(struct cox_job *job);
json_t *cox_view_run(struct cox_job *job, const struct cox_run_record *run,
                     const struct cox_caller *reader);
void cox_view_set_command(json_t *view, const struct cox_job *job, const struct cox_caller *reader);
json_t *cox_view_counts(const int64_t counts[COX_STATE_COUNT]); /* by state, and `total` */
/* Put a view that has `id`, `tasks` and perhaps `cpus` first in a list, or add those two to the
 * one there that has its id. Takes `view`. */
void cox_view_merge_job(json_t *views, json_t *view);
json_t *cox_view_rights(unsigned rights); /* an array of their names */

/* Each sets null for 0, which stands for "not yet" or "not known". */
void cox_view_set_seconds(json_t *object, const char *key, int64_t microseconds);
void cox_view_set_count(json_t *object, const char *key, int64_t count);

#endif

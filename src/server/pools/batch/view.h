/* view.h - how a batch pool stands, in words and for the API. */
#ifndef COX_BATCH_VIEW_H
#define COX_BATCH_VIEW_H

#include "server/job.h"
#include "server/pools/batch/pilot.h"

/* As for a pool's kind. */
void cox_batch_describe(const struct cox_pool *pool, json_t *view);
int cox_batch_could_hold(const struct cox_pool *pool, const struct cox_spec *spec,
                         struct cox_error *err);
bool cox_batch_explain(const struct cox_pool *pool, const struct cox_job *job,
                       struct cox_buf *reason, struct cox_buf *hint);
int64_t cox_batch_expected_us(const struct cox_pool *pool, const struct cox_job *job);

/* Inside a batch job, refuse a task that could not finish before that ends. */
int cox_allocation_check_time(const struct cox_server *server, const struct cox_spec *spec,
                              struct cox_error *err);

json_t *cox_view_pilot(const struct cox_pilot *pilot);

/* What would be submitted for a job, or with no `spec` for a task of one CPU: a new object, or NULL
 * if the pool could not hold the job. */
json_t *cox_batch_rehearse(const struct cox_pool *pool, const struct cox_spec *spec);
json_t *cox_batch_rehearse_job(const struct cox_job *job); /* an array, from all of its pools */
/* Have an imagined pool ask its engine what it is like, if that can be done without starting it.
 * Returns whether `done` will be called. */
bool cox_batch_survey(struct cox_pool *pool, void (*done)(void *arg), void *arg);

#endif

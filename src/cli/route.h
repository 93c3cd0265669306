/* route.h - the paths of API requests. */
#ifndef COX_ROUTE_H
#define COX_ROUTE_H

#include "cli/client.h"

/* Append /jobs/JOB, and /ACTION unless that is NULL. `job` is a reference as the user typed it. */
void cox_route_job(struct cox_buf *path, const char *job, const char *action);
/* Append ?NAME=VALUE or &NAME=VALUE, encoded. A NULL value appends nothing. */
void cox_route_param(struct cox_buf *path, const char *name, const char *value);
void cox_route_param_int(struct cox_buf *path, const char *name, int64_t value);

/* cox_client_call on /jobs/JOB/ACTION. */
json_t *cox_job_call(struct cox_client *client, const char *method, const char *job,
                     const char *action, const json_t *body, struct cox_error *err);
/* POST to /jobs/JOB/ACTION with cox_client_insist. */
json_t *cox_job_insist(struct cox_client *client, const char *job, const char *action,
                       const json_t *body, struct cox_error *err);
/* GET a path that was built in `path`, which is freed. */
json_t *cox_route_get(struct cox_client *client, struct cox_buf *path, struct cox_error *err);

/* The reference "7" or "7.3" that `job` means now, as a new string. Commands that make several
 * requests use it, since `last` or a name may come to mean another job between them. A reference
 * that already has this form costs no request. */
char *cox_job_pin(struct cox_client *client, const char *job, struct cox_error *err);

/* The same for each of `jobs`, which ends with NULL. If there are several, all must exist. */
int cox_jobs_pin(struct cox_client *client, char *const jobs[], struct cox_strv *pinned,
                 struct cox_error *err);

#endif

/* cargo.h - what must get to a run's host before it starts, and back from there afterwards. */
#ifndef COX_SERVER_CARGO_H
#define COX_SERVER_CARGO_H

#include "server/run.h"

/* Reads. Whether the run may be sent to its host, which is connected. If not, the host is being
 * prepared, and cox_run_prepared or cox_run_refuse follows from the loop. It may be asked again. */
bool cox_cargo_ready(struct cox_run *run);
/* For a run that is ready: add how it is to run to `*terms`, which is made if need be. */
void cox_cargo_add_terms(const struct cox_run *run, json_t **terms);
/* What the run's start waits for, in words, or NULL. Valid until the loop's next turn. */
const char *cox_run_preparing(const struct cox_run *run);

/* Sees each report of the run's host first. True if nothing more is to be done about it. */
bool cox_cargo_takes_report(struct cox_run *run, const struct cox_frame *frame);
/* The host has ended the run. True if there is something to fetch: cox_run_collected then follows
 * from the loop, with the result as it finally stands. */
bool cox_cargo_collect(struct cox_run *run, const struct cox_result *result);
/* The run is leaving its grant. Nothing follows any more. */
void cox_cargo_drop(struct cox_run *run);

enum cox_manner cox_cargo_manner(const struct cox_run *run);
/* Both need the job's launch data. Append the job's environment as it is on the grant's host; and
 * the payload of its JOB there, or return false if that must wait until the host is prepared. */
void cox_cargo_env(const struct cox_grant *grant, struct cox_strv *env);
bool cox_cargo_job_order(const struct cox_grant *grant, struct cox_buf *payload);
/* What opens a host's side of a preparation. With `tidy` it also removes old leftovers. */
json_t *cox_cargo_stock_request(const struct cox_host *host, bool tidy);

void cox_berth_destroy(struct cox_berth *berth); /* with its grant; accepts NULL */

#endif

/* absence.h - what becomes of runs when their host goes away, comes back or is removed. */
#ifndef COX_ABSENCE_H
#define COX_ABSENCE_H

#include "server/run.h"

/* The host's link has closed. Runs that it was never sent wait again, and the rest are lost once
 * it has been away for their --lost-after. */
void cox_runs_host_away(struct cox_host *host);
/* Start counting the absence of this grant's host, unless that has begun. */
void cox_grant_await_host(struct cox_grant *grant);
/* How much longer the run's host may stay away. */
int64_t cox_run_patience_ms(const struct cox_run *run);

/* A host has connected with the runs whose ids are keys of `held`. Unless it `remembers` all that
 * it was ever given, the rest are lost. */
void cox_runs_reconcile(struct cox_host *host, const struct cox_map *held, bool remembers);
/* Give up every run on the host. The lead of a task stays in memory until its other parts end. */
void cox_runs_lose_all(struct cox_host *host, const char *reason);

/* Put back in the queue the host's runs that are not among the keys of `started`. */
void cox_runs_return_unstarted(struct cox_host *host, const struct cox_map *started);

#endif

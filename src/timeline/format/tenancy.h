/* tenancy.h - who held which node when, from a batch system's records in any order.
 *
 * The timeline is Ka-admin's: grid, cluster, switch, node, and on each node a state that is its
 * user's name or `nobody`. docs/trace-formats.md says what becomes of jobs that share a node. */
#ifndef COX_TENANCY_H
#define COX_TENANCY_H

#include "base/strv.h"
#include "timeline/recorder.h"

enum { COX_MOST_SHARERS = 10000 }; /* of one node at one time */

/* The names of the types. */
struct cox_tenancy_words {
    const char *holder[2], *sharer[2]; /* of a job, and of a step */
    const char *count;
};

/* One run of a job, or of a step of one. */
struct cox_tenant {
    const char *cluster;
    /* Records with one id and one start are of one run, and a later start ends a run. An empty id
     * is no other record's. */
    const char *id;
    const char *value; /* the user, or the step's name */
    const char *details;
    const struct cox_strv *nodes; /* may repeat */
    double start, end;            /* the end is INFINITY if this record does not know it */
    bool is_step;
};

struct cox_tenancy;

struct cox_tenancy *cox_tenancy_create(const struct cox_tenancy_words *words);
void cox_tenancy_destroy(struct cox_tenancy *tenancy);

int cox_tenancy_add(struct cox_tenancy *tenancy, const struct cox_tenant *tenant,
                    struct cox_error *err);
/* From its `start` on, the run with this `cluster` and `id` has only these `nodes`. Having none
 * ends it, unless a record gave its end. */
int cox_tenancy_shrink(struct cox_tenancy *tenancy, const struct cox_tenant *tenant,
                       struct cox_error *err);
/* The records cover this time, so a node with no job then was free. */
void cox_tenancy_cover(struct cox_tenancy *tenancy, double time);

/* Record it all, once. Returns 1, or 0 if no job ran, or -1. */
int cox_tenancy_record(struct cox_tenancy *tenancy, struct cox_recorder *recorder,
                       struct cox_error *err);

#endif

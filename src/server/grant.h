/* grant.h - the accounting of a job's lanes on a host. */
#ifndef COX_GRANT_H
#define COX_GRANT_H

#include "sched/place.h"
#include "server/job.h"

/* A job's share of one host: `width` lanes, each the size of one task. Runs beyond that wait at
 * the agent for a lane. Always running <= width <= assigned, and a grant with no run is removed. */
struct cox_grant {
    struct cox_job *job;
    struct cox_host *host;
    struct cox_resources each;
    int64_t running, width, assigned;
    TAILQ_HEAD(, cox_run) runs; /* by `grant_link`, oldest first */
    bool spanning;              /* its runs are parts of tasks, and `each` is nothing */
    bool outdated;              /* the job has been changed, and may not suit this host any more */
    struct cox_timer *absence;  /* these three while the host is away; see absence.h */
    int64_t silent_ms, absent_ms;
    struct cox_berth *berth; /* see cargo.h; NULL on the local host */
    bool told_job, recalled;
    int64_t told_width;
    LIST_ENTRY(cox_grant) job_link, host_link;
};

struct cox_grant *cox_grant_find(const struct cox_job *job,
                                 const struct cox_host *host); /* or NULL */
/* The first on the host of the job with this id, or of a task that it has spawned; or NULL. */
const struct cox_grant *cox_grant_of_context(const struct cox_host *host, int64_t context);
struct cox_grant *cox_grant_for(struct cox_job *job, struct cox_host *host); /* made if missing */
void cox_grant_set_width(struct cox_grant *grant, int64_t width);
/* Restore the rule above after a change of counts. It may remove the grant. */
void cox_grant_balance(struct cox_grant *grant);
/* After the job's resources have changed. */
void cox_grants_resize(struct cox_job *job);

/* Reads. Make sure that the host knows the job and its width. False if the job cannot be sent. */
bool cox_grant_tell(struct cox_grant *grant);

/* Over all of a job's grants. */
int64_t cox_job_width(const struct cox_job *job);      /* tasks that have lanes */
int64_t cox_job_prefetched(const struct cox_job *job); /* runs that wait for a lane */
int64_t cox_job_booked(const struct cox_job *job);     /* tasks whose lanes are on promised hosts */

#endif

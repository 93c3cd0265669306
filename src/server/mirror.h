/* mirror.h - the scheduler's picture of the hosts and the jobs, kept in step with them.
 *
 * What a host has in use is passed on at once. Any other change only notes its host or its job,
 * which is read before the next pass, so that no pass looks at what has not changed. */
#ifndef COX_MIRROR_H
#define COX_MIRROR_H

#include "sched/scheduler.h"
#include "server/grant.h"
#include "server/host.h"

/* What a host is waiting to have done. */
enum cox_station_list {
    COX_TO_READ,
    COX_TO_FEED,   /* its lanes have changed */
    COX_TO_TELL,   /* the same, after the commit */
    COX_TO_RECALL, /* tasks wait there, which a job that comes to be ahead of them must end */
    COX_STATION_LISTS
};

struct cox_station {
    struct cox_node node; /* first, so that either pointer leads to the other */
    json_t *labels;       /* as they were when its domains were made */
    bool candidate;       /* likewise: whether any domain may have it */
    bool takes_confined;  /* and whether that of a confined job may */
    bool listed[COX_STATION_LISTS];
    TAILQ_ENTRY(cox_station) links[COX_STATION_LISTS];
};

struct cox_mirror {
    struct cox_server *server;
    struct cox_scheduler scheduler;
    struct cox_map stations; /* by host */
    TAILQ_HEAD(cox_stations, cox_station) lists[COX_STATION_LISTS];
    struct cox_map choices; /* the domains, by the jobs' `choice` */
    size_t unused_choices, members;
    bool choices_cleared;
    struct cox_jobs noted, deferred; /* the second, until their domains can be afforded */
    struct cox_jobs drivers;         /* graphs that are ready to start; see drivers.h */
    bool walking;                    /* the backlog, which must not change meanwhile */
    int64_t usage_saved_ms;
};

struct cox_mirror *cox_mirror_create(struct cox_server *server,
                                     const struct cox_scheduler_ops *ops);
void cox_mirror_destroy(struct cox_mirror *mirror); /* once it has no job or host; accepts NULL */

/* Read what has been noted. */
void cox_mirror_update(struct cox_mirror *mirror);
/* After a pass: free the domains that no job has, beyond a few. */
void cox_mirror_tidy(struct cox_mirror *mirror);
/* The queues have changed. */
void cox_mirror_reconsider_jobs(struct cox_mirror *mirror);

struct cox_station *cox_mirror_station(struct cox_mirror *mirror, struct cox_host *host);
void cox_mirror_list(struct cox_mirror *mirror, struct cox_station *station,
                     enum cox_station_list list, bool listed);

/* The hosts that a job with this spec may use. Each that is taken must be given back. */
struct cox_domain *cox_mirror_take_domain(struct cox_mirror *mirror, const struct cox_spec *spec);
void cox_mirror_give_back(struct cox_mirror *mirror, struct cox_domain *domain);

/* How many more of its tasks could have lanes, its user's limits apart. */
int64_t cox_job_lanes_wanted(const struct cox_job *job);

#endif

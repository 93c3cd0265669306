/* site.h - what a keeper has for as long as it lives, and lends to its jobs, runs and steps. */
#ifndef COX_SITE_H
#define COX_SITE_H

#include "keeper/asks.h"
#include "keeper/family.h"
#include "keeper/report.h"

struct cox_confinement;

struct cox_site {
    struct event_base *base;
    int64_t end_us;  /* when tasks must have ended, since the host's allocation does; or 0 */
    pid_t agent_pid; /* the latest that has greeted us */
    bool lowly;      /* the present run's processes get the lowest priority */
    struct cox_confinement *confinement; /* the present run's, or NULL; see confine.h */
    struct cox_family family;
    struct cox_report *report;
    const char *agent_dir;
    struct cox_keeper_asks *asks;
    char *socket_path;
    char *temp_dir;    /* made by whoever first needs it */
    char *cgroup_note; /* the file that names our cgroup */
    char *dial_path;   /* where the agent puts us through to other hosts */
    /* From the agent's HELLO. */
    char *agent_key, *host, *bin_dir, *cache_dir, *scratch_dir;
    bool far_from_home; /* this is not the server's own host */
};

#endif

/* candidates.h - the hosts that a job may use, by its pools, -w, -x and -C. */
#ifndef COX_CANDIDATES_H
#define COX_CANDIDATES_H

#include "sched/spread.h"
#include "server/pool.h"

struct cox_candidates {
    struct cox_offer **offers; /* in the order of the hosts, whatever state those are in */
    size_t count;
    size_t named;       /* how many hosts -w names */
    size_t named_found; /* the first so many offers are those; -N may ask for others too */
    struct cox_offer *storage;
};

/* `pools` is names joined by commas, or NULL for the local pool. The offers show what is free now,
 * and are valid until the loop's next turn. */
void cox_candidates_find(struct cox_candidates *found, const struct cox_server *server,
                         const struct cox_spec *spec, const char *pools);
/* Leave out those that take no work at present. */
void cox_candidates_keep_working(struct cox_candidates *found);
void cox_candidates_free(struct cox_candidates *found);

/* Append text that is equal for specs that have the same candidates. */
void cox_candidates_key(const struct cox_spec *spec, struct cox_buf *key);

bool cox_host_is_candidate(const struct cox_host *host); /* for any job at all */
struct cox_offer cox_host_offer(struct cox_host *host);
/* The host that a name in -w stands for, or NULL. */
struct cox_host *cox_host_meant(const struct cox_server *server, const char *name);
bool cox_pools_include(const char *pools, const char *name);

#endif

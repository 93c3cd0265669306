/* hosts.h - what the server remembers of pools and hosts. */
#ifndef COX_STORE_HOSTS_H
#define COX_STORE_HOSTS_H

#include "base/json.h"
#include "sched/place.h"
#include "store/store.h"

struct cox_pool_record {
    const char *name, *kind;
    json_t *settings;
    bool removing;
    int64_t created_us;
};

void cox_store_save_pool(struct cox_store *store, const struct cox_pool_record *pool);
void cox_store_remove_pool(struct cox_store *store, const char *name);
/* Oldest first. The record is borrowed. */
void cox_store_scan_pools(struct cox_store *store,
                          void (*visit)(void *arg, const struct cox_pool_record *pool), void *arg);

struct cox_host_record {
    char *name, *pool;
    char *instance;                /* of its agent's memory of runs; see docs/protocol.md */
    struct cox_resources detected; /* what the host itself says it has */
    /* An object: `labels`, `cpus`, `drain`, `quarantine`, `quarantines`, `removing` and `cleared`
     * where they apply, and what its kind keeps there. */
    json_t *notes;
};

struct cox_host_record cox_host_record_make(const char *name, const char *pool);
void cox_host_record_free(struct cox_host_record *host);

void cox_store_save_host(struct cox_store *store, const struct cox_host_record *host,
                         const char *key);
void cox_store_remove_host(struct cox_store *store, const char *name);
/* Fill in the rest for `host->name`, if it is known in `host->pool`. */
void cox_store_load_host(struct cox_store *store, struct cox_host_record *host);
/* Oldest first. `visit` takes what the record holds. */
void cox_store_scan_hosts(struct cox_store *store,
                          void (*visit)(void *arg, struct cox_host_record *host, const char *key),
                          void *arg);

/* Keep only the newest of the events that belong to no job. */
void cox_store_trim_host_events(struct cox_store *store);

#endif

/* settings.h - what the server remembers of hosts and of its own settings. */
#ifndef COX_STORE_SETTINGS_H
#define COX_STORE_SETTINGS_H

#include "sched/place.h"
#include "store/store.h"

void cox_store_set(struct cox_store *store, const char *name, const char *value);
char *cox_store_get(struct cox_store *store,
                    const char *name); /* NULL if unset; the caller frees */

struct cox_host_record {
    char *name, *pool;
    char *instance;                /* of its agent's memory of runs; see docs/protocol.md */
    struct cox_resources detected; /* what the host itself says it has */
};

void cox_store_save_host(struct cox_store *store, const struct cox_host_record *host);
/* Fill in the rest for `host->name`. False if it is not known. */
bool cox_store_load_host(struct cox_store *store, struct cox_host_record *host);

#endif

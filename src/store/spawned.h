/* spawned.h - a context's spawned tasks, which are the rows of hidden jobs (model/job_id.h). */
#ifndef COX_STORE_SPAWNED_H
#define COX_STORE_SPAWNED_H

#include "model/state.h"
#include "store/store.h"

struct cox_spawned_record {
    uint32_t number, parent, parent_attempt, depth;
    enum cox_state state;
    bool waited; /* its parent has been told of its end */
};

/* In the order of their numbers. */
void cox_store_scan_spawned(struct cox_store *store, int64_t context,
                            void (*visit)(void *arg, const struct cox_spawned_record *record),
                            void *arg);
void cox_store_count_spawned(struct cox_store *store, int64_t context,
                             int64_t counts[COX_STATE_COUNT]);
/* The hidden id of the one that failed earliest, or 0. */
int64_t cox_store_first_failed_spawn(struct cox_store *store, int64_t context);
/* It asks for no commit of its own. */
void cox_store_set_waited(struct cox_store *store, int64_t id, bool waited);

#endif

/* pilots.h - what the server remembers of pilots, the batch jobs in which its agents run.
 *
 * A pilot is stored before it is submitted. */
#ifndef COX_STORE_PILOTS_H
#define COX_STORE_PILOTS_H

#include "base/json.h"
#include "sched/place.h"
#include "store/store.h"

/* The numbers are stored. */
enum cox_pilot_state {
    COX_PILOT_ASKING,  /* it may or may not have reached the engine */
    COX_PILOT_WAITING, /* in the engine's queue */
    COX_PILOT_RUNNING,
    COX_PILOT_LEAVING, /* given back, until the engine says that it has gone */
    COX_PILOT_ENDED
};

struct cox_pilot_record {
    char *name; /* its job's, and unique */
    char *pool;
    char *key;       /* from which its hosts' keys come; NULL once it has ended */
    char *engine_id; /* NULL until it is known */
    enum cox_pilot_state state;
    /* What was asked for, and once its agents have reported, what was granted. It holds `nodes`
     * times `each.cpus` CPUs from `started_us` to `ended_us`. */
    int64_t nodes;
    struct cox_resources each;
    int64_t time_ms; /* 0 for no limit, or one that is not known */
    /* 0 if not yet. One that ended without having started was granted nothing. */
    int64_t asked_us, started_us, ended_us;
    char *reason;  /* why it waits, or how it ended; or NULL */
    json_t *notes; /* an object: see docs/protocol/pilots.md */
};

const char *cox_pilot_state_name(enum cox_pilot_state state);
void cox_pilot_record_free(struct cox_pilot_record *pilot);

void cox_store_save_pilot(struct cox_store *store, const struct cox_pilot_record *pilot);
void cox_store_remove_pilot(struct cox_store *store, const char *name);
/* Oldest first. `visit` takes what the record holds. */
void cox_store_scan_pilots(struct cox_store *store, const char *pool,
                           void (*visit)(void *arg, struct cox_pilot_record *pilot), void *arg);

#endif

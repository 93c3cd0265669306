/* annals_core.h - what annals.c, which looks after the file, shares with annals_notes.c, which
 * turns notes into containers and entities. */
#ifndef COX_ANNALS_CORE_H
#define COX_ANNALS_CORE_H

#include "base/json.h"
#include "base/map.h"
#include "server/monitor/annals.h"
#include "timeline/store/store_file.h"

/* A line under a host, which one job has at a time. */
struct cox_slot {
    uint32_t container;
    int64_t job; /* its latest, or 0 */
    bool held;
    int64_t since_ms; /* when it was taken or left */
    char *name, *owner;
};

struct cox_annals_host {
    uint32_t container;
    char *state;       /* or NULL */
    int64_t shown_job; /* in its state `user`, or 0 */
    struct cox_slot *slots;
    size_t slot_count;
};

struct cox_annals {
    char *path;
    struct cox_recording recording;
    struct {
        uint32_t grid, pool, group, host, processor, slot, state, user, job;
    } types;
    uint32_t grid;
    json_t *host_ids;     /* the container of each host's name */
    struct cox_map hosts; /* by container */
    struct cox_map ends;  /* of each series of a variable, in milliseconds */
    int64_t last_event, thinned_ms, thinned_bytes;
    double fineness;       /* see thin.h */
    struct cox_error *err; /* these two during a write */
    bool failed;
};

/* annals_notes.c. What fails sets `failed`. */
void cox_annals_define_types(struct cox_annals *annals);
struct cox_annals_host *cox_annals_meet_host(struct cox_annals *annals, uint32_t container);
struct cox_slot *cox_annals_meet_slot(struct cox_annals_host *host, uint32_t container);
void cox_annals_free_host(struct cox_annals_host *host);
int64_t *cox_annals_series_end(struct cox_annals *annals, uint32_t container, uint32_t type);
void cox_annals_apply(struct cox_annals *annals, const struct cox_note *note);

#endif

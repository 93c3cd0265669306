/* events.h - the one ordered log of every change of state. */
#ifndef COX_STORE_EVENTS_H
#define COX_STORE_EVENTS_H

#include "store/store.h"

struct cox_event {
    int64_t seq;     /* given by the store */
    int64_t time_us; /* 0 for now */
    const char *kind;
    int64_t job;      /* or 0 */
    int64_t task;     /* or -1 */
    int64_t state;    /* an enum cox_state, or -1 */
    const char *host; /* or NULL */
    const char *text; /* or NULL */
};

void cox_store_add_event(struct cox_store *store, const struct cox_event *event);

struct cox_event_filter {
    int64_t job;  /* or 0 for all */
    int64_t task; /* or -1 for all */
};

/* Visit up to `limit` events after `after`, in order. Returns how many there were. */
size_t cox_store_scan_events(struct cox_store *store, struct cox_event_filter filter, int64_t after,
                             size_t limit, void (*visit)(void *arg, const struct cox_event *event),
                             void *arg);
/* The same for the events of tasks up to `last` that say that one of the job's is running, and are
 * the latest of their task. */
void cox_store_scan_running(struct cox_store *store, int64_t job, int64_t last,
                            void (*visit)(void *arg, const struct cox_event *event), void *arg);
/* The `after` that leaves the last `count` events. */
int64_t cox_store_seq_before_last(struct cox_store *store, struct cox_event_filter filter,
                                  int64_t count);
/* The same for the events of a user's jobs and of those `among` a JSON array of ids. */
int64_t cox_store_seq_before_last_of(struct cox_store *store, int64_t owner, const char *among,
                                     int64_t count);

#endif

/* trip.h - a splice between the local host and another, made when both are there and it has its
 * turn.
 *
 * Each costs the local agent a process, so only so many go at once, and volunteers cannot take all.
 */
#ifndef COX_SERVER_TRIP_H
#define COX_SERVER_TRIP_H

#include "server/splice.h"

struct cox_trip_ops {
    /* Reads. Make the requests for our side and the host's. False if there is nothing to do. */
    bool (*load)(void *arg, json_t **ours, json_t **theirs);
    /* `answer` is our side's, and may be NULL. `err` is NULL if all went well, and `theirs` says
     * whose it is. The trip is idle again, and may be asked for or freed. */
    void (*done)(void *arg, const json_t *answer, const struct cox_error *err, bool theirs);
};

enum cox_trip_state {
    COX_TRIP_IDLE,
    COX_TRIP_DUE,
    COX_TRIP_QUEUED,
    COX_TRIP_LOADING,
    COX_TRIP_GOING
};

/* Lives in its owner, zeroed apart from the first three. The host outlives it. */
struct cox_trip {
    struct cox_host *host;
    const struct cox_trip_ops *ops;
    void *arg;
    enum cox_trip_state state;
    int64_t time_ms; /* when it is due, or when it left */
    struct cox_timer *timer;
    struct cox_waiter reader;
    struct cox_splice *splice;
    TAILQ_ENTRY(cox_trip) link;
};

/* Have it go after `delay_ms`, unless it is going or would go sooner. */
void cox_trip_ask(struct cox_trip *trip, int64_t delay_ms);
void cox_trip_free(struct cox_trip *trip); /* no callback follows */

/* Whether to try again after this failure, which is the `count`th in a row. */
bool cox_trip_may_repeat(const struct cox_error *err, int *count);

#endif

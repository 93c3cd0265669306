#include "server/trip.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/local.h"
#include "server/pool.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_AT_ONCE = 96, MOST_UNTRUSTED = 48, AWAY_MS = 500, MOST_FAILURES = 5 };

/* It exists while any trip has a turn or waits for one. Both arrays are by `trusted`. */
struct cox_trips {
    int turns[2];
    TAILQ_HEAD(, cox_trip) queues[2];
};

static bool is_trusted(const struct cox_trip *trip)
{
    return trip->host->pool->kind->trusted;
}

static struct cox_trip *next_in_turn(const struct cox_trips *trips)
{
    struct cox_trip *own = TAILQ_FIRST(&trips->queues[true]);
    struct cox_trip *other =
        trips->turns[false] < MOST_UNTRUSTED ? TAILQ_FIRST(&trips->queues[false]) : NULL;
    if (trips->turns[false] + trips->turns[true] >= MOST_AT_ONCE)
        return NULL;
    return own && (!other || own->time_ms <= other->time_ms) ? own : other;
}

static void give_turns(struct cox_server *server)
{
    struct cox_trips *trips = server->trips;
    for (struct cox_trip *trip; (trip = next_in_turn(trips));) {
        TAILQ_REMOVE(&trips->queues[is_trusted(trip)], trip, link);
        trips->turns[is_trusted(trip)]++;
        trip->state = COX_TRIP_LOADING;
        cox_store_when_readable(server->store, &trip->reader);
    }
    if (!trips->turns[false] && !trips->turns[true]) {
        free(trips);
        server->trips = NULL;
    }
}

static void make_idle(struct cox_trip *trip)
{
    struct cox_server *server = trip->host->server;
    enum cox_trip_state state = trip->state;
    trip->state = COX_TRIP_IDLE;
    if (state == COX_TRIP_QUEUED) {
        TAILQ_REMOVE(&server->trips->queues[is_trusted(trip)], trip, link);
    } else if (state > COX_TRIP_QUEUED) {
        server->trips->turns[is_trusted(trip)]--;
        give_turns(server);
    }
}

static void on_done(void *arg, json_t *const heads[2], int failed, const struct cox_error *err)
{
    struct cox_trip *trip = arg;
    trip->splice = NULL;
    make_idle(trip);
    trip->ops->done(trip->arg, json_object_get(heads[0], "json"), err, failed == 1);
}

/* Where a pilot's host that has gone has left its runs' files, on a disk that we share; or NULL. */
static json_t *kept_dir(const struct cox_trip *trip)
{
    return json_object_get(trip->host->record.notes, "kept_dir");
}

static bool can_go(const struct cox_trip *trip)
{
    return (trip->host->conn || kept_dir(trip)) && cox_local_host(trip->host->server->local)->conn;
}

static void on_readable(void *arg)
{
    struct cox_trip *trip = arg;
    struct cox_splice_end ours = {cox_local_host(trip->host->server->local), NULL};
    struct cox_splice_end theirs = {kept_dir(trip) ? ours.host : trip->host, NULL};
    bool possible = can_go(trip);
    if (possible && trip->ops->load(trip->arg, &ours.request, &theirs.request)) {
        json_object_set(theirs.request, "kept_dir", kept_dir(trip));
        trip->state = COX_TRIP_GOING;
        trip->time_ms = cox_monotonic_ms();
        trip->splice = cox_splice_start(ours, theirs, on_done, trip);
        return;
    }
    make_idle(trip);
    if (!possible)
        cox_trip_ask(trip, AWAY_MS);
}

static void on_due(void *arg)
{
    struct cox_trip *trip = arg;
    struct cox_server *server = trip->host->server;
    if (!can_go(trip)) {
        trip->state = COX_TRIP_IDLE;
        cox_trip_ask(trip, AWAY_MS);
        return;
    }
    if (!server->trips) {
        server->trips = cox_alloc(1, sizeof(*server->trips));
        TAILQ_INIT(&server->trips->queues[false]);
        TAILQ_INIT(&server->trips->queues[true]);
    }
    trip->state = COX_TRIP_QUEUED;
    TAILQ_INSERT_TAIL(&server->trips->queues[is_trusted(trip)], trip, link);
    give_turns(server);
}

void cox_trip_ask(struct cox_trip *trip, int64_t delay_ms)
{
    int64_t due_ms = cox_monotonic_ms() + delay_ms;
    if (trip->state > COX_TRIP_DUE || (trip->state == COX_TRIP_DUE && trip->time_ms <= due_ms))
        return;
    if (!trip->timer)
        trip->timer = cox_timer_create(trip->host->server->base, on_due, trip);
    trip->reader = (struct cox_waiter){.run = on_readable, .arg = trip};
    trip->state = COX_TRIP_DUE;
    trip->time_ms = due_ms;
    cox_timer_set(trip->timer, COX_MAX(delay_ms, 0));
}

void cox_trip_free(struct cox_trip *trip)
{
    cox_timer_destroy(trip->timer);
    cox_waiter_cancel(&trip->reader);
    cox_splice_abandon(trip->splice);
    make_idle(trip);
}

bool cox_trip_may_repeat(const struct cox_error *err, int *count)
{
    if (err->code == EHOSTDOWN || err->code == EAGAIN)
        return true;
    return (err->code == ECONNRESET || err->code == ETIMEDOUT || err->code == EBUSY) &&
           ++*count < MOST_FAILURES;
}

/* A worker opens the store, and then writes the notes every few seconds; the loop never touches the
 * annals while it does. After a failure all starts afresh, as after a crash: the readings of that
 * write are lost, and occupancy is read from the log again. */
#include "server/monitor.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/monitor/annals.h"
#include "server/monitor/core.h"
#include "server/monitor/occupancy.h"
#include "store/events.h"

#include <stdlib.h>

enum { LEAST_PERIOD_MS = 1000, RETRY_MS = 30000, PATIENCE_MS = 5000, MOST_READS_AT_ONCE = 16 };

struct cox_scribe {
    struct cox_monitor *monitor;
    char *path;
    struct cox_timer *timer, *patience;
    struct cox_waiter reader;
    struct cox_occupancy *occupancy; /* NULL until the annals are open and have been recalled */
    bool busy, hurried, behind;
    struct cox_waiters waiting, served; /* for the next write, and for the one under way */

    /* The worker's, while it is busy. */
    struct cox_annals *annals;
    struct cox_notes notes;
    struct cox_annals_terms terms;
    int64_t size_bytes;
    struct cox_error outcome;
};

static void work(void *arg)
{
    struct cox_scribe *scribe = arg;
    struct cox_error err;
    bool done = false;
    if (scribe->annals)
        done = cox_annals_write(scribe->annals, &scribe->notes, &scribe->terms, &err) == 0;
    else
        done = (scribe->annals = cox_annals_open(scribe->path, &err)) != NULL;
    cox_notes_free(&scribe->notes);
    scribe->outcome = done ? (struct cox_error){0} : err;
    if (scribe->annals)
        scribe->size_bytes = cox_annals_size(scribe->annals);
    if (!done) {
        cox_annals_close(scribe->annals);
        scribe->annals = NULL;
    }
}

static void move_waiters(struct cox_waiters *from, struct cox_waiters *to)
{
    for (struct cox_waiter *waiter; (waiter = TAILQ_FIRST(from));) {
        cox_waiter_cancel(waiter);
        waiter->list = to;
        TAILQ_INSERT_TAIL(to, waiter, link);
    }
}

static void wake(struct cox_scribe *scribe, struct cox_waiters *waiters)
{
    for (struct cox_waiter *waiter; (waiter = TAILQ_FIRST(waiters));) {
        cox_waiter_cancel(waiter);
        cox_store_when_readable(scribe->monitor->server->store, waiter);
    }
}

/* Thinning a large store takes longer than a reader should wait. */
static void on_patience_ended(void *arg)
{
    struct cox_scribe *scribe = arg;
    wake(scribe, &scribe->served);
    wake(scribe, &scribe->waiting);
}

static void on_done(void *arg)
{
    struct cox_scribe *scribe = arg;
    struct cox_monitor *monitor = scribe->monitor;
    scribe->busy = false;
    monitor->timeline_bytes = scribe->size_bytes;
    if (!scribe->annals) {
        if (!cox_streq(monitor->trouble, scribe->outcome.message))
            cox_log("%s", scribe->outcome.message);
        cox_str_replace(&monitor->trouble, scribe->outcome.message);
        cox_occupancy_destroy(scribe->occupancy);
        scribe->occupancy = NULL;
        move_waiters(&scribe->waiting, &scribe->served);
    } else if (scribe->occupancy) {
        cox_str_replace(&monitor->trouble, NULL);
    }
    wake(scribe, &scribe->served);
    if (TAILQ_EMPTY(&scribe->waiting))
        cox_timer_stop(scribe->patience);
    bool more =
        scribe->hurried || scribe->behind || !scribe->occupancy || !TAILQ_EMPTY(&scribe->waiting);
    int64_t period_ms =
        COX_MIN(COX_MAX(monitor->collection.interval_ms, LEAST_PERIOD_MS), COX_USUAL_INTERVAL_MS);
    cox_timer_set(scribe->timer, !scribe->annals ? RETRY_MS : more ? 0 : period_ms);
}

static void note_time(void *arg, const struct cox_event *event)
{
    *(int64_t *)arg = event->time_us / 1000;
}

/* The jobs of notes from before a failure will be read again. */
static void drop_occupancy(struct cox_notes *notes)
{
    struct cox_notes old = *notes;
    *notes = (struct cox_notes){0};
    for (size_t i = 0; i < old.count; i++) {
        if (old.items[i]->kind != COX_NOTE_HOLD && old.items[i]->kind != COX_NOTE_RELEASE)
            cox_notes_add(notes, *old.items[i]);
    }
    cox_notes_free(&old);
}

/* Reads. Go on from what the store has. */
static void take_up(struct cox_scribe *scribe)
{
    struct cox_monitor *monitor = scribe->monitor;
    struct cox_server *server = monitor->server;
    int64_t last_event = cox_annals_last_event(scribe->annals);
    if (last_event > cox_store_last_stored_id(server->store, COX_NEXT_EVENT))
        last_event = 0; /* it was of another database */
    int64_t since_ms = server->started_us / 1000;
    int64_t unread_ms = since_ms;
    cox_store_scan_events(server->store, (struct cox_event_filter){0, -1}, last_event, 1, note_time,
                          &unread_ms);
    drop_occupancy(&monitor->notes);
    cox_monitor_note_hosts(monitor, true, COX_MIN(since_ms, unread_ms));
    struct cox_notes recalled = {0};
    cox_annals_recall(scribe->annals, &recalled);
    for (size_t i = 0; i < recalled.count; i++) {
        struct cox_note note = {.kind = COX_NOTE_GONE,
                                .time_ms = cox_wall_us() / 1000,
                                .host = recalled.items[i]->host};
        if (recalled.items[i]->kind == COX_NOTE_PLACE && !cox_host_find(server, note.host))
            cox_notes_add(&monitor->notes, note);
    }
    scribe->occupancy = cox_occupancy_resume(server, last_event, &recalled, &monitor->notes);
    cox_notes_free(&recalled);
}

static void seal(struct cox_scribe *scribe)
{
    struct cox_monitor *monitor = scribe->monitor;
    cox_monitor_note_hosts(monitor, false, INT64_MAX);
    scribe->notes = monitor->notes;
    monitor->notes = (struct cox_notes){0};
    scribe->terms =
        (struct cox_annals_terms){cox_wall_us() / 1000, cox_occupancy_last_event(scribe->occupancy),
                                  monitor->collection.budget_bytes, false};
}

static void on_readable(void *arg)
{
    struct cox_scribe *scribe = arg;
    if (scribe->busy)
        return;
    if (scribe->annals) {
        if (!scribe->occupancy)
            take_up(scribe);
        scribe->behind = cox_occupancy_read(scribe->occupancy);
        seal(scribe);
        if (!scribe->behind)
            move_waiters(&scribe->waiting, &scribe->served);
    }
    scribe->busy = true;
    scribe->hurried = false;
    cox_workers_submit(scribe->monitor->server->workers, work, on_done, scribe);
}

static void on_timer(void *arg)
{
    struct cox_scribe *scribe = arg;
    cox_store_when_readable(scribe->monitor->server->store, &scribe->reader);
}

void cox_scribe_hasten(struct cox_monitor *monitor)
{
    monitor->scribe->hurried = true;
    if (!monitor->scribe->busy)
        cox_timer_set(monitor->scribe->timer, 0);
}

void cox_monitor_when_written(struct cox_server *server, struct cox_waiter *waiter)
{
    struct cox_scribe *scribe = server->monitor->scribe;
    cox_waiter_cancel(waiter);
    waiter->list = &scribe->waiting;
    TAILQ_INSERT_TAIL(&scribe->waiting, waiter, link);
    cox_timer_ensure(scribe->patience, PATIENCE_MS);
    if (!scribe->busy)
        cox_timer_set(scribe->timer, 0);
}

void cox_monitor_read_log(struct cox_server *server)
{
    struct cox_scribe *scribe = server->monitor->scribe;
    for (int reads = 0; scribe->occupancy && reads < MOST_READS_AT_ONCE; reads++) {
        if (!cox_occupancy_read(scribe->occupancy))
            break;
    }
}

void cox_scribe_start(struct cox_monitor *monitor)
{
    struct cox_scribe *scribe = monitor->scribe = cox_alloc(1, sizeof(*scribe));
    scribe->monitor = monitor;
    scribe->path = cox_monitor_timeline_path(monitor->server);
    scribe->timer = cox_timer_create(monitor->server->base, on_timer, scribe);
    scribe->patience = cox_timer_create(monitor->server->base, on_patience_ended, scribe);
    scribe->reader = (struct cox_waiter){.run = on_readable, .arg = scribe};
    TAILQ_INIT(&scribe->waiting);
    TAILQ_INIT(&scribe->served);
    cox_timer_set(scribe->timer, 0);
}

void cox_scribe_stop(struct cox_monitor *monitor)
{
    struct cox_scribe *scribe = monitor->scribe;
    if (scribe->occupancy) {
        seal(scribe);
        scribe->terms.hurried = true;
        work(scribe);
    }
    cox_waiter_cancel(&scribe->reader);
    for (struct cox_waiter *waiter; (waiter = TAILQ_FIRST(&scribe->waiting));)
        cox_waiter_cancel(waiter);
    cox_annals_close(scribe->annals);
    cox_occupancy_destroy(scribe->occupancy);
    cox_timer_destroy(scribe->timer);
    cox_timer_destroy(scribe->patience);
    free(scribe->path);
    free(scribe);
    monitor->scribe = NULL;
}

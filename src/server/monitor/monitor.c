#include "server/monitor.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/accounts.h"
#include "server/monitor/core.h"
#include "server/pool.h"
#include "store/settings.h"

#include <stdlib.h>

enum { MOST_WAITING_BYTES = 64 << 20, UNKNOWN_AT_FIRST_US = 25 * 1000 * 1000 };

#define SETTING "monitor"

char *cox_monitor_timeline_path(const struct cox_server *server)
{
    return cox_path_join(server->home.dir, "hosts.cox");
}

struct cox_notes *cox_monitor_room(struct cox_monitor *monitor)
{
    return monitor->notes.bytes < MOST_WAITING_BYTES ? &monitor->notes : NULL;
}

const char *cox_monitor_switch_of(const struct cox_host *host)
{
    const char *label = cox_host_label(host, "switch");
    return label && *label ? label : COX_NO_SWITCH;
}

static struct cox_dials *dials_of(struct cox_host *host)
{
    if (!host->dials)
        host->dials = cox_dials_create();
    return host->dials;
}

/* A host that a new server has yet to reach is not known to be down. */
static const char *state_of(const struct cox_host *host)
{
    bool known = host->seen_us || host->failure ||
                 cox_wall_us() - host->server->started_us > UNKNOWN_AT_FIRST_US;
    return known || !host->down ? cox_host_state_name(host) : NULL;
}

static void note_place(struct cox_host *host, bool anyway, int64_t since_ms)
{
    struct cox_note note = {.kind = COX_NOTE_PLACE,
                            .time_ms = cox_wall_us() / 1000,
                            .host = host->record.name,
                            .pool = host->record.pool,
                            .group = cox_monitor_switch_of(host),
                            .name = state_of(host)};
    char *place = cox_strdupf("%s %s", note.name ? note.name : "", note.group);
    struct cox_dials *dials = dials_of(host);
    if (since_ms < note.time_ms) { /* it must be there before the jobs that it had */
        struct cox_note birth = note;
        birth.kind = COX_NOTE_BIRTH;
        birth.time_ms = since_ms;
        birth.name = NULL;
        cox_notes_add(&host->server->monitor->notes, birth);
    }
    if (anyway || !cox_streq(dials->place, place))
        cox_notes_add(&host->server->monitor->notes, note);
    free(dials->place);
    dials->place = place;
}

void cox_monitor_note_hosts(struct cox_monitor *monitor, bool all, int64_t since_ms)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &monitor->server->hosts, link)
        note_place(host, all, since_ms);
}

void cox_monitor_host_changed(struct cox_host *host)
{
    struct cox_monitor *monitor = host->server->monitor;
    if (!monitor)
        return;
    cox_accounts_note_host(host, false);
    if (cox_monitor_room(monitor)) /* otherwise the next write notes it */
        note_place(host, false, INT64_MAX);
    if (!host->conn)
        cox_rounds_take(monitor, host, NULL);
}

static void send_plan(struct cox_host *host)
{
    const struct cox_collection *collection = &host->server->monitor->collection;
    json_t *plan = cox_collection_plan(collection, host->record.pool, host->pool->kind->trusted);
    cox_dials_set_plan(dials_of(host), plan);
    if (host->conn)
        cox_conn_send_json(host->conn, COX_MSG_PLAN, 0, json_incref(plan));
}

void cox_monitor_host_up(struct cox_host *host)
{
    struct cox_dials *dials = dials_of(host);
    dials->linked_ms = cox_wall_us() / 1000;
    dials->has_clock = false;
    json_object_clear(dials->troubles);
    send_plan(host);
    cox_monitor_host_changed(host);
}

void cox_monitor_host_removed(struct cox_host *host)
{
    struct cox_monitor *monitor = host->server->monitor;
    cox_accounts_note_host(host, true);
    if (monitor && host->dials) {
        cox_rounds_take(monitor, host, NULL);
        cox_notes_add(&monitor->notes, (struct cox_note){.kind = COX_NOTE_GONE,
                                                         .time_ms = cox_wall_us() / 1000,
                                                         .host = host->record.name});
    }
    cox_dials_destroy(host->dials);
    host->dials = NULL;
}

void cox_monitor_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    struct cox_monitor *monitor = host->server->monitor;
    if (frame->type == COX_MSG_SAMPLES) {
        struct cox_arrival arrival = {host->record.name, host->pool->kind->trusted, cox_boot_ms(),
                                      cox_wall_us() / 1000, cox_monitor_room(monitor)};
        monitor->messages++;
        monitor->values += (int64_t)cox_dials_take(dials_of(host), frame, &arrival);
    } else if (frame->type == COX_MSG_SUMS) {
        monitor->messages++;
        monitor->values += (int64_t)monitor->collection.folds.specs.count;
        cox_rounds_take(monitor, host, frame);
    } else if (frame->type == COX_MSG_TROUBLES) {
        cox_dials_take_troubles(dials_of(host), frame);
    }
}

int cox_monitor_change(struct cox_monitor *monitor, const json_t *changes, struct cox_error *err)
{
    cox_rounds_stop(monitor);
    int result = cox_collection_change(&monitor->collection, changes, err);
    cox_rounds_start(monitor);
    if (result < 0)
        return -1;
    struct cox_buf text = {0};
    cox_json_dump(monitor->collection.chosen, &text);
    cox_store_set(monitor->server->store, SETTING, text.data);
    cox_buf_free(&text);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &monitor->server->hosts, link)
        send_plan(host);
    cox_scribe_hasten(monitor);
    return 0;
}

void cox_monitor_start(struct cox_server *server)
{
    struct cox_monitor *monitor = server->monitor = cox_alloc(1, sizeof(*monitor));
    monitor->server = server;
    char *chosen = cox_store_get(server->store, SETTING);
    cox_collection_load(&monitor->collection, &server->config, chosen, &server->problems);
    free(chosen);
    cox_scribe_start(monitor);
    cox_rounds_start(monitor);
}

void cox_monitor_stop(struct cox_server *server)
{
    struct cox_monitor *monitor = server->monitor;
    if (!monitor)
        return;
    cox_rounds_stop(monitor);
    cox_scribe_stop(monitor);
    cox_collection_free(&monitor->collection);
    cox_notes_free(&monitor->notes);
    free(monitor->trouble);
    free(monitor);
    server->monitor = NULL;
}

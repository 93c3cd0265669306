#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/absence.h"
#include "server/accounts.h"
#include "server/watch.h"

#include <stdio.h>
#include <stdlib.h>

enum { ENDED_KEPT = 20, DOUBT_SECONDS = 300 };

struct cox_pilot *cox_pilot_next(const struct cox_pool *pool, const struct cox_pilot *pilot)
{
    const struct cox_batch *batch = pool->kind->engine ? pool->state : NULL;
    return pilot ? TAILQ_NEXT(pilot, link) : batch ? TAILQ_FIRST(&batch->pilots) : NULL;
}

struct cox_pilot *cox_pilot_find(const struct cox_batch *batch, const char *name)
{
    struct cox_pilot *pilot = TAILQ_FIRST(&batch->pilots);
    while (pilot && !cox_streq(pilot->record.name, name))
        pilot = TAILQ_NEXT(pilot, link);
    return pilot;
}

bool cox_pilot_has_note(const struct cox_pilot *pilot, const char *note)
{
    return cox_json_bool(pilot->record.notes, note);
}

void cox_pilot_set_note(struct cox_pilot *pilot, const char *note, bool value)
{
    if (value)
        cox_json_set_bool(pilot->record.notes, note, true);
    else
        json_object_del(pilot->record.notes, note);
}

struct cox_pilot_title cox_pilot_title(const struct cox_pilot *pilot)
{
    struct cox_pilot_title title;
    snprintf(title.text, sizeof(title.text), "%s job %.100s", pilot->pool->kind->engine->title,
             pilot->record.engine_id ? pilot->record.engine_id : pilot->record.name);
    return title;
}

void cox_pilot_save(struct cox_pilot *pilot)
{
    struct cox_batch *batch = pilot->pool->state;
    cox_store_save_pilot(pilot->pool->server->store, &pilot->record);
    if (batch->site_ops->pilot_changed)
        batch->site_ops->pilot_changed(batch->site, pilot);
    cox_batch_work_changed(pilot->pool);
    cox_watches_wake_all(pilot->pool->server);
}

static struct cox_pilot *add(struct cox_batch *batch, const struct cox_pilot_record *record)
{
    struct cox_pilot *pilot = cox_alloc(1, sizeof(*pilot));
    *pilot = (struct cox_pilot){.pool = batch->pool, .record = *record};
    pilot->needed_ms = pilot->busy_ms = pilot->leaving_ms = cox_monotonic_ms();
    TAILQ_INSERT_TAIL(&batch->pilots, pilot, link);
    return pilot;
}

static void drop(struct cox_batch *batch, struct cox_pilot *pilot, bool for_good)
{
    if (for_good)
        cox_store_remove_pilot(batch->pool->server->store, pilot->record.name);
    TAILQ_REMOVE(&batch->pilots, pilot, link);
    cox_pilot_record_free(&pilot->record);
    cox_map_free(&pilot->hosts);
    free(pilot);
}

static void load_pilot(void *batch, struct cox_pilot_record *record)
{
    add(batch, record);
}

void cox_pilots_load(struct cox_pool *pool)
{
    cox_store_scan_pilots(pool->server->store, pool->name, load_pilot, pool->state);
}

void cox_pilots_free(struct cox_batch *batch)
{
    bool gone = batch->pool->removing && batch->wound_up;
    struct cox_pilot *next = TAILQ_FIRST(&batch->pilots);
    for (struct cox_pilot *pilot; (pilot = next);) {
        next = TAILQ_NEXT(pilot, link);
        drop(batch, pilot, gone);
    }
}

/* One that the engine did not show may yet turn up, as after a submit that timed out. */
bool cox_pilot_is_watched(const struct cox_pilot *pilot)
{
    if (pilot->record.state != COX_PILOT_ENDED)
        return !pilot->unsent;
    return cox_pilot_has_note(pilot, "doubted") &&
           (pilot->cancel_due ||
            cox_wall_us() - pilot->record.ended_us < INT64_C(1000000) * DOUBT_SECONDS);
}

static bool is_spent(const struct cox_pilot *pilot)
{
    return cox_pilot_has_note(pilot, "cleared") && !pilot->hosts.count &&
           !cox_pilot_is_watched(pilot);
}

void cox_pilots_trim(struct cox_batch *batch)
{
    int64_t excess = -ENDED_KEPT;
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link)
        excess += is_spent(pilot);
    for (struct cox_pilot *next = TAILQ_FIRST(&batch->pilots); excess > 0 && (pilot = next);) {
        next = TAILQ_NEXT(pilot, link);
        if (is_spent(pilot)) {
            drop(batch, pilot, true);
            excess--;
        }
    }
}

void cox_pilot_make_name(char name[COX_PILOT_NAME_SIZE])
{
    char random[COX_KEY_SIZE];
    cox_key_generate(random);
    snprintf(name, COX_PILOT_NAME_SIZE, "cox-%.11s", random);
}

struct cox_pilot *cox_pilot_create(struct cox_batch *batch, struct cox_batch_size size)
{
    char name[COX_PILOT_NAME_SIZE];
    char key[COX_KEY_SIZE];
    cox_pilot_make_name(name);
    cox_key_generate(key);
    int64_t number = cox_json_int(batch->pool->settings, "pilots_made", 0) + 1;
    cox_json_set_int(batch->pool->settings, "pilots_made", number);
    cox_pool_save(batch->pool);
    struct cox_pilot *pilot =
        add(batch,
            &(struct cox_pilot_record){.name = cox_strdup(name),
                                       .pool = cox_strdup(batch->pool->name),
                                       .key = cox_strdup(key),
                                       .nodes = size.nodes,
                                       .each = size.each,
                                       .time_ms = size.time_ms,
                                       .asked_us = cox_wall_us(),
                                       .notes = json_pack("{s:I}", "number", (json_int_t)number)});
    pilot->unsent = true;
    cox_pilot_save(pilot);
    return pilot;
}

void cox_pilot_seen_started(struct cox_pilot *pilot, int64_t started_us)
{
    struct cox_pilot_record *record = &pilot->record;
    if (cox_pilot_has_note(pilot, "joined"))
        return;
    cox_pilot_set_note(pilot, "joined", true);
    pilot->busy_ms = pilot->joined_ms = cox_monotonic_ms();
    if (!record->started_us)
        record->started_us = started_us > 0
                                 ? COX_MIN(COX_MAX(started_us, record->asked_us), cox_wall_us())
                                 : cox_wall_us();
    if (record->state < COX_PILOT_LEAVING) {
        record->state = COX_PILOT_RUNNING;
        cox_str_replace(&record->reason, NULL);
    }
    cox_pilot_save(pilot);
}

char *cox_pilot_loss_reason(const struct cox_pilot *pilot)
{
    return cox_strdupf(
        "its %s, %s, %s", cox_batch_is_inside(pilot->pool->state) ? "allocation" : "pilot",
        cox_pilot_title(pilot).text, pilot->record.reason ? pilot->record.reason : "ended");
}

void cox_pilot_drop_hosts(struct cox_pilot *pilot)
{
    struct cox_batch *batch = pilot->pool->state;
    char *reason = cox_pilot_loss_reason(pilot);
    size_t cursor = 0;
    for (struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        if (host->removing)
            continue;
        if (batch->site_ops->host_ended) {
            batch->site_ops->host_ended(batch->site, host, reason);
            continue;
        }
        host->dismissed = !host->conn; /* so that nobody waits for it to call in */
        if (!host->conn)
            cox_json_set_bool(host->record.notes, "cleared", true);
        cox_runs_lose_all(host, reason);
        cox_host_remove(host);
    }
    free(reason);
}

void cox_pilot_give_back(struct cox_pilot *pilot, const char *how)
{
    struct cox_batch *batch = pilot->pool->state;
    if (pilot->record.state >= COX_PILOT_LEAVING)
        return;
    if (pilot->unsent) {
        cox_pilot_end(pilot, how, 0);
        return;
    }
    /* Agents that are told to leave end their job in good order; a query shows whether they did. */
    pilot->cancel_due = !cox_pilot_is_heard(pilot);
    pilot->leaving_ms = cox_monotonic_ms();
    pilot->record.state = COX_PILOT_LEAVING;
    cox_str_replace(&pilot->record.reason, how);
    cox_pilot_save(pilot);
    cox_pilot_drop_hosts(pilot);
    cox_batch_query_soon(batch);
}

static void visit_nodes(const struct cox_pilot *pilot,
                        void (*visit)(void *arg, const char *pool, const char *host, int64_t cpus,
                                      int64_t started_us),
                        void *arg)
{
    const json_t *seats = json_object_get(pilot->record.notes, "seats");
    for (int64_t i = 0; pilot->record.started_us && i < pilot->record.nodes; i++) {
        const json_t *seat = json_array_get(seats, (size_t)i);
        visit(arg, pilot->pool->name, cox_json_word(seat, "host"),
              cox_json_int(seat, "cpus", pilot->record.each.cpus), pilot->record.started_us);
    }
}

void cox_pilots_visit_running(const struct cox_server *server,
                              void (*visit)(void *arg, const char *pool, const char *host,
                                            int64_t cpus, int64_t started_us),
                              void *arg)
{
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        for (const struct cox_pilot *pilot = NULL; (pilot = cox_pilot_next(pool, pilot));) {
            if (pilot->record.state != COX_PILOT_ENDED)
                visit_nodes(pilot, visit, arg);
        }
    }
}

static void account(void *arg, const char *pool, const char *host, int64_t cpus, int64_t started_us)
{
    const struct cox_pilot *pilot = arg;
    cox_accounts_add_pilot(pilot->pool->server, pool, host, cpus, started_us,
                           pilot->record.ended_us);
}

void cox_pilot_end(struct cox_pilot *pilot, const char *how, int64_t ended_us)
{
    struct cox_batch *batch = pilot->pool->state;
    struct cox_pilot_record *record = &pilot->record;
    if (record->state != COX_PILOT_LEAVING)
        cox_str_replace(&record->reason, how ? how : "ended");
    record->state = COX_PILOT_ENDED;
    record->ended_us = ended_us > 0 ? COX_MIN(ended_us, cox_wall_us()) : cox_wall_us();
    record->ended_us = COX_MAX(record->ended_us, record->started_us);
    cox_str_replace(&record->key, NULL);
    pilot->cancel_due = pilot->unsent = false;
    visit_nodes(pilot, account, pilot);
    if (record->engine_id)
        cox_batch_event(batch, "%s %s", cox_pilot_title(pilot).text, record->reason);
    cox_pilot_save(pilot);
    cox_batch_wake(batch);
}

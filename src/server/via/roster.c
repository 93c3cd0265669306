/* A pilot's hosts exist from before its submission until their last result is stored. How each one
 * stands is kept in its notes, since a new server must know that before the relay can tell it. */
#include "server/via/parts.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/via.h"
#include "server/dispatch.h"
#include "server/pools/batch/core.h"

static void apply_notes(struct cox_host *host)
{
    host->departed = cox_json_bool(host->record.notes, "departed");
    host->promised = !cox_json_bool(host->record.notes, "joined");
    host->retiring |= json_object_get(host->record.notes, "ended") != NULL;
    cox_dispatch_note_host(host);
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        grant->job->was_booked |= host->promised;
        cox_job_touch(grant->job);
    }
}

void cox_roster_reserve(struct cox_pilot *pilot)
{
    for (int64_t index = 0; index < pilot->record.nodes; index++) {
        struct cox_error err;
        struct cox_host *host = cox_pilot_reserve_host(pilot, index, &err);
        if (host)
            apply_notes(host);
        else
            cox_log("the pilot %s lacks a host: %s", pilot->record.name, err.message);
    }
}

void cox_roster_restore(struct cox_via *via)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &via->pool->hosts, pool_link)
        apply_notes(host);
    for (struct cox_pilot *pilot = NULL; (pilot = cox_pilot_next(via->pool, pilot));) {
        if (pilot->record.state <= COX_PILOT_WAITING) /* the last server may have died too soon */
            cox_roster_reserve(pilot);
    }
}

struct cox_host *cox_roster_hear(struct cox_via *via, const json_t *standing)
{
    struct cox_host *host = cox_host_find(via->pool->server, cox_json_word(standing, "host"));
    if (!host || host->pool != via->pool)
        return NULL;
    json_t *notes = host->record.notes;
    bool joined = cox_json_bool(standing, "joined");
    bool departed = cox_json_bool(standing, "departed");
    if ((!joined || cox_json_bool(notes, "joined")) && departed == host->departed)
        return host;
    struct cox_pilot *pilot = cox_pilot_of_host(host);
    if (joined && pilot)
        cox_pilot_seen_started(pilot, cox_json_int(standing, "joined_us", 0));
    cox_json_set_bool(notes, "joined", joined || cox_json_bool(notes, "joined"));
    cox_json_set_bool(notes, "departed", departed);
    apply_notes(host);
    cox_host_changed(host);
    return host;
}

void cox_roster_note_end(struct cox_via *via, struct cox_host *host, const char *reason)
{
    if (json_object_get(host->record.notes, "ended"))
        return;
    cox_json_set_str(host->record.notes, "ended", reason);
    apply_notes(host);
    cox_host_changed(host);
    cox_timer_ensure(via->review, 0);
}

static json_t *describe_host(const struct cox_host *host)
{
    const json_t *notes = host->record.notes;
    const struct cox_pilot *pilot = cox_pilot_of_host(host);
    struct cox_resources size = pilot ? pilot->record.each : (struct cox_resources){0};
    return json_pack("{s:s, s:O*, s:O*, s:O*, s:{s:I, s:I, s:I}}", "key", host->key, "pilot",
                     json_object_get(notes, "pilot"), "index", json_object_get(notes, "index"),
                     "ended", json_object_get(notes, "ended"), "size", "cpus",
                     (json_int_t)size.cpus, "mem_bytes", (json_int_t)size.mem_bytes, "gpus",
                     (json_int_t)size.gpus);
}

static json_t *make_roster(const struct cox_pool *pool)
{
    const json_t *settings = pool->settings;
    json_t *hosts = json_object();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link)
        json_object_set_new(hosts, host->record.name, describe_host(host));
    json_t *pilots = json_array();
    for (const struct cox_pilot *pilot = NULL; (pilot = cox_pilot_next(pool, pilot));) {
        if (pilot->record.state != COX_PILOT_ENDED)
            json_array_append_new(pilots, json_pack("{s:s, s:o}", "name", pilot->record.name, "id",
                                                    cox_json_str(pilot->record.engine_id)));
    }
    json_t *roster = json_pack(
        "{s:s, s:o, s:o, s:{s:O*, s:O*, s:O*}}", "engine", pool->kind->name, "hosts", hosts,
        "pilots", pilots, "fixed", "cpus", json_object_get(settings, "cpus"), "mem_bytes",
        json_object_get(settings, "mem_bytes"), "gpus", json_object_get(settings, "gpus"));
    cox_json_set_bool(roster, "ferries", cox_via_ferries(pool));
    json_object_set(roster, "options", json_object_get(settings, "options"));
    json_object_set(roster, "facts", json_object_get(settings, "facts"));
    cox_json_set_int(roster, "idle_ms", ((const struct cox_batch *)pool->state)->idle_ms);
    return roster;
}

void cox_roster_review(void *arg)
{
    struct cox_via *via = arg;
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &via->pool->hosts, pool_link) {
        if (json_object_get(host->record.notes, "ended") && LIST_EMPTY(&host->grants) &&
            !host->removing) {
            host->dismissed = !host->conn; /* so that nobody waits for it to call in */
            cox_host_set_cleared(host);
            cox_host_remove(host);
        }
    }
    json_t *roster = via->place ? make_roster(via->pool) : NULL;
    if (roster && !json_equal(roster, via->roster)) {
        json_decref(via->roster);
        via->roster = json_deep_copy(roster);
        cox_via_line_send(via->line, COX_MSG_ROSTER, json_incref(roster));
    }
    json_decref(roster);
}

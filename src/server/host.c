#include "server/host.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "sched/blame.h"
#include "sched/lifetime.h"
#include "server/dispatch.h"
#include "server/monitor.h"
#include "server/pool.h"
#include "server/quarantine.h"
#include "server/watch.h"
#include "store/events.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EVENT_PERIOD_MS = 60000, MAX_EVENTS_IN_PERIOD = 100, TRIM_EVERY_EVENTS = 10000 };

/* Of a SHA-256, so that no two clash and the time of a search says nothing about a key. */
static int64_t index_of(const char *text)
{
    char hash[COX_HASH_SIZE];
    cox_hash(text, strlen(text), hash);
    hash[16] = '\0';
    return (int64_t)strtoull(hash, NULL, 16);
}

struct cox_host *cox_host_find(const struct cox_server *server, const char *name)
{
    struct cox_host *host = name ? cox_map_get(&server->hosts_by_name, index_of(name)) : NULL;
    return host && cox_streq(host->record.name, name) ? host : NULL;
}

struct cox_host *cox_host_by_key(const struct cox_server *server, const char *key)
{
    struct cox_host *host = key ? cox_map_get(&server->hosts_by_key, index_of(key)) : NULL;
    return host && cox_key_equal(host->key, key) ? host : NULL;
}

void cox_host_set_key(struct cox_host *host, const char *key)
{
    if (host->key[0])
        cox_map_remove(&host->server->hosts_by_key, index_of(host->key));
    snprintf(host->key, sizeof(host->key), "%s", key ? key : "");
    if (host->key[0])
        cox_map_put(&host->server->hosts_by_key, index_of(host->key), host);
}

/* It becomes part of paths, host lists and ssh's arguments. */
int cox_host_check_name(const char *name, struct cox_error *err)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-@", name[length])))
        length++;
    if (length && !name[length] && length <= COX_MAX_HOST_NAME_BYTES)
        return 0;
    cox_fail(err, EINVAL, "'%.100s' cannot be the name of a host", name);
    return cox_error_hint(err,
                          "a name has up to %d letters, digits and . _ - @, and starts with a "
                          "letter or digit; for any other, use an alias in your ssh configuration",
                          COX_MAX_HOST_NAME_BYTES);
}

struct cox_host *cox_host_create(struct cox_pool *pool, struct cox_host_record *record,
                                 const char *key)
{
    struct cox_server *server = pool->server;
    struct cox_host *host = cox_alloc(1, sizeof(*host));
    host->server = server;
    host->pool = pool;
    host->record = *record;
    host->index = index_of(record->name);
    host->draining = json_object_get(record->notes, "drain") != NULL;
    host->down = true;
    host->load = -1;
    host->mem_available_bytes = -1;
    cox_host_set_key(host, key);
    cox_host_expect(host);
    cox_host_apply_settings(host);
    cox_quarantine_restore(host);
    cox_map_put(&server->hosts_by_name, host->index, host);
    TAILQ_INSERT_TAIL(&server->hosts, host, link);
    TAILQ_INSERT_TAIL(&pool->hosts, host, pool_link);
    return host;
}

void cox_host_destroy(struct cox_host *host)
{
    struct cox_server *server = host->server;
    cox_monitor_host_removed(host);
    cox_dispatch_forget_host(host);
    TAILQ_REMOVE(&server->hosts, host, link);
    TAILQ_REMOVE(&host->pool->hosts, host, pool_link);
    cox_map_remove(&server->hosts_by_name, host->index);
    if (server->blame)
        cox_blame_forgive(server->blame, host->index);
    cox_timer_destroy(host->quarantine);
    cox_host_set_key(host, NULL);
    cox_timer_destroy(host->silence);
    cox_map_free(&host->remotes);
    cox_host_record_free(&host->record);
    json_decref(host->strays);
    json_decref(host->watchers);
    json_decref(host->labels);
    json_decref(host->facts);
    json_decref(host->uncleared);
    free(host->failure);
    free(host->failure_hint);
    free(host->last_failure);
    free(host->owner);
    free(host->trouble);
    free(host);
}

struct cox_host *cox_host_named(struct cox_server *server, const char *name)
{
    struct cox_host *host = cox_host_find(server, name);
    if (host)
        return host;
    struct cox_host_record record = cox_host_record_make(name, server->local->name);
    cox_store_load_host(server->store, &record);
    host = cox_host_create(server->local, &record, NULL);
    host->abandoned = true;
    return host;
}

void cox_host_save(struct cox_host *host)
{
    cox_dispatch_note_host(host);
    /* The local agent's key is in its own directory, and goes with it. */
    cox_store_save_host(host->server->store, &host->record,
                        host->pool == host->server->local ? NULL : host->key);
}

void cox_host_changed(struct cox_host *host)
{
    cox_host_save(host);
    cox_monitor_host_changed(host);
    cox_store_commit_now(host->server->store);
    cox_watches_wake_all(host->server);
}

void cox_hosts_count_event(struct cox_server *server)
{
    if (++server->host_event_count % TRIM_EVERY_EVENTS == 0)
        cox_store_trim_host_events(server->store);
}

void cox_host_event(struct cox_host *host, const char *fmt, ...)
{
    int64_t now_ms = cox_monotonic_ms();
    if (now_ms - host->events_since_ms > EVENT_PERIOD_MS) {
        host->events_since_ms = now_ms;
        host->event_count = 0;
    }
    if (++host->event_count > MAX_EVENTS_IN_PERIOD)
        return;
    cox_hosts_count_event(host->server);
    char text[1024];
    va_list values;
    va_start(values, fmt);
    vsnprintf(text, sizeof(text), fmt, values);
    va_end(values);
    cox_store_add_event(
        host->server->store,
        &(struct cox_event){
            .kind = "host", .task = -1, .state = -1, .host = host->record.name, .text = text});
}

static void send_welcome(struct cox_host *host)
{
    json_t *welcome = json_pack("{s:i}", "version", COX_PROTOCOL_VERSION);
    cox_json_set_int(welcome, "cpus", host->total.cpus);
    cox_json_set_int(welcome, "mem_bytes", host->total.mem_bytes);
    cox_json_set_int(welcome, "gpus", host->total.gpus);
    cox_json_set_str(welcome, "host", host->record.name);
    json_object_set(welcome, "when_idle", json_object_get(host->pool->settings, "when_idle"));
    if (host->pool == host->server->local)
        cox_json_set_bool(welcome, "needed", host->server->needed_afar);
    cox_conn_send_json(host->conn, COX_MSG_WELCOME, 0, welcome);
}

void cox_hosts_tell_if_needed(struct cox_server *server)
{
    bool needed = server->jobs.count && TAILQ_NEXT(server->local, link);
    if (needed == server->needed_afar)
        return;
    server->needed_afar = needed;
    struct cox_host *own = TAILQ_FIRST(&server->local->hosts);
    if (own && own->conn && !own->dismissed)
        send_welcome(own);
}

/* The pool's count or else the host's own, but no more than a volunteer's owner offers. */
static int64_t handed_out(const struct cox_host *host, const char *key, int64_t own)
{
    int64_t count = cox_json_int(host->pool->settings, key, own);
    int64_t offer = cox_json_int(json_object_get(host->facts, "offer"), key, -1);
    return offer < 0 ? count : COX_MIN(count, offer);
}

void cox_host_apply_settings(struct cox_host *host)
{
    json_t *settings = host->pool->settings;
    const struct cox_resources *own = &host->record.detected;
    int64_t slots = cox_json_int(host->record.notes, "cpus", own->cpus); /* from a host file */
    host->total = (struct cox_resources){handed_out(host, "cpus", slots),
                                         handed_out(host, "mem_bytes", own->mem_bytes),
                                         handed_out(host, "gpus", own->gpus)};
    json_decref(host->labels);
    host->labels = json_object();
    json_object_update(host->labels, json_object_get(settings, "labels"));
    json_object_update(host->labels, json_object_get(host->record.notes, "labels"));
    cox_dispatch_note_host(host);
    if (host->conn)
        send_welcome(host);
}

bool cox_host_is_present(const struct cox_host *host)
{
    return host->conn && !host->promised && !host->departed;
}

bool cox_host_takes_work(const struct cox_host *host)
{
    return cox_host_is_present(host) && !host->removing && !host->dismissed && !host->draining &&
           !host->quarantine && !host->owner && !host->retiring;
}

bool cox_host_outlasts(const struct cox_host *host, const struct cox_spec *spec)
{
    return !host->end_us || cox_spec_fits_in(spec, (host->end_us - cox_wall_us()) / 1000);
}

const char *cox_host_state_name(const struct cox_host *host)
{
    bool draining = host->draining || host->quarantine || host->removing;
    return host->down || host->promised || host->departed ? "down" : draining ? "draining" : "up";
}

static void explain_absence(const struct cox_host *host, struct cox_buf *reason,
                            struct cox_buf *hint)
{
    if (host->abandoned)
        cox_buf_add_str(reason, "this home was last served from there");
    else if (host->failure || host->stage)
        cox_buf_add_str(reason, host->failure ? host->failure : host->stage);
    else if (host->down)
        cox_buf_add_str(reason, host->seen_us ? "its agent does not answer"
                                              : "its agent has not connected yet");
    else
        cox_buf_add_str(reason, "reconnecting");
    if (host->failure_hint)
        cox_buf_add_str(hint, host->failure_hint);
}

static void explain_pause(const struct cox_host *host, struct cox_buf *reason, struct cox_buf *hint)
{
    const json_t *notes = host->record.notes;
    char *why = host->draining ? cox_json_dup(notes, "drain")
                               : cox_json_dup(json_object_get(notes, "quarantine"), "reason");
    int64_t left_ms = COX_MAX(cox_quarantine_end_us(host) - cox_wall_us(), 0) / 1000;
    if (host->draining)
        cox_buf_add_str(reason, "drained by hand");
    else
        cox_buf_addf(reason, "quarantined for another %s", cox_duration_label(left_ms).text);
    if (why && *why)
        cox_buf_addf(reason, ": %s", why);
    cox_buf_addf(hint, "`cox hosts resume %s` lets it take work again", host->record.name);
    free(why);
}

void cox_host_explain(const struct cox_host *host, struct cox_buf *reason, struct cox_buf *hint)
{
    if (host->removing)
        cox_buf_add_str(reason, "being removed");
    else if (!host->conn && host->pool->cut_off)
        cox_buf_add_str(reason, "its relay is out of reach");
    else if (host->departed)
        cox_buf_add_str(reason, "its pilot has ended, and its results are being fetched");
    else if (host->promised && !host->trouble)
        cox_buf_add_str(reason, "its pilot has not started yet");
    else if (!host->conn)
        explain_absence(host, reason, hint);
    else if (host->draining || host->quarantine)
        explain_pause(host, reason, hint);
    else if (host->owner || host->trouble)
        cox_buf_add_str(reason, host->trouble ? host->trouble : host->owner);
}

const char *cox_host_label(const struct cox_host *host, const char *name)
{
    return cox_json_word(host->labels, name);
}

void cox_host_set_absence(struct cox_host *host, const char *stage, const struct cox_error *why)
{
    host->stage = stage;
    if (why) {
        if (!cox_streq(host->failure, why->message))
            cox_host_event(host, "cannot be reached: %s", why->message);
        cox_str_replace(&host->failure, why->message);
        cox_str_replace(&host->failure_hint, why->hint[0] ? why->hint : NULL);
        host->failed_ms = cox_monotonic_ms();
        host->down = !host->conn;
        cox_removals_continue(host->server);
        cox_server_continue_stopping(host->server);
    }
    cox_watches_wake(host->server, 0);
}

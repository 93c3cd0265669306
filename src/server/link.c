/* The links to agents: proving a key, heartbeats, silence, and where each frame goes. */
#include "server/host.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"
#include "link/sample.h"
#include "link/ticket.h"
#include "sched/slots.h"
#include "server/absence.h"
#include "server/context/booth.h"
#include "server/dispatch.h"
#include "server/fanout.h"
#include "server/monitor.h"
#include "server/peers.h"
#include "server/pool.h"
#include "server/remote.h"
#include "server/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DOWN_AFTER_MS = 25000,
    GREETING_TIMEOUT_MS = 30000,
    MAX_UNREAD_BYTES = 256 << 20,
    MAX_REMARK_BYTES = 1000,
    MAX_FACTS_BYTES = 32 << 10
};

#define MAX_HOST_MEMORY_BYTES (INT64_C(1) << 46) /* so that the sum over all hosts fits */

/* A connection, which has a host once it has proved that host's key. */
struct cox_link {
    struct cox_server *server;
    struct cox_conn *conn;
    struct cox_host *host;
    struct cox_timer *deadline;
    LIST_ENTRY(cox_link) link;
};

void cox_host_send(struct cox_host *host, uint32_t type, int64_t id, const void *data, size_t size)
{
    if (host->conn)
        cox_conn_send(host->conn, type, id, data, size);
}

static void close_link(struct cox_link *link)
{
    if (link->host) {
        link->host->conn = NULL;
        link->host->own_link = NULL;
        link->host->agent_pid = 0;
        cox_str_replace(&link->host->owner, NULL);
        cox_dispatch_note_host(link->host);
        cox_remote_host_gone(link->host);
        cox_operations_on_link(link->host);
        cox_runs_host_away(link->host);
        cox_monitor_host_changed(link->host);
    }
    LIST_REMOVE(link, link);
    cox_conn_destroy(link->conn);
    cox_timer_destroy(link->deadline);
    free(link);
}

void cox_host_disconnect(struct cox_host *host)
{
    if (host->own_link)
        close_link(host->own_link);
}

static void note_away(struct cox_host *host)
{
    if (host->pool->kind->host_away)
        host->pool->kind->host_away(host);
    cox_removals_continue(host->server);
    cox_server_continue_stopping(host->server);
}

static void on_silence(void *arg)
{
    struct cox_host *host = arg;
    if (!host->down) {
        host->down = true;
        cox_host_event(host, "down: its agent does not answer");
        cox_monitor_host_changed(host);
        cox_relay_host_down(host);
        cox_host_disconnect(host);
        note_away(host); /* with no link, its death would go unseen */
        cox_watches_wake_all(host->server);
    }
}

void cox_host_expect(struct cox_host *host)
{
    if (!host->silence)
        host->silence = cox_timer_create(host->server->base, on_silence, host);
    host->silent_since_ms = cox_monotonic_ms();
    cox_timer_set(host->silence, DOWN_AFTER_MS);
}

static void heard_from(struct cox_host *host)
{
    host->seen_us = cox_wall_us();
    cox_host_expect(host);
}

void cox_host_end_strays(struct cox_host *host)
{
    for (size_t i = 0; i < json_array_size(host->strays); i++) {
        /* One with no row at all is from before a damaged database, and may as well finish. */
        struct cox_run_record run;
        if (cox_store_load_run(host->server->store,
                               json_integer_value(json_array_get(host->strays, i)), &run) &&
            cox_streq(run.host, host->record.name))
            cox_host_send(host, COX_MSG_CANCEL, run.id, run.result.reason,
                          strlen(run.result.reason));
    }
    json_decref(host->strays);
    host->strays = NULL;
}

static void take_stock(struct cox_host *host, const json_t *ids, bool remembers)
{
    struct cox_map held = {0};
    json_decref(host->strays);
    host->strays = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_t *id = json_array_get(ids, i);
        const struct cox_run *run = cox_map_get(&host->server->runs, json_integer_value(id));
        if (run && run->grant)
            cox_map_put(&held, json_integer_value(id), id);
        else
            json_array_append(host->strays, id);
    }
    cox_runs_reconcile(host, &held, remembers);
    cox_map_free(&held);
}

static int64_t count_within(const json_t *hello, const char *key, int64_t lowest, int64_t highest)
{
    int64_t count = cox_json_int(hello, key, lowest);
    return COX_MIN(COX_MAX(count, lowest), highest);
}

static void take_facts(struct cox_host *host, const json_t *hello)
{
    const char *instance = cox_json_word(hello, "instance");
    host->agent_pid = cox_json_int(hello, "pid", 0);
    cox_str_replace(&host->record.instance, instance ? instance : "");
    host->record.detected =
        (struct cox_resources){count_within(hello, "cpus", 1, COX_MAX_HOST_CPUS),
                               count_within(hello, "mem_bytes", 0, MAX_HOST_MEMORY_BYTES),
                               count_within(hello, "gpus", 0, COX_MAX_HOST_GPUS)};
    json_decref(host->facts);
    host->facts = json_copy((json_t *)hello);
    json_object_del(host->facts, "key");
    json_object_del(host->facts, "runs");
    json_object_del(host->record.notes, "cleared");
    cox_host_save(host);
}

static void welcome(struct cox_link *link, struct cox_host *host, const json_t *hello)
{
    struct cox_server *server = link->server;
    bool remembers = cox_streq(cox_json_word(hello, "instance"), host->record.instance);
    cox_host_disconnect(host);
    link->host = host;
    host->own_link = link;
    host->conn = link->conn;
    cox_conn_trust(link->conn);
    cox_timer_stop(link->deadline);
    take_facts(host, hello);
    cox_host_apply_settings(host);
    host->down = host->dismissed = false;
    host->stage = NULL;
    cox_str_replace(&host->failure, NULL);
    cox_str_replace(&host->failure_hint, NULL);
    cox_host_event(host, "up");
    heard_from(host);
    take_stock(host, json_object_get(hello, "runs"), remembers);
    cox_operations_on_link(host);
    cox_monitor_host_up(host);
    if (host->pool->kind->host_up)
        host->pool->kind->host_up(host);
    if (host->removing)
        cox_host_dismiss(host);
    cox_store_commit_now(server->store);
    cox_watches_wake_all(server);
}

/* All but its list of runs is kept, for each of many hosts. */
static bool is_modest(const json_t *hello)
{
    json_t *facts = json_copy((json_t *)hello);
    json_object_del(facts, "runs");
    size_t size = json_dumpb(facts, NULL, 0, JSON_COMPACT);
    json_decref(facts);
    return size <= MAX_FACTS_BYTES;
}

static void on_hello(struct cox_link *link, const struct cox_frame *frame)
{
    json_t *hello = frame->type == COX_MSG_HELLO ? cox_frame_json(frame) : NULL;
    struct cox_host *host = cox_host_by_key(link->server, cox_json_word(hello, "key"));
    if (host && !is_modest(hello)) {
        cox_log("refused a link from %s, whose greeting is too long", host->record.name);
        close_link(link);
    } else if (host && cox_json_int(hello, "version", 0) >= 1) {
        welcome(link, host, hello);
    } else {
        cox_log("refused a link that proved no host's key");
        close_link(link);
    }
    json_decref(hello);
}

/* Keep what a heartbeat says under `key`. Returns whether it has come or gone. */
static bool take_remark(const json_t *beat, const char *key, char **remark)
{
    bool had = *remark != NULL;
    free(*remark);
    *remark = cox_json_dup(beat, key);
    if (*remark && strlen(*remark) > MAX_REMARK_BYTES) {
        char *whole = *remark;
        *remark = cox_memdup(whole, MAX_REMARK_BYTES);
        free(whole);
    }
    return had != (*remark != NULL);
}

static void on_heartbeat(struct cox_host *host, const struct cox_frame *frame)
{
    json_t *beat = cox_frame_json(frame);
    host->load = cox_json_real(beat, "load", -1);
    host->mem_available_bytes = cox_json_int(beat, "mem_available_bytes", -1);
    if (take_remark(beat, "trouble", &host->trouble)) {
        cox_host_event(host, "%s", host->trouble ? host->trouble : "can start tasks again");
        cox_host_changed(host);
    }
    if (take_remark(beat, "owner", &host->owner)) {
        cox_host_event(host, "%s", host->owner ? host->owner : "idle again");
        cox_host_changed(host);
    }
    json_decref(beat);
    heard_from(host);
}

static void on_notice(struct cox_host *host)
{
    host->dismissed = true;
    cox_host_changed(host);
}

static void on_report(struct cox_host *host, const struct cox_frame *frame)
{
    host->worked_ms = cox_monotonic_ms();
    cox_runs_on_report(host, frame);
}

static void on_closed(void *arg);

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_link *link = arg;
    if (!link->host)
        on_hello(link, frame);
    else if (!link->host->pool->kind->trusted && cox_conn_unsent(link->conn) > MAX_UNREAD_BYTES)
        on_closed(link); /* it asks for more than it reads */
    else if (frame->type == COX_MSG_HEARTBEAT)
        on_heartbeat(link->host, frame);
    else if (frame->type == COX_MSG_NOTICE && link->host->pool->kind->engine)
        on_notice(link->host);
    else if (frame->type >= COX_MSG_STARTED && frame->type <= COX_MSG_RETURNED)
        on_report(link->host, frame);
    else if (frame->type >= COX_MSG_DIAL && frame->type <= COX_MSG_LAST_OF_PEERS)
        cox_relay_on_frame(link->host, frame);
    else if (cox_is_ask_message(frame->type))
        cox_booths_on_frame(link->host, frame);
    else if (cox_is_fanout_message(frame->type))
        cox_operations_on_frame(link->host, frame);
    else if (cox_is_monitor_message(frame->type))
        cox_monitor_on_frame(link->host, frame);
    else
        cox_remote_on_frame(link->host, frame);
}

static void on_closed(void *arg)
{
    struct cox_link *link = arg;
    struct cox_host *host = link->host;
    close_link(link);
    if (!host)
        return;
    if (host->dismissed)
        cox_host_set_cleared(host);
    note_away(host);
}

void cox_link_accept(struct cox_server *server, int fd)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = on_closed};
    struct cox_link *link = cox_alloc(1, sizeof(*link));
    link->server = server;
    link->conn = cox_conn_create(server->base, fd, &ops, link);
    link->deadline = cox_timer_create(server->base, on_closed, link);
    cox_timer_set(link->deadline, GREETING_TIMEOUT_MS);
    LIST_INSERT_HEAD(&server->links, link, link);
}

void cox_links_close(struct cox_server *server)
{
    struct cox_link *next = LIST_FIRST(&server->links);
    for (struct cox_link *link; (link = next);) {
        next = LIST_NEXT(link, link);
        close_link(link);
    }
}

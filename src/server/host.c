#include "server/host.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/local.h"
#include "server/remote.h"
#include "server/run.h"
#include "server/watch.h"
#include "store/events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DOWN_AFTER_MS = 25000,
    GREETING_TIMEOUT_MS = 30000,
    LOST_AFTER_WITH_RETRIES_MS = 2 * 60 * 1000,
    LOST_AFTER_MS = 24 * 60 * 60 * 1000
};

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

static void host_event(struct cox_host *host, const char *text)
{
    cox_store_add_event(
        host->server->store,
        &(struct cox_event){
            .kind = "host", .task = -1, .state = -1, .host = host->record.name, .text = text});
}

static void close_link(struct cox_link *link)
{
    if (link->host) {
        link->host->conn = NULL;
        link->host->agent_pid = 0;
        cox_remote_host_gone(link->host);
    }
    LIST_REMOVE(link, link);
    cox_conn_destroy(link->conn);
    cox_timer_destroy(link->deadline);
    free(link);
}

static void disconnect(struct cox_host *host)
{
    struct cox_link *link = LIST_FIRST(&host->server->links);
    while (link && link->host != host)
        link = LIST_NEXT(link, link);
    if (link)
        close_link(link);
}

static void lose_overdue_runs(struct cox_host *host)
{
    int64_t silent_ms = cox_monotonic_ms() - host->silent_since_ms;
    char reason[160];
    snprintf(reason, sizeof(reason), "its host %s was silent for %s", host->record.name,
             cox_duration_label(silent_ms).text);
    struct cox_grant *next = LIST_FIRST(&host->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        struct cox_job *job = grant->job;
        if (silent_ms < (job->spec->retries ? LOST_AFTER_WITH_RETRIES_MS : LOST_AFTER_MS))
            continue;
        struct cox_run *run = NULL;
        TAILQ_FOREACH (run, &job->runs, job_link) {
            if (run->grant && run->host == host)
                cox_run_lose(run, reason);
        }
    }
}

static void on_silence(void *arg)
{
    struct cox_host *host = arg;
    if (!host->down) {
        host->down = true;
        host_event(host, "down: its agent does not answer");
        disconnect(host);
        cox_local_supervise(host->server->local); /* with no link, its death would go unseen */
        cox_watches_wake_all(host->server);
    }
    lose_overdue_runs(host);
    cox_timer_set(host->silence, DOWN_AFTER_MS);
}

static void heard_from(struct cox_host *host)
{
    host->seen_us = cox_wall_us();
    host->silent_since_ms = cox_monotonic_ms();
    cox_timer_set(host->silence, DOWN_AFTER_MS);
}

void cox_host_set_limits(struct cox_host *host, struct cox_resources limits)
{
    const struct cox_resources *own = &host->record.detected;
    host->limits = limits;
    host->total = (struct cox_resources){limits.cpus < 0 ? own->cpus : limits.cpus,
                                         limits.mem_bytes < 0 ? own->mem_bytes : limits.mem_bytes,
                                         limits.gpus < 0 ? own->gpus : limits.gpus};
    if (host->conn)
        cox_conn_send_json(host->conn, COX_MSG_WELCOME, 0,
                           json_pack("{s:i, s:I, s:I, s:I}", "version", COX_PROTOCOL_VERSION,
                                     "cpus", (json_int_t)host->total.cpus, "mem_bytes",
                                     (json_int_t)host->total.mem_bytes, "gpus",
                                     (json_int_t)host->total.gpus));
}

struct cox_host *cox_host_named(struct cox_server *server, const char *name)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (cox_streq(host->record.name, name))
            return host;
    }
    host = cox_alloc(1, sizeof(*host));
    host->server = server;
    host->record = (struct cox_host_record){
        .name = cox_strdup(name), .pool = cox_strdup("local"), .instance = cox_strdup("")};
    cox_store_load_host(server->store, &host->record);
    host->abandoned = host->down = true;
    host->load = -1;
    host->mem_available_bytes = -1;
    host->silence = cox_timer_create(server->base, on_silence, host);
    heard_from(host);
    host->seen_us = 0;
    cox_host_set_limits(host, (struct cox_resources){-1, -1, -1});
    TAILQ_INSERT_TAIL(&server->hosts, host, link);
    return host;
}

void cox_hosts_destroy(struct cox_server *server)
{
    struct cox_host *next = TAILQ_FIRST(&server->hosts);
    for (struct cox_host *host; (host = next);) {
        next = TAILQ_NEXT(host, link);
        cox_timer_destroy(host->silence);
        cox_map_free(&host->remotes);
        json_decref(host->strays);
        free(host->record.name);
        free(host->record.pool);
        free(host->record.instance);
        free(host->trouble);
        free(host);
    }
    TAILQ_INIT(&server->hosts);
}

void cox_host_end_strays(struct cox_host *host)
{
    for (size_t i = 0; i < json_array_size(host->strays); i++) {
        /* One with no row at all is from before a damaged database, and may as well finish. */
        struct cox_run_record run;
        if (cox_store_load_run(host->server->store,
                               json_integer_value(json_array_get(host->strays, i)), &run))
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

static struct cox_host *identify(struct cox_server *server, const json_t *hello)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (cox_key_equal(host->key, cox_json_word(hello, "key")))
            return host;
    }
    return NULL;
}

static void welcome(struct cox_link *link, struct cox_host *host, const json_t *hello)
{
    struct cox_server *server = link->server;
    const char *instance = cox_json_word(hello, "instance");
    bool remembers = cox_streq(instance, host->record.instance);
    disconnect(host);
    link->host = host;
    host->conn = link->conn;
    cox_conn_trust(link->conn);
    cox_timer_stop(link->deadline);
    host->agent_pid = cox_json_int(hello, "pid", 0);
    cox_str_replace(&host->record.instance, instance ? instance : "");
    host->record.detected =
        (struct cox_resources){cox_json_int(hello, "cpus", 1), cox_json_int(hello, "mem_bytes", 0),
                               cox_json_int(hello, "gpus", 0)};
    cox_store_save_host(server->store, &host->record);
    cox_host_set_limits(host, host->limits);
    host->down = false;
    host_event(host, "up");
    heard_from(host);
    take_stock(host, json_object_get(hello, "runs"), remembers);
    cox_store_commit_now(server->store);
    cox_watches_wake_all(server);
    cox_server_ready(server);
}

static void on_hello(struct cox_link *link, const struct cox_frame *frame)
{
    json_t *hello = frame->type == COX_MSG_HELLO ? cox_frame_json(frame) : NULL;
    struct cox_host *host = identify(link->server, hello);
    if (host && cox_json_int(hello, "version", 0) >= 1) {
        welcome(link, host, hello);
    } else {
        cox_log("refused a link that proved no host's key");
        close_link(link);
    }
    json_decref(hello);
}

static void on_heartbeat(struct cox_host *host, const struct cox_frame *frame)
{
    json_t *beat = cox_frame_json(frame);
    host->load = cox_json_real(beat, "load", -1);
    host->mem_available_bytes = cox_json_int(beat, "mem_available_bytes", -1);
    char *trouble = cox_json_dup(beat, "trouble");
    if (trouble && !host->trouble) {
        host_event(host, trouble);
        cox_watches_wake_all(host->server);
    }
    free(host->trouble);
    host->trouble = trouble;
    json_decref(beat);
    heard_from(host);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_link *link = arg;
    if (!link->host)
        on_hello(link, frame);
    else if (frame->type == COX_MSG_HEARTBEAT)
        on_heartbeat(link->host, frame);
    else if (frame->type >= COX_MSG_STARTED && frame->type <= COX_MSG_RETURNED)
        cox_runs_on_report(link->host, frame);
    else
        cox_remote_on_frame(link->host, frame);
}

static void on_closed(void *arg)
{
    struct cox_link *link = arg;
    struct cox_server *server = link->server;
    bool had_host = link->host != NULL;
    close_link(link);
    if (had_host) {
        cox_local_supervise(server->local);
        cox_server_continue_stopping(server);
    }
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

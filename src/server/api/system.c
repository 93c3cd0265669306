/* Routes about the server itself. */
#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/units.h"
#include "server/api/listen.h"
#include "server/api/view.h"
#include "server/gc.h"
#include "server/local.h"
#include "server/portal/users.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

void cox_get_health(struct cox_exchange *exchange)
{
    const struct cox_server *server = exchange->server;
    bool portal = cox_users_exist(server) || cox_user_get(server, COX_OWNER_ID)->record.password;
    cox_reply_json(exchange, json_pack("{s:b, s:b}", "ok", true, "portal", portal));
}

static json_t *count_jobs(const struct cox_server *server)
{
    json_int_t queued = 0;
    json_int_t running = 0;
    size_t cursor = 0;
    for (const struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        if (job->spec->depth)
            continue;
        queued += job->record.state < COX_STARTING;
        running += job->record.state == COX_STARTING || job->record.state == COX_RUNNING;
    }
    return json_pack("{s:I, s:I}", "queued", queued, "running", running);
}

void cox_get_server(struct cox_exchange *exchange)
{
    const struct cox_server *server = exchange->server;
    const struct cox_host *host = cox_local_host(server->local);
    const struct cox_error *trouble = cox_store_trouble(server->store);
    json_t *problems = cox_json_strv(&server->problems);
    if (trouble)
        json_array_append_new(problems, cox_json_str(trouble->message));
    if (host->trouble)
        json_array_append_new(problems, cox_json_str(host->trouble));
    json_t *view = json_pack("{s:i, s:s}", "pid", (int)getpid(), "version", COX_VERSION);
    cox_json_set_str(view, "host", host->record.name);
    cox_json_set_str(view, "home", server->home.dir);
    cox_json_set_str(view, "user_home", getenv("HOME") ? getenv("HOME") : "/");
    cox_json_set_str(view, "socket", server->home.api_socket);
    cox_listen_describe(server, view, problems);
    cox_view_set_seconds(view, "started_at", server->started_us);
    json_object_set_new(view, "jobs", count_jobs(server));
    json_object_set_new(view, "problems", problems);
    cox_reply_json(exchange, view);
}

void cox_post_stop(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    bool all = cox_json_bool(exchange->json, "all");
    cox_server_stop(server, all);
    if (all && !server->ended) {
        cox_exchange_watch(exchange, 0);
        return;
    }
    json_t *uncleared = json_array();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (all && !host->abandoned && cox_host_was_used(host))
            json_array_append_new(uncleared, cox_json_str(host->record.name));
    }
    cox_reply_json(exchange, json_pack("{s:i, s:o}", "pid", (int)getpid(), "uncleared", uncleared));
}

struct collection {
    struct cox_gc_sweep sweep;
    bool swept;
};

static int plan_collection(const json_t *body, struct cox_gc_sweep *sweep, struct cox_error *err)
{
    const char *older_than = cox_json_word(body, "older_than");
    int64_t keep = cox_json_int(body, "keep", -1);
    int64_t age_ms = 0;
    if (!older_than && keep < 0)
        return cox_fail(err, EINVAL, "say which jobs to remove, with 'older_than' or 'keep'");
    if (older_than && cox_duration_parse(older_than, &age_ms, err) < 0)
        return -1;
    *sweep = (struct cox_gc_sweep){.ended_before_us = cox_wall_us() - age_ms * 1000,
                                   .keep = keep < 0 ? 0 : keep,
                                   .dry_run = cox_json_bool(body, "dry_run"),
                                   .before = INT64_MAX};
    return 0;
}

void cox_post_gc(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    struct collection *collection = exchange->state;
    struct cox_error err;
    if (!collection) {
        collection = cox_exchange_keep(exchange, sizeof(*collection), NULL);
        if (plan_collection(exchange->json, &collection->sweep, &err) < 0) {
            cox_reply_error(exchange, &err);
            return;
        }
    }
    if (!collection->swept) {
        collection->swept = !cox_gc_step(server, &collection->sweep);
        cox_exchange_commit(exchange);
    } else if (cox_gc_busy(server->collector)) {
        cox_exchange_watch(exchange, 0);
    } else {
        cox_reply_when_stored(exchange,
                              json_pack("{s:I}", "removed", (json_int_t)collection->sweep.removed));
    }
}

void cox_post_ticket(struct cox_exchange *exchange)
{
    char key[COX_KEY_SIZE];
    struct cox_error err;
    if (cox_access_issue_ticket(exchange, cox_json_word(exchange->json, "path"), key, &err) < 0)
        cox_reply_error(exchange, &err);
    else
        cox_reply_json(exchange, json_pack("{s:s}", "ticket", key));
}

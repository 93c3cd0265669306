/* A host that is being removed is told to clear up, and is freed once its link has closed and the
 * results of its runs are stored. Its record says so first, so that a new server carries on. */
#include "server/pool.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/absence.h"
#include "server/dispatch.h"
#include "server/watch.h"

#include <stdlib.h>

enum { CLEARING_WAIT_MS = 20000, CALLING_IN_MS = 5000, LOOK_AGAIN_MS = 1000 };

void cox_host_dismiss(struct cox_host *host)
{
    if (!host->conn || host->dismissed)
        return;
    host->dismissed = true;
    cox_dispatch_note_host(host);
    cox_conn_send_json(host->conn, COX_MSG_QUIT, 0,
                       json_pack("{s:b, s:b}", "clear", true, "removed", host->removing));
}

bool cox_host_was_used(const struct cox_host *host)
{
    return host->record.detected.cpus > 0 && !cox_json_bool(host->record.notes, "cleared");
}

void cox_host_set_cleared(struct cox_host *host)
{
    cox_json_set_bool(host->record.notes, "cleared", true);
    cox_host_save(host);
    host->server->cleared_ms = cox_monotonic_ms();
}

bool cox_host_within_reach(const struct cox_host *host)
{
    if (host->conn || host->dismissed || host->failure || host->abandoned)
        return host->conn != NULL;
    /* An agent that dials by itself needs a moment to find a new server. */
    bool expected = !host->seen_us && cox_host_was_used(host) &&
                    cox_monotonic_ms() - host->silent_since_ms < CALLING_IN_MS;
    return host->stage || !host->down || expected;
}

static void lose_runs(struct cox_host *host)
{
    char *reason = cox_strdupf("its host %s was removed", host->record.name);
    cox_runs_lose_all(host, reason);
    free(reason);
}

void cox_pool_seek_lost_hosts(struct cox_pool *pool)
{
    const struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    while (host && (cox_host_within_reach(host) || !cox_host_was_used(host)))
        host = TAILQ_NEXT(host, pool_link);
    if (host && pool != pool->server->local)
        pool->kind->start(pool);
}

static void forget(struct cox_host *host)
{
    if (host->pool->kind->host_removed)
        host->pool->kind->host_removed(host);
    bool left_behind = cox_host_was_used(host);
    if (left_behind)
        json_array_append_new(host->uncleared, cox_json_str(host->record.name));
    cox_host_event(host, "removed%s", left_behind ? " while it was out of reach" : "");
    cox_store_remove_host(host->server->store, host->record.name);
    cox_host_destroy(host);
}

/* Returns whether any host is left to wait for. */
static bool forget_hosts(struct cox_server *server)
{
    struct cox_map in_use = {0};
    size_t cursor = 0;
    for (const struct cox_run *run; (run = cox_map_next(&server->runs, &cursor));) {
        if (run->host->removing)
            cox_map_put(&in_use, (intptr_t)run->host, run->host);
    }
    bool waiting = false;
    struct cox_host *next = TAILQ_FIRST(&server->hosts);
    for (struct cox_host *host; (host = next);) {
        next = TAILQ_NEXT(host, link);
        if (!host->removing)
            continue;
        /* While others still leave, it may only be waiting for its turn to be reached. */
        if (cox_monotonic_ms() - COX_MAX(host->removing_since_ms, server->cleared_ms) >=
            CLEARING_WAIT_MS) {
            host->dismissed = true;
            cox_host_disconnect(host);
        }
        if (cox_host_within_reach(host) || cox_map_get(&in_use, (intptr_t)host))
            waiting = true;
        else
            forget(host);
    }
    cox_map_free(&in_use);
    return waiting;
}

static void look(void *arg)
{
    struct cox_server *server = arg;
    if (forget_hosts(server))
        cox_timer_set(server->removals, LOOK_AGAIN_MS);
    struct cox_pool *next = TAILQ_FIRST(&server->pools);
    for (struct cox_pool *pool; (pool = next);) {
        next = TAILQ_NEXT(pool, link);
        if (!pool->removing)
            continue;
        if ((!pool->kind->wind_up || pool->kind->wind_up(pool)) && TAILQ_EMPTY(&pool->hosts))
            cox_pool_forget(pool);
        else
            cox_timer_ensure(server->removals, LOOK_AGAIN_MS);
    }
    cox_watches_wake_all(server);
}

void cox_removals_continue(struct cox_server *server)
{
    if (server->removals && cox_timer_is_set(server->removals))
        cox_timer_set(server->removals, 0);
}

static void begin_looking(struct cox_server *server)
{
    if (!server->removals)
        server->removals = cox_timer_create(server->base, look, server);
    cox_timer_set(server->removals, 0);
}

void cox_host_remove(struct cox_host *host)
{
    if (host->removing)
        return;
    host->removing = true;
    host->removing_since_ms = cox_monotonic_ms();
    cox_json_set_bool(host->record.notes, "removing", true);
    cox_host_save(host);
    lose_runs(host);
    cox_host_dismiss(host);
    begin_looking(host->server);
}

void cox_pool_remove(struct cox_pool *pool)
{
    pool->removing = true;
    cox_pool_save(pool);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link)
        cox_host_remove(host);
    begin_looking(pool->server);
}

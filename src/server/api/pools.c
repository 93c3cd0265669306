#include "server/api/handlers.h"

#include "base/clock.h"
#include "server/api/hosts.h"
#include "server/pool_settings.h"
#include "server/pools/batch/view.h"

#include <errno.h>

enum { PROGRESS_EVERY_MS = 100 };

static json_t *view_pool(const struct cox_pool *pool)
{
    int64_t count = 0;
    int64_t up = 0;
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        count += !host->abandoned;
        up += !host->down;
    }
    json_t *view = json_object();
    cox_json_set_str(view, "name", pool->name);
    cox_json_set_str(view, "kind", pool->kind->name);
    cox_json_set_int(view, "hosts", count);
    cox_json_set_int(view, "hosts_up", up);
    cox_pool_settings_view(pool, view);
    if (pool->kind->describe)
        pool->kind->describe(pool, view);
    return view;
}

void cox_get_pools(struct cox_exchange *exchange)
{
    json_t *views = json_array();
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &exchange->server->pools, link)
        json_array_append_new(views, view_pool(pool));
    cox_reply_json(exchange, views);
}

struct cox_pool *cox_exchange_pool(struct cox_exchange *exchange)
{
    const char *name = exchange->subject;
    struct cox_pool *pool = cox_pool_find(exchange->server, name);
    if (!pool) {
        struct cox_error err;
        cox_fail(&err, ENOENT, "there is no pool '%.100s'", name);
        cox_error_hint(&err, "`cox pool list` shows the ones that exist");
        cox_reply_error(exchange, &err);
    }
    return pool;
}

static void reply_configured(struct cox_exchange *exchange, const struct cox_pool *pool)
{
    json_t *view = view_pool(pool);
    json_object_set_new(view, "warnings", cox_json_strv(&pool->warnings));
    cox_reply_when_stored(exchange, view);
}

struct dry_run {
    struct cox_pool *pool;
    struct cox_exchange *exchange;
    bool surveying;
};

static void release_dry_run(void *state)
{
    const struct dry_run *dry_run = state;
    cox_pool_forget(dry_run->pool);
}

static void on_surveyed(void *state)
{
    struct dry_run *dry_run = state;
    dry_run->surveying = false;
    cox_exchange_again(dry_run->exchange);
}

static void imagine_pool(struct cox_exchange *exchange)
{
    struct dry_run *dry_run = exchange->state;
    if (!dry_run) {
        struct cox_error err;
        struct cox_pool *pool = cox_pool_imagine(exchange->server, exchange->json, &err);
        if (!pool) {
            cox_reply_error(exchange, &err);
            return;
        }
        dry_run = cox_exchange_keep(exchange, sizeof(*dry_run), release_dry_run);
        *dry_run = (struct dry_run){pool, exchange, cox_batch_survey(pool, on_surveyed, dry_run)};
    }
    if (dry_run->surveying)
        return;
    json_t *view = view_pool(dry_run->pool);
    json_object_set_new(view, "warnings", cox_json_strv(&dry_run->pool->warnings));
    json_object_set_new(view, "pilot", cox_batch_rehearse(dry_run->pool, NULL));
    cox_reply_json(exchange, view);
}

void cox_post_pool(struct cox_exchange *exchange)
{
    if (cox_json_bool(exchange->json, "dry_run")) {
        imagine_pool(exchange);
        return;
    }
    struct cox_error err;
    struct cox_pool *pool = cox_pool_create(exchange->server, exchange->json, &err);
    if (pool)
        reply_configured(exchange, pool);
    else
        cox_reply_error(exchange, &err);
}

void cox_patch_pool(struct cox_exchange *exchange)
{
    struct cox_error err;
    struct cox_pool *pool = cox_exchange_pool(exchange);
    if (pool && cox_json_bool(exchange->json, "dry_run"))
        cox_reply_failure(exchange, EINVAL, "only a new pool has a dry run");
    else if (pool && cox_pool_configure(pool, exchange->json, &err) < 0)
        cox_reply_error(exchange, &err);
    else if (pool)
        reply_configured(exchange, pool);
}

struct follower {
    json_t *told; /* the last line */
    int64_t told_ms;
};

static void release_follower(void *state)
{
    struct follower *follower = state;
    json_decref(follower->told);
}

/* A host is under way until it is up, or an attempt has failed since the pool last started. */
static json_t *view_progress(const struct cox_pool *pool)
{
    json_int_t count = 0;
    json_int_t up = 0;
    json_t *stages = json_object();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        count += !host->abandoned;
        up += host->conn != NULL;
        if (!host->conn && host->stage && (!host->failure || host->failed_ms < pool->started_ms))
            cox_json_set_int(stages, host->stage, cox_json_int(stages, host->stage, 0) + 1);
    }
    if (pool->stage)
        cox_json_set_int(stages, pool->stage, 1);
    return json_pack("{s:I, s:I, s:o}", "hosts", count, "hosts_up", up, "stages", stages);
}

void cox_get_pool_progress(struct cox_exchange *exchange)
{
    struct cox_pool *pool = cox_exchange_pool(exchange);
    if (!pool)
        return;
    struct follower *follower = exchange->state;
    if (!follower) {
        follower = cox_exchange_keep(exchange, sizeof(*follower), release_follower);
        cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
        cox_exchange_watch(exchange, 0);
    }
    json_t *progress = view_progress(pool);
    bool settled = !json_object_size(json_object_get(progress, "stages"));
    int64_t pause_ms = follower->told_ms + PROGRESS_EVERY_MS - cox_monotonic_ms();
    if (settled) {
        cox_reply_line(exchange, json_incref(progress));
        cox_request_finish(exchange->request);
    } else if (follower->told && pause_ms > 0) {
        cox_exchange_delay(exchange, pause_ms);
    } else if (!json_equal(progress, follower->told) && !cox_request_congested(exchange->request)) {
        cox_reply_line(exchange, json_incref(progress));
        json_decref(follower->told);
        *follower = (struct follower){json_incref(progress), cox_monotonic_ms()};
    }
    json_decref(progress);
}

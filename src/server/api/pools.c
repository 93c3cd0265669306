#include "server/api/handlers.h"

#include "server/pool_settings.h"

#include <errno.h>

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

static struct cox_pool *find_pool(struct cox_exchange *exchange, const char *name)
{
    struct cox_pool *pool = cox_pool_find(exchange->server, name);
    if (!pool) {
        struct cox_error err;
        cox_fail(&err, ENOENT, "there is no pool '%.100s'", name);
        cox_error_hint(&err, "`cox pool list` shows the ones that exist");
        cox_reply_error(exchange, &err);
    }
    return pool;
}

void cox_post_pool(struct cox_exchange *exchange)
{
    struct cox_error err;
    struct cox_pool *pool = cox_pool_create(exchange->server, exchange->json, &err);
    if (pool)
        cox_reply_when_stored(exchange, view_pool(pool));
    else
        cox_reply_error(exchange, &err);
}

void cox_patch_pool(struct cox_exchange *exchange)
{
    struct cox_error err;
    struct cox_pool *pool = find_pool(exchange, exchange->subject);
    if (pool && cox_pool_configure(pool, exchange->json, &err) < 0)
        cox_reply_error(exchange, &err);
    else if (pool)
        cox_reply_when_stored(exchange, view_pool(pool));
}

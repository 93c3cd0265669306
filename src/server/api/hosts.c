#include "server/api/handlers.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "sched/slots.h"
#include "server/api/view.h"
#include "server/local.h"

#include <errno.h>
#include <stdlib.h>

static json_t *view_host(const struct cox_host *host)
{
    const char *reason = host->trouble ? host->trouble : "";
    if (host->down)
        reason =
            host->abandoned ? "this home was last served from there" : "its agent does not answer";
    json_t *view = json_object();
    cox_json_set_str(view, "name", host->record.name);
    cox_json_set_str(view, "pool", host->record.pool);
    cox_json_set_str(view, "state", host->down ? "down" : "up");
    cox_json_set_str(view, "reason", reason);
    cox_json_set_int(view, "cpus", host->total.cpus);
    cox_json_set_int(view, "cpus_used", host->used.cpus);
    cox_json_set_int(view, "mem_bytes", host->total.mem_bytes);
    cox_json_set_int(view, "mem_used_bytes", host->used.mem_bytes);
    cox_view_set_count(view, "mem_available_bytes", host->mem_available_bytes);
    cox_json_set_int(view, "gpus", host->total.gpus);
    cox_json_set_int(view, "gpus_used", host->used.gpus);
    json_object_set_new(view, "load", host->load < 0 ? json_null() : json_real(host->load));
    json_t *jobs = json_array();
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link)
        json_array_insert_new(jobs, 0, json_integer(grant->job->record.id));
    json_object_set_new(view, "jobs", jobs);
    cox_view_set_count(view, "agent_pid", host->agent_pid);
    cox_view_set_seconds(view, "seen_at", host->seen_us);
    return view;
}

void cox_get_hosts(struct cox_exchange *exchange)
{
    json_t *views = json_array();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &exchange->server->hosts, link) {
        if (!host->abandoned || !LIST_EMPTY(&host->grants))
            json_array_append_new(views, view_host(host));
    }
    cox_reply_json(exchange, views);
}

static json_t *limit_or_null(int64_t limit)
{
    return limit < 0 ? json_null() : json_integer(limit);
}

static json_t *view_local_pool(const struct cox_server *server)
{
    struct cox_resources limits = cox_local_host(server->local)->limits;
    return json_pack("{s:s, s:s, s:i, s:o, s:o, s:o}", "name", "local", "kind", "local", "hosts", 1,
                     "cpus", limit_or_null(limits.cpus), "mem_bytes",
                     limit_or_null(limits.mem_bytes), "gpus", limit_or_null(limits.gpus));
}

void cox_get_pools(struct cox_exchange *exchange)
{
    cox_reply_json(exchange, json_pack("[o]", view_local_pool(exchange->server)));
}

/* A `highest` of 0 stands for a size. */
static int read_limit(const json_t *body, const char *key, int64_t lowest, int64_t highest,
                      int64_t *limit, struct cox_error *err)
{
    const json_t *value = json_object_get(body, key);
    if (!value || json_is_null(value))
        return 0;
    char *text = json_is_integer(value) ? cox_strdupf("%lld", (long long)json_integer_value(value))
                                        : cox_json_to_str(value);
    int result = 0;
    if (cox_streq(text, "auto"))
        *limit = -1;
    else if (!highest)
        result = cox_size_parse(text ? text : "", limit, err);
    else if (!cox_parse_int(text, lowest, highest, limit))
        result = cox_fail(err, EINVAL, "%s must be a whole number from %lld to %lld, or auto", key,
                          (long long)lowest, (long long)highest);
    free(text);
    return result;
}

void cox_patch_pool(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    struct cox_resources limits = cox_local_host(server->local)->limits;
    struct cox_error err;
    if (!cox_streq(exchange->subject, "local")) {
        cox_reply_failure(exchange, ENOENT, "there is no pool '%s'", exchange->subject);
    } else if (read_limit(exchange->json, "cpus", 1, COX_MAX_HOST_CPUS, &limits.cpus, &err) < 0 ||
               read_limit(exchange->json, "mem", 0, 0, &limits.mem_bytes, &err) < 0 ||
               read_limit(exchange->json, "gpus", 0, COX_MAX_HOST_GPUS, &limits.gpus, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else {
        cox_local_set_limits(server->local, limits);
        cox_watches_wake_all(server);
        cox_reply_when_stored(exchange, view_local_pool(server));
    }
}

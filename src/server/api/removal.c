/* Removing hosts and pools. The reply waits until they are gone. */
#include "server/api/handlers.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/hosts.h"
#include "server/control.h"
#include "server/grant.h"

#include <errno.h>
#include <stdlib.h>

enum { MAX_NAMED_JOBS = 8 };

struct removal {
    json_t *report; /* the reply */
    size_t gone;    /* how many of its `hosts`, from the first, have gone */
    bool whole_pool;
};

static void release(void *state)
{
    struct removal *removal = state;
    json_decref(removal->report);
}

static int compare_ids(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static bool belongs_to(const struct cox_job *job, const struct cox_pool *pool)
{
    return pool && cox_streq(job->spec->pools, pool->name) && job->record.state < COX_DONE;
}

/* Those with a task on one of the hosts, or that can run only in `pool`, which may be NULL. */
static json_t *affected_jobs(struct cox_server *server, const struct cox_selection *selection,
                             const struct cox_pool *pool)
{
    struct cox_map present = {0};
    for (size_t i = 0; i < selection->count; i++) {
        const struct cox_grant *grant = NULL;
        LIST_FOREACH (grant, &selection->hosts[i]->grants, host_link)
            cox_map_put(&present, grant->job->record.id, grant->job);
    }
    int64_t *ids = cox_alloc(server->jobs.count, sizeof(*ids));
    size_t count = 0;
    size_t cursor = 0;
    for (const struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        if (cox_map_get(&present, job->record.id) || belongs_to(job, pool))
            ids[count++] = cox_id_context(job->record.id);
    }
    qsort(ids, count, sizeof(*ids), compare_ids);
    json_t *jobs = json_array();
    for (size_t i = 0; i < count; i++) {
        if (!i || ids[i] != ids[i - 1])
            json_array_append_new(jobs, json_integer(ids[i]));
    }
    cox_map_free(&present);
    free(ids);
    return jobs;
}

static int refuse_busy(const json_t *jobs, struct cox_error *err)
{
    size_t count = json_array_size(jobs);
    struct cox_buf list = {0};
    for (size_t i = 0; i < COX_MIN(count, MAX_NAMED_JOBS); i++)
        cox_buf_addf(&list, "%s%lld", i ? ", " : "", json_integer_value(json_array_get(jobs, i)));
    if (count > MAX_NAMED_JOBS)
        cox_buf_addf(&list, " and %zu more", count - MAX_NAMED_JOBS);
    cox_fail(err, EBUSY, "this would end tasks of job%s %s", cox_plural(count), list.data);
    cox_buf_free(&list);
    return cox_error_hint(err, "`cox hosts drain` lets running tasks finish first");
}

static void cancel_queue(const struct cox_pool *pool)
{
    char *reason = cox_strdupf("cancelled, since its pool %s was removed", pool->name);
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&pool->server->jobs, &cursor));) {
        if (belongs_to(job, pool))
            cox_job_cancel(job, -1, reason);
    }
    free(reason);
}

static void seek_lost_hosts(struct cox_server *server, const struct cox_selection *selection)
{
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        size_t i = 0;
        while (i < selection->count &&
               (selection->hosts[i]->pool != pool || selection->hosts[i]->conn))
            i++;
        if (i < selection->count)
            cox_pool_seek_lost_hosts(pool);
    }
}

static int begin(struct cox_exchange *exchange, const struct cox_selection *selection,
                 struct cox_pool *pool, bool force, struct cox_error *err)
{
    struct cox_server *server = exchange->server;
    for (size_t i = 0; i < selection->count; i++) {
        if (selection->hosts[i]->pool == server->local && !selection->hosts[i]->abandoned) {
            cox_fail(err, EINVAL, "this machine cannot be removed");
            return cox_error_hint(err, "`cox hosts drain local` keeps jobs off it");
        }
    }
    struct removal *removal = cox_exchange_keep(exchange, sizeof(*removal), release);
    json_t *jobs = affected_jobs(server, selection, pool);
    json_t *names = json_array();
    json_t *uncleared = json_array();
    removal->report =
        json_pack("{s:o, s:o, s:o}", "hosts", names, "uncleared", uncleared, "jobs", jobs);
    removal->whole_pool = pool != NULL;
    if (json_array_size(jobs) && !force)
        return refuse_busy(jobs, err);
    if (pool)
        cancel_queue(pool);
    seek_lost_hosts(server, selection);
    for (size_t i = 0; i < selection->count; i++) {
        struct cox_host *host = selection->hosts[i];
        json_array_append_new(names, cox_json_str(host->record.name));
        json_decref(host->uncleared);
        host->uncleared = json_incref(uncleared);
        cox_host_remove(host);
    }
    if (pool) {
        if (!pool->unconfirmed)
            pool->unconfirmed = json_array();
        if (pool->kind->engine)
            json_object_set(removal->report, "unconfirmed", pool->unconfirmed);
        cox_pool_remove(pool);
    }
    cox_exchange_watch(exchange, 0);
    return 0;
}

static void reply_once_gone(struct cox_exchange *exchange)
{
    struct removal *removal = exchange->state;
    const json_t *names = json_object_get(removal->report, "hosts");
    for (; removal->gone < json_array_size(names); removal->gone++) {
        const struct cox_host *host = cox_host_find(
            exchange->server, json_string_value(json_array_get(names, removal->gone)));
        if (host && host->removing)
            return;
    }
    const struct cox_pool *pool =
        removal->whole_pool ? cox_pool_find(exchange->server, exchange->subject) : NULL;
    if (!pool || !pool->removing)
        cox_reply_when_stored(exchange, json_incref(removal->report));
}

void cox_post_remove_hosts(struct cox_exchange *exchange)
{
    struct cox_selection selection = {0};
    struct cox_error err;
    if (!exchange->state &&
        (cox_select_given_hosts(exchange, &selection, &err) < 0 ||
         begin(exchange, &selection, NULL, cox_json_bool(exchange->json, "force"), &err) < 0))
        cox_reply_error(exchange, &err);
    else
        reply_once_gone(exchange);
    free(selection.hosts);
}

void cox_delete_pool(struct cox_exchange *exchange)
{
    if (exchange->state) {
        reply_once_gone(exchange);
        return;
    }
    struct cox_pool *pool = cox_exchange_pool(exchange);
    if (!pool)
        return;
    struct cox_selection selection = {cox_alloc(pool->server->hosts_by_name.count, sizeof(void *)),
                                      0};
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link)
        selection.hosts[selection.count++] = host;
    struct cox_error err;
    if (begin(exchange, &selection, pool, cox_param_flag(exchange, "force"), &err) < 0)
        cox_reply_error(exchange, &err);
    free(selection.hosts);
}

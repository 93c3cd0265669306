#include "server/api/queue_view.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/view.h"
#include "server/candidates.h"
#include "server/mirror.h"
#include "server/outlook.h"
#include "server/portal/sight.h"
#include "server/queues.h"

#include <stdlib.h>
#include <string.h>

enum { HOUR_MS = 3600 * 1000 };

struct sheet {
    json_t *view;
    struct cox_job **waiting; /* room for `listed` */
    size_t waiting_count;
    int64_t running, queued, waiting_jobs;
};

struct survey {
    struct cox_server *server;
    size_t listed;
    const struct cox_caller *reader;
    struct cox_map sheets; /* by the hash of the queue's name */
    json_t *views;
};

static void set_pools(const struct cox_server *server, const char *name, json_t *view)
{
    struct cox_error ignored;
    char *pools = cox_queues_pools(server, name, &ignored);
    json_t *names = json_array();
    int64_t hosts = 0;
    int64_t up = 0;
    int64_t cpus = 0;
    int64_t free_cpus = 0;
    for (const struct cox_pool *pool = TAILQ_FIRST(&server->pools); pool && pools;
         pool = TAILQ_NEXT(pool, link)) {
        if (pool->removing || !cox_pools_include(pools, pool->name))
            continue;
        json_array_append_new(names, cox_json_str(pool->name));
        const struct cox_host *host = NULL;
        TAILQ_FOREACH (host, &pool->hosts, pool_link) {
            bool works = cox_host_takes_work(host);
            hosts += cox_host_is_candidate(host);
            up += works;
            cpus += works ? host->total.cpus : 0;
            free_cpus += works ? COX_MAX(host->total.cpus - host->used.cpus, 0) : 0;
        }
    }
    json_object_set_new(view, "pools", names);
    cox_json_set_int(view, "hosts", hosts);
    cox_json_set_int(view, "hosts_up", up);
    cox_json_set_int(view, "cpus", cpus);
    cox_json_set_int(view, "cpus_free", free_cpus);
    free(pools);
}

static int by_user(const void *a, const void *b)
{
    return strcmp((*(const struct cox_account *const *)a)->user,
                  (*(const struct cox_account *const *)b)->user);
}

static json_t *view_users(const struct cox_queue *queue, const struct cox_caller *reader)
{
    json_t *views = json_array();
    if (!queue)
        return views;
    const struct cox_account **accounts = cox_alloc(queue->accounts.count, sizeof(void *));
    size_t count = 0;
    size_t cursor = 0;
    bool fair = queue->rules.policy == COX_FAIRSHARE;
    for (const struct cox_account *account; (account = cox_map_next(&queue->accounts, &cursor));) {
        if ((account->jobs || fair) &&
            (cox_caller_is_trusted(reader) || cox_streq(account->user, reader->name)))
            accounts[count++] = account;
    }
    qsort(accounts, count, sizeof(void *), by_user);
    for (size_t i = 0; i < count; i++) {
        const struct cox_account *account = accounts[i];
        json_t *view = json_pack("{s:o}", "user", cox_json_str(account->user));
        cox_json_set_int(view, "jobs", account->jobs - account->spawned);
        cox_json_set_int(view, "running", account->held.tasks);
        cox_json_set_int(view, "cpus", account->held.cpus);
        cox_json_set_int(view, "gpus", account->held.gpus);
        cox_view_set_count(view, "shares", fair ? account->shares : 0);
        double hours = cox_account_usage(account, cox_wall_us() / 1000) / HOUR_MS;
        json_object_set_new(view, "recent_core_hours", fair ? json_real(hours) : json_null());
        json_array_append_new(views, view);
    }
    free(accounts);
    return views;
}

static struct sheet *sheet_of(struct survey *survey, const char *name)
{
    struct sheet *sheet = cox_map_get(&survey->sheets, (int64_t)cox_text_hash(name));
    if (sheet)
        return sheet;
    const struct cox_server *server = survey->server;
    const struct cox_queue_setup *usual = cox_queues_default(server);
    const struct cox_pool *pool = cox_pool_default(server);
    const struct cox_rules *rules = cox_queues_rules(server, name);
    json_t *view = json_pack("{s:o, s:s}", "name", cox_json_str(name), "policy",
                             cox_policy_name(rules->policy));
    cox_json_set_bool(view, "default",
                      cox_streq(name, usual && pool == server->local ? usual->name : pool->name));
    cox_json_set_int(view, "priority", rules->priority);
    json_object_set_new(view, "limits", cox_rules_limits_to_json(rules));
    set_pools(server, name, view);
    json_object_set_new(
        view, "users",
        view_users(cox_queue_find(&server->mirror->scheduler.queues, name), survey->reader));
    json_array_append_new(survey->views, view);
    sheet = cox_alloc(1, sizeof(*sheet));
    *sheet = (struct sheet){.view = view, .waiting = cox_alloc(survey->listed, sizeof(void *))};
    cox_map_put(&survey->sheets, (int64_t)cox_text_hash(name), sheet);
    return sheet;
}

static bool add_waiting(struct survey *survey, struct cox_job *job)
{
    struct sheet *sheet = sheet_of(survey, job->bid.account->queue->name);
    if (sheet->waiting_count == survey->listed)
        return false;
    if (cox_sight_rights(survey->reader, job))
        sheet->waiting[sheet->waiting_count++] = job;
    return true;
}

static enum cox_walk_step add_in_order(void *survey, struct cox_bid *bid)
{
    return add_waiting(survey, bid->job) ? COX_WALK_ON : COX_WALK_PAST_COHORT;
}

static bool is_older(const void *job, const void *other)
{
    return ((const struct cox_job *)job)->record.id < ((const struct cox_job *)other)->record.id;
}

/* Jobs that wait for something other than their turn are listed after the rest. */
static void count_jobs(struct survey *survey)
{
    struct cox_heap others = {.precedes = is_older};
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&survey->server->jobs, &cursor));) {
        if (!job->bid.account)
            continue;
        struct sheet *sheet = sheet_of(survey, job->bid.account->queue->name);
        const int64_t *counts = job->record.counts;
        sheet->running += counts[COX_STARTING] + counts[COX_RUNNING];
        sheet->queued += counts[COX_QUEUED];
        sheet->waiting_jobs += counts[COX_QUEUED] || job->bid.cohort;
        if (counts[COX_QUEUED] && !job->bid.cohort && sheet->waiting_count < survey->listed)
            cox_heap_add(&others, job);
    }
    for (struct cox_job *job; (job = cox_heap_take(&others));)
        add_waiting(survey, job);
    cox_heap_free(&others);
}

static json_t *view_waiting(const struct cox_job *job, struct cox_forecast *forecast)
{
    const struct cox_spec *spec = job->spec;
    json_t *view = json_object();
    cox_json_set_int(view, "id", cox_id_context(job->record.id));
    if (spec->depth)
        cox_json_set_int(view, "task", cox_id_number(job->record.id));
    cox_json_set_str(view, "name", spec->name);
    cox_json_set_str(view, "user", job->bid.account->user);
    cox_json_set_int(view, "priority", spec->priority);
    cox_json_set_int(view, "tasks", job->record.counts[COX_QUEUED]);
    cox_json_set_int(view, "cpus", cox_task_quota(spec).cpus);
    cox_view_set_seconds(view, "time_limit", spec->time_limit_ms * 1000);
    cox_view_set_seconds(view, "submitted_at", job->record.submitted_us);
    cox_view_set_seconds(view, "expected_start", cox_outlook_start_by(forecast, job));
    return view;
}

json_t *cox_view_queues(struct cox_server *server, size_t listed, const struct cox_caller *reader)
{
    struct survey survey = {
        .server = server, .listed = listed, .reader = reader, .views = json_array()};
    cox_mirror_update(server->mirror);
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link) {
        if (!pool->removing)
            sheet_of(&survey, pool->name);
    }
    for (size_t i = 0; i < server->config.queues.count; i++)
        sheet_of(&survey, server->config.queues.items[i].name);
    cox_backlog_walk(&server->mirror->scheduler.queues, cox_wall_us() / 1000, add_in_order,
                     &survey);
    count_jobs(&survey);

    struct cox_forecast *forecast = NULL;
    size_t cursor = 0;
    for (struct sheet *sheet; (sheet = cox_map_next(&survey.sheets, &cursor));) {
        json_t *waiting = json_array();
        if (sheet->waiting_count && !forecast)
            forecast = cox_outlook_forecast(server);
        for (size_t i = 0; i < sheet->waiting_count; i++)
            json_array_append_new(waiting, view_waiting(sheet->waiting[i], forecast));
        cox_json_set_int(sheet->view, "running", sheet->running);
        cox_json_set_int(sheet->view, "queued", sheet->queued);
        cox_json_set_int(sheet->view, "waiting_jobs", sheet->waiting_jobs);
        json_object_set_new(sheet->view, "waiting", waiting);
        free(sheet->waiting);
        free(sheet);
    }
    if (forecast)
        cox_forecast_destroy(forecast);
    cox_map_free(&survey.sheets);
    return survey.views;
}

#include "server/outlook.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/candidates.h"
#include "server/context/lending.h"
#include "server/mirror.h"
#include "server/parts.h"
#include "server/queues.h"

#include <stdlib.h>

/* A sweep's tasks are taken to be like its latest. Any other is taken to use all its time. */
static int64_t duration_ms_of(const struct cox_job *job)
{
    int64_t limit_ms = job->spec->time_limit_ms ? job->spec->time_limit_ms : COX_NEVER;
    return job->typical_us && job->ended[COX_DONE] ? COX_MIN(job->typical_us / 1000, limit_ms)
                                                   : limit_ms;
}

static struct cox_hold hold_of(const struct cox_run *run, int64_t now_ms)
{
    struct cox_job *job = run->job;
    const struct cox_run *lead = cox_run_lead(run);
    int64_t started_us = lead ? lead->record.result.started_us : 0;
    int64_t started_ms = started_us ? started_us / 1000 : now_ms;
    int64_t limit_ms = job->spec->time_limit_ms;
    int64_t duration_ms = duration_ms_of(job);
    struct cox_hold hold = {.bid = &job->bid,
                            .resources = run->parts ? cox_parts_share(run) : run->grant->each,
                            .tasks = !run->record.part,
                            .latest_ms = limit_ms ? started_ms + limit_ms : COX_NEVER,
                            .likely_ms = COX_NEVER};
    cox_resources_add(&hold.resources, cox_lending_shared(run), -1);
    if (duration_ms != COX_NEVER) {
        bool late = started_ms + duration_ms < now_ms;
        hold.likely_ms = COX_MIN((late ? now_ms : started_ms) + duration_ms, hold.latest_ms);
    }
    return hold;
}

/* A grant's lanes are those of its oldest runs. */
void cox_outlook_list_holds(const struct cox_node *node, struct cox_holds *holds)
{
    const struct cox_host *host = node->offer.host;
    int64_t now_ms = cox_wall_us() / 1000;
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        const struct cox_run *run = TAILQ_FIRST(&grant->runs);
        for (int64_t lane = 0; run && lane < grant->width; lane++) {
            cox_holds_add(holds, hold_of(run, now_ms));
            run = TAILQ_NEXT(run, grant_link);
        }
    }
}

static struct cox_prospect prospect_of(const struct cox_bid *bid)
{
    const struct cox_job *job = bid->job;
    int64_t waiting = job->active ? job->pending + cox_job_prefetched(job) : job->spec->array.count;
    return (struct cox_prospect){waiting, duration_ms_of(job)};
}

struct cox_forecast *cox_outlook_forecast(struct cox_server *server)
{
    struct cox_mirror *mirror = server->mirror;
    cox_mirror_update(mirror);
    struct cox_node **nodes = cox_alloc(mirror->stations.count, sizeof(struct cox_node *));
    size_t count = 0;
    size_t cursor = 0;
    for (struct cox_station *station; (station = cox_map_next(&mirror->stations, &cursor));)
        nodes[count++] = &station->node;
    struct cox_forecast *forecast =
        cox_forecast_create(&mirror->scheduler, nodes, count, prospect_of, cox_wall_us() / 1000);
    free(nodes);
    return forecast;
}

/* The soonest at which a batch engine expects to have hosts for it. */
static int64_t supply_ms_of(const struct cox_job *job)
{
    int64_t soonest_ms = COX_NEVER;
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &job->server->pools, link) {
        bool knows = pool->kind->expected_us && cox_pools_include(job->spec->pools, pool->name);
        int64_t expected_us = knows ? pool->kind->expected_us(pool, job) : 0;
        soonest_ms = expected_us ? COX_MIN(soonest_ms, expected_us / 1000) : soonest_ms;
    }
    return soonest_ms;
}

int64_t cox_outlook_start_by(struct cox_forecast *forecast, const struct cox_job *job)
{
    int64_t own_ms = cox_forecast_start_ms(forecast, &job->bid);
    int64_t supply_ms = supply_ms_of(job);
    int64_t start_ms = COX_MIN(own_ms, supply_ms);
    return start_ms == COX_NEVER ? 0 : COX_MAX(start_ms * 1000, cox_wall_us());
}

static int64_t imagined_start_us(struct cox_job *job)
{
    struct cox_mirror *mirror = job->server->mirror;
    const struct cox_dependencies *dependencies = &job->spec->dependencies;
    if (job->spec->hold || dependencies->count || dependencies->singleton)
        return 0;
    struct cox_forecast *forecast = cox_outlook_forecast(job->server);
    job->bid = (struct cox_bid){.job = job,
                                .id = job->bid.id ? job->bid.id : INT64_MAX,
                                .spec = job->spec,
                                .domain = cox_mirror_take_domain(mirror, job->spec),
                                .account = cox_queues_account(job->server, job->spec)};
    cox_forecast_suppose(forecast, &job->bid);
    int64_t start_us = cox_outlook_start_by(forecast, job);
    cox_forecast_destroy(forecast);
    cox_mirror_give_back(mirror, job->bid.domain);
    job->bid = (struct cox_bid){0};
    return start_us;
}

int64_t cox_outlook_start_us(struct cox_job *job)
{
    if (job->spec->graph) /* the scheduler has no say */
        return 0;
    if (!job->record.id)
        return imagined_start_us(job);
    if (job->line != &job->server->queue && !cox_job_booked(job))
        return 0;
    struct cox_forecast *forecast = cox_outlook_forecast(job->server);
    int64_t start_us = cox_outlook_start_by(forecast, job);
    cox_forecast_destroy(forecast);
    return start_us;
}

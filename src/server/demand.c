#include "server/demand.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/candidates.h"
#include "server/context/lending.h"
#include "server/mirror.h"

#include <stdlib.h>

static int64_t allowance(const struct cox_job *job, struct cox_quota promised)
{
    const struct cox_account *account = job->bid.account;
    uint32_t throttle = job->spec->array.throttle;
    if (!account || job->beyond_limits)
        return 0;
    int64_t tasks = cox_account_allowance(account, promised, cox_task_quota(job->spec));
    if (!tasks && !promised.tasks && cox_lending_has_credit(job))
        tasks = 1;
    return throttle ? COX_MAX(COX_MIN(tasks, throttle - cox_job_width(job)), 0) : tasks;
}

int64_t cox_job_allowance(struct cox_job *job)
{
    cox_mirror_update(job->server->mirror);
    return allowance(job, (struct cox_quota){0});
}

struct walk {
    const struct cox_pool *pool;
    cox_demand_visitor *visit;
    void *arg;
    struct cox_map promised; /* by account: what the jobs that were visited would hold */
};

static enum cox_walk_step visit_bid(void *arg, struct cox_bid *bid)
{
    struct walk *walk = arg;
    struct cox_job *job = bid->job;
    if (!cox_pools_include(job->spec->pools, walk->pool->name))
        return COX_WALK_PAST_COHORT;
    struct cox_quota *promised = cox_map_get(&walk->promised, (intptr_t)bid->account);
    if (!promised) {
        promised = cox_alloc(1, sizeof(*promised));
        cox_map_put(&walk->promised, (intptr_t)bid->account, promised);
    }
    int64_t allowed = allowance(job, *promised);
    int64_t tasks = COX_MIN(job->pending + cox_job_prefetched(job), allowed);
    if (tasks <= 0)
        return allowed || job->spec->array.throttle ? COX_WALK_ON : COX_WALK_PAST_COHORT;
    int64_t had = bid->held.tasks;
    bool more = walk->visit(walk->arg, job, tasks);
    cox_quota_add(promised, cox_task_quota(job->spec), COX_MAX(tasks - (bid->held.tasks - had), 0));
    return more ? COX_WALK_ON : COX_WALK_NO_FURTHER;
}

void cox_demand_visit(const struct cox_pool *pool, cox_demand_visitor *visit, void *arg)
{
    struct cox_mirror *mirror = pool->server->mirror;
    struct walk walk = {pool, visit, arg, {0}};
    bool was_walking = mirror->walking;
    cox_mirror_update(mirror);
    mirror->walking = true;
    cox_backlog_walk(&mirror->scheduler.queues, cox_wall_us() / 1000, visit_bid, &walk);
    mirror->walking = was_walking;
    size_t cursor = 0;
    for (struct cox_quota *promised; (promised = cox_map_next(&walk.promised, &cursor));)
        free(promised);
    cox_map_free(&walk.promised);
}

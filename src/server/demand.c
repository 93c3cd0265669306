#include "server/demand.h"

#include "base/mem.h"
#include "server/candidates.h"
#include "server/grant.h"

int64_t cox_job_allowance(struct cox_job *job)
{
    uint32_t throttle = job->spec->array.throttle;
    return throttle ? COX_MAX(throttle - cox_job_width(job), 0) : INT32_MAX;
}

void cox_demand_visit(const struct cox_pool *pool, cox_demand_visitor *visit, void *arg)
{
    struct cox_job *next = TAILQ_FIRST(&pool->server->queue);
    for (struct cox_job *job; (job = next);) {
        next = TAILQ_NEXT(job, line_link);
        int64_t tasks = COX_MIN(job->pending + cox_job_prefetched(job), cox_job_allowance(job));
        if (tasks > 0 && cox_pools_include(job->spec->pools, pool->name) && !visit(arg, job, tasks))
            return;
    }
}

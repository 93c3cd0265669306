#include "server/grant.h"

#include "base/mem.h"
#include "model/job_id.h"
#include "server/cargo.h"
#include "server/dispatch.h"
#include "server/host.h"
#include "server/run.h"

#include <stdlib.h>

struct cox_grant *cox_grant_find(const struct cox_job *job, const struct cox_host *host)
{
    struct cox_grant *grant = LIST_EMPTY(&job->grants) ? NULL : LIST_FIRST(&host->grants);
    while (grant && grant->job != job)
        grant = LIST_NEXT(grant, host_link);
    return grant;
}

const struct cox_grant *cox_grant_of_context(const struct cox_host *host, int64_t context)
{
    const struct cox_grant *grant = LIST_FIRST(&host->grants);
    while (grant && cox_id_context(grant->job->record.id) != context)
        grant = LIST_NEXT(grant, host_link);
    return grant;
}

struct cox_grant *cox_grant_for(struct cox_job *job, struct cox_host *host)
{
    struct cox_grant *grant = cox_grant_find(job, host);
    if (grant)
        return grant;
    grant = cox_alloc(1, sizeof(*grant));
    *grant = (struct cox_grant){
        .job = job, .host = host, .each = cox_task_needs(job->spec, host->total)};
    TAILQ_INIT(&grant->runs);
    LIST_INSERT_HEAD(&job->grants, grant, job_link);
    LIST_INSERT_HEAD(&host->grants, grant, host_link);
    return grant;
}

void cox_grant_set_width(struct cox_grant *grant, int64_t width)
{
    int64_t more = width - grant->width;
    bool counts = !grant->spanning && !grant->job->spec->graph;
    cox_dispatch_charge(grant->job, grant->host, grant->each, more, counts ? more : 0);
    grant->job->lanes += more;
    grant->width = width;
}

void cox_grant_balance(struct cox_grant *grant)
{
    int64_t width = COX_MAX(grant->width, COX_MAX(grant->running, 1));
    cox_grant_set_width(grant, COX_MIN(width, grant->assigned));
    if (grant->assigned == grant->width)
        grant->recalled = false;
    if (grant->assigned)
        return;
    cox_host_send(grant->host, COX_MSG_FORGET, grant->job->record.id, NULL, 0);
    LIST_REMOVE(grant, job_link);
    LIST_REMOVE(grant, host_link);
    cox_timer_destroy(grant->absence);
    cox_berth_destroy(grant->berth);
    free(grant);
}

void cox_grants_resize(struct cox_job *job)
{
    struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &job->grants, job_link) {
        grant->outdated = true;
        if (grant->spanning)
            continue;
        /* Old and new tasks share the lanes for a while, so each is counted as the larger. */
        struct cox_resources needs = cox_task_needs(job->spec, grant->host->total);
        int64_t width = grant->width;
        cox_grant_set_width(grant, 0);
        grant->each.cpus = COX_MAX(grant->each.cpus, needs.cpus);
        grant->each.mem_bytes = COX_MAX(grant->each.mem_bytes, needs.mem_bytes);
        grant->each.gpus = COX_MAX(grant->each.gpus, needs.gpus);
        cox_grant_set_width(grant, width);
    }
}

bool cox_grant_tell(struct cox_grant *grant)
{
    struct cox_job *job = grant->job;
    if (!grant->told_job) {
        if (!cox_job_load_launch_data(job))
            return false;
        struct cox_buf payload = {0};
        grant->told_job = cox_cargo_job_order(grant, &payload);
        if (grant->told_job) {
            cox_host_send(grant->host, COX_MSG_JOB, job->record.id, payload.data, payload.size);
            grant->told_width = 0; /* an agent need not keep the width of a job that it lacks */
        }
        cox_buf_free(&payload);
    }
    if (grant->told_width != grant->width)
        cox_conn_send_i64(grant->host->conn, COX_MSG_WIDTH, job->record.id, grant->width);
    grant->told_width = grant->width;
    return true;
}

int64_t cox_job_width(const struct cox_job *job)
{
    return job->lanes - job->members_assigned;
}

int64_t cox_job_prefetched(const struct cox_job *job)
{
    return job->assigned - cox_job_width(job);
}

int64_t cox_job_booked(const struct cox_job *job)
{
    int64_t booked = 0;
    const struct cox_grant *grant = job->was_booked ? LIST_FIRST(&job->grants) : NULL;
    for (; grant; grant = LIST_NEXT(grant, job_link)) {
        const struct cox_run *run = TAILQ_FIRST(&grant->runs);
        if (grant->host->promised && !grant->spanning)
            booked += grant->width;
        for (; run && grant->host->promised && grant->spanning; run = TAILQ_NEXT(run, grant_link))
            booked += !run->record.part;
    }
    return booked;
}

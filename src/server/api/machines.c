/* GET /machines: where to attach. What the caller may not see is only a count of CPUs. */
#include "server/api/monitor.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/parts.h"
#include "server/portal/sight.h"

#include <math.h>

static int64_t cpus_of(const struct cox_grant *grant)
{
    int64_t cpus = grant->each.cpus * grant->width;
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &grant->runs, grant_link)
        cpus += (run->parts ? cox_parts_share(run).cpus : 0) - cox_lending_shared(run).cpus;
    return cpus;
}

static json_t *view_job(const struct cox_grant *grant, unsigned rights)
{
    const struct cox_job *root = cox_job_root(grant->job); /* which an allocation may outlast */
    const struct cox_job *job = root ? root : grant->job;
    json_t *view = json_object();
    cox_json_set_int(view, "id", cox_id_context(job->record.id));
    cox_json_set_str(view, "name", job->spec->name);
    cox_json_set_str(view, "user", job->spec->user);
    cox_json_set_str(view, "state", cox_state_name(job->record.state));
    cox_json_set_int(view, "cpus", cpus_of(grant));
    cox_json_set_int(view, "tasks", grant->running);
    cox_json_set_bool(view, "live", job->record.live);
    json_object_set_new(view, "rights", cox_view_rights(rights));
    return view;
}

static void set_jobs(json_t *view, const struct cox_host *host, const struct cox_caller *reader)
{
    json_t *jobs = json_array();
    int64_t other_cpus = 0;
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        unsigned rights = cox_sight_rights(reader, grant->job);
        if (rights)
            cox_view_merge_job(jobs, view_job(grant, rights));
        else
            other_cpus += cpus_of(grant);
    }
    cox_json_set_int(view, "other_cpus", other_cpus);
    json_object_set_new(view, "jobs", jobs);
}

static double reading_of(const struct cox_host *host, enum cox_metric metric)
{
    const struct cox_dial *dial = cox_dials_get(host->dials, metric, 0);
    return cox_view_is_current(host, dial, cox_wall_us() / 1000) ? dial->reading.value : NAN;
}

static json_t *view_machine(const struct cox_host *host, const struct cox_caller *reader)
{
    json_t *view = json_object();
    struct cox_buf reason = {0};
    cox_sight_host(reader, host, &reason, NULL);
    cox_json_set_str(view, "name", host->record.name);
    cox_json_set_str(view, "pool", host->record.pool);
    cox_json_set_str(view, "state", cox_host_state_name(host));
    cox_json_set_str(view, "reason", cox_buf_str(&reason));
    cox_buf_free(&reason);
    cox_json_set_int(view, "cpus", host->total.cpus);
    cox_json_set_int(view, "cpus_used", host->used.cpus);
    cox_json_set_int(view, "mem_bytes", host->total.mem_bytes);
    cox_json_set_int(view, "mem_used_bytes", host->used.mem_bytes);
    cox_json_set_int(view, "gpus", host->total.gpus);
    cox_json_set_int(view, "gpus_used", host->used.gpus);
    cox_json_set_real(view, "load", host->load < 0 ? NAN : host->load);
    cox_json_set_real(view, "cpu_busy", reading_of(host, COX_CPU_BUSY));
    cox_json_set_real(view, "memory_in_use_bytes", reading_of(host, COX_MEMORY_USED));
    set_jobs(view, host, reader);
    return view;
}

static void get_machines(struct cox_exchange *exchange)
{
    json_t *views = json_array();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &exchange->server->hosts, link) {
        if (!host->abandoned || !LIST_EMPTY(&host->grants))
            json_array_append_new(views, view_machine(host, &exchange->caller));
    }
    cox_reply_json(exchange, views);
}

const struct cox_route cox_machine_routes[] = {
    {"GET", "/machines", get_machines, COX_NO_BODY, COX_FOR_MEMBERS},
    {0},
};

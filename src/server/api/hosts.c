#include "server/api/handlers.h"

#include "server/api/view.h"
#include "server/local.h"

static json_t *view_host(const struct cox_host *host)
{
    const char *reason = host->trouble ? host->trouble : "";
    if (host->abandoned)
        reason = "this home was last served from there";
    else if (host->failure || host->stage)
        reason = host->failure ? host->failure : host->stage;
    else if (host->down)
        reason = "its agent does not answer";
    json_t *view = json_object();
    cox_json_set_str(view, "name", host->record.name);
    cox_json_set_str(view, "pool", host->record.pool);
    cox_json_set_str(view, "state", host->down ? "down" : "up");
    cox_json_set_str(view, "reason", reason);
    json_object_set_new(view, "labels", json_deep_copy(host->labels));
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

#include "server/monitor/occupancy.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "store/events.h"
#include "store/jobs.h"
#include "store/runs.h"

#include <stdlib.h>

enum {
    EVENTS_AT_ONCE = 4096,
    BRIDGED_MS = 1000 /* between two tasks of one job, which is then taken to have stayed */
};

struct holding {
    char *host;
    int64_t tasks, left_ms;
    bool noted;
};

struct tenant {
    int64_t job;
    char *name, *owner;
    bool spans;
    int64_t last_own_task;   /* those above it have been spawned */
    struct cox_map holdings; /* by the hash of the host's name */
    struct cox_map tasks;    /* that are running: a list of hosts for each number */
};

struct cox_occupancy {
    struct cox_server *server;
    struct cox_notes *out;
    struct cox_map tenants;
    int64_t last_event;
};

static struct tenant *tenant_of(struct cox_occupancy *occupancy, int64_t job)
{
    struct tenant *tenant = cox_map_get(&occupancy->tenants, job);
    if (tenant)
        return tenant;
    struct cox_job_record record = {0};
    struct cox_spec *spec = cox_store_load_job(occupancy->server->store, job, &record);
    tenant = cox_alloc(1, sizeof(*tenant));
    tenant->job = job;
    tenant->name = cox_strdup(spec && spec->name && *spec->name ? spec->name : "unnamed");
    tenant->owner = cox_strdup(spec && spec->user && *spec->user ? spec->user : "unknown");
    tenant->spans = spec && spec->ranks > 1;
    tenant->last_own_task = spec ? cox_array_highest(&spec->array) : INT64_MAX;
    cox_map_put(&occupancy->tenants, job, tenant);
    cox_spec_destroy(spec);
    cox_job_record_free(&record);
    return tenant;
}

static struct holding *holding_of(struct tenant *tenant, const char *host)
{
    int64_t key = (int64_t)(cox_text_hash(host) >> 2);
    struct holding *holding = NULL;
    while ((holding = cox_map_get(&tenant->holdings, key)) && !cox_streq(holding->host, host))
        key++;
    if (!holding) {
        cox_map_put(&tenant->holdings, key, holding = cox_alloc(1, sizeof(*holding)));
        holding->host = cox_strdup(host);
    }
    return holding;
}

static void note(struct cox_occupancy *occupancy, const struct tenant *tenant,
                 struct holding *holding, bool holds)
{
    holding->noted = holds;
    cox_notes_add(occupancy->out,
                  (struct cox_note){.kind = holds ? COX_NOTE_HOLD : COX_NOTE_RELEASE,
                                    .time_ms = holding->left_ms,
                                    .job = tenant->job,
                                    .host = holding->host,
                                    .name = tenant->name,
                                    .owner = tenant->owner});
}

static void end_task(struct tenant *tenant, int64_t task, int64_t time_ms)
{
    struct cox_strv *hosts = cox_map_remove(&tenant->tasks, task);
    for (size_t i = 0; hosts && i < hosts->count; i++) {
        struct holding *holding = holding_of(tenant, hosts->items[i]);
        holding->tasks--;
        holding->left_ms = COX_MAX(holding->left_ms, time_ms);
    }
    if (hosts)
        cox_strv_free(hosts);
    free(hosts);
}

static void start_task(struct cox_occupancy *occupancy, struct tenant *tenant,
                       const struct cox_event *event)
{
    int64_t time_ms = event->time_us / 1000;
    struct cox_strv *hosts = cox_alloc(1, sizeof(*hosts));
    cox_strv_add(hosts, event->host);
    bool spawned = event->task > tenant->last_own_task;
    int64_t job = spawned ? cox_hidden_id(event->job, (uint32_t)event->task) : event->job;
    if (tenant->spans || spawned)
        cox_store_list_member_hosts(occupancy->server->store, job, event->task, event->time_us,
                                    hosts);
    cox_map_put(&tenant->tasks, event->task, hosts);
    for (size_t i = 0; i < hosts->count; i++) {
        struct holding *holding = holding_of(tenant, hosts->items[i]);
        if (!holding->tasks++ && holding->noted && time_ms > holding->left_ms + BRIDGED_MS)
            note(occupancy, tenant, holding, false);
        holding->left_ms = COX_MAX(holding->left_ms, time_ms);
        if (!holding->noted)
            note(occupancy, tenant, holding, true);
    }
}

static void take_event(void *arg, const struct cox_event *event)
{
    struct cox_occupancy *occupancy = arg;
    occupancy->last_event = COX_MAX(occupancy->last_event, event->seq);
    if (!cox_streq(event->kind, "task"))
        return;
    bool starts = event->state == COX_RUNNING && event->host;
    struct tenant *tenant =
        starts ? tenant_of(occupancy, event->job) : cox_map_get(&occupancy->tenants, event->job);
    if (tenant)
        end_task(tenant, event->task, event->time_us / 1000);
    if (starts)
        start_task(occupancy, tenant, event);
}

static void free_tenant(struct tenant *tenant)
{
    size_t cursor = 0;
    for (struct cox_strv *hosts; (hosts = cox_map_next(&tenant->tasks, &cursor)); free(hosts))
        cox_strv_free(hosts);
    cursor = 0;
    for (struct holding *each; (each = cox_map_next(&tenant->holdings, &cursor)); free(each))
        free(each->host);
    cox_map_free(&tenant->tasks);
    cox_map_free(&tenant->holdings);
    free(tenant->name);
    free(tenant->owner);
    free(tenant);
}

/* At the log's end, a job that is over has had its last events removed from it. */
static void release_idle(struct cox_occupancy *occupancy, bool at_end)
{
    struct cox_map staying = {0};
    size_t cursor = 0;
    for (struct tenant *tenant; (tenant = cox_map_next(&occupancy->tenants, &cursor));) {
        bool over = at_end && !cox_map_get(&occupancy->server->jobs, tenant->job);
        size_t at = 0;
        for (struct holding *holding; (holding = cox_map_next(&tenant->holdings, &at));) {
            if (over && holding->tasks)
                holding->left_ms = cox_wall_us() / 1000;
            if (holding->noted && (over || !holding->tasks))
                note(occupancy, tenant, holding, false);
        }
        if (over || !tenant->tasks.count)
            free_tenant(tenant);
        else
            cox_map_put(&staying, tenant->job, tenant);
    }
    cox_map_free(&occupancy->tenants);
    occupancy->tenants = staying;
}

bool cox_occupancy_read(struct cox_occupancy *occupancy)
{
    struct cox_store *store = occupancy->server->store;
    if (occupancy->last_event >= cox_store_last_stored_id(store, COX_NEXT_EVENT))
        return false;
    size_t count =
        cox_store_scan_events(store, (struct cox_event_filter){0, -1}, occupancy->last_event,
                              EVENTS_AT_ONCE, take_event, occupancy);
    release_idle(occupancy, count < EVENTS_AT_ONCE);
    return count == EVENTS_AT_ONCE;
}

struct cox_occupancy *cox_occupancy_resume(struct cox_server *server, int64_t last_event,
                                           const struct cox_notes *recalled, struct cox_notes *out)
{
    struct cox_occupancy *occupancy = cox_alloc(1, sizeof(*occupancy));
    *occupancy = (struct cox_occupancy){.server = server, .out = out, .last_event = last_event};
    struct cox_map jobs = {0};
    for (size_t i = 0; i < recalled->count; i++) {
        const struct cox_note *held = recalled->items[i];
        if (held->kind != COX_NOTE_HOLD)
            continue;
        struct tenant *tenant = tenant_of(occupancy, held->job);
        struct holding *holding = holding_of(tenant, held->host);
        holding->noted = true;
        holding->left_ms = held->time_ms;
        cox_map_put(&jobs, held->job, tenant);
    }
    size_t cursor = 0;
    for (struct tenant *tenant; (tenant = cox_map_next(&jobs, &cursor));) {
        cox_store_scan_running(server->store, tenant->job, last_event, take_event, occupancy);
        size_t at = 0;
        for (struct holding *holding; (holding = cox_map_next(&tenant->holdings, &at));)
            holding->left_ms = holding->tasks ? 0 : holding->left_ms; /* the log knows better */
    }
    cox_map_free(&jobs);
    release_idle(occupancy, false);
    return occupancy;
}

int64_t cox_occupancy_last_event(const struct cox_occupancy *occupancy)
{
    return occupancy->last_event;
}

void cox_occupancy_destroy(struct cox_occupancy *occupancy)
{
    if (!occupancy)
        return;
    size_t cursor = 0;
    for (struct tenant *tenant; (tenant = cox_map_next(&occupancy->tenants, &cursor));)
        free_tenant(tenant);
    cox_map_free(&occupancy->tenants);
    free(occupancy);
}

/* GET /top. An old reading is shown with its age, and is left out of its switch's sums. */
#include "server/api/monitor.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/hosts.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/grant.h"
#include "server/portal/sight.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_READING_WAIT_MS = 1000, LOOK_AGAIN_MS = 50 };

static const enum cox_metric summed[] = {COX_CPU_USED,    COX_CPU_JOBS,   COX_CPU_OTHER,
                                         COX_MEMORY_USED, COX_NETWORK_IN, COX_NETWORK_OUT,
                                         COX_DISK_READ,   COX_DISK_WRITE};

static void add_to(json_t *object, const char *key, double amount)
{
    cox_json_set_real(object, key, round((cox_json_real(object, key, 0) + amount) * 100) / 100);
}

static void count_in(json_t *object, const char *key, int64_t count)
{
    cox_json_set_int(object, key, cox_json_int(object, key, 0) + count);
}

static json_t *view_job(const struct cox_grant *grant, int64_t now_ms)
{
    const struct cox_host *host = grant->host;
    const struct cox_job *root = cox_job_root(grant->job); /* which an allocation may outlast */
    const struct cox_job *job = root ? root : grant->job;
    int64_t id = cox_id_context(job->record.id);
    json_t *view =
        json_pack("{s:I,s:o,s:o,s:I}", "id", (json_int_t)id, "name", cox_json_str(job->spec->name),
                  "user", cox_json_str(job->spec->user), "tasks", (json_int_t)grant->running);
    const struct cox_dial *cpu = cox_dials_get(host->dials, COX_JOB_CPU, id);
    const struct cox_dial *memory = cox_dials_get(host->dials, COX_JOB_MEMORY, id);
    cox_json_set_real(view, "cpu",
                      cox_view_is_current(host, cpu, now_ms) ? cpu->reading.value : NAN);
    cox_json_set_real(view, "memory_bytes",
                      cox_view_is_current(host, memory, now_ms) ? memory->reading.value : NAN);
    return view;
}

/* A host that is heard from shows only what is current, and one that is not its last word. */
static void view_readings(const struct cox_host *host, int64_t now_ms, json_t *view)
{
    json_t *current = json_object();
    json_t *last = json_object();
    int64_t newest_ms = 0;
    size_t cursor = 0;
    for (const struct cox_dial *dial;
         host->dials && (dial = cox_map_next(&host->dials->latest, &cursor));) {
        const struct cox_reading *reading = &dial->reading;
        if (reading->metric >= COX_HOST_METRIC_COUNT && reading->metric != COX_NAMED_METRIC)
            continue;
        newest_ms = COX_MAX(newest_ms, dial->time_ms);
        cox_json_set_real(cox_view_is_current(host, dial, now_ms) ? current : last, reading->name,
                          reading->value);
    }
    bool old = newest_ms && !json_object_size(current);
    cox_json_set_real(view, "age", newest_ms ? (double)(now_ms - newest_ms) / 1000 : NAN);
    cox_json_set_bool(view, "old", old);
    json_object_set(view, "readings", old ? last : current);
    json_decref(current);
    json_decref(last);
}

static json_t *view_host(const struct cox_host *host, const struct cox_caller *reader,
                         int64_t now_ms)
{
    json_t *view = json_object();
    cox_json_set_str(view, "name", host->record.name);
    cox_json_set_str(view, "pool", host->record.pool);
    cox_json_set_str(view, "state", cox_host_state_name(host));
    cox_json_set_int(view, "cpus", host->record.detected.cpus);
    cox_json_set_int(view, "mem_bytes", host->record.detected.mem_bytes);
    view_readings(host, now_ms, view);
    json_t *jobs = json_array();
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        if (grant->running && cox_sight_rights(reader, grant->job) & COX_RIGHT_VIEW)
            cox_view_merge_job(jobs, view_job(grant, now_ms));
    }
    json_object_set_new(view, "jobs", jobs);
    return view;
}

static void add_host(json_t *switches, const struct cox_host *host, const struct cox_caller *reader,
                     int64_t now_ms)
{
    const char *name = cox_monitor_switch_of(host);
    json_t *group = json_object_get(switches, name);
    if (!group)
        json_object_set_new(switches, name,
                            group = json_pack("{s:s,s:i,s:i,s:{},s:[]}", "name", name, "hosts_up",
                                              0, "cpus", 0, "readings", "hosts"));
    json_array_append_new(json_object_get(group, "hosts"), view_host(host, reader, now_ms));
    bool up = !cox_streq(cox_host_state_name(host), "down");
    count_in(group, "hosts_up", up);
    count_in(group, "cpus", up ? host->record.detected.cpus : 0);
    for (size_t i = 0; i < COX_COUNT(summed); i++) {
        const struct cox_dial *dial = cox_dials_get(host->dials, summed[i], 0);
        if (cox_view_is_current(host, dial, now_ms))
            add_to(json_object_get(group, "readings"), dial->reading.name, dial->reading.value);
    }
}

/* Hosts do not send what the tree adds up, so its sums take the place of ours. */
static json_t *view_totals(const struct cox_monitor *monitor, json_t *switches, int64_t now_ms)
{
    json_t *views = json_array();
    json_t *begun = json_object();
    for (const struct cox_total *total = monitor->totals;
         total && total < monitor->totals + monitor->total_count; total++) {
        const struct cox_reading *reading = &total->dial.reading;
        json_t *group = total->group ? json_object_get(switches, total->group) : NULL;
        if (total->group && !group)
            continue;
        json_array_append_new(
            views, json_pack("{s:s,s:s?,s:s?,s:f,s:s,s:I,s:f}", "name", reading->name, "pool",
                             total->pool, "switch", total->group, "value", reading->value, "unit",
                             reading->unit, "hosts", (json_int_t)total->hosts, "age",
                             (double)(now_ms - total->dial.time_ms) / 1000));
        if (!group || !total->summed)
            continue;
        char *key = cox_strdupf("%s %s", reading->name, total->group);
        add_to(begun, key, reading->value);
        json_object_set(json_object_get(group, "readings"), total->summed,
                        json_object_get(begun, key));
        free(key);
    }
    json_decref(begun);
    return views;
}

static double traffic_of(const json_t *group)
{
    const json_t *readings = json_object_get(group, "readings");
    return cox_json_real(readings, "network.in", 0) + cox_json_real(readings, "network.out", 0);
}

static int busiest_first(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left;
    const json_t *b = *(json_t *const *)right;
    if (traffic_of(a) != traffic_of(b))
        return traffic_of(a) > traffic_of(b) ? -1 : 1;
    return strverscmp(cox_json_word(a, "name"), cox_json_word(b, "name"));
}

static json_t *list_switches(json_t *switches)
{
    json_t **sorted = cox_alloc(json_object_size(switches), sizeof(json_t *));
    size_t count = 0;
    const char *name = NULL;
    json_t *group = NULL;
    json_object_foreach (switches, name, group)
        sorted[count++] = group;
    qsort(sorted, count, sizeof(json_t *), busiest_first);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(list, sorted[i]);
    free(sorted);
    return list;
}

/* As just after the server has started. */
static bool first_reading_is_near(const struct cox_selection *selection, int64_t now_ms)
{
    for (size_t i = 0; i < selection->count; i++) {
        const struct cox_host *host = selection->hosts[i];
        if (cox_host_is_present(host) && !host->dials->latest.count &&
            now_ms - host->dials->linked_ms < FIRST_READING_WAIT_MS)
            return true;
    }
    return false;
}

static json_t *view_top(const struct cox_exchange *exchange, const struct cox_selection *selection,
                        const char *only_switch, int64_t now_ms)
{
    const struct cox_monitor *monitor = exchange->server->monitor;
    json_t *switches = json_object();
    for (size_t i = 0; i < selection->count; i++) {
        if (!only_switch || cox_streq(only_switch, cox_monitor_switch_of(selection->hosts[i])))
            add_host(switches, selection->hosts[i], &exchange->caller, now_ms);
    }
    json_t *sums = view_totals(monitor, switches, now_ms);
    json_t *view = json_pack("{s:f,s:f,s:o,s:o}", "time", (double)now_ms / 1000, "interval",
                             (double)monitor->collection.interval_ms / 1000, "switches",
                             list_switches(switches), "sums", sums);
    json_decref(switches);
    return view;
}

void cox_get_top(struct cox_exchange *exchange)
{
    struct cox_selection selection;
    struct cox_error err;
    const char *only_switch = cox_param(exchange, "switch");
    int64_t now_ms = cox_wall_us() / 1000;
    if (cox_select_hosts(exchange->server, cox_param(exchange, "hosts"), &selection, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else if (cox_monotonic_ms() - exchange->started_ms < FIRST_READING_WAIT_MS &&
               first_reading_is_near(&selection, now_ms)) {
        cox_exchange_delay(exchange, LOOK_AGAIN_MS);
    } else {
        json_t *view = view_top(exchange, &selection, only_switch, now_ms);
        if (only_switch && !json_array_size(json_object_get(view, "switches"))) {
            cox_fail(&err, ENOENT, "no host is on the switch '%.100s'", only_switch);
            cox_error_hint(&err, "`cox hosts --by switch` lists the switches");
            cox_reply_error(exchange, &err);
            json_decref(view);
        } else {
            cox_reply_json(exchange, view);
        }
    }
    free(selection.hosts);
}

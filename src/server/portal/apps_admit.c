/* Admission gives one reason, for the job as a whole. To learn whose it is, and whether there are
 * more, the smallest job is tried, and then that job with each of the limits that were asked for.
 */
#include "server/portal/apps_admit.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/admit.h"
#include "server/pools/batch/view.h"
#include "server/portal/apps.h"
#include "server/portal/apps_uploads.h"
#include "server/portal/quota.h"
#include "server/queues.h"

#include <stdlib.h>

enum { MAX_HOSTS_OFFERED = 200, SHORTEST_TIME_MS = 1000 };
enum aspect { NOTHING, RANKS, CPUS, GPUS, MEMORY, TIME, ASPECT_COUNT };

static const char *const fields[ASPECT_COUNT] = {"queue", "ranks",  "cpus",
                                                 "gpus",  "memory", "time"};

static int admit(const struct cox_server *server, struct cox_spec *spec, struct cox_error *err)
{
    return cox_admit(server, spec, NULL, err) < 0 ? -1
                                                  : cox_allocation_check_time(server, spec, err);
}

static int admit_only(const struct cox_server *server, const struct cox_spec *spec,
                      enum aspect kept, struct cox_error *err)
{
    json_t *json = cox_spec_to_json(spec);
    struct cox_spec *small = cox_spec_from_json(json, err);
    json_decref(json);
    if (!small)
        return -1;
    if (kept != RANKS) {
        small->ranks = small->programs->ranks = 1;
        small->nodes = small->max_nodes = 0;
    }
    small->cpus_per_rank = kept == CPUS ? spec->cpus_per_rank : 1;
    small->gpus = kept == GPUS ? spec->gpus : 0;
    small->mem_bytes = kept == MEMORY ? spec->mem_bytes : 0;
    small->time_limit_ms = kept == TIME ? spec->time_limit_ms : SHORTEST_TIME_MS;
    int result = admit(server, small, err);
    cox_spec_destroy(small);
    return result;
}

static void blame(const struct cox_server *server, struct cox_app_order *order,
                  const struct cox_spec *spec, const struct cox_error *of_whole)
{
    struct cox_error err;
    if (admit_only(server, spec, NOTHING, &err) < 0) {
        cox_app_order_refuse(order, spec->hosts ? "host" : "queue", "%s", err.message);
        return;
    }
    bool found = false;
    for (enum aspect aspect = RANKS; aspect < ASPECT_COUNT; aspect++) {
        if (admit_only(server, spec, aspect, &err) < 0) {
            cox_app_order_refuse(order, fields[aspect], "%s", err.message);
            found = true;
        }
    }
    if (!found)
        cox_app_order_refuse(order, "ranks", "%s", of_whole->message);
}

static bool is_in_queue(const struct cox_server *server, const char *name, const char *queue)
{
    struct cox_error ignored;
    const struct cox_host *host = cox_host_find(server, name);
    char *pools = cox_queues_pools(server, queue, &ignored);
    bool found = host && pools && cox_pools_include(pools, host->pool->name);
    free(pools);
    return found;
}

static const char *largest_input(const struct cox_app_order *order)
{
    const struct cox_app_input *largest = order->inputs;
    for (size_t i = 1; i < order->input_count; i++)
        largest = order->inputs[i].size_bytes > largest->size_bytes ? &order->inputs[i] : largest;
    return largest->field;
}

static void check_quota(struct cox_server *server, struct cox_app_order *order, int64_t user,
                        const struct cox_spec *spec)
{
    struct cox_error err;
    const char *field = NULL;
    struct cox_spec smallest = *spec;
    smallest.ranks = smallest.cpus_per_rank = 1;
    if (cox_quota_check(server, user, spec, 0, &field, &err) < 0 && cox_streq(field, "cpus"))
        cox_app_order_refuse(order, spec->ranks > 1 ? "ranks" : "cpus", "%s", err.message);
    if (cox_quota_check(server, user, &smallest, 0, NULL, &err) < 0)
        cox_app_order_refuse(order, "quota", "%s", err.message);
}

void cox_apps_admit(struct cox_server *server, struct cox_app_order *order, int64_t user,
                    struct cox_spec *spec)
{
    struct cox_error err;
    if (spec->hosts && !is_in_queue(server, spec->hosts, spec->queue)) {
        cox_app_order_refuse(order, "host", "is not a machine of the queue '%s'", spec->queue);
        cox_str_replace(&spec->hosts, NULL);
    }
    /* What would be said of the default queue is no news about the one that was asked for. */
    bool has_queue = !json_object_get(order->reasons, "queue");
    if (has_queue && admit(server, spec, &err) < 0)
        blame(server, order, spec, &err);
    if (has_queue && cox_admit_one_more(server, spec, &err) < 0)
        cox_app_order_refuse(order, "queue", "%s", err.message);
    check_quota(server, order, user, spec);
}

void cox_apps_admit_inputs(struct cox_server *server, struct cox_app_order *order, int64_t user)
{
    if (!order->input_count)
        return;
    struct cox_error err;
    const struct cox_uploads *uploads = cox_apps_uploads(server);
    int64_t all_bytes = cox_uploads_needed_bytes(uploads, user) + order->input_bytes;
    if (cox_quota_check_disk(server, user, all_bytes, &err) < 0 ||
        cox_uploads_check_room(uploads, user, order->input_bytes, &err) < 0)
        cox_app_order_refuse(order, largest_input(order), "%s", err.message);
}

void cox_apps_hosts(const struct cox_server *server, const char *queue, struct cox_strv *names)
{
    struct cox_error ignored;
    char *pools = cox_queues_pools(server, queue, &ignored);
    for (const struct cox_host *host = TAILQ_FIRST(&server->hosts);
         pools && host && names->count < MAX_HOSTS_OFFERED; host = TAILQ_NEXT(host, link)) {
        /* Those of a batch system come and go with the work. */
        if (!host->pool->kind->could_hold && cox_pools_include(pools, host->pool->name))
            cox_strv_add(names, host->record.name);
    }
    free(pools);
}

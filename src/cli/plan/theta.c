/* The accounts count a wait from submission, so a sweep's tasks seem to wait for one another, and a
 * held job for its user. Sweeps are left out, and the median is not moved by a few held jobs. */
#include "cli/plan/theta.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/allocation.h"
#include "cli/route.h"
#include "model/suggest.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { ENOUGH_JOBS = 20, MOST_JOBS = 100, HOUR = 3600, DAYS_BACK = 90 };

static int compare_times(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* `rows` are by job, the oldest first. One with no job is of many that have been folded. */
static void take_waits(const json_t *rows, struct cox_theta *theta)
{
    int64_t waits_ms[MOST_JOBS];
    size_t count = 0;
    for (size_t i = json_array_size(rows); i-- > 0 && count < MOST_JOBS;) {
        const json_t *row = json_array_get(rows, i);
        if (!cox_json_int(row, "job", 0) || cox_json_int(row, "tasks", 0) != 1)
            continue;
        double start = cox_json_real(row, "start", 0);
        theta->since = count ? fmin(theta->since, start) : start;
        waits_ms[count++] = llround(cox_json_real(row, "mean_wait_seconds", 0) * 1000);
    }
    theta->jobs = count;
    if (!count)
        return;
    qsort(waits_ms, count, sizeof(*waits_ms), compare_times);
    theta->median_ms = (waits_ms[(count - 1) / 2] + waits_ms[count / 2] + 1) / 2;
    theta->shortest_ms = waits_ms[0];
    theta->longest_ms = waits_ms[count - 1];
}

/* Look back only as far as it takes, since a long report is slow and may be refused. */
static int read_history(struct cox_client *client, struct cox_theta *theta, struct cox_error *err)
{
    static const int64_t hours_back[] = {1, 24, INT64_C(24) * 7, INT64_C(24) * DAYS_BACK};
    for (size_t i = 0; i < COX_COUNT(hours_back) && theta->jobs < ENOUGH_JOBS; i++) {
        struct cox_buf path = {0};
        cox_buf_add_str(&path, "/usage?by=job");
        cox_route_param(&path, "queue", theta->queue);
        cox_route_param_int(&path, "since", cox_wall_us() / 1000000 - hours_back[i] * HOUR);
        json_t *report = cox_route_get(client, &path, err);
        if (!report && err->code == E2BIG && theta->jobs)
            return 0;
        if (!report) {
            cox_error_prefix(err, "cannot measure theta");
            return cox_error_hint(err, "give it, as in --theta 2s");
        }
        take_waits(json_object_get(report, "rows"), theta);
        json_decref(report);
    }
    return 0;
}

static int measure(struct cox_client *client, const json_t *queues, struct cox_theta *theta,
                   struct cox_error *err)
{
    struct cox_suggestion suggestion = {.typed = theta->queue};
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(queues) && !found; i++) {
        const json_t *queue = json_array_get(queues, i);
        const char *name = cox_json_word(queue, "name");
        if (theta->queue ? cox_streq(name, theta->queue) : cox_json_bool(queue, "default"))
            found = queue;
        else if (theta->queue && name)
            cox_suggestion_offer(&suggestion, name);
    }
    if (!theta->queue)
        theta->queue = found ? cox_json_dup(found, "name") : cox_strdup("local");
    theta->queue_cpus = cox_json_int(found, "cpus", 0);
    if (read_history(client, theta, err) < 0)
        return -1;
    if (theta->jobs)
        return 0;
    if (!found) {
        cox_fail(err, ENOENT, "there is no queue '%.100s'", theta->queue);
        return suggestion.nearest ? cox_error_hint(err, "did you mean '%s'?", suggestion.nearest)
                                  : cox_error_hint(err, "`cox queues` lists them");
    }
    cox_fail(err, ENODATA,
             "cannot measure theta: no job of one task has started in the queue '%s' for %d days",
             theta->queue, DAYS_BACK);
    return cox_error_hint(err, "give it, as in --theta 2s, or first `cox run -p %s true`",
                          theta->queue);
}

int cox_theta_measure(const char *queue, struct cox_theta *theta, struct cox_error *err)
{
    *theta = (struct cox_theta){.queue = cox_strdup(queue)};
    struct cox_client *client = cox_client_create(err);
    json_t *reply = client && cox_allocation_ready(client, err) == 0
                        ? cox_client_call(client, "GET", "/queues?waiting=0", NULL, err)
                        : NULL;
    int result = reply ? measure(client, json_object_get(reply, "queues"), theta, err) : -1;
    json_decref(reply);
    cox_client_destroy(client);
    return result;
}

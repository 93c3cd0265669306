#include "sched/rules.h"

#include "base/mem.h"
#include "base/units.h"
#include "model/choice.h"

#include <errno.h>
#include <stdio.h>

enum { HOUR_MS = 3600 * 1000, WEEK_MS = 7 * 24 * HOUR_MS };

const struct cox_rules cox_default_rules = {
    .policy = COX_PRIORITY, .patience_ms = HOUR_MS, .half_life_ms = WEEK_MS};
const struct cox_rules cox_shared_rules = {
    .policy = COX_FAIRSHARE, .patience_ms = HOUR_MS, .half_life_ms = WEEK_MS};

const char *cox_policy_name(enum cox_policy policy)
{
    static const char *const names[COX_POLICY_COUNT] = {"fcfs", "priority", "backfill",
                                                        "fairshare"};
    return names[policy];
}

bool cox_policy_backfills(enum cox_policy policy)
{
    return policy == COX_BACKFILL || policy == COX_FAIRSHARE;
}

static int64_t fewest_hosts(const struct cox_spec *spec)
{
    struct cox_strv named = {0};
    cox_spec_named_hosts(spec, &named);
    int64_t hosts = cox_span_asked(spec, named.count).least;
    cox_strv_free(&named);
    return hosts;
}

struct cox_quota cox_task_quota(const struct cox_spec *spec)
{
    int64_t times = spec->gpus && !spec->gpus_divided ? fewest_hosts(spec) : 1;
    return (struct cox_quota){1, (int64_t)spec->ranks * spec->cpus_per_rank, spec->gpus * times};
}

void cox_quota_add(struct cox_quota *sum, struct cox_quota each, int64_t times)
{
    sum->tasks += each.tasks * times;
    sum->cpus += each.cpus * times;
    sum->gpus += each.gpus * times;
}

static int64_t times_within(int64_t limit, int64_t held, int64_t each)
{
    return limit && each ? COX_MAX(limit - held, 0) / each : INT32_MAX;
}

int64_t cox_rules_allowance(const struct cox_rules *rules, struct cox_quota held,
                            struct cox_quota each)
{
    const struct cox_quota *most = &rules->user_running;
    int64_t by_tasks = times_within(most->tasks, held.tasks, each.tasks);
    int64_t by_cpus = times_within(most->cpus, held.cpus, each.cpus);
    int64_t by_gpus = times_within(most->gpus, held.gpus, each.gpus);
    return COX_MIN(by_tasks, COX_MIN(by_cpus, by_gpus));
}

bool cox_rules_exceeded(const struct cox_rules *rules, struct cox_quota held)
{
    const struct cox_quota *most = &rules->user_running;
    return (most->tasks && held.tasks > most->tasks) || (most->cpus && held.cpus > most->cpus) ||
           (most->gpus && held.gpus > most->gpus);
}

struct cox_span cox_rules_span(const struct cox_rules *rules, struct cox_span span)
{
    if (rules->max_hosts) {
        span.most = (uint32_t)COX_MIN(span.most, rules->max_hosts);
        span.least = COX_MIN(span.least, span.most);
    }
    return span;
}

static struct cox_label count_label(int64_t count)
{
    struct cox_label label;
    snprintf(label.text, sizeof(label.text), "%lld", (long long)count);
    return label;
}

int cox_rules_check_user(const char *user, int64_t max_cpus, const struct cox_spec *spec,
                         struct cox_error *err)
{
    int64_t cpus = max_cpus ? cox_task_quota(spec).cpus : 0;
    if (cpus <= max_cpus)
        return 0;
    cox_fail(err, EINVAL, "the job asks for %lld CPUs, and %s has a quota of %lld", (long long)cpus,
             user, (long long)max_cpus);
    return cox_error_hint(err, "ask for fewer, or ask the owner to raise the quota");
}

int cox_rules_check(const struct cox_rules *rules, const char *name, const struct cox_spec *spec,
                    struct cox_error *err)
{
    struct cox_quota each = cox_task_quota(spec);
    int64_t hosts = rules->max_hosts || rules->max_mem_bytes ? fewest_hosts(spec) : 1;
    int64_t mem_bytes = 0;
    if (__builtin_mul_overflow(spec->mem_bytes, spec->mem_divided ? 1 : hosts, &mem_bytes))
        mem_bytes = INT64_MAX;
    const struct {
        const char *key;
        int64_t limit, asked;
        struct cox_label (*label)(int64_t);
        const char *unit, *option;
    } limits[] = {
        {"max_time", rules->max_time_ms, spec->time_limit_ms, cox_duration_label, "", "-t"},
        {"max_cpus", rules->max_cpus, each.cpus, count_label, " CPUs", "-n or -c"},
        {"max_gpus", rules->max_gpus, each.gpus, count_label, " GPUs", "--gpus"},
        {"max_mem", rules->max_mem_bytes, mem_bytes, cox_size_label, " of memory", "--mem"},
        {"max_hosts", rules->max_hosts, hosts, count_label, " hosts", "-N"},
        {"max_tasks", rules->max_tasks, spec->array.count, count_label, " tasks", "--array"},
        {"max_user_cpus", rules->user_running.cpus, each.cpus, count_label, " CPUs", "-n or -c"},
        {"max_user_gpus", rules->user_running.gpus, each.gpus, count_label, " GPUs", "--gpus"},
    };
    for (size_t i = 0; i < COX_COUNT(limits); i++) {
        if (!limits[i].limit || limits[i].asked <= limits[i].limit)
            continue;
        cox_fail(err, EINVAL, "the job asks for %s%s, and the queue '%s' allows %s (%s)",
                 limits[i].label(limits[i].asked).text, limits[i].unit, name,
                 limits[i].label(limits[i].limit).text, limits[i].key);
        return cox_error_hint(err,
                              "ask for less with %s, or choose another of `cox queues` with -p",
                              limits[i].option);
    }
    return 0;
}

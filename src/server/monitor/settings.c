/* A setting has the same JSON form wherever it comes from, and one check. */
#include "server/monitor/settings.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/monitor/ini.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PCP_METRICS = 64, LEAST_BUDGET_BYTES = 64 << 10, USUAL_BUDGET_BYTES = 256 << 20 };

static const struct {
    const char *name, *about;
} groups[] = {{"cpu", "how busy the host's CPUs are"},
              {"processors", "how busy each processor is"},
              {"memory", "used and available"},
              {"network", "bytes in and out"},
              {"disk", "bytes read and written"},
              {"load", "the load average"},
              {"jobs", "each job's CPUs and memory, and the load that is no job's"}};

static bool lists(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (cox_streq(json_string_value(json_array_get(list, i)), name))
            return true;
    }
    return false;
}

static int check_group(const char *name, struct cox_error *err)
{
    for (size_t i = 0; i < COX_COUNT(groups); i++) {
        if (cox_streq(groups[i].name, name))
            return 0;
    }
    return cox_fail(err, EINVAL,
                    "'%.60s' is not one of cpu, processors, memory, network, disk, load and jobs",
                    name);
}

/* It becomes an argument of PCP's tools. */
static int check_pcp_name(const char *name, struct cox_error *err)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_' || name[length] == '.')
        length++;
    if (isalpha((unsigned char)*name) && !name[length] && length <= COX_MOST_METRIC_NAME_BYTES)
        return 0;
    cox_fail(err, EINVAL, "'%.60s' is not the name of a PCP metric", name);
    return cox_error_hint(err, "`pminfo` lists them, such as kernel.all.pswitch");
}

static int check_probe(const struct cox_collection *collection, const char *name,
                       struct cox_error *err)
{
    if (json_object_get(collection->probes, name))
        return 0;
    cox_fail(err, EINVAL, "there is no probe '%.60s'", name);
    return cox_error_hint(err, "define it as [probe NAME] in cox.ini, and restart the server");
}

static int add_fold(struct cox_folds *folds, const char *spec, struct cox_error *err)
{
    if (cox_folds_add(folds, spec, err) < 0)
        return -1;
    size_t last = folds->specs.count - 1;
    const struct cox_aggregate *aggregate = folds->aggregates[last];
    const char *by = aggregate->by;
    if (by && !cox_streq(by, "switch") && !cox_streq(by, "pool") && !cox_streq(by, "grid"))
        return cox_fail(err, EINVAL,
                        "hosts can be added up by switch, pool or grid, not by '%.60s'", by);
    if (!cox_metric_text_is_plain(aggregate->name, COX_MOST_METRIC_NAME_BYTES))
        return cox_fail(err, EINVAL, "the name of a sum must be up to %d plain ASCII characters",
                        COX_MOST_METRIC_NAME_BYTES);
    for (size_t i = 0; i < last; i++) {
        if (cox_streq(folds->aggregates[i]->name, aggregate->name)) {
            cox_fail(err, EINVAL, "two filters make '%s'", aggregate->name);
            return cox_error_hint(err, "end each with `as NAME`");
        }
    }
    return 0;
}

static int check_list(const struct cox_collection *collection, const char *key, const json_t *list,
                      struct cox_error *err)
{
    struct cox_strv items = {0};
    struct cox_folds folds = {0};
    int result = cox_json_to_strv(list, &items)
                     ? 0
                     : cox_fail(err, EINVAL, "'%s' must be an array of strings", key);
    if (cox_streq(key, "pcp") && items.count > MOST_PCP_METRICS)
        result = cox_fail(err, E2BIG, "up to %d PCP metrics can be named", MOST_PCP_METRICS);
    for (size_t i = 0; i < items.count && result == 0; i++) {
        const char *item = items.items[i];
        result = cox_streq(key, "collect")  ? check_group(item, err)
                 : cox_streq(key, "pcp")    ? check_pcp_name(item, err)
                 : cox_streq(key, "probes") ? check_probe(collection, item, err)
                                            : add_fold(&folds, item, err);
        for (size_t before = 0; before < i && result == 0; before++) {
            if (cox_streq(items.items[before], item))
                result = cox_fail(err, EINVAL, "'%.60s' is named twice", item);
        }
    }
    cox_folds_free(&folds);
    cox_strv_free(&items);
    return result;
}

int cox_collection_check(const struct cox_collection *collection, const char *key,
                         const json_t *value, struct cox_error *err)
{
    if (cox_streq(key, "interval")) {
        double interval_ms = json_number_value(value) * 1000;
        if (interval_ms < COX_LEAST_INTERVAL_MS || interval_ms > COX_MOST_INTERVAL_MS)
            return cox_fail(err, EINVAL, "the interval must be from 0.1 to 3600 seconds");
    } else if (cox_streq(key, "budget_bytes")) {
        if (json_integer_value(value) < LEAST_BUDGET_BYTES)
            return cox_fail(err, EINVAL, "the budget must be at least 64 KiB");
    } else if (json_object_get(collection->defaults, key)) {
        return check_list(collection, key, value, err);
    } else {
        return cox_fail(err, EINVAL,
                        "'%.60s' is not one of interval, collect, pcp, probes, filters and "
                        "budget_bytes",
                        key);
    }
    return 0;
}

static void work_out(struct cox_collection *collection)
{
    json_decref(collection->settings);
    json_t *settings = collection->settings = json_copy(collection->defaults);
    json_object_update(settings, collection->chosen);
    collection->interval_ms =
        llround(json_number_value(json_object_get(settings, "interval")) * 1000);
    collection->budget_bytes = cox_json_int(settings, "budget_bytes", USUAL_BUDGET_BYTES);
    collection->metrics = 0;
    for (uint32_t metric = 0; metric < COX_METRIC_COUNT; metric++) {
        if (lists(json_object_get(settings, "collect"), cox_metrics[metric].group))
            collection->metrics |= 1U << metric;
    }
    struct cox_strv specs = {0};
    cox_json_to_strv(json_object_get(settings, "filters"), &specs);
    cox_folds_free(&collection->folds);
    for (size_t i = 0; i < specs.count; i++)
        cox_folds_add(&collection->folds, specs.items[i], &(struct cox_error){0});
    cox_strv_free(&specs);
}

static bool is_collected(const struct cox_collection *collection, const char *name)
{
    for (uint32_t metric = 0; metric < COX_HOST_METRIC_COUNT; metric++) {
        if (cox_streq(cox_metrics[metric].name, name))
            return collection->metrics >> metric & 1;
    }
    return cox_metric_is_under_any(json_object_get(collection->settings, "pcp"), name) ||
           cox_metric_is_under_any(json_object_get(collection->settings, "probes"), name);
}

static int check_operands(const struct cox_collection *collection, struct cox_error *err)
{
    for (size_t i = 0; i < collection->folds.specs.count; i++) {
        const struct cox_aggregate *aggregate = collection->folds.aggregates[i];
        for (size_t at = 0; at < aggregate->operand_count; at++) {
            if (is_collected(collection, aggregate->operands[at].type))
                continue;
            cox_fail(err, EINVAL, "the filter '%.200s' needs '%.100s', which hosts do not collect",
                     collection->folds.specs.items[i], aggregate->operands[at].type);
            return cox_error_hint(err, "`cox monitor` shows what they do");
        }
    }
    return 0;
}

void cox_collection_load(struct cox_collection *collection, const struct cox_config *config,
                         const char *chosen, struct cox_strv *problems)
{
    *collection = (struct cox_collection){
        .defaults = json_pack("{s:i,s:[ssssss],s:[],s:[],s:[],s:i}", "interval",
                              COX_USUAL_INTERVAL_MS / 1000, "collect", "cpu", "memory", "network",
                              "disk", "load", "jobs", "pcp", "probes", "filters", "budget_bytes",
                              USUAL_BUDGET_BYTES),
        .chosen = json_object(),
        .probes = json_object()};
    cox_collection_read_ini(collection, config, problems);
    struct cox_error err;
    json_t *stored = chosen ? cox_json_parse(chosen, strlen(chosen), &err) : NULL;
    json_t *probes = json_object_get(stored, "probes");
    for (size_t i = json_array_size(probes); i-- > 0;) {
        if (!json_object_get(collection->probes, json_string_value(json_array_get(probes, i))))
            json_array_remove(probes, i);
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (stored, key, value) {
        if (cox_collection_check(collection, key, value, &err) == 0)
            json_object_set(collection->chosen, key, value);
    }
    json_decref(stored);
    work_out(collection);
    if (check_operands(collection, &err) < 0)
        cox_strv_add(problems, err.message);
}

void cox_collection_free(struct cox_collection *collection)
{
    json_decref(collection->defaults);
    json_decref(collection->chosen);
    json_decref(collection->probes);
    json_decref(collection->settings);
    cox_folds_free(&collection->folds);
    free(collection->pcp_source);
}

int cox_collection_change(struct cox_collection *collection, const json_t *changes,
                          struct cox_error *err)
{
    json_t *before = collection->chosen;
    collection->chosen = json_copy(before);
    int result = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)changes, key, value) {
        if (json_is_null(value) && json_object_get(collection->defaults, key))
            json_object_del(collection->chosen, key);
        else if (result == 0 && (result = cox_collection_check(collection, key, value, err)) == 0)
            json_object_set(collection->chosen, key, value);
    }
    work_out(collection);
    if (result == 0 && check_operands(collection, err) == 0) {
        json_decref(before);
        return 0;
    }
    json_decref(collection->chosen);
    collection->chosen = before;
    work_out(collection);
    return -1;
}

json_t *cox_collection_choices(const struct cox_collection *collection)
{
    json_t *collect = json_array();
    json_t *probes = json_array();
    for (size_t i = 0; i < COX_COUNT(groups); i++) {
        json_t *variables = json_array();
        for (size_t metric = 0; metric < COX_METRIC_COUNT; metric++) {
            if (cox_streq(cox_metrics[metric].group, groups[i].name))
                json_array_append_new(variables, json_string(cox_metrics[metric].name));
        }
        json_array_append_new(collect, json_pack("{s:s,s:s,s:o}", "name", groups[i].name, "about",
                                                 groups[i].about, "variables", variables));
    }
    const char *name = NULL;
    json_t *probe = NULL;
    json_object_foreach (collection->probes, name, probe)
        json_array_append_new(probes, json_pack("{s:s,s:O}", "name", name, "about",
                                                json_object_get(probe, "command")));
    return json_pack("{s:o,s:o}", "collect", collect, "probes", probes);
}

static json_t *plan_probes(const struct cox_collection *collection, const char *pool, bool trusted)
{
    json_t *plans = json_array();
    const char *name = NULL;
    json_t *probe = NULL;
    json_object_foreach (collection->probes, name, probe) {
        const json_t *pools = json_object_get(probe, "pools");
        if (!lists(json_object_get(collection->settings, "probes"), name) ||
            !(pools ? lists(pools, pool) : trusted))
            continue;
        json_t *plan = json_copy(probe);
        json_object_del(plan, "pools");
        cox_json_set_str(plan, "name", name);
        cox_json_set_int(plan, "every_ms",
                         cox_json_int(probe, "every_ms", collection->interval_ms));
        json_array_append_new(plans, plan);
    }
    return plans;
}

json_t *cox_collection_plan(const struct cox_collection *collection, const char *pool, bool trusted)
{
    json_t *plan = json_pack(
        "{s:I,s:I,s:b,s:o}", "interval_ms", (json_int_t)collection->interval_ms, "metrics",
        (json_int_t)collection->metrics, "folding", collection->folds.specs.count > 0, "probes",
        plan_probes(collection, pool, trusted));
    json_t *metrics = json_object_get(collection->settings, "pcp");
    if (trusted && json_array_size(metrics)) {
        json_t *pcp = json_pack("{s:O,s:I}", "metrics", metrics, "every_ms",
                                (json_int_t)collection->interval_ms);
        if (collection->pcp_source)
            cox_json_set_str(pcp, "source", collection->pcp_source);
        json_object_set_new(plan, "pcp", pcp);
    }
    return plan;
}

/* Each probe runs on a timer of its own, and never twice at once. */
#include "agent/sample/core.h"

#include "agent/sample/tool.h"
#include "agent/sample/tool_text.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_OUTPUT_BYTES = 16 << 10, USUAL_TIMEOUT_MS = 10000 };

struct cox_probe {
    struct cox_sampling *sampling;
    json_t *plan;
    const char *name;
    int64_t every_ms, read_ms;
    struct cox_timer *timer;
    struct cox_tool *tool;
};

static void on_ended(void *arg, struct cox_buf *output, const char *failure)
{
    struct cox_probe *probe = arg;
    const char *unit = cox_json_word(probe->plan, "unit");
    struct cox_error err;
    if (!failure && cox_probe_parse(probe->name, unit ? unit : "", cox_buf_str(output),
                                    cox_sampling_sink(probe->sampling), &err) < 0)
        failure = err.message;
    int64_t now_ms = cox_boot_ms();
    int64_t span_ms = now_ms - probe->read_ms;
    cox_sampling_finish(probe->sampling, probe->read_ms && span_ms < 2 * probe->every_ms
                                             ? span_ms
                                             : probe->every_ms);
    probe->read_ms = now_ms;
    cox_sampling_set_trouble(probe->sampling, probe->name, failure);
}

static void run(void *arg)
{
    static const struct cox_tool_ops ops = {.ended = on_ended};
    struct cox_probe *probe = arg;
    struct cox_agent *agent = probe->sampling->agent;
    cox_timer_set(probe->timer, probe->every_ms);
    char *command = cox_tool_lingers(probe->tool) ? NULL : cox_json_dup(probe->plan, "command");
    if (!command)
        return;
    struct cox_tool_order order = {.argv = (char *[]){"/bin/sh", "-c", command, NULL},
                                   .host = cox_json_word(agent->settings, "host"),
                                   .timeout_ms =
                                       cox_json_int(probe->plan, "timeout_ms", USUAL_TIMEOUT_MS),
                                   .most_bytes = MOST_OUTPUT_BYTES};
    struct cox_error err;
    cox_tool_destroy(probe->tool);
    probe->tool = cox_tool_start(agent->base, &order, &ops, probe, &err);
    if (!probe->tool)
        cox_sampling_set_trouble(probe->sampling, probe->name, err.message);
    free(command);
}

static void destroy(struct cox_probe *probe)
{
    cox_sampling_set_trouble(probe->sampling, probe->name, NULL);
    cox_tool_destroy(probe->tool);
    cox_timer_destroy(probe->timer);
    json_decref(probe->plan);
    free(probe);
}

static struct cox_probe *create(struct cox_sampling *sampling, json_t *plan)
{
    struct cox_probe *probe = cox_alloc(1, sizeof(*probe));
    *probe = (struct cox_probe){
        .sampling = sampling,
        .plan = json_incref(plan),
        .name = cox_json_word(plan, "name"),
        .every_ms = COX_MAX(cox_json_int(plan, "every_ms", 0), COX_LEAST_INTERVAL_MS),
        .timer = cox_timer_create(sampling->agent->base, run, probe)};
    cox_timer_set(probe->timer, 0);
    return probe;
}

/* One whose plan has not changed goes on as it was. */
static struct cox_probe *take_over(struct cox_sampling *sampling, json_t *plan)
{
    for (size_t i = 0; i < sampling->probe_count; i++) {
        struct cox_probe *probe = sampling->probes[i];
        if (probe && json_equal(probe->plan, plan)) {
            sampling->probes[i] = NULL;
            return probe;
        }
    }
    return create(sampling, plan);
}

void cox_probes_plan(struct cox_sampling *sampling, const json_t *plans)
{
    size_t planned = json_array_size(plans);
    struct cox_probe **probes = planned ? cox_alloc(planned, sizeof(struct cox_probe *)) : NULL;
    size_t count = 0;
    for (size_t i = 0; i < planned; i++) {
        if (cox_json_word(json_array_get(plans, i), "name"))
            probes[count++] = take_over(sampling, json_array_get(plans, i));
    }
    for (size_t i = 0; i < sampling->probe_count; i++) {
        if (sampling->probes[i])
            destroy(sampling->probes[i]);
    }
    free(sampling->probes);
    sampling->probes = probes;
    sampling->probe_count = count;
}

void cox_probes_reaped(struct cox_sampling *sampling, pid_t pid, int status)
{
    for (size_t i = 0; i < sampling->probe_count; i++)
        cox_tool_reaped(sampling->probes[i]->tool, pid, status);
}

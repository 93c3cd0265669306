#include "model/graph_job.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The shell never reads past it. A saved job must keep working, so a change needs a new word. */
static const char preamble[] = "#!/bin/sh\nexec cox " COX_GRAPH_DRIVER " \"$0\" \"$@\"\n";
static const char group[] = "Graphs";

const struct cox_option cox_graph_options[] = {
    {"graph", 0, "FILE", false, group,
     "run a graph of subtasks in place of a program; see cox plan"},
    {"scenario", 0, "N", false, group, "how to run it, from 1 to 5; by default the cheapest way"},
    {"pi", 0, "PRICE", false, group, "the cost of one CPU for one second (0.1)"},
    {"theta", 0, "TIME", false, group, "how long the queue takes to start a job (as measured)"},
    {"tau", 0, "SPEC", false, group, "the cost of waiting (linear)"},
    {0},
};

enum { PLACE = COX_FOR_SUBTASKS | COX_FOR_ALLOCATIONS };

static const struct rule {
    const char *key;
    unsigned parties;
    bool per_task; /* an amount that an allocation for several subtasks at once cannot take over */
} rules[] = {
    {"scenario", COX_FOR_DRIVER, false},
    {"pi", COX_FOR_DRIVER, false},
    {"theta", COX_FOR_DRIVER, false},
    {"tau", COX_FOR_DRIVER, false},
    {"job_name", COX_FOR_JOB, false},
    {"dependency", COX_FOR_JOB, false},
    {"hold", COX_FOR_JOB, false},
    {"retries", COX_FOR_JOB, false},
    {"chdir", COX_FOR_JOB, false},
    {"export", COX_FOR_JOB, false},
    {"notify", COX_FOR_JOB, false},
    {"notify_on", COX_FOR_JOB, false},
    {"mail_type", COX_FOR_JOB, false},
    {"mail_user", COX_FOR_JOB, false},
    {"dry_run", COX_FOR_JOB, false},
    {"partition", PLACE, false},
    {"nodelist", PLACE, false},
    {"exclude", PLACE, false},
    {"constraint", PLACE, false},
    {"priority", PLACE, false},
    {"lost_after", PLACE, false},
    {"mem_per_cpu", PLACE, false},
    {"mem", PLACE, true},
    {"gpus", PLACE, true},
    {"gpus_per_node", PLACE, true},
    {"gres", PLACE, true},
    {"time", COX_FOR_SUBTASKS, false},
    {"signal", COX_FOR_SUBTASKS, false},
    {"grace", COX_FOR_SUBTASKS, false},
    {"nice", COX_FOR_SUBTASKS, false},
    {"output", COX_FOR_SUBTASKS, false},
    {"error", COX_FOR_SUBTASKS, false},
    {"open_mode", COX_FOR_SUBTASKS, false},
    {"unbuffered", COX_FOR_SUBTASKS, false},
    {"scratch", COX_FOR_SUBTASKS, false},
    {"in", COX_FOR_SUBTASKS, false},
    {"out", COX_FOR_SUBTASKS, false},
    {"trace", COX_FOR_SUBTASKS, false},
    {"trace_limit", COX_FOR_SUBTASKS, false},
};

static const struct rule *rule_for(const char *key)
{
    for (size_t i = 0; i < COX_COUNT(rules); i++) {
        if (cox_streq(rules[i].key, key))
            return &rules[i];
    }
    return NULL;
}

static int refuse(const char *key, int scenario, struct cox_error *err)
{
    const struct cox_option *option = cox_option_by_key(key, err);
    if (!option)
        return -1;
    if (rule_for(key)) {
        cox_fail(err, EINVAL, "scenario %d reserves for whole layers, so it cannot take --%s",
                 scenario, option->name);
        return cox_error_hint(err, "use --scenario 1, 3 or 5%s",
                              cox_streq(key, "mem") ? ", or give --mem-per-cpu" : "");
    }
    cox_fail(err, EINVAL, "--%s cannot be given to a graph", option->name);
    return cox_error_hint(err, "its file says what each subtask runs, and on how many CPUs");
}

int cox_graph_options_check(const json_t *options, int scenario, struct cox_error *err)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        const struct rule *rule = rule_for(key);
        if (!rule || (rule->per_task && (scenario == 2 || scenario == 4)))
            return refuse(key, scenario, err);
    }
    json_t *ordinary = cox_graph_options_for(options, COX_FOR_JOB | PLACE);
    int result = cox_settings_check(ordinary, err);
    json_decref(ordinary);
    return result;
}

json_t *cox_graph_options_for(const json_t *options, unsigned parties)
{
    json_t *chosen = json_object();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        if (rule_for(key) && rule_for(key)->parties & parties)
            json_object_set(chosen, key, value);
    }
    return chosen;
}

void cox_graph_options_spell(const json_t *options, struct cox_strv *words)
{
    json_t *arguments = cox_graph_options_for(options, COX_FOR_DRIVER | COX_FOR_SUBTASKS);
    cox_options_spell(arguments, words);
    json_decref(arguments);
}

int cox_graph_job_make(struct cox_spec *spec, const json_t *options, const struct cox_buf *text,
                       struct cox_error *err)
{
    json_t *own = cox_graph_options_for(options, COX_FOR_JOB);
    bool valid = json_object_size(own) == json_object_size(options) && spec->program_count == 1 &&
                 spec->programs->ranks <= 1;
    json_decref(own);
    if (!valid) {
        cox_fail(err, EINVAL, "a graph's own task takes no resources and opens no files");
        return cox_error_hint(err, "options for its subtasks go in 'argv', after its name");
    }
    spec->graph = true;
    cox_buf_truncate(&spec->script, 0);
    cox_buf_add_str(&spec->script, preamble);
    cox_buf_add(&spec->script, text->data, text->size);
    return 0;
}

static json_t *parse_arguments(const struct cox_spec *spec, struct cox_error *err)
{
    const struct cox_strv *argv = &spec->programs->argv;
    return cox_options_parse(argv->items + 1, argv->count - 1, cox_graph_options, err);
}

char *cox_graph_job_queue(const struct cox_spec *spec)
{
    json_t *parsed = parse_arguments(spec, &(struct cox_error){0});
    char *queue = cox_json_dup(json_object_get(parsed, "options"), "partition");
    json_decref(parsed);
    return queue;
}

json_t *cox_graph_job_amend(struct cox_spec *spec, const json_t *options, struct cox_error *err)
{
    struct cox_strv *argv = &spec->programs->argv;
    json_t *parsed = parse_arguments(spec, err);
    json_t *merged = json_object_get(parsed, "options");
    int64_t scenario = 0;
    if (cox_json_word(merged, "scenario"))
        cox_parse_int(cox_json_word(merged, "scenario"), 1, 5, &scenario);
    if (json_object_get(options, "mem") || json_object_get(options, "mem_per_cpu")) {
        json_object_del(merged, "mem");
        json_object_del(merged, "mem_per_cpu");
    }
    json_object_update(merged, (json_t *)options);
    bool valid = parsed && cox_graph_options_check(merged, (int)scenario, err) == 0;
    if (valid) {
        while (argv->count > 1)
            cox_strv_remove(argv, argv->count - 1);
        cox_graph_options_spell(merged, argv);
    }
    json_decref(parsed);
    return valid ? cox_graph_options_for(options, COX_FOR_JOB) : NULL;
}

int cox_graph_job_unwrap(struct cox_buf *script, struct cox_error *err)
{
    if (!cox_starts_with(cox_buf_str(script), preamble))
        return cox_fail(err, EINVAL, "this is not the script of a graph's job");
    cox_buf_consume(script, strlen(preamble));
    return 0;
}

#include "model/submission.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/graph_job.h"
#include "model/settings.h"

#include <errno.h>
#include <string.h>

static int check_amendable(const char *key, struct cox_error *err)
{
    static const char *const keys[] = {"ntasks",        "nodes",         "ntasks_per_node",
                                       "cpus_per_task", "mem",           "mem_per_cpu",
                                       "gpus",          "gres",          "partition",
                                       "nodelist",      "exclusive",     "oversubscribe",
                                       "nice",          "time",          "signal",
                                       "grace",         "retries",       "max_running",
                                       "max_failures",  "gpus_per_node", "exclude",
                                       "constraint",    "lost_after",    "priority"};
    for (size_t i = 0; i < COX_COUNT(keys); i++) {
        if (cox_streq(key, keys[i]))
            return 0;
    }
    const struct cox_option *option = cox_option_by_key(key, err);
    if (!option)
        return -1;
    cox_fail(err, EINVAL, "--%s cannot be changed once a job is submitted", option->name);
    return cox_error_hint(err, "a retry takes new resources and limits; for more, submit it anew");
}

static int amend(struct cox_spec *spec, const json_t *options, struct cox_error *err)
{
    json_t *own = spec->graph ? cox_graph_job_amend(spec, options, err) : NULL;
    if (spec->graph && !own)
        return -1;
    options = own ? own : options;
    struct cox_settings settings = {.spec = spec, .nodes = spec->nodes};
    if (!json_object_get(options, "ntasks_per_node") && spec->program_count == 1)
        settings.ntasks = spec->ranks;
    int result = cox_settings_apply(&settings, options, err);
    if (result == 0)
        result = cox_settings_resolve(&settings, err);
    cox_settings_free(&settings);
    json_decref(own);
    return result;
}

int cox_spec_amend(struct cox_spec *spec, const json_t *options, struct cox_error *err)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        if (check_amendable(key, err) < 0)
            return -1;
    }
    /* A copy takes the risk first. */
    json_t *stored = cox_spec_to_json(spec);
    struct cox_spec *copy = cox_spec_from_json(stored, err);
    int result = copy ? amend(copy, options, err) : -1;
    cox_spec_destroy(copy);
    json_decref(stored);
    return result < 0 ? -1 : amend(spec, options, err);
}

char *cox_submission_row(char *row, struct cox_strv *values)
{
    for (size_t i = 0; i < values->count; i++) {
        values->items[i] = row;
        row += strlen(row) + 1;
    }
    return row;
}

void cox_submission_free(struct cox_submission *submission)
{
    cox_spec_destroy(submission->spec);
    cox_buf_free(&submission->rows);
    cox_strv_free(&submission->warnings);
    cox_notice_wishes_free(&submission->notices);
    submission->spec = NULL;
}

#include "stage/consignment.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

json_t *cox_consignment_create(const char *op, const struct cox_task *any, const char *home_dir,
                               bool trusted)
{
    json_t *request = json_pack("{s:s, s:o, s:o, s:[]}", "op", op, "spec",
                                cox_spec_to_json(any->spec), "env", json_array(), "runs");
    cox_json_set_bool(request, "script", any->spec->script.size > 0);
    cox_json_set_int(request, "job", any->job);
    cox_json_set_str(request, "job_dir", any->job_dir);
    cox_json_set_str(request, "home_dir", home_dir);
    cox_json_set_str(request, "host", any->host);
    cox_json_set_bool(request, "trusted", trusted);
    return request;
}

json_t *cox_consignment_add(json_t *request, const struct cox_task *task)
{
    json_t *run = json_object();
    cox_json_set_int(run, "run", task->run);
    cox_json_set_int(run, "task", task->number);
    cox_json_set_int(run, "attempt", task->attempt);
    cox_json_set_int(run, "part", task->part);
    cox_json_set_bool(run, "spans_hosts", task->spans_hosts);
    json_object_set_new(run, "values", cox_json_strv(task->values));
    json_array_append_new(json_object_get(request, "runs"), run);
    return run;
}

int cox_consignment_read(struct cox_consignment *consignment, const json_t *request,
                         struct cox_error *err)
{
    const json_t *runs = json_object_get(request, "runs");
    size_t count = json_array_size(runs);
    *consignment =
        (struct cox_consignment){.request = request,
                                 .spec = cox_spec_from_json(json_object_get(request, "spec"), err),
                                 .job_dir = cox_json_dup(request, "job_dir"),
                                 .home_dir = cox_json_dup(request, "home_dir"),
                                 .host = cox_json_dup(request, "host"),
                                 .trusted = cox_json_bool(request, "trusted"),
                                 .tasks = cox_alloc(count, sizeof(struct cox_task)),
                                 .values = cox_alloc(count, sizeof(struct cox_strv)),
                                 .count = count};
    if (!consignment->spec)
        return -1;
    if (!count || !consignment->job_dir || !consignment->home_dir || !consignment->host)
        return cox_fail(err, EINVAL, "the request is malformed");
    cox_json_to_strv(json_object_get(request, "env"), &consignment->spec->env);
    if (cox_json_bool(request, "script"))
        cox_buf_add_str(&consignment->spec->script, "#!");
    for (size_t i = 0; i < count; i++) {
        const json_t *run = json_array_get(runs, i);
        cox_json_to_strv(json_object_get(run, "values"), &consignment->values[i]);
        consignment->tasks[i] =
            (struct cox_task){.spec = consignment->spec,
                              .job = cox_json_int(request, "job", 0),
                              .number = (uint32_t)cox_json_int(run, "task", 0),
                              .attempt = (uint32_t)cox_json_int(run, "attempt", 1),
                              .values = &consignment->values[i],
                              .host = consignment->host,
                              .job_dir = consignment->job_dir,
                              .run = cox_json_int(run, "run", 0),
                              .spans_hosts = cox_json_bool(run, "spans_hosts"),
                              .part = (uint32_t)cox_json_int(run, "part", 0)};
    }
    return 0;
}

void cox_consignment_free(struct cox_consignment *consignment)
{
    for (size_t i = 0; i < consignment->count; i++)
        cox_strv_free(&consignment->values[i]);
    cox_spec_destroy(consignment->spec);
    free(consignment->values);
    free(consignment->tasks);
    free(consignment->job_dir);
    free(consignment->home_dir);
    free(consignment->host);
}

#include "cli/talk/attributes.h"

#include "base/text.h"
#include "cli/ask.h"
#include "cli/route.h"
#include "cli/step.h"

#include <errno.h>
#include <stdlib.h>

int cox_attributes_open(struct cox_attributes *attributes, const char *job, struct cox_error *err)
{
    *attributes = (struct cox_attributes){0};
    if (!job && !getenv("COX_KEEPER")) {
        cox_fail(err, EINVAL, "outside a job, say which job is meant");
        return cox_error_hint(err, "add --job 7, or --job last");
    }
    if (!job || (cox_streq(job, getenv("COX_JOB")) && cox_inside_job()))
        return 0;
    attributes->client = cox_client_create(err);
    attributes->job = attributes->client ? cox_job_pin(attributes->client, job, err) : NULL;
    return attributes->job ? 0 : -1;
}

void cox_attributes_close(struct cox_attributes *attributes)
{
    cox_client_destroy(attributes->client);
    free(attributes->job);
}

/* Takes `request`. The answer's body becomes its `value`. */
static json_t *ask(const char *op, const char *name, json_t *request, const struct cox_buf *body,
                   struct cox_error *err)
{
    struct cox_buf value = {0};
    cox_json_set_str(request, "name", name);
    json_t *answer = cox_ask(op, request, body->data, body->size, &value, err);
    if (cox_json_bool(answer, "exists") && cox_json_int(answer, "size", 0) == (int64_t)value.size)
        json_object_set_new(answer, "value", cox_json_bytes(cox_buf_str(&value), value.size));
    cox_buf_free(&value);
    return answer;
}

static json_t *ask_for_value(const char *op, const char *name, json_t *request,
                             struct cox_error *err)
{
    json_t *answer = ask(op, name, request, &(struct cox_buf){0}, err);
    if (answer && !cox_json_bool(answer, "exists")) {
        cox_fail(err, ENODATA, "this job has no attribute '%s'", name);
        json_decref(answer);
        return NULL;
    }
    json_object_del(answer, "exists");
    return answer;
}

json_t *cox_attributes_get(const struct cox_attributes *attributes, const char *name,
                           struct cox_error *err)
{
    if (!attributes->client)
        return ask_for_value("attr_get", name, json_object(), err);
    struct cox_buf path = {0};
    cox_route_job(&path, attributes->job, "attribute");
    cox_route_param(&path, "name", name);
    return cox_route_get(attributes->client, &path, err);
}

json_t *cox_attributes_wait(const struct cox_attributes *attributes, const char *name,
                            int64_t after, int64_t timeout_ms, struct cox_error *err)
{
    if (!attributes->client) {
        json_t *request = json_pack("{s:I}", "after", (json_int_t)after);
        if (timeout_ms >= 0)
            cox_json_set_int(request, "timeout_ms", timeout_ms);
        return ask_for_value("attr_wait", name, request, err);
    }
    struct cox_buf path = {0};
    cox_route_job(&path, attributes->job, "attribute");
    cox_route_param(&path, "name", name);
    cox_route_param(&path, "wait", "1");
    cox_route_param_int(&path, "after", after);
    if (timeout_ms >= 0)
        cox_route_param_int(&path, "timeout_ms", timeout_ms);
    return cox_route_get(attributes->client, &path, err);
}

static json_t *set_inside(const char *name, const struct cox_buf *value, bool conditional,
                          const struct cox_buf *expected, struct cox_error *err)
{
    json_t *request = json_object();
    struct cox_buf body = {0};
    if (expected) {
        cox_json_set_int(request, "expected_size", (int64_t)expected->size);
        cox_buf_add(&body, cox_buf_str(expected), expected->size);
    }
    cox_buf_add(&body, cox_buf_str(value), value->size);
    json_t *answer = ask(conditional ? "attr_swap" : "attr_set", name, request, &body, err);
    if (answer && !conditional)
        cox_json_set_bool(answer, "swapped", true);
    cox_buf_free(&body);
    return answer;
}

json_t *cox_attributes_set(const struct cox_attributes *attributes, const char *name,
                           const struct cox_buf *value, bool conditional,
                           const struct cox_buf *expected, struct cox_error *err)
{
    if (!attributes->client)
        return set_inside(name, value, conditional, expected, err);
    json_t *request = json_object();
    cox_json_set_str(request, "name", name);
    json_object_set_new(request, "value", cox_json_bytes(cox_buf_str(value), value->size));
    if (expected)
        json_object_set_new(request, "expected",
                            cox_json_bytes(cox_buf_str(expected), expected->size));
    else if (conditional)
        cox_json_set_int(request, "version", 0);
    json_t *reply =
        cox_job_call(attributes->client, "POST", attributes->job, "attribute", request, err);
    json_decref(request);
    return reply;
}

json_t *cox_attributes_page(const struct cox_attributes *attributes, const char *after,
                            struct cox_error *err)
{
    if (attributes->client) {
        struct cox_buf path = {0};
        cox_route_job(&path, attributes->job, "attributes");
        cox_route_param(&path, "after", after);
        return cox_route_get(attributes->client, &path, err);
    }
    json_t *answer =
        cox_ask("attr_list", json_pack("{s:o}", "after", cox_json_str(after)), NULL, 0, NULL, err);
    json_t *page = json_incref(json_object_get(answer, "attributes"));
    json_decref(answer);
    return page;
}

/* A job's attributes, from outside it. They are read from the store, whether or not it has ended.
 */
#include "server/api/exchange.h"

#include "base/clock.h"
#include "server/context/board.h"
#include "server/context/context.h"
#include "store/attributes.h"

#include <errno.h>
#include <stdlib.h>

static int64_t context_of(const struct cox_exchange *exchange)
{
    return cox_id_context(exchange->job_id);
}

/* NULL once the whole context has ended. */
static struct cox_job *going_root(const struct cox_exchange *exchange)
{
    struct cox_job *root = cox_map_get(&exchange->server->jobs, context_of(exchange));
    return root && !cox_state_ended(root->record.state) ? root : NULL;
}

static void list(struct cox_exchange *exchange)
{
    cox_reply_json(exchange,
                   cox_store_list_attributes(exchange->server->store, context_of(exchange),
                                             cox_param(exchange, "after")));
}

struct lookup {
    int64_t after;
    json_t *found;
};

static void consider(void *arg, const struct cox_attribute *attribute)
{
    struct lookup *lookup = arg;
    if (attribute->version > lookup->after)
        lookup->found = cox_attribute_to_json(attribute, true);
}

static void reply_found(struct cox_exchange *exchange, json_t *found)
{
    if (!cox_param_flag(exchange, "raw")) {
        cox_reply_json(exchange, found);
        return;
    }
    struct cox_buf value = {0};
    cox_json_to_buf(json_object_get(found, "value"), &value);
    cox_reply_bytes(exchange, 200, "application/octet-stream", cox_buf_str(&value), value.size,
                    NULL);
    cox_buf_free(&value);
    json_decref(found);
}

static void await_change(struct cox_exchange *exchange, const char *name, int64_t timeout_ms)
{
    long long job = context_of(exchange);
    int64_t left_ms = exchange->started_ms + timeout_ms - cox_monotonic_ms();
    if (!cox_map_get(&exchange->server->jobs, job)) {
        cox_reply_failure(exchange, ESRCH, "job %lld has ended without setting '%s'", job, name);
    } else if (timeout_ms >= 0 && left_ms <= 0) {
        cox_reply_failure(exchange, ETIMEDOUT, "the attribute '%s' was not set within %s", name,
                          cox_duration_label(timeout_ms).text);
    } else {
        cox_exchange_watch(exchange, job);
        if (timeout_ms >= 0)
            cox_exchange_delay(exchange, left_ms);
    }
}

static void get(struct cox_exchange *exchange)
{
    const char *name = cox_param(exchange, "name");
    struct lookup lookup = {0};
    int64_t timeout_ms = -1;
    struct cox_error err;
    if (cox_attribute_check_name(name, &err) < 0) {
        cox_reply_error(exchange, &err);
        return;
    }
    if (!cox_param_int(exchange, "after", 0, INT64_MAX, &lookup.after) ||
        !cox_param_int(exchange, "timeout_ms", 0, INT64_MAX / 4, &timeout_ms))
        return;
    cox_store_scan_attributes(exchange->server->store, context_of(exchange), name, consider,
                              &lookup);
    if (lookup.found)
        reply_found(exchange, lookup.found);
    else if (cox_param_flag(exchange, "wait"))
        await_change(exchange, name, timeout_ms);
    else
        cox_reply_failure(exchange, ENODATA, "job %lld has no attribute '%s'",
                          (long long)context_of(exchange), name);
}

struct change {
    struct cox_buf value, expected;
    int64_t version;
    bool conditional;
};

static int read_change(const json_t *request, struct change *change, struct cox_error *err)
{
    const json_t *expected = json_object_get(request, "expected");
    const json_t *version = json_object_get(request, "version");
    change->conditional = expected || version;
    change->version = expected ? -1 : json_integer_value(version);
    if (!cox_json_to_buf(json_object_get(request, "value"), &change->value))
        return cox_fail(err, EINVAL, "give `value` as a string");
    if ((expected && (version || !cox_json_to_buf(expected, &change->expected))) ||
        (version && (!json_is_integer(version) || change->version < 0)))
        return cox_fail(err, EINVAL, "give `expected` as a string, or `version` as a count");
    return 0;
}

static int apply(struct cox_exchange *exchange, const char *name, const struct change *change,
                 struct cox_error *err)
{
    struct cox_job *root = going_root(exchange);
    if (!root)
        return cox_fail(err, ESRCH, "job %lld has ended, and its attributes stay as it left them",
                        (long long)context_of(exchange));
    struct cox_board *board = cox_board_of(root);
    struct cox_expectation expected = {change->version,
                                       {cox_buf_str(&change->expected), change->expected.size}};
    struct cox_ask_bytes value = {cox_buf_str(&change->value), change->value.size};
    int changed =
        cox_board_set(board, name, value, -1, change->conditional ? &expected : NULL, err);
    if (changed < 0)
        return -1;
    const struct cox_attribute *attribute = cox_board_get(board, name);
    json_t *reply = attribute ? cox_attribute_to_json(attribute, !changed) : json_object();
    cox_json_set_bool(reply, "exists", attribute != NULL);
    cox_json_set_bool(reply, "swapped", changed);
    cox_reply_when_stored(exchange, reply);
    return 0;
}

static void post(struct cox_exchange *exchange)
{
    struct change change = {0};
    struct cox_error err;
    char *name = cox_json_dup(exchange->json, "name");
    if (read_change(exchange->json, &change, &err) < 0 || apply(exchange, name, &change, &err) < 0)
        cox_reply_error(exchange, &err);
    free(name);
    cox_buf_free(&change.value);
    cox_buf_free(&change.expected);
}

const struct cox_route cox_attribute_routes[] = {
    {"GET", "/jobs/{job}/attributes", list, COX_NO_BODY, COX_FOR_VIEW_OR_STEER},
    {"GET", "/jobs/{job}/attribute", get, COX_NO_BODY, COX_FOR_VIEW_OR_STEER},
    {"POST", "/jobs/{job}/attribute", post, COX_LARGE_JSON_BODY, COX_FOR_STEER},
    {0},
};

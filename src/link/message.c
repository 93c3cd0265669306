#include "link/message.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

static const int64_t MAX_AMOUNT = INT64_C(1) << 53;

static void put_text(struct cox_buf *out, const char *text)
{
    cox_put_bytes(out, text, strlen(text));
}

static char *get_string(struct cox_reader *reader)
{
    size_t size = 0;
    const char *bytes = cox_get_bytes(reader, &size);
    return cox_memdup(bytes, size);
}

static void put_json(struct cox_buf *out, const json_t *json)
{
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    cox_put_bytes(out, text.data, text.size);
    cox_buf_free(&text);
}

static json_t *get_json(struct cox_reader *reader)
{
    struct cox_frame inner = {0};
    inner.data = cox_get_bytes(reader, &inner.size);
    return cox_frame_json(&inner);
}

void cox_job_order_encode(const struct cox_job_order *order, struct cox_buf *out)
{
    json_t *spec = cox_spec_to_json(order->spec);
    put_json(out, spec);
    json_decref(spec);
    cox_put_strv(out, &order->spec->env);
    cox_put_bytes(out, order->spec->script.data, order->spec->script.size);
    put_text(out, order->job_dir);
}

bool cox_job_order_decode(const struct cox_frame *frame, struct cox_job_order *order)
{
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_error ignored;
    json_t *json = get_json(&reader);
    *order = (struct cox_job_order){.job = frame->id};
    order->spec = json ? cox_spec_from_json(json, &ignored) : NULL;
    json_decref(json);
    if (!order->spec)
        return false;
    cox_get_strv(&reader, &order->spec->env);
    size_t size = 0;
    const char *script = cox_get_bytes(&reader, &size);
    if (size)
        cox_buf_add(&order->spec->script, script, size);
    order->job_dir = get_string(&reader);
    if (reader.failed)
        cox_job_order_free(order);
    return !reader.failed;
}

void cox_job_order_free(struct cox_job_order *order)
{
    cox_spec_destroy(order->spec);
    free(order->job_dir);
    *order = (struct cox_job_order){0};
}

void cox_run_order_encode(const struct cox_run_order *order, struct cox_buf *out)
{
    cox_put_i64(out, order->job);
    cox_put_u32(out, order->task);
    cox_put_u32(out, order->attempt);
    cox_put_u32(out, order->cpus);
    cox_put_strv(out, &order->values);
    if (order->terms) {
        struct cox_buf text = {0};
        cox_json_dump(order->terms, &text);
        cox_put_bytes(out, text.data, text.size);
        cox_buf_free(&text);
    } else {
        cox_put_u32(out, 0);
    }
}

bool cox_run_order_decode(const struct cox_frame *frame, struct cox_run_order *order)
{
    struct cox_reader reader = cox_frame_reader(frame);
    *order = (struct cox_run_order){.run = frame->id};
    order->job = cox_get_i64(&reader);
    order->task = cox_get_u32(&reader);
    order->attempt = cox_get_u32(&reader);
    order->cpus = cox_get_u32(&reader);
    cox_get_strv(&reader, &order->values);
    struct cox_frame terms = {0};
    terms.data = cox_get_bytes(&reader, &terms.size);
    if (terms.size && !(order->terms = cox_frame_json(&terms)))
        reader.failed = true;
    if (reader.failed)
        cox_run_order_free(order);
    return !reader.failed;
}

void cox_run_order_free(struct cox_run_order *order)
{
    cox_strv_free(&order->values);
    json_decref(order->terms);
    order->terms = NULL;
}

/* The order is nested with its length, so that either part can grow. */
void cox_launch_encode(const struct cox_launch *launch, struct cox_buf *out)
{
    struct cox_buf order = {0};
    cox_run_order_encode(&launch->order, &order);
    cox_put_bytes(out, order.data, order.size);
    cox_buf_free(&order);
    put_text(out, launch->key);
    cox_put_u32(out, (uint32_t)launch->cpu_id_count);
    for (size_t i = 0; i < launch->cpu_id_count; i++)
        cox_put_u32(out, launch->cpu_ids[i]);
    cox_put_u32(out, launch->gpus != NULL);
    if (launch->gpus)
        put_text(out, launch->gpus);
}

bool cox_launch_decode(const struct cox_frame *frame, struct cox_launch *launch)
{
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_frame order = {.id = frame->id};
    order.data = cox_get_bytes(&reader, &order.size);
    *launch = (struct cox_launch){0};
    if (!cox_run_order_decode(&order, &launch->order))
        return false;
    cox_get_text(&reader, launch->key, sizeof(launch->key));
    uint32_t count = cox_get_u32(&reader);
    reader.failed |= count > reader.size / sizeof(uint32_t);
    launch->cpu_id_count = reader.failed ? 0 : count;
    launch->cpu_ids = cox_alloc(launch->cpu_id_count, sizeof(uint32_t));
    for (size_t i = 0; i < launch->cpu_id_count; i++)
        launch->cpu_ids[i] = cox_get_u32(&reader);
    if (cox_get_u32(&reader))
        launch->gpus = get_string(&reader);
    if (reader.failed)
        cox_launch_free(launch);
    return !reader.failed;
}

void cox_launch_free(struct cox_launch *launch)
{
    cox_run_order_free(&launch->order);
    free(launch->cpu_ids);
    free(launch->gpus);
    *launch = (struct cox_launch){0};
}

void cox_extents_encode(const struct cox_extent extents[2], struct cox_buf *out)
{
    for (int i = 0; i < 2; i++) {
        cox_put_i64(out, extents[i].start);
        cox_put_i64(out, extents[i].end);
    }
}

/* A host's times and sizes are added and subtracted, so they are kept far from overflow. */
static int64_t get_amount(struct cox_reader *reader)
{
    int64_t amount = cox_get_i64(reader);
    return COX_MAX(0, COX_MIN(amount, MAX_AMOUNT));
}

static void get_extents(struct cox_reader *reader, struct cox_extent extents[2])
{
    for (int i = 0; i < 2; i++) {
        extents[i].start = cox_get_i64(reader);
        extents[i].end = cox_get_i64(reader);
        reader->failed |= extents[i].start < 0 || extents[i].end < extents[i].start ||
                          extents[i].end > MAX_AMOUNT;
    }
}

bool cox_extents_decode(const struct cox_frame *frame, struct cox_extent extents[2])
{
    struct cox_reader reader = cox_frame_reader(frame);
    get_extents(&reader, extents);
    return !reader.failed;
}

void cox_result_encode(const struct cox_result *result, struct cox_buf *out)
{
    cox_put_u32(out, result->state);
    cox_put_u32(out, (uint32_t)result->exit_code);
    cox_put_u32(out, (uint32_t)result->signal);
    cox_put_i64(out, result->started_us);
    cox_put_i64(out, result->ended_us);
    cox_put_i64(out, result->cpu_us);
    cox_put_i64(out, result->peak_bytes);
    cox_put_i64(out, result->stdin_bytes);
    cox_extents_encode(result->output, out);
    put_text(out, result->reason);
    put_text(out, result->status);
    cox_put_u32(out, result->live);
}

bool cox_result_decode(const struct cox_frame *frame, struct cox_result *result)
{
    struct cox_reader reader = cox_frame_reader(frame);
    uint32_t state = cox_get_u32(&reader);
    result->state = state < COX_STATE_COUNT ? (enum cox_state)state : COX_FAILED;
    result->exit_code = (int)(cox_get_u32(&reader) & 0xff);
    result->signal = (int)(cox_get_u32(&reader) & 0x7f);
    result->started_us = get_amount(&reader);
    result->ended_us = get_amount(&reader);
    result->cpu_us = get_amount(&reader);
    result->peak_bytes = get_amount(&reader);
    result->stdin_bytes = get_amount(&reader);
    get_extents(&reader, result->output);
    cox_get_text(&reader, result->reason, sizeof(result->reason));
    cox_get_text(&reader, result->status, sizeof(result->status));
    result->live = reader.size && cox_get_u32(&reader); /* an older keeper does not say */
    return !reader.failed && cox_state_ended(result->state);
}

void cox_call_encode(const struct cox_call *call, struct cox_buf *out)
{
    cox_put_i64(out, call->run);
    put_json(out, call->request);
    cox_put_bytes(out, call->data, call->size);
}

bool cox_call_decode(const struct cox_frame *frame, struct cox_call *call)
{
    struct cox_reader reader = cox_frame_reader(frame);
    call->run = cox_get_i64(&reader);
    call->request = get_json(&reader);
    call->data = cox_get_bytes(&reader, &call->size);
    if (call->request && !reader.failed)
        return true;
    json_decref(call->request);
    call->request = NULL;
    return false;
}

int64_t cox_extents_size(const struct cox_extent extents[2])
{
    return extents[0].end - extents[0].start + extents[1].end - extents[1].start;
}

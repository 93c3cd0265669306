/* A run of frames, each given to the decoder of its type. What is accepted is encoded again, and
 * that must be accepted too, and give the same bytes once more. */
#include "fuzz.h"
#include "link/gang.h"
#include "link/message.h"

static bool recode_job(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_job_order order;
    if (!cox_job_order_decode(frame, &order))
        return false;
    cox_job_order_encode(&order, out);
    cox_job_order_free(&order);
    return true;
}

static void check_gang(const json_t *terms)
{
    struct cox_gang gang;
    if (!cox_gang_from_json(json_object_get(terms, "gang"), &gang) || !gang.count)
        return;
    assert(gang.own < gang.count);
    const struct cox_gang_part *last = &gang.parts[gang.count - 1];
    assert((uint64_t)last->first_rank + last->ranks <= COX_MAX_RANKS);
    cox_gang_free(&gang);
}

static bool recode_run(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_run_order order;
    if (!cox_run_order_decode(frame, &order))
        return false;
    check_gang(order.terms);
    cox_run_order_encode(&order, out);
    cox_run_order_free(&order);
    return true;
}

static bool recode_launch(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_launch launch;
    if (!cox_launch_decode(frame, &launch))
        return false;
    cox_launch_encode(&launch, out);
    cox_launch_free(&launch);
    return true;
}

static bool recode_output(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_extent extents[2];
    if (!cox_extents_decode(frame, extents))
        return false;
    assert(cox_extents_size(extents) >= 0);
    cox_extents_encode(extents, out);
    return true;
}

static bool recode_result(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_result result;
    if (!cox_result_decode(frame, &result))
        return false;
    /* The server takes differences and sums of these. */
    assert(cox_extents_size(result.output) >= 0);
    assert(result.ended_us - result.started_us + result.cpu_us + result.peak_bytes > INT64_MIN);
    cox_result_encode(&result, out);
    assert(out->size <= COX_MAX_RESULT_BYTES);
    return true;
}

static bool recode_call(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_call call;
    if (!cox_call_decode(frame, &call))
        return false;
    cox_call_encode(&call, out);
    json_decref(call.request);
    return true;
}

/* Every other type is JSON, and may be an error. */
static bool recode_json(const struct cox_frame *frame, struct cox_buf *out)
{
    json_t *json = cox_frame_json(frame);
    if (!json)
        return false;
    struct cox_error err;
    cox_json_to_error(json, &err);
    free(cox_json_dup(json, "name"));
    cox_json_dump(json, out);
    json_decref(json);
    return true;
}

static bool recode(uint32_t type, const char *data, size_t size, struct cox_buf *out)
{
    static bool (*const by_type[])(const struct cox_frame *, struct cox_buf *) = {
        [COX_MSG_JOB] = recode_job,       [COX_MSG_RUN] = recode_run,
        [COX_MSG_LAUNCH] = recode_launch, [COX_MSG_OUTPUT] = recode_output,
        [COX_MSG_ENDED] = recode_result,  [COX_MSG_CALL] = recode_call};
    char *copy = memcpy(cox_alloc(size, 1), data, size); /* so that ASan sees its end */
    struct cox_frame frame = {.type = type, .id = 1, .data = copy, .size = size};
    bool is_binary = type < COX_COUNT(by_type) && by_type[type];
    bool accepted = (is_binary ? by_type[type] : recode_json)(&frame, out);
    free(copy);
    return accepted;
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_frame frame;
    for (int64_t used = 0;
         (used = cox_frame_decode(data, size, COX_MAX_GREETING_BYTES, &frame)) > 0;
         data += used, size -= (size_t)used) {
        assert((size_t)used <= size);
        struct cox_buf once = {0};
        struct cox_buf twice = {0};
        if (recode(frame.type, frame.data, frame.size, &once)) {
            bool accepted = recode(frame.type, once.data, once.size, &twice);
            assert(accepted && fuzz_same(&once, &twice));
        }
        cox_buf_free(&once);
        cox_buf_free(&twice);
    }
}

/* Empties `payload`. */
static void seed_frame(uint32_t type, struct cox_buf *payload)
{
    struct cox_buf frame = {0};
    cox_put_u32(&frame, (uint32_t)payload->size);
    cox_put_u32(&frame, type);
    cox_put_i64(&frame, 1);
    cox_buf_add(&frame, payload->data, payload->size);
    cox_buf_truncate(payload, 0);
    bool accepted = recode(type, frame.data + COX_FRAME_HEADER_BYTES,
                           frame.size - COX_FRAME_HEADER_BYTES, payload);
    assert(accepted);
    cox_buf_free(payload);
    fuzz_seed(&frame);
}

void fuzz_sow(void)
{
    struct cox_buf payload = {0};
    struct cox_strv words = {.items = (char *[]){"./solver", "A=\xff", NULL}, .count = 2};
    struct cox_error err;
    struct cox_spec spec = {.name = "wing",
                            .user = "me",
                            .programs = &(struct cox_program){words, 3},
                            .program_count = 1,
                            .ranks = 3,
                            .cpus_per_rank = 1,
                            .submit_dir = "/work",
                            .workdir = "/work",
                            .env = words};
    cox_array_parse("1-9:2", &spec.array, &err);
    cox_job_order_encode(&(struct cox_job_order){.spec = &spec, .job_dir = "/jobs/1"}, &payload);
    cox_array_free(&spec.array);
    seed_frame(COX_MSG_JOB, &payload);

    struct cox_gang_part parts[] = {{.host = "a", .run = 1, .ranks = 2, .cpus = 2},
                                    {.host = "b", .run = 2, .ranks = 1, .cpus = 1}};
    json_t *gang = cox_gang_to_json(&(struct cox_gang){.key = "key", .parts = parts, .count = 2});
    json_t *terms = json_pack("{so}", "gang", gang);
    struct cox_run_order order = {.job = 1, .cpus = 2, .values = words, .terms = terms};
    cox_run_order_encode(&order, &payload);
    seed_frame(COX_MSG_RUN, &payload);
    struct cox_launch launch = {
        .order = order, .cpu_ids = (uint32_t[]){0, 1}, .cpu_id_count = 2, .gpus = "0"};
    cox_launch_encode(&launch, &payload);
    seed_frame(COX_MSG_LAUNCH, &payload);
    cox_call_encode(&(struct cox_call){.request = terms, .data = "in", .size = 2}, &payload);
    seed_frame(COX_MSG_CALL, &payload);
    json_decref(terms);

    struct cox_result result = {.state = COX_FAILED, .output = {{0, 5}, {2, 9}}, .reason = "why"};
    cox_result_encode(&result, &payload);
    seed_frame(COX_MSG_ENDED, &payload);
    cox_extents_encode(result.output, &payload);
    seed_frame(COX_MSG_OUTPUT, &payload);
    cox_buf_add_str(&payload, "{\"name\":\"n\\udbff\\udfff\",\"error\":{\"code\":\"ENOENT\"}}");
    seed_frame(COX_MSG_HELLO, &payload);
}

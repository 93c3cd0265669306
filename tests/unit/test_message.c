/* Binary messages. Decoding one and encoding it again must give the same bytes. */
#include "link/message.h"
#include "unit.h"

#include <string.h>

enum { ID = 77 };

/* Decode a frame and, if that succeeds, encode it again into `out`. */
typedef bool recode_fn(const struct cox_frame *frame, struct cox_buf *out);

/* The frame lies in an allocation of its exact size, so that ASan sees a read past its end. */
static bool try_recode(recode_fn *recode, const char *data, size_t size, struct cox_buf *out)
{
    char *copy = memcpy(cox_alloc(size, 1), data, size);
    cox_buf_truncate(out, 0);
    bool decoded = recode(&(struct cox_frame){.id = ID, .data = copy, .size = size}, out);
    free(copy);
    return decoded;
}

/* What holds for every kind of message. An older sender lacks its last `added_bytes`. Frees it. */
static void exercise(recode_fn *recode, struct cox_buf *message, size_t added_bytes)
{
    struct cox_buf again = {0};
    size_t size = message->size;
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(try_recode(recode, message->data, cut, &again), cut == size - added_bytes);

    cox_buf_add_str(message, "a field from a later version");
    for (size_t end = size; end <= message->size; end++) {
        assert_true(try_recode(recode, message->data, end, &again));
        assert_int_equal(again.size, size);
        assert_memory_equal(again.data, message->data, size);
    }

    /* Damage may or may not be noticed, but the sanitizers must have nothing to report. */
    uint64_t seed = 1;
    for (size_t at = 0; at < size; at++) {
        char sound = message->data[at];
        message->data[at] = (char)(at % 2 ? 0xff : random_next(&seed));
        try_recode(recode, message->data, size, &again);
        message->data[at] = sound;
    }
    cox_buf_free(&again);
    cox_buf_free(message);
}

static void test_fields_are_little_endian(void **state)
{
    (void)state;
    struct cox_buf out = {0};
    cox_put_u32(&out, 0x04030201);
    cox_put_i64(&out, -2);
    cox_put_bytes(&out, "hello", 5);
    assert_int_equal(out.size, 21);
    assert_memory_equal(out.data, "\1\2\3\4\xfe\xff\xff\xff\xff\xff\xff\xff\5\0\0\0hello", 21);

    struct cox_reader reader = {.data = out.data, .size = out.size};
    char text[4];
    assert_int_equal(cox_get_u32(&reader), 0x04030201);
    assert_true(cox_get_i64(&reader) == -2);
    cox_get_text(&reader, text, sizeof(text));
    assert_string_equal(text, "hel");
    assert_false(reader.failed);
    assert_int_equal(cox_get_u32(&reader), 0);
    assert_true(reader.failed);
    cox_buf_free(&out);
}

static bool recode_launch(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_launch launch;
    if (!cox_launch_decode(frame, &launch))
        return false;
    assert_int_equal(launch.order.run, ID);
    cox_launch_encode(&launch, out);
    cox_launch_free(&launch);
    return true;
}

static void test_a_launch_and_its_order(void **state)
{
    (void)state;
    char *gpus[] = {NULL, "", "0,2"};
    for (size_t i = 0; i < COX_COUNT(gpus); i++) {
        struct cox_launch launch = {
            .order = {.job = INT64_MAX, .task = 2, .attempt = 3, .cpus = 4},
            .cpu_ids = (uint32_t[]){7, 1000},
            .cpu_id_count = i,
            .gpus = gpus[i],
        };
        cox_key_generate(launch.key);
        cox_strv_add_all(&launch.order.values, (char *[]){"", "caf\xe9", NULL});
        struct cox_buf message = {0};
        cox_launch_encode(&launch, &message);
        cox_strv_free(&launch.order.values);
        exercise(recode_launch, &message, 0);
    }
}

static bool recode_job(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_job_order order;
    if (!cox_job_order_decode(frame, &order))
        return false;
    assert_int_equal(order.job, ID);
    cox_job_order_encode(&order, out);
    cox_job_order_free(&order);
    return true;
}

static void test_a_job_with_its_environment_and_script(void **state)
{
    (void)state;
    struct cox_error err;
    json_t *json = json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:[{s:[s], s:i}]}", "name", "a",
                             "workdir", "/", "submit_dir", "/", "array", "0", "kind", COX_PLAIN,
                             "cpus_per_rank", 1, "programs", "argv", "true", "ranks", 2);
    struct cox_job_order order = {ID, cox_spec_from_json(json, &err), cox_strdup("/jobs/\xff")};
    json_decref(json);
    assert_non_null(order.spec);
    cox_strv_add(&order.spec->env, "NAME=caf\xe9");
    cox_buf_add(&order.spec->script, "#!/bin/sh\n\0\xff", 12);
    struct cox_buf message = {0};
    cox_job_order_encode(&order, &message);
    cox_job_order_free(&order);
    exercise(recode_job, &message, 0);
}

static bool recode_result(const struct cox_frame *frame, struct cox_buf *out)
{
    struct cox_result result;
    if (!cox_result_decode(frame, &result))
        return false;
    cox_result_encode(&result, out);
    return true;
}

static void test_the_longest_result_fits_its_limit(void **state)
{
    (void)state;
    struct cox_result result = {.state = COX_FAILED,
                                .exit_code = 137,
                                .signal = 9,
                                .started_us = 1,
                                .ended_us = 2,
                                .cpu_us = 3,
                                .peak_bytes = 4,
                                .stdin_bytes = 5,
                                .output = {{6, 7}, {8, INT64_C(1) << 53}}};
    memset(result.reason, 'r', sizeof(result.reason) - 1);
    memset(result.status, 's', sizeof(result.status) - 1);
    struct cox_buf message = {0};
    cox_result_encode(&result, &message);
    assert_true(message.size <= COX_MAX_RESULT_BYTES);
    exercise(recode_result, &message, sizeof(uint32_t));
}

static void test_a_result_that_cannot_be_is_refused(void **state)
{
    (void)state;
    static const struct cox_result impossible[] = {
        {.state = COX_RUNNING},
        {.state = COX_DONE, .output = {{5, 4}}},
        {.state = COX_DONE, .output = {{0, 0}, {-1, 0}}},
    };
    for (size_t i = 0; i < COX_COUNT(impossible); i++) {
        struct cox_buf message = {0};
        struct cox_buf again = {0};
        cox_result_encode(&impossible[i], &message);
        assert_false(try_recode(recode_result, message.data, message.size, &again));
        cox_buf_free(&message);
    }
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

static void test_a_call_with_data(void **state)
{
    (void)state;
    struct cox_call call = {5, json_pack("{s:s}", "op", "stdin"), "a\0b", 3};
    struct cox_buf message = {0};
    cox_call_encode(&call, &message);
    json_decref(call.request);
    exercise(recode_call, &message, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fields_are_little_endian),
        cmocka_unit_test(test_a_launch_and_its_order),
        cmocka_unit_test(test_a_job_with_its_environment_and_script),
        cmocka_unit_test(test_the_longest_result_fits_its_limit),
        cmocka_unit_test(test_a_result_that_cannot_be_is_refused),
        cmocka_unit_test(test_a_call_with_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

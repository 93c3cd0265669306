#include "base/json.h"
#include "unit.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* Through text and back, as over a socket. The parser refuses what is not UTF-8. Takes `value`. */
static json_t *travel(json_t *value)
{
    struct cox_buf text = {0};
    struct cox_error err;
    cox_json_dump(value, &text);
    json_decref(value);
    assert_null(strchr(cox_buf_str(&text), '\n'));
    value = cox_json_parse(text.data, text.size, &err);
    assert_non_null(value);
    cox_buf_free(&text);
    return value;
}

static json_t *travel_in_array(json_t *value)
{
    json_t *array = travel(json_pack("[o]", value));
    value = json_incref(json_array_get(array, 0));
    json_decref(array);
    return value;
}

static void test_any_bytes_come_back_unchanged(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "a",
        "\"",
        "\\",
        "\n",
        "\xc3\xa9",
        "\xf0\x9f\x9a\xa3",
        "\xf4\x8f\xbd\xbf", /* the last character before the escapes */
        "\xf4\x8f\xbe\x80", /* the first escape itself */
        "\xf4\x8f\xbf\xbf", /* and the last */
        "\xed\xa0\x80",     /* a surrogate */
        "\xc0\x80",         /* an overlong NUL */
        "\xf4\x8f",         /* half of a character */
    };
    for (uint64_t round = 0; round < 5000; round++) {
        uint64_t seed = round;
        struct cox_buf sent = {0};
        struct cox_buf received = {0};
        for (size_t count = random_below(&seed, 12); count; count--) {
            if (random_below(&seed, 3))
                cox_buf_add_str(&sent, pieces[random_below(&seed, COX_COUNT(pieces))]);
            else
                cox_buf_add_char(&sent, (char)random_next(&seed));
        }
        json_t *value = travel_in_array(cox_json_bytes(sent.data, sent.size));
        assert_true(cox_json_to_buf(value, &received));
        assert_int_equal(received.size, sent.size);
        assert_memory_equal(cox_buf_str(&received), cox_buf_str(&sent), sent.size);
        json_decref(value);
        cox_buf_free(&sent);
        cox_buf_free(&received);
    }
}

static void test_text_is_itself_and_a_stray_byte_has_its_documented_code_point(void **state)
{
    (void)state;
    json_t *value = cox_json_str("caf\xc3\xa9 caf\xe9");
    assert_string_equal(json_string_value(value), "caf\xc3\xa9 caf\U0010ffe9");
    json_decref(value);
}

static void test_a_c_string_cannot_hide_a_nul(void **state)
{
    (void)state;
    json_t *list = json_pack("[s, o]", "a", cox_json_bytes("a\0b", 3));
    struct cox_strv words = {0};
    assert_null(cox_json_to_str(json_array_get(list, 1)));
    assert_false(cox_json_to_strv(list, &words));
    assert_false(cox_json_to_strv(json_null(), &words));
    cox_strv_free(&words);
    json_decref(list);
}

static void test_getters_fall_back_for_missing_and_unlike_fields(void **state)
{
    (void)state;
    json_t *object = json_object();
    cox_json_set_int(object, "int", INT64_MIN);
    cox_json_set_real(object, "real", 0.25);
    cox_json_set_real(object, "nan", NAN);
    cox_json_set_str(object, "word", "7");
    object = travel(object);
    assert_true(cox_json_int(object, "int", 0) == INT64_MIN);
    assert_true(cox_json_real(object, "real", 0) == 0.25);
    assert_true(json_is_null(json_object_get(object, "nan")));
    assert_int_equal(cox_json_int(object, "word", 3), 3);
    assert_int_equal(cox_json_int(NULL, "int", 3), 3);
    assert_null(cox_json_dup(object, "int"));
    assert_false(cox_json_bool(object, "word"));
    json_decref(object);
}

static void test_an_error_travels_whole(void **state)
{
    (void)state;
    struct cox_error sent;
    struct cox_error received;
    errno = ENOSPC;
    cox_fail_errno(&sent, "cannot write '%s'", "caf\xe9");
    cox_error_prefix(&sent, "job %d", 7);
    cox_error_hint(&sent, "free some space");
    json_t *reply = travel(cox_json_from_error(&sent));
    assert_int_equal(cox_json_to_error(reply, &received), -1);
    assert_int_equal(received.code, ENOSPC);
    assert_string_equal(received.message, "job 7: cannot write 'caf\xe9': No space left on device");
    assert_string_equal(received.hint, "free some space");
    json_object_clear(reply);
    assert_int_equal(cox_json_to_error(reply, &received), 0);
    json_decref(reply);
}

static void test_bad_json_is_refused_with_its_position(void **state)
{
    (void)state;
    struct cox_error err;
    assert_null(cox_json_parse("[1, ?]", 6, &err));
    assert_non_null(strstr(err.message, "at byte 5"));
    assert_null(cox_json_parse(NULL, 0, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_come_back_unchanged),
        cmocka_unit_test(test_text_is_itself_and_a_stray_byte_has_its_documented_code_point),
        cmocka_unit_test(test_a_c_string_cannot_hide_a_nul),
        cmocka_unit_test(test_getters_fall_back_for_missing_and_unlike_fields),
        cmocka_unit_test(test_an_error_travels_whole),
        cmocka_unit_test(test_bad_json_is_refused_with_its_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

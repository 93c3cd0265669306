#include "unit.h"

#include "base/text.h"
#include "model/journal.h"
#include "model/knob.h"

#include <string.h>

static json_t *parse(const char *text)
{
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

/* `wanted` is JSON, or else a part of the error. */
static void assert_gives(json_t *value, const struct cox_error *err, const char *wanted)
{
    struct cox_buf text = {0};
    if (value)
        cox_json_dump_exact(value, &text);
    if (value ? !cox_streq(text.data, wanted) : !strstr(err->message, wanted))
        fail_msg("wanted %s, got %s", wanted, value ? text.data : err->message);
    cox_buf_free(&text);
    json_decref(value);
}

static void values_are_typed_or_refused(void **state)
{
    static const char *const cases[][3] = {
        {"double 0.1..1.9", "\"1.9\"", "1.9"},
        {"double 0.1..1.9", "1", "1.0"},
        {"double", "\"0.30000000000000004\"", "0.30000000000000004"},
        {"double 0.1..1.9", "\"1.91\"", "a cannot be '1.91': it takes a number from 0.1 to 1.9"},
        {"double", "\"nan\"", "cannot be"},
        {"double", "\"1e999\"", "cannot be"},
        {"double", "\"1,5\"", "cannot be"},
        {"double", "\"\"", "cannot be"},
        {"double 0..", "true", "a cannot be 'true': it takes a number of at least 0"},
        {"int", "\"9223372036854775807\"", "9223372036854775807"},
        {"int", "\"9223372036854775808\"", "cannot be"},
        {"int", "\"1e6\"", "1000000"},
        {"int ..4", "2.5", "a whole number of at most 4"},
        {"int -2..4", "\"-3\"", "from -2 to 4"},
        {"bool", "\"ON\"", "true"},
        {"bool", "\"0\"", "false"},
        {"bool", "\"maybe\"", "true or false"},
        {"up | far down", "\"far down\"", "\"far down\""},
        {"up|down", "\"Up\"", "one of up, down"},
        {"text", "\"a=b, c\"", "\"a=b, c\""},
        {"text", "7", "it takes text"},
        {"ints", "\"1, 5-7,-3--2\"", "[1,5,6,7,-3,-2]"},
        {"ints", "[4,\"5\"]", "cannot be"},
        {"ints 0..9", "\"8-10\"", "each from 0 to 9"},
        {"ints", "\"0-9223372036854775807\"", "up to 100,000"},
        {"particles(gas)", "\"1,\"", "cannot be"},
        {"particles", "3", "[3]"},
        {"region(heat)", "\"1,1,0,0.5;2,2,3,3\"", "[[0.0,0.5,1.0,1.0],[2.0,2.0,3.0,3.0]]"},
        {"region", "[[0,0,1,1]]", "[[0.0,0.0,1.0,1.0]]"},
        {"region", "\"0,0,1\"", "rectangles"},
        {"region", "[[0,0,1,1,2]]", "rectangles"},
    };
    (void)state;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err;
        bool all_ranks = false;
        char *signature = cox_strdupf("a: %s", cases[i][0]);
        json_t *knobs = cox_signature_parse(signature, &all_ranks, &err);
        json_t *value = parse(cases[i][1]);
        assert_int_equal(json_array_size(knobs), 1);
        assert_gives(cox_knob_take(json_array_get(knobs, 0), value, &err), &err, cases[i][2]);
        json_decref(value);
        json_decref(knobs);
        free(signature);
    }
}

static void arguments_get_their_defaults(void **state)
{
    static const char *const cases[][3] = {
        {"", "{}", "{}"},
        {"all ranks; a:int=2,\n b : text = 'x, y' ,", "{}", "{\"a\":2,\"b\":\"x, y\"}"},
        {"a: int = 2, b: bool", "{\"b\":\"yes\"}", "{\"a\":2,\"b\":true}"},
        {"a: int = 2, b: bool", "{}", "b must be given: it takes true or false"},
        {"force: double", "{\"forse\":1}", "there is no argument 'forse'"},
        {"a", "{}", "argument 'a': write NAME: TYPE"},
        {"a: real", "{}", "'real' is not a type"},
        {"a: int 4..1", "{}", "the range 4..1 is empty"},
        {"a: int 1-4", "{}", "is not a range"},
        {"a: int 1..4 = 5", "{}", "a cannot be '5'"},
        {"a: text = 'x", "{}", "a quote is not closed"},
        {"a: x||y", "{}", "an empty choice"},
        {"a: region(b c)", "{}", "one name"},
        {"a: int, a: int", "{}", "it is there twice"},
    };
    (void)state;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err;
        bool all_ranks = false;
        json_t *knobs = cox_signature_parse(cases[i][0], &all_ranks, &err);
        json_t *given = parse(cases[i][1]);
        assert_int_equal(all_ranks, cox_starts_with(cases[i][0], "all"));
        assert_gives(knobs ? cox_knobs_fill(knobs, given, &err) : NULL, &err, cases[i][2]);
        json_decref(given);
        json_decref(knobs);
    }
}

static void any_double_comes_back_from_a_journal_bit_for_bit(void **state)
{
    (void)state;
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        uint64_t bits = random_next(&seed) & ~(UINT64_C(1) << 62); /* finite */
        double real = 0;
        memcpy(&real, &bits, sizeof(real));
        struct cox_buf text = {0};
        struct cox_error err;
        json_t *entry = json_pack("{s:i, s:{s:f}}", "number", 1, "set", "x", real);
        cox_journal_begin(&text);
        cox_journal_add(entry, &text);
        json_t *entries = cox_journal_parse(text.data, text.size, &err);
        assert_true(json_equal(json_array_get(entries, 0), entry));
        json_decref(entries);
        json_decref(entry);
        cox_buf_free(&text);
    }
}

/* As the first release wrote it, and cut in the middle of a line. */
static void a_replay_has_what_changed_the_program(void **state)
{
    static const char text[] =
        "{\"journal\":1}\n"
        "{\"number\":1,\"launch\":1,\"step\":4,\"control\":\"pause\",\"state\":\"pending\"}\n"
        "{\"number\":2,\"launch\":1,\"step\":4,\"set\":{\"x\":2.0},\"state\":\"pending\"}\n"
        "{\"number\":3,\"launch\":1,\"step\":9,\"action\":\"a\",\"state\":\"pending\"}\n"
        "{\"number\":2,\"state\":\"applied\"}\n"
        "{\"number\":3,\"state\":\"missed\",\"reason\":\"it ended\"}\n"
        "{\"number\":4,\"lau";
    (void)state;
    struct cox_error err;
    json_t *entries = cox_journal_parse(text, strlen(text), &err);
    assert_int_equal(json_array_size(entries), 3);
    char *replay = cox_journal_for_replay(entries, &err);
    assert_string_equal(replay, "{\"journal\":1}\n{\"number\":1,\"launch\":1,\"step\":4,\"set\":"
                                "{\"x\":2.0},\"state\":\"pending\",\"replayed\":true}\n");
    free(replay);
    json_decref(entries);
    assert_gives(cox_journal_parse("{\"journal\":2}\n", 14, &err), &err, "a newer cox");
    assert_gives(cox_journal_parse("{\"journal\":1}\n\0\n", 16, &err), &err, "line 2 is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_typed_or_refused),
        cmocka_unit_test(arguments_get_their_defaults),
        cmocka_unit_test(any_double_comes_back_from_a_journal_bit_for_bit),
        cmocka_unit_test(a_replay_has_what_changed_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Arrays of task numbers, and lists of dependencies. */
#include "model/array.h"
#include "model/dependency.h"
#include "unit.h"

#include <errno.h>

static void test_arrays_are_sorted_and_hold_no_number_twice(void **state)
{
    (void)state;
    static const char *const spellings[][2] = {{"0,6,16-18", "0,6,16-18"},
                                               {"1-10:4%2", "1-9:4%2"},
                                               {"7,1-3", "1-3,7"},
                                               {"1-5,3-8,8", "1-8"},
                                               {"1-9:2,2-10:2", "1-10"}};
    for (size_t i = 0; i < COX_COUNT(spellings); i++) {
        struct cox_array array;
        struct cox_buf text = {0};
        struct cox_error err;
        assert_int_equal(cox_array_parse(spellings[i][0], &array, &err), 0);
        cox_array_format(&array, &text);
        assert_string_equal(text.data, spellings[i][1]);
        cox_buf_free(&text);
        cox_array_free(&array);
    }
}

static void test_bad_and_huge_arrays_are_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"",      "5-1", "1-", "-1",    "1,",
                                      "1-5:0", "1:2", "1%", "1%2,3", "a"};
    static const char *const huge[] = {"0-10000000", "1-9000000,1-9000000", "2000000001",
                                       "1-99999999999999999999999"};
    struct cox_array array;
    struct cox_error err;
    for (size_t i = 0; i < COX_COUNT(bad); i++) {
        assert_int_equal(cox_array_parse(bad[i], &array, &err), -1);
        assert_int_equal(err.code, EINVAL);
    }
    for (size_t i = 0; i < COX_COUNT(huge); i++) {
        assert_int_equal(cox_array_parse(huge[i], &array, &err), -1);
        assert_int_equal(err.code, E2BIG);
    }
}

static void test_any_array_agrees_with_a_plain_set(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 1000; round++) {
        bool member[200] = {0};
        struct cox_buf text = {0};
        for (size_t pieces = 1 + random_below(&seed, 5); pieces; pieces--) {
            size_t first = random_below(&seed, 150);
            size_t last = first + random_below(&seed, 40);
            size_t step = 1 + random_below(&seed, 5);
            cox_buf_addf(&text, "%s%zu-%zu:%zu", text.size ? "," : "", first, last, step);
            for (size_t number = first; number <= last; number += step)
                member[number] = true;
        }
        struct cox_array array;
        struct cox_error err;
        assert_int_equal(cox_array_parse(text.data, &array, &err), 0);
        uint32_t count = 0;
        for (uint32_t number = 0, position = 0; number < COX_COUNT(member); number++) {
            assert_int_equal(cox_array_position(&array, number, &position), member[number]);
            if (!member[number])
                continue;
            assert_int_equal(position, count++);
            assert_int_equal(cox_array_number(&array, position), number);
        }
        assert_int_equal(array.count, count);
        cox_array_free(&array);
        cox_buf_free(&text);
    }
}

static void test_dependencies_keep_their_meaning(void **state)
{
    (void)state;
    static const char *const spellings[][2] = {
        {"afterok:7:8,afterany:9", "afterok:7:8,afterany:9"},
        {"7", "afterany:7"},
        {"afternotok:last?after:prep", "afternotok:last?after:prep"},
        {"singleton,afterok:1", "afterok:1,singleton"},
        {"", ""}};
    static const char *const bad[] = {"afterok", "afterok:", "afterok:1,", "aftercorr:1",
                                      "afterok:1,after:2?after:3"};
    struct cox_dependencies list;
    struct cox_error err;
    for (size_t i = 0; i < COX_COUNT(spellings); i++) {
        struct cox_buf text = {0};
        assert_int_equal(cox_dependencies_parse(spellings[i][0], &list, &err), 0);
        cox_dependencies_format(&list, &text);
        assert_string_equal(cox_buf_str(&text), spellings[i][1]);
        cox_buf_free(&text);
        cox_dependencies_free(&list);
    }
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_int_equal(cox_dependencies_parse(bad[i], &list, &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_arrays_are_sorted_and_hold_no_number_twice),
        cmocka_unit_test(test_bad_and_huge_arrays_are_refused),
        cmocka_unit_test(test_any_array_agrees_with_a_plain_set),
        cmocka_unit_test(test_dependencies_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

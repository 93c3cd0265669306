#include "base/hostlist.h"
#include "base/units.h"
#include "unit.h"

#include <errno.h>
#include <signal.h>

struct reading {
    const char *text;
    int64_t value;
};

static void test_durations_read_as_in_slurm_or_with_units(void **state)
{
    (void)state;
    static const struct reading good[] = {{"90", 5400000},
                                          {"1:30", 90000},
                                          {"1:00:05", 3605000},
                                          {"0:90:00", 5400000},
                                          {"2-12", 216000000},
                                          {"1-0:30", 88200000},
                                          {"1-0:0:1", 86401000},
                                          {"90s", 90000},
                                          {"1h30m", 5400000},
                                          {"1.5H", 5400000},
                                          {"7d", 604800000},
                                          {"250ms", 250},
                                          {"10 min", 600000},
                                          {"0.0001s", 1},
                                          {"0", 0},
                                          {"-1", 0},
                                          {"UNLIMITED", 0}};
    static const char *const bad[] = {"",
                                      "1.5",
                                      "1:",
                                      ":1",
                                      "1:2:3:4",
                                      "1-",
                                      "-5",
                                      "h",
                                      "1x",
                                      "1h30",
                                      "1e3s",
                                      "1-2-3",
                                      "99999999999999999999d"};
    struct cox_error err;
    int64_t ms = 0;
    for (size_t i = 0; i < COX_COUNT(good); i++) {
        assert_int_equal(cox_duration_parse(good[i].text, &ms, &err), 0);
        assert_int_equal(ms, good[i].value);
    }
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_int_equal(cox_duration_parse(bad[i], &ms, &err), -1);
}

static void test_sizes_are_powers_of_1024_and_bare_ones_are_mib(void **state)
{
    (void)state;
    static const struct reading good[] = {
        {"100", 100 << 20}, {"1g", 1 << 30}, {"1GB", 1 << 30},         {"1 GiB", 1 << 30},
        {"1.5K", 1536},     {"12B", 12},     {"2T", INT64_C(2) << 40}, {"0", 0}};
    static const char *const bad[] = {"", "G", "-1G", "1Q", "1BB", "1GG", "1,5G", "99999P"};
    struct cox_error err;
    int64_t bytes = 0;
    for (size_t i = 0; i < COX_COUNT(good); i++) {
        assert_int_equal(cox_size_parse(good[i].text, &bytes, &err), 0);
        assert_int_equal(bytes, good[i].value);
    }
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_int_equal(cox_size_parse(bad[i], &bytes, &err), -1);
}

static void test_signals_by_name_or_number(void **state)
{
    (void)state;
    const struct reading good[] = {{"USR1", SIGUSR1},
                                   {"sigterm", SIGTERM},
                                   {"9", SIGKILL},
                                   {"IO", SIGIO},
                                   {"RTMIN+2", SIGRTMIN + 2}};
    static const char *const bad[] = {"", "SIG", "0", "65", "USR3", "nal 32"};
    struct cox_error err;
    int number = 0;
    for (size_t i = 0; i < COX_COUNT(good); i++) {
        assert_int_equal(cox_signal_parse(good[i].text, &number, &err), 0);
        assert_int_equal(number, good[i].value);
    }
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_int_equal(cox_signal_parse(bad[i], &number, &err), -1);
}

static void test_labels(void **state)
{
    (void)state;
    static const struct reading durations[] = {{"0s", 0},          {"250ms", 250},
                                               {"42s", 42900},     {"3m05s", 185000},
                                               {"1h00m", 3600000}, {"2d04h", 187200000}};
    static const struct reading sizes[] = {{"512 B", 512},
                                           {"1.5 GiB", 3 << 29},
                                           {"100 MiB", 100 << 20},
                                           {"1 MiB", (1 << 20) - 1},
                                           {"8 EiB", INT64_MAX}};
    for (size_t i = 0; i < COX_COUNT(durations); i++)
        assert_string_equal(cox_duration_label(durations[i].value).text, durations[i].text);
    for (size_t i = 0; i < COX_COUNT(sizes); i++)
        assert_string_equal(cox_size_label(sizes[i].value).text, sizes[i].text);
    assert_string_equal(cox_signal_label(SIGSEGV).text, "SIGSEGV");
    assert_string_equal(cox_signal_label(200).text, "signal 200");
}

static void expect_hosts(const char *text, size_t count, const char *last, const char *folded)
{
    struct cox_strv names = {0};
    struct cox_buf out = {0};
    struct cox_error err;
    assert_int_equal(cox_hostlist_expand(text, &names, &err), 0);
    assert_int_equal(names.count, count);
    assert_string_equal(names.items[count - 1], last);
    cox_hostlist_fold(&names, &out);
    assert_string_equal(cox_buf_str(&out), folded);
    cox_buf_free(&out);
    cox_strv_free(&names);
}

static void test_host_lists_expand_and_fold(void **state)
{
    (void)state;
    expect_hosts("node[01-16,20],login1", 18, "login1", "node[01-16,20],login1");
    expect_hosts("n[8-11]-ib", 4, "n11-ib", "n[8-11]-ib");
    expect_hosts("r[1-2]n[1-2]", 4, "r2n2", "r1n[1-2],r2n[1-2]");
    expect_hosts("a n9,n010", 3, "n010", "a,n[9,010]");
}

static void test_bad_and_huge_host_lists_are_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"",       ",",  "n[",   "n[]",    "n[1",
                                      "n[3-1]", "n]", "n[a]", "a,n[1,]"};
    struct cox_strv names = {0};
    struct cox_error err;
    for (size_t i = 0; i < COX_COUNT(bad); i++) {
        assert_int_equal(cox_hostlist_expand(bad[i], &names, &err), -1);
        assert_int_equal(err.code, EINVAL);
    }
    assert_int_equal(cox_hostlist_expand("a[1-999999999]b[1-999999999]", &names, &err), -1);
    assert_int_equal(err.code, E2BIG);
    assert_int_equal(names.count, 0);
}

static void test_any_folded_list_expands_to_the_same_names(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct cox_strv names = {0};
        struct cox_strv again = {0};
        struct cox_buf folded = {0};
        struct cox_error err;
        for (size_t number = 5; number < 15; number += random_below(&seed, 3))
            cox_strv_take(&names, cox_strdupf("n%0*zu%s", (int)random_below(&seed, 3), number,
                                              random_below(&seed, 9) ? "" : "x"));
        cox_hostlist_fold(&names, &folded);
        assert_int_equal(cox_hostlist_expand(folded.data, &again, &err), 0);
        assert_int_equal(again.count, names.count);
        for (size_t i = 0; i < names.count; i++)
            assert_string_equal(again.items[i], names.items[i]);
        cox_strv_free(&names);
        cox_strv_free(&again);
        cox_buf_free(&folded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations_read_as_in_slurm_or_with_units),
        cmocka_unit_test(test_sizes_are_powers_of_1024_and_bare_ones_are_mib),
        cmocka_unit_test(test_signals_by_name_or_number),
        cmocka_unit_test(test_labels),
        cmocka_unit_test(test_host_lists_expand_and_fold),
        cmocka_unit_test(test_bad_and_huge_host_lists_are_refused),
        cmocka_unit_test(test_any_folded_list_expands_to_the_same_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The language of filters, and the small parts under it. */
#include "unit.h"

#include "timeline/filter/agenda.h"
#include "timeline/filter/spec.h"

#include <errno.h>
#include <string.h>
#include <time.h>

static struct cox_filters *parse(const char *spec)
{
    struct cox_filters *filters = cox_filters_create();
    struct cox_error err;
    if (cox_filters_add(filters, spec, &err) < 0)
        fail_msg("%s", err.message);
    return filters;
}

static void assert_refused(const char *spec, const char *said)
{
    struct cox_filters *filters = parse("hide type x");
    struct cox_error err;
    assert_int_equal(cox_filters_add(filters, spec, &err), -1);
    char *all = cox_strdupf("%s; %s", err.message, err.hint);
    if (!strstr(all, said) || err.code != EINVAL)
        fail_msg("wanted '%s' in: %s", said, all);
    assert_int_equal(cox_filters_count(filters), 1);
    cox_filters_destroy(filters);
    free(all);
}

static void test_a_mistake_is_named_with_its_place(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "at its end: expected select, hide"},
        {"selct type a", "did you mean 'select'?"},
        {"select node07", "column 8: expected 'container', 'type' or 'value', not 'node07'"},
        {"hide type a; hide value", "at its end: expected a value"},
        {"hide type a,", "expected a type"},
        {"hide type a of b", "column 13: expected the end of the filter, not 'of'"},
        {"hide value é \"a", "column 14: this quote is not closed"},
        {"select container n[3-1]", "column 18: the [ in 'n[3-1]' does not begin rising"},
        {"select container n[", "quote a name that has a ["},
        {"window 1 2", "expected 'from' or 'to'"},
        {"window from 2026-02-30", "column 13: '2026-02-30' is not a time"},
        {"window from to 3", "expected a time, not 'to'"},
        {"group a b", "expected 'as' and the group's name"},
        {"group by node with max", "expected 'sum' or 'mean'"},
        {"sum by switch", "column 5: expected a name or a number, not 'by'"},
        {"sum a + b by c", "expected 'as' and a name for the result"},
        {"sum a by", "write sum FORMULA [where FORMULA] [by TYPE] [as NAME]"},
        {"sum a as ''", "a name has 1 to 4096 bytes"},
        {"count a", "expected 'where'"},
        {"count where a = b", "column 15: expected == to compare"},
        {"derive x a", "expected =, not 'a'"},
        {"derive x = 1", "names no variable or state"},
        {"derive x = (a", "expected a )"},
        {"derive x = 5min", "expected a number, or a name in quotes"},
        {"derive x = rate(a + b)", "expected a ) after one variable"},
        {"derive x = a+b+c+d+e+f+g+h+i+j+k+l+m+n+o+p+q", "at most 16 names"},
        {"pipe", "expected a program"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void test_limits_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *start, *part;
        int times;
        const char *said;
    } cases[] = {{"derive x = ", "(", 40, "at most 32 levels"},
                 {"derive x = a", "+a", 200, "at most 256 terms"},
                 {"hide type", " a", 1001, "at most 1000 patterns"},
                 {"", "hide type a;", 64, "at most 64 filters"},
                 {"", "derive r = rate(a);", 9, "8 may be rates"},
                 {"hide type ", "a", 70000, "at most 65536 bytes"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_buf spec = {0};
        cox_buf_add_str(&spec, cases[i].start);
        for (int time = 0; time < cases[i].times; time++)
            cox_buf_add_str(&spec, cases[i].part);
        assert_refused(spec.data, cases[i].said);
        cox_buf_free(&spec);
    }
}

static void test_patterns(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {{"n[01-16,20]", "n07", true},
                 {"n[01-16,20]", "n7", false},
                 {"n[01-16,20]", "n20", true},
                 {"n[01-16,20]", "n17", false},
                 {"n[1-16]", "n07", false},
                 {"n[1-16]", "n160", false},
                 {"r[1-2]n[8-11]*", "r2n9.lab", true},
                 {"a*b*c", "abxbc", true},
                 {"a*b*c", "abxbcd", false},
                 {"?", "é", true},
                 {"a?", "a", false},
                 {"'a*'", "ab", false},
                 {"\"a \\\"[\"*", "a \"[0]", true},
                 {"a\\b", "a\\b", true},
                 {"x,y z", "y", true},
                 {"s/n*", "g/s/n1", true},
                 {"/s/n*", "g/s/n1", false},
                 {"/g/*/n1", "g/s/n1", true},
                 {"*/g", "g", false},
                 {"#9 #2 #1", "g/s", true},
                 {"'#2'", "g/s", false}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        char *spec = cox_strdupf("select container %s", cases[i].pattern);
        char *path = cox_strdup(cases[i].path);
        struct cox_filters *filters = parse(spec);
        struct cox_catalog *catalog = cox_catalog_create();
        struct cox_error err;
        uint32_t id = 0;
        for (char *rest = path, *name = NULL; (name = strsep(&rest, "/"));)
            id = cox_catalog_add_container(catalog, (struct cox_container){name, .parent = id},
                                           &err);
        if (cox_patterns_match_container(filters->items[0]->patterns, catalog, id) !=
            cases[i].matches)
            fail_msg("%s on %s", cases[i].pattern, cases[i].path);
        cox_catalog_destroy(catalog);
        cox_filters_destroy(filters);
        free(path);
        free(spec);
    }
}

static void test_formulas(void **state)
{
    (void)state;
    static const struct {
        const char *formula; /* whose names are 6, 2 and missing, in that order */
        double result;
    } cases[] = {{"a - b - 1", 3},
                 {"a / b * 3", 9},
                 {"1 + a * -b", -11},
                 {"a-b * 2", 12},
                 {"(a + b) / .5e1", 1.6},
                 {"max(a, min(b, 9)) + abs(-b)", 8},
                 {"a > 5 and b <= 1", 0},
                 {"a and b", 1},
                 {"not a == 6 or b != -2", 1},
                 {"a >= 6 or b < 0 and b > 9", 1},
                 {"a / (b - 2)", NAN},
                 {"a or b or \"c d\"", NAN}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        char *spec = cox_strdupf("mean %s as x", cases[i].formula);
        struct cox_filters *filters = parse(spec);
        double result =
            cox_partial_result(COX_FOLD_MEAN, cox_aggregate_member(cox_filters_aggregate(filters),
                                                                   (const double[]){6, 2, NAN}));
        if (isnan(cases[i].result) ? !isnan(result) : result != cases[i].result)
            fail_msg("%s gave %g", cases[i].formula, result);
        cox_filters_destroy(filters);
        free(spec);
    }
}

static void test_partials_merge_in_any_grouping(void **state)
{
    (void)state;
    static const struct {
        const char *spec;
        double result;
    } cases[] = {{"sum x where user != nobody", 12},
                 {"mean x where user != nobody", 4},
                 {"min x where user != nobody", -1},
                 {"max x where user == a*,bob", 8},
                 {"count where x > 0 and not user == nobody by switch", 3}};
    static const struct {
        double x;
        const char *user;
    } hosts[] = {{5, "alice"}, {90, "nobody"}, {NAN, "bob"}, {-1, "eve"}, {7, NULL}, {8, "bob"}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_filters *filters = parse(cases[i].spec);
        const struct cox_aggregate *made = cox_filters_aggregate(filters);
        for (unsigned sides = 0; sides < 1U << COX_COUNT(hosts); sides++) {
            struct cox_partial halves[2] = {{0}};
            for (size_t host = 0; host < COX_COUNT(hosts); host++) {
                double operands[] = {hosts[host].x,
                                     cox_operand_of_state(&made->operands[1], hosts[host].user)};
                struct cox_partial *half = &halves[sides >> host & 1];
                *half = cox_partial_merge(made->fold, *half, cox_aggregate_member(made, operands));
            }
            struct cox_partial all = cox_partial_merge(made->fold, halves[0], halves[1]);
            assert_true(cox_partial_result(made->fold, all) == cases[i].result);
        }
        cox_filters_destroy(filters);
    }
    struct cox_filters *with_rate = parse("sum rate(x)");
    assert_null(cox_filters_aggregate(with_rate));
    cox_filters_destroy(with_rate);
}

static void test_times(void **state)
{
    (void)state;
    setenv("TZ", "EST5", 1);
    tzset();
    const double march = 1772323200; /* its first day in 2026, in UTC */
    const double now = march + 12 * 3600;
    const struct {
        const char *text;
        struct cox_when when;
    } cases[] = {{"-2e-3", {-0.002, false}},
                 {"300ms", {0.3, false}},
                 {"-1h30m", {-5400, false}},
                 {"2 days", {172800, false}},
                 {"7d ago", {now - 7 * 86400, true}},
                 {"1 hour 5min ago", {now - 3900, true}},
                 {"now", {now, true}},
                 {"yesterday", {march - 19 * 3600, true}},
                 {"2026-03-01", {march + 5 * 3600, true}},
                 {"2026-03-01 14:00", {march + 19 * 3600, true}},
                 {"2026-03-01T00:00:05.5Z", {march + 5.5, true}},
                 {"2026-03-01T02:30+02:30", {march, true}}};
    struct cox_error err;
    struct cox_when when;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        if (cox_when_parse(cases[i].text, now, &when, &err) < 0 ||
            when.seconds != cases[i].when.seconds || when.dated != cases[i].when.dated)
            fail_msg("%s gave %f", cases[i].text, when.seconds);
    }
    static const char *const wrong[] = {"",
                                        "nan",
                                        "inf",
                                        "5x",
                                        "3 ago",
                                        "-1h ago",
                                        "2026-00-01",
                                        "2026-03-00",
                                        "1h soon",
                                        "2026-03-01 25:00",
                                        "2026-03-01 14:00 x"};
    for (size_t i = 0; i < COX_COUNT(wrong); i++)
        assert_int_equal(cox_when_parse(wrong[i], now, &when, &err), -1);
    double time = 0;
    assert_int_equal(cox_when_resolve((struct cox_when){now, true}, NAN, &time, &err), -1);
    assert_int_equal(cox_when_resolve((struct cox_when){now, true}, march, &time, &err), 0);
    assert_true(time == 12 * 3600);
}

static void test_an_agenda_keeps_order_through_its_file(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        uint64_t dice = seed;
        struct cox_agenda *agenda = cox_agenda_create(seed % 2 ? 7 : 600);
        struct cox_change last = {-1, .input = 0};
        uint32_t added = 0;
        uint32_t taken = 0;
        for (int round = 0; round <= 6; round++) {
            for (size_t left = random_below(&dice, 1500); left--;)
                cox_agenda_add(agenda, &(struct cox_change){
                                           round * 10 + (double)random_below(&dice, seed * 4 + 1),
                                           .input = added++});
            for (const struct cox_change *change;
                 (change = cox_agenda_first(agenda, round < 6 ? round * 10.0 + 10 : INFINITY));
                 cox_agenda_drop_first(agenda), taken++) {
                assert_true(change->time > last.time ||
                            (change->time == last.time && change->input > last.input));
                last = *change;
            }
        }
        assert_int_equal(taken, added);
        cox_agenda_destroy(agenda);
    }
}

static void test_an_agenda_without_room_says_so(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_agenda *agenda = cox_agenda_create(2);
    setenv("TMPDIR", "/nonexistent", 1);
    for (int i = 0; i < 5; i++)
        cox_agenda_add(agenda, &(struct cox_change){.time = i});
    unsetenv("TMPDIR");
    assert_null(cox_agenda_first(agenda, INFINITY));
    assert_int_equal(cox_agenda_check(agenda, &err), -1);
    assert_non_null(strstr(err.message, "'/nonexistent': No such file"));
    cox_agenda_destroy(agenda);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_mistake_is_named_with_its_place),
        cmocka_unit_test(test_limits_are_refused),
        cmocka_unit_test(test_patterns),
        cmocka_unit_test(test_formulas),
        cmocka_unit_test(test_partials_merge_in_any_grouping),
        cmocka_unit_test(test_times),
        cmocka_unit_test(test_an_agenda_keeps_order_through_its_file),
        cmocka_unit_test(test_an_agenda_without_room_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

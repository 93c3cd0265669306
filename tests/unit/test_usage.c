#include "unit.h"

#include "model/usage_csv.h"
#include "model/usage_report.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { HOURS = 24 * 90, RUNS = 2000 };

#define EPOCH_US (480000 * COX_HOUR_US)
#define assert_near(a, b) assert_true(is_near(a, b))

static bool is_near(double found, double expected)
{
    return fabs(found - expected) <= 1e-6 * (1 + fabs(expected));
}

static int64_t at(double hours)
{
    return EPOCH_US + (int64_t)(hours * (double)COX_HOUR_US);
}

static struct cox_usage entry_of(enum cox_usage_kind kind, const char *host, int64_t cpus,
                                 double start, double end)
{
    struct cox_usage entry = {.kind = kind, .cpus = cpus, .host = host};
    entry.name = entry.user = entry.queue = entry.pool = "";
    entry.start_us = entry.last_start_us = at(start);
    cox_usage_close(&entry, at(end));
    return entry;
}

static struct cox_usage_query query_of(double since, double until, size_t periods)
{
    struct cox_usage_query query = {.edges_us = cox_alloc(periods + 1, sizeof(int64_t)),
                                    .period_count = periods};
    query.by[COX_BY_PERIOD] = periods > 1;
    for (size_t i = 0; i <= periods; i++) {
        query.edges_us[i] = at(since + (until - since) / (double)periods * (double)i);
        cox_strv_take(&query.labels, cox_strdupf("%zu", i));
    }
    return query;
}

/* Frees the query. */
static json_t *report_on(struct cox_usage_query query, const struct cox_usage *entries,
                         size_t count)
{
    struct cox_error err;
    struct cox_usage_report *report = cox_usage_report_create(&query);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].id >= 0)
            assert_int_equal(cox_usage_report_add(report, &entries[i], &err), 0);
    }
    json_t *view = cox_usage_report_finish(report);
    cox_usage_report_destroy(report);
    cox_usage_query_free(&query);
    return view;
}

static double figure(const json_t *view, int row, const char *key)
{
    const json_t *rows = json_object_get(view, "rows");
    return cox_json_real(
        row < 0 ? json_object_get(view, "total") : json_array_get(rows, (size_t)row), key, NAN);
}

struct books {
    struct cox_usage_list list;
    double granted[HOURS], all;
    int64_t started[HOURS];
};

static void book(struct books *books, const struct cox_usage *run)
{
    struct cox_usage pieces[3];
    for (size_t i = 0, count = cox_usage_split(run, pieces); i < count; i++) {
        struct cox_usage *like = books->list.items + books->list.count;
        int64_t key = cox_usage_key(&pieces[i], COX_HOUR_US);
        size_t left = COX_MIN(books->list.count, 20);
        while (left && cox_usage_key(--like, COX_HOUR_US) != key)
            left--;
        if (left)
            cox_usage_merge(like, &pieces[i]);
        else
            cox_usage_add(&books->list, &pieces[i])->id = 1;
    }
}

static struct books *random_books(uint64_t seed)
{
    struct books *books = cox_alloc(1, sizeof(*books));
    for (int i = 0; i < RUNS; i++) {
        double start = (double)(i - i % 10) + (double)random_below(&seed, 8) / 4;
        double end = start + (double)(1 + random_below(&seed, i % 7 ? 8 : 800)) / 8;
        int64_t cpus = 1 + (int64_t)random_below(&seed, 64);
        struct cox_usage run = entry_of(COX_USAGE_TASKS, i % 2 ? "a" : "b", cpus, start, end);
        run.job = 1 + i / 10;
        run.user = run.job % 3 ? "ann" : "bo";
        run.tasks = 1;
        run.waited = run.longest_wait = 7200;
        run.used = run.granted / 4;
        book(books, &run);
        books->all += (double)cpus * (end - start);
        books->started[(int)start]++;
        for (int hour = (int)start; hour < end; hour++)
            books->granted[hour] += (double)cpus * (fmin(end, hour + 1) - fmax(start, hour));
    }
    return books;
}

static void every_hour_is_exact_though_runs_share_entries(void **state)
{
    (void)state;
    struct books *books = random_books(1);
    assert_true(books->list.count < 2 * (size_t)RUNS);
    json_t *view = report_on(query_of(0, HOURS, HOURS), books->list.items, books->list.count);
    for (int hour = 0; hour < HOURS; hour++) {
        assert_near(figure(view, hour, "granted_core_hours"), books->granted[hour]);
        assert_near(figure(view, hour, "used_core_hours"), books->granted[hour] / 4);
        assert_near(figure(view, hour, "tasks"), (double)books->started[hour]);
        assert_near(figure(view, hour, "waited_hours"), 2.0 * (double)books->started[hour]);
    }
    json_decref(view);
    cox_usage_list_free(&books->list);
    free(books);
}

static void each_fold_leaves_fewer_entries_and_the_same_totals(void **state)
{
    (void)state;
    size_t before = SIZE_MAX;
    for (enum cox_usage_fold fold = 0; fold < COX_FOLDING_COUNT; fold++) {
        struct books *books = random_books(2);
        cox_usage_fold(&books->list, fold);
        size_t left = 0;
        for (size_t i = 0; i < books->list.count; i++)
            left += books->list.items[i].id > 0;
        assert_true(left < COX_MIN(before, books->list.count));
        before = left;
        json_t *view = report_on(query_of(0, HOURS, 1), books->list.items, books->list.count);
        assert_near(figure(view, -1, "granted_core_hours"), books->all);
        assert_near(figure(view, -1, "tasks"), RUNS);
        assert_near(figure(view, -1, "mean_wait_seconds"), 7200);
        json_decref(view);
        cox_usage_list_free(&books->list);
        free(books);
    }
    assert_true(before <= 8);
}

static void idle_pilot_time_and_gaps_are_what_is_left_over(void **state)
{
    (void)state;
    struct cox_usage entries[] = {
        entry_of(COX_USAGE_SERVER, "", 0, 1, 4),         entry_of(COX_USAGE_SERVER, "", 0, 6, 12),
        entry_of(COX_USAGE_HOST, "desk", 2, 2, 4),       entry_of(COX_USAGE_TASKS, "desk", 2, 3, 5),
        entry_of(COX_USAGE_PILOT, "node", 8, 3, 8),      entry_of(COX_USAGE_PILOT, "", 4, 0, 1),
        entry_of(COX_USAGE_PILOT_TASKS, "node", 6, 4, 7)};
    json_t *view = report_on(query_of(0, 10, 2), entries, COX_COUNT(entries));
    assert_near(figure(view, -1, "pilot_core_hours"), 44);
    assert_near(figure(view, 0, "idle_pilot_core_hours"), 4 + 16 - 6);
    assert_near(figure(view, 1, "idle_pilot_core_hours"), 24 - 12);
    assert_near(figure(view, 0, "no_record_hours"), 2);
    assert_near(figure(view, 1, "no_record_hours"), 1);
    json_decref(view);

    struct cox_usage_query query = query_of(0, 10, 1);
    query.by[COX_BY_HOST] = true;
    cox_strv_add(&query.hosts, "desk");
    entries[3].user = "=1+1\033";
    view = report_on(query, entries, COX_COUNT(entries));
    assert_near(figure(view, 0, "available_core_hours"), 4);
    assert_near(figure(view, 0, "no_record_hours"), 8);
    json_decref(view);

    query = query_of(3.5, 10, 1);
    query.by[COX_BY_USER] = true;
    cox_strv_add(&query.hosts, "desk");
    view = report_on(query, entries, COX_COUNT(entries));
    struct cox_buf csv = {0};
    cox_usage_csv(view, &csv);
    assert_string_equal(strchr(csv.data, '\n') + 1,
                        "usage,\"'=1+1\\x1b\",2024-10-04T03:30:00Z,2024-10-04T05:00:00Z,0,3.000000,"
                        "0.000000,0.000000,,,,,,\n"
                        "no record,,2024-10-04T04:00:00Z,2024-10-04T10:00:00Z,,,,,,,,,,6.000000\n");
    cox_buf_free(&csv);
    json_decref(view);
}

static void a_report_has_a_bounded_number_of_rows(void **state)
{
    (void)state;
    struct cox_usage_query query = query_of(0, 1, 1);
    query.by[COX_BY_JOB] = true;
    struct cox_usage_report *report = cox_usage_report_create(&query);
    struct cox_usage entry = entry_of(COX_USAGE_TASKS, "a", 1, 0, 1);
    struct cox_error err;
    while (cox_usage_report_add(report, &entry, &err) == 0)
        entry.job++;
    assert_int_equal(entry.job, COX_MAX_USAGE_ROWS);
    assert_int_equal(err.code, E2BIG);
    cox_usage_report_destroy(report);
    cox_usage_query_free(&query);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_hour_is_exact_though_runs_share_entries),
        cmocka_unit_test(each_fold_leaves_fewer_entries_and_the_same_totals),
        cmocka_unit_test(idle_pilot_time_and_gaps_are_what_is_left_over),
        cmocka_unit_test(a_report_has_a_bounded_number_of_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The parts under the readers of logs, against plain models. */
#include "timeline/format/rows.h"
#include "timeline/format/sorter.h"
#include "timeline/format/tenancy.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { NODES = 4, JOBS = 40, TIMES = 60, BIG_BYTES = 40000 };

static void records_come_back_in_order_from_memory_or_disk(void **state)
{
    setenv("TMPDIR", *state, 1);
    static const size_t memories[] = {0, 1000, 100000, 1 << 24};
    for (size_t round = 0; round < COX_COUNT(memories); round++) {
        struct cox_sorter *sorter = cox_sorter_create(memories[round]);
        struct cox_error err;
        uint64_t seed = round;
        uint32_t count = round ? 3000 : 100;
        char *data = cox_alloc(BIG_BYTES, 1);
        for (uint32_t i = 0; i < count; i++) {
            uint32_t size = i % 500 ? 5 + i % 30 : BIG_BYTES;
            memcpy(data, &i, sizeof(i));
            data[size - 1] = (char)i;
            struct cox_sorted record = {(double)random_below(&seed, 50), i % 3, size, data};
            assert_int_equal(cox_sorter_add(sorter, record, &err), 0);
        }
        double last = -1;
        for (struct cox_sorted record; cox_sorter_next(sorter, &record, &err) == 1; count--) {
            uint32_t i = 0;
            memcpy(&i, record.data, sizeof(i));
            double place = (record.time * 3 + record.rank) * 10000 + i;
            assert_true(place > last && record.rank == i % 3);
            assert_int_equal(record.data[record.size - 1], (char)i);
            last = place;
        }
        assert_int_equal(count, 0);
        cox_sorter_destroy(sorter);
        free(data);
    }
    setenv("TMPDIR", "/nonexistent", 1);
    struct cox_sorter *sorter = cox_sorter_create(0);
    struct cox_error err;
    assert_int_equal(cox_sorter_add(sorter, (struct cox_sorted){.data = ""}, &err), 0);
    assert_int_equal(cox_sorter_add(sorter, (struct cox_sorted){.data = ""}, &err), -1);
    assert_non_null(strstr(err.hint, "TMPDIR"));
    cox_sorter_destroy(sorter);
}

/* For each node and each second, a bit for each job. */
struct picture {
    uint64_t holders[NODES][TIMES], sharers[NODES][TIMES];
    int counts[NODES][TIMES], states[NODES][TIMES];
};

static int paint(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct picture *picture = arg;
    for (const struct cox_series *series = slice->series;
         series < slice->series + slice->series_count; series++) {
        const char *type = slice->catalog->types[series->type].name;
        int node = slice->catalog->containers[series->container].name[0] - 'a';
        for (const struct cox_entity *at = series->entities; at < series->entities + series->count;
             at++) {
            const char *user = *type == 'c' ? "" : cox_entity_value_name(slice->catalog, at);
            uint64_t bit = *user == 'u' ? UINT64_C(1) << strtol(user + 1, NULL, 10) : 0;
            assert_true(bit || at->start < at->end || at->end == slice->end);
            for (int time = (int)at->start; time < (int)at->end; time++) {
                (*type == 'h' ? picture->holders : picture->sharers)[node][time] |= bit;
                picture->states[node][time] += *type == 'h';
                picture->counts[node][time] += *type == 'c' ? (int)at->number : 0;
            }
        }
    }
    return 0;
}

/* Its start and its end may each be told twice, the end first, and the end need not be told. */
static void tell_job(struct cox_tenancy *tenancy, uint64_t *seed, int job,
                     uint64_t truth[NODES][TIMES])
{
    char user[16];
    snprintf(user, sizeof(user), "u%d", job);
    struct cox_strv nodes = {0};
    int start = (int)random_below(seed, TIMES);
    int length = (int)random_below(seed, 12);
    int end = COX_MIN(start + length, TIMES);
    for (size_t left = 1 + random_below(seed, 3); left; left--) {
        size_t node = random_below(seed, NODES);
        cox_strv_add(&nodes, (char[]){(char)('a' + node), '\0'});
        for (int time = start; time < end; time++)
            truth[node][time] |= UINT64_C(1) << job;
    }
    struct cox_error err;
    for (size_t left = 1 + random_below(seed, 4); left; left--) {
        bool knows_end = left == 1 ? end < TIMES : random_below(seed, 2);
        struct cox_tenant tenant = {"c", user, user, NULL, &nodes, start, INFINITY, false};
        tenant.end = knows_end ? (double)end : INFINITY;
        assert_int_equal(cox_tenancy_add(tenancy, &tenant, &err), 0);
    }
    cox_strv_free(&nodes);
}

static void every_job_is_seen_on_each_of_its_nodes(void **state)
{
    (void)state;
    static const struct cox_tenancy_words words = {{"holder"}, {"sharer"}, "count"};
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        uint64_t truth[NODES][TIMES] = {0};
        struct picture picture = {0};
        struct cox_error err;
        struct cox_tenancy *tenancy = cox_tenancy_create(&words);
        cox_tenancy_cover(tenancy, 0);
        cox_tenancy_cover(tenancy, TIMES);
        for (int job = 0; job < JOBS; job++)
            tell_job(tenancy, &seed, job, truth);
        struct cox_catalog *catalog = cox_catalog_create();
        struct cox_recorder *recorder =
            cox_recorder_create(catalog, (struct cox_slice_sink){paint, &picture});
        assert_int_equal(cox_tenancy_record(tenancy, recorder, &err), 1);
        assert_int_equal(cox_recorder_finish(recorder, &err), 0);
        for (int i = 0; i < NODES * TIMES; i++) {
            int node = i / TIMES;
            int time = i % TIMES;
            uint64_t holder = picture.holders[node][time];
            assert_int_equal(holder | picture.sharers[node][time], truth[node][time]);
            assert_int_equal(holder == 0, truth[node][time] == 0);
            assert_int_equal(picture.states[node][time], 1);
            assert_int_equal(picture.counts[node][time], __builtin_popcountll(truth[node][time]));
        }
        cox_recorder_destroy(recorder);
        cox_catalog_destroy(catalog);
        cox_tenancy_destroy(tenancy);
    }
}

static void dates_are_read_across_a_change_of_the_clocks(void **state)
{
    (void)state;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    static const struct {
        const char *text;
        double not_before, time;
    } dates[] = {{"2026-03-02T01:00:00", 0, 1772409600},
                 {"2026-03-02 01:00:00.25", NAN, 1772409600.25},
                 {"2026-03-02T00:00:00Z", 0, 1772409600},
                 {"2026-03-02 05:30:00 +0530", 0, 1772409600},
                 {"2026-03-01 19:00:00 UTC-5", 0, 1772409600},
                 {"1772409600.5 UTC+1", 0, 1772409600.5},
                 {"2026-03-29T01:59:59", 0, 1774745999},
                 {"2026-03-29T03:00:00", 0, 1774746000},
                 {"2026-10-25T02:30:00", NAN, 1792888200},
                 {"2026-10-25T02:30:00", 1792888200, 1792888200},
                 {"2026-10-25T02:30:00", 1792888201, 1792891800},
                 {"2026-10-25T03:00:00", 0, 1792893600}};
    for (size_t i = 0; i < COX_COUNT(dates); i++)
        assert_true(cox_date_parse(dates[i].text, dates[i].not_before) == dates[i].time);
    static const char *const others[] = {"",
                                         "inf",
                                         "2026-02-30T00:00:00",
                                         "2026-03-02T24:00:00",
                                         "02/03/2026 01:00:00",
                                         "2026-03-02 01:00",
                                         "2 Mar 2026",
                                         "2026-03-02 01:00:00 PM"};
    for (size_t i = 0; i < COX_COUNT(others); i++)
        assert_true(isnan(cox_date_parse(others[i], 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(records_come_back_in_order_from_memory_or_disk),
        cmocka_unit_test(every_job_is_seen_on_each_of_its_nodes),
        cmocka_unit_test(dates_are_read_across_a_change_of_the_clocks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* From the samples that reach the server to the store of the `hosts` timeline. */
#include "unit.h"

#include "base/text.h"
#include "server/monitor/annals.h"
#include "server/monitor/dials.h"
#include "server/monitor/settings.h"
#include "timeline/store/store_file.h"

#include <sys/stat.h>
#include <unistd.h>

#define EPOCH_MS (INT64_C(20000) * 86400 * 1000)

struct bench {
    char *path;
    struct cox_annals *annals;
    struct cox_notes notes;
    struct cox_annals_terms terms;
};

static void reopen(struct bench *bench)
{
    cox_annals_close(bench->annals);
    assert_non_null(bench->annals = cox_annals_open(bench->path, &(struct cox_error){0}));
}

static struct bench begin(void **state)
{
    struct bench bench = {cox_path_join(*state, "hosts.cox"), .terms.budget_bytes = 1 << 30};
    reopen(&bench);
    return bench;
}

static void finish(struct bench *bench)
{
    cox_annals_close(bench->annals);
    free(bench->path);
}

static void add(struct bench *bench, int64_t second, struct cox_note note)
{
    note.time_ms = EPOCH_MS + second * 1000;
    note.pool = "lab";
    note.owner = "own";
    cox_notes_add(&bench->notes, note);
}

static void place(struct bench *bench, int64_t second, const char *host, const char *group)
{
    add(bench, second,
        (struct cox_note){COX_NOTE_PLACE, .host = host, .group = group, .name = "up"});
}

static void occupy(struct bench *bench, int64_t second, enum cox_note_kind kind, int64_t job)
{
    add(bench, second, (struct cox_note){kind, .job = job, .host = "n1", .name = "heat"});
}

static void load(struct bench *bench, int64_t from, int64_t to, double value)
{
    struct cox_buf readings = {0};
    cox_reading_encode(&(struct cox_reading){.metric = COX_LOAD, .value = value}, &readings);
    add(bench, to,
        (struct cox_note){COX_NOTE_SAMPLE, EPOCH_MS + from * 1000, .host = "n1",
                          .readings = readings.data, .readings_size = readings.size});
    cox_buf_free(&readings);
}

static void write_at(struct bench *bench, int64_t second)
{
    struct cox_error err;
    bench->terms.now_ms = EPOCH_MS + second * 1000;
    bench->terms.last_event++;
    if (cox_annals_write(bench->annals, &bench->notes, &bench->terms, &err) < 0)
        fail_msg("%s", err.message);
    cox_notes_free(&bench->notes);
}

struct survey {
    const char *type;
    struct cox_buf text;
    double integral, first_start, last_length, highest;
    size_t count;
};

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct survey *survey = arg;
    const struct cox_catalog *catalog = slice->catalog;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        const struct cox_container *container = &catalog->containers[series->container];
        for (size_t at = 0; at < series->count; at++) {
            const struct cox_entity *entity = &series->entities[at];
            if (!cox_streq(catalog->types[series->type].name, survey->type) ||
                !cox_entity_is_final(slice, entity))
                continue;
            double start = entity->start - (double)EPOCH_MS / 1000;
            const char *job = cox_details_field(entity->details, "job");
            survey->first_start = survey->count++ ? survey->first_start : start;
            survey->last_length = entity->end - entity->start;
            cox_buf_addf(&survey->text, "%s/%s %.0f-%.0f ",
                         catalog->containers[container->parent].name, container->name, start,
                         start + survey->last_length);
            if (catalog->types[series->type].kind == COX_STATE_TYPE) {
                cox_buf_addf(&survey->text, "%s%s;", cox_entity_value_name(catalog, entity),
                             job ? job : "");
                continue;
            }
            cox_buf_addf(&survey->text, "%g;", entity->number);
            survey->integral += entity->number * survey->last_length;
            survey->highest = COX_MAX(survey->highest,
                                      entity->flags & COX_MERGED ? entity->high : entity->number);
        }
    }
    return 0;
}

static struct survey survey_of(const struct bench *bench, const char *type)
{
    struct survey survey = {.type = type};
    struct cox_error err;
    struct cox_timeline *store = cox_store_file_open(bench->path, &err);
    assert_non_null(store);
    assert_int_equal(
        cox_timeline_read(store, &COX_WHOLE_QUERY, (struct cox_slice_sink){take, &survey}, &err),
        0);
    cox_timeline_destroy(store);
    return survey;
}

static void expect(const struct bench *bench, const char *type, const char *expected)
{
    struct survey survey = survey_of(bench, type);
    assert_string_equal(cox_buf_str(&survey.text), expected);
    cox_buf_free(&survey.text);
}

static void jobs_overlap_and_follow_their_host_across_a_crash_and_a_new_switch(void **state)
{
    struct bench bench = begin(state);
    occupy(&bench, 10, COX_NOTE_HOLD, 1);
    place(&bench, 0, "n1", "s1");
    occupy(&bench, 20, COX_NOTE_HOLD, 2);
    load(&bench, 0, 5, 1);
    load(&bench, 5, 10, 2);
    write_at(&bench, 25);
    for (int64_t second = 26; second < 29; second++)
        write_at(&bench, second); /* so that the last chunk has no reading */
    struct stat whole;
    stat(bench.path, &whole);
    occupy(&bench, 30, COX_NOTE_RELEASE, 1);
    write_at(&bench, 31);
    assert_int_equal(truncate(bench.path, whole.st_size + 50), 0);

    reopen(&bench);
    assert_int_equal(cox_annals_last_event(bench.annals), 4);
    cox_annals_recall(bench.annals, &bench.notes);
    assert_int_equal(bench.notes.count, 3);
    cox_notes_free(&bench.notes);
    occupy(&bench, 30, COX_NOTE_RELEASE, 1);
    load(&bench, 5, 10, 2); /* sent again */
    load(&bench, 20, 25, 3);
    place(&bench, 35, "n1", "s1");
    write_at(&bench, 36);
    place(&bench, 40, "n1", "s2");
    write_at(&bench, 41);
    add(&bench, 50, (struct cox_note){COX_NOTE_GONE, .host = "n1"});
    load(&bench, 50, 55, 4);
    write_at(&bench, 60);

    expect(&bench, "job",
           "n1/n1.slot1 10-30 heat1;n1/n1.slot2 20-40 heat2;n1/n1.slot1 40-50 heat2;");
    expect(&bench, "user", "s1/n1 10-30 own1;s1/n1 30-40 own2;s2/n1 40-50 own2;");
    expect(&bench, "state", "s1/n1 0-28 up;s1/n1 35-40 up;s2/n1 40-50 up;");
    expect(&bench, "load", "s1/n1 0-5 1;s1/n1 5-10 2;s1/n1 20-25 3;");
    finish(&bench);
}

/* Each hour has a job from its 10th second to its 1000th. Returns the integral of the load. */
static double live_for(struct bench *bench, int64_t hours, int64_t step)
{
    uint64_t seed = 7;
    double integral = 0;
    place(bench, 0, "n1", "s1");
    for (int64_t hour = 0; hour < hours; hour++) {
        int64_t start = hour * 3600;
        occupy(bench, start + 10, COX_NOTE_HOLD, hour + 1);
        occupy(bench, start + 1000, COX_NOTE_RELEASE, hour + 1);
        for (int64_t second = start; second < start + 3600; second += step) {
            double value = second == 600 ? 1e7 : (double)random_below(&seed, 1000000);
            integral += value * (double)step;
            load(bench, second, second + step, value);
        }
        if (hour % 6 == 5)
            write_at(bench, start + 3600);
        assert_true(cox_annals_size(bench->annals) <= bench->terms.budget_bytes);
    }
    return integral;
}

static void thinning_keeps_occupancy_integrals_and_peaks_within_the_budget(void **state)
{
    struct bench bench = begin(state);
    bench.terms.budget_bytes = 64 << 10;
    double integral = live_for(&bench, 96, 5);
    struct survey loads = survey_of(&bench, "load");
    assert_true(fabs(loads.integral / integral - 1) < 1e-5);
    assert_true(loads.count < 96 * 720 / 8 && loads.highest == 1e7 && loads.last_length == 5);
    struct survey jobs = survey_of(&bench, "job");
    assert_int_equal(jobs.count, 96);
    assert_true(
        cox_starts_with(jobs.text.data, "n1/n1.slot1 10-1000 heat1;n1/n1.slot1 3610-4600 heat2;"));
    expect(&bench, "state", "s1/n1 0-345600 up;");
    cox_buf_free(&loads.text);
    cox_buf_free(&jobs.text);
    finish(&bench);
}

static void the_oldest_goes_when_occupancy_alone_is_too_much(void **state)
{
    struct bench bench = begin(state);
    bench.terms.budget_bytes = 3 << 10;
    live_for(&bench, 1200, 3600);
    struct survey jobs = survey_of(&bench, "job");
    assert_true(jobs.first_start > 3600 && jobs.count > 24 && jobs.count < 1200);
    assert_true(cox_ends_with(jobs.text.data, " 4316410-4317400 heat1200;"));
    cox_buf_free(&jobs.text);
    finish(&bench);
}

static void a_damaged_store_is_put_aside(void **state)
{
    struct bench bench = begin(state);
    struct cox_error err;
    static const char junk[] = "this is no store, and is longer than the head of one";
    assert_int_equal(cox_file_replace(bench.path, junk, sizeof(junk), 0600, false, &err), 0);
    reopen(&bench);
    place(&bench, 0, "n1", "s1");
    write_at(&bench, 5);
    expect(&bench, "state", "s1/n1 0-5 up;");
    finish(&bench);
}

static struct cox_collection collection_of(const char *ini, struct cox_strv *problems)
{
    struct cox_config config;
    struct cox_collection collection;
    cox_config_parse("cox.ini", ini, strlen(ini), &config, problems);
    cox_collection_load(&collection, &config, "{\"probes\": [\"heat\", \"fan\", \"gone\"]}",
                        problems);
    cox_config_free(&config);
    return collection;
}

static size_t send_named(struct cox_dials *dials, const struct cox_arrival *arrival,
                         int64_t sent_ms, int64_t taken_ms, const char *name)
{
    struct cox_buf readings = {0};
    struct cox_buf sample = {0};
    cox_reading_encode(&(struct cox_reading){COX_NAMED_METRIC, 0, 1, name, "its own"}, &readings);
    cox_sample_encode(taken_ms, 5000, &readings, &sample);
    size_t before = arrival->notes->count;
    cox_dials_take(dials, &(struct cox_frame){0, sent_ms, sample.data, sample.size}, arrival);
    cox_buf_free(&readings);
    cox_buf_free(&sample);
    return arrival->notes->count - before;
}

static void a_volunteer_is_believed_only_in_what_it_was_asked(void **state)
{
    (void)state;
    struct cox_strv problems = {0};
    struct cox_collection collection =
        collection_of("[monitor]\npcp = kernel.all\n[probe heat]\ncommand = x\npools = home\n"
                      "unit = degC\n[probe fan]\ncommand = secret\n[probe load]\ncommand = y\n"
                      "[probe slow]\ncommand = z\npool = lab\n",
                      &problems);
    assert_int_equal(problems.count, 2);
    assert_non_null(strstr(problems.items[0], "line 10: 'load' is a name of our own"));
    assert_int_equal(json_object_size(collection.probes), 2);
    struct cox_dials *dials = cox_dials_create();
    cox_dials_set_plan(dials, cox_collection_plan(&collection, "home", false));
    assert_int_equal(json_array_size(json_object_get(dials->plan, "probes")), 1);

    struct cox_notes notes = {0};
    struct cox_arrival arrival = {"n1", false, 1000000, EPOCH_MS, &notes};
    static const char *const refused[] = {"fan", "kernel.all.load", "heater", "heat-1", "cpu.busy"};
    for (size_t i = 0; i < COX_COUNT(refused); i++)
        assert_int_equal(send_named(dials, &arrival, 50000, 50000, refused[i]), 0);

    /* Its clock is its own, a frame that is 3 s late is known as such, and nothing is to come. */
    assert_int_equal(send_named(dials, &arrival, 50000, 20000, "heat"), 1);
    arrival.boot_ms += 8000;
    arrival.wall_ms += 8000;
    send_named(dials, &arrival, 55000, 55000, "heat");
    send_named(dials, &arrival, 55000, 99000, "heat");
    assert_int_equal(notes.items[0]->time_ms, EPOCH_MS - 30000);
    assert_in_range(notes.items[1]->time_ms, EPOCH_MS + 5000, EPOCH_MS + 5010);
    assert_int_equal(notes.items[2]->time_ms, arrival.wall_ms);
    assert_string_equal(cox_dials_get(dials, COX_NAMED_METRIC, 1)->reading.unit, "degC");

    size_t taken = 0;
    for (int i = 0; i < 100; i++) {
        char *name = cox_strdupf("heat.%d", i);
        taken += send_named(dials, &arrival, 58000, 58000, name);
        free(name);
    }
    assert_int_equal(taken, 31);
    for (taken = 0; send_named(dials, &arrival, 58000, 58000, "heat");)
        assert_true(++taken < 10000);
    cox_notes_free(&notes);
    cox_dials_destroy(dials);
    cox_collection_free(&collection);
    cox_strv_free(&problems);
}

int main(void)
{
#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(jobs_overlap_and_follow_their_host_across_a_crash_and_a_new_switch),
        IN_SCRATCH(thinning_keeps_occupancy_integrals_and_peaks_within_the_budget),
        IN_SCRATCH(the_oldest_goes_when_occupancy_alone_is_too_much),
        IN_SCRATCH(a_damaged_store_is_put_aside),
        cmocka_unit_test(a_volunteer_is_believed_only_in_what_it_was_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

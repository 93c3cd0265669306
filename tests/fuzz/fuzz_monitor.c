/* What hosts send of their readings, and the text that they read them from. Each decoder gets every
 * input. */
#include "agent/sample/proc_text.h"
#include "agent/sample/tool_text.h"
#include "fuzz.h"
#include "server/monitor/dials.h"
#include "timeline/filter/round.h"

static const char plan[] = "{\"metrics\": 32767, \"probes\": [{\"name\": \"heat\"}],"
                           "\"pcp\": {\"metrics\": [\"kernel\"]}}";

static void try_samples(const struct cox_frame *frame, bool trusted)
{
    struct cox_dials *dials = cox_dials_create();
    struct cox_notes notes = {0};
    struct cox_arrival arrival = {"node1", trusted, 9000, 1000000, &notes};
    cox_dials_set_plan(dials, json_loads(plan, 0, NULL));
    cox_dials_take(dials, frame, &arrival);
    cox_dials_take_troubles(dials, frame);
    for (size_t i = 0; i < notes.count; i++) {
        const struct cox_note *note = notes.items[i];
        assert(note->start_ms < note->time_ms && note->time_ms <= arrival.wall_ms);
        struct cox_reader reader = {note->readings, note->readings_size, false};
        while (reader.size)
            assert(cox_reading_next(&reader, &(struct cox_reading){0}));
    }
    cox_notes_free(&notes);
    cox_dials_destroy(dials);
}

static const struct cox_folds *some_folds(void)
{
    static struct cox_folds folds;
    if (!folds.specs.count) {
        cox_folds_add(&folds, "sum load", &(struct cox_error){0});
        cox_folds_add(&folds, "count where load > 1", &(struct cox_error){0});
    }
    return &folds;
}

static void try_rounds(const struct cox_frame *frame)
{
    struct cox_round round;
    if (cox_round_decode(frame, &round))
        cox_round_free(&round);
    struct cox_sums sums = {0};
    bool taken = cox_sums_take(&sums, some_folds(), (struct cox_members){5, 10}, frame);
    const struct cox_members *missing = (const void *)sums.missing.data;
    uint32_t count = sums.partials[0].count;
    for (size_t i = 0; i < sums.missing.size / sizeof(*missing); i++) {
        assert(missing[i].first > 5 && missing[i].first + missing[i].count <= 15);
        count += missing[i].count;
    }
    assert(count <= (taken ? 10 : 0) && isfinite(sums.partials[0].number));
    cox_buf_free(&sums.missing);
}

/* Whatever a host reads, the server can decode. */
static void check_reading(void *arg, const struct cox_reading *reading)
{
    (void)arg;
    struct cox_buf bytes = {0};
    cox_reading_encode(reading, &bytes);
    assert(cox_reading_next(&(struct cox_reader){bytes.data, bytes.size, false},
                            &(struct cox_reading){0}));
    cox_buf_free(&bytes);
}

static bool is_real(void *arg, const char *name)
{
    (void)arg;
    return *name & 1;
}

static void try_text(const char *text)
{
    struct cox_reading_sink sink = {check_reading, NULL};
    struct cox_buf each = {0};
    cox_parse_cpu_ticks(text, &(struct cox_cpu_ticks){0}, &each);
    cox_buf_free(&each);
    cox_parse_memory(text, &(int64_t){0}, &(int64_t){0});
    cox_parse_network(text, is_real, NULL);
    cox_parse_disks(text, is_real, NULL);
    cox_probe_parse("heat", "", text, sink, &(struct cox_error){0});
    json_t *units = cox_pcp_parse_units(text);
    struct cox_strv columns = {0};
    cox_pcp_parse_heading(text, units, &columns);
    cox_pcp_parse_row(text, &columns, sink);
    cox_strv_free(&columns);
    json_decref(units);
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_frame frame = {.id = 7000, .data = data, .size = size};
    try_samples(&frame, size & 1);
    try_rounds(&frame);
    char *text = cox_memdup(data, size);
    try_text(text);
    free(text);
}

void fuzz_sow(void)
{
    struct cox_buf out = {0};
    struct cox_buf readings = {0};
    for (uint32_t metric = COX_LOAD; metric < COX_METRIC_COUNT; metric++)
        cox_reading_encode(&(struct cox_reading){metric, 3, 1.5, NULL, NULL}, &readings);
    cox_reading_encode(&(struct cox_reading){COX_NAMED_METRIC, 0, -1, "heat.a", "K"}, &readings);
    cox_sample_encode(6000, 5000, &readings, &out);
    cox_buf_free(&readings);
    fuzz_seed(&out);

    struct cox_sums sums = {.partials = {{2.5, 2}, {1, 2}}};
    cox_sums_miss(&sums, (struct cox_members){2, 3});
    cox_sums_encode(&sums, some_folds(), &out);
    cox_buf_free(&sums.missing);
    fuzz_seed(&out);
    cox_round_encode(&(struct cox_round){100, some_folds()->specs, some_folds()->specs}, &out);
    fuzz_seed(&out);

    fuzz_seed_text("{\"heat\": \"exited with 1\", \"pcp\": \"is not installed\"}");
    fuzz_seed_text("cpu  1 2 3 4\ncpu0 1 2 3 4\nMemTotal: 9 kB\nMemAvailable: 1 kB\n eth0: 1 2\n"
                   " 8 0 sda 1 2 3\n");
    fuzz_seed_text("\na.b\n    Data Type: float\n    Semantics: counter  Units: byte\n");
    fuzz_seed_text("Time,\"a.b-c\",1.5\nkey = 2\n");
}

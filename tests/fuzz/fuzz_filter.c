/* A SPEC is refused with a reason, or gives slices that obey slice.h, both on a stream and on
 * demand. After a NUL comes the script of the timeline, or else a fixed one. Quick runs: 400 */
#include "timeline/filter/filter.h"
#include "timeline/stats.h"
#include "timeline/store/store_file.h"
#include "timelines.h"

struct input {
    struct cox_filters *filters;
    struct cox_buf script;
};

static const struct cox_filter_settings no_programs = {0};

static bool play_stream(const void *arg, struct cox_slice_sink sink)
{
    const struct input *input = arg;
    struct cox_error err;
    struct cox_filter_stream *stream =
        cox_filter_stream_create(input->filters, &no_programs, sink, &err);
    bool played = stream && fuzz_play_script(&input->script, cox_filter_stream_sink(stream));
    cox_filter_stream_destroy(stream);
    return played;
}

static void try_on_demand(const struct input *input, bool keep_ids)
{
    struct cox_error err;
    int fd = fuzz_file("", 0);
    struct cox_store_writer *writer = cox_store_writer_create(fd, "store");
    fuzz_play_script(&input->script, cox_store_writer_sink(writer));
    cox_store_writer_destroy(writer);
    struct cox_timeline *store = cox_store_file_adopt(fd, "store", &err);
    assert(store);
    struct cox_timeline *filtered = cox_filters_over(
        input->filters, store, &(struct cox_filter_settings){.keep_ids = keep_ids}, &err);
    assert(filtered || *err.message);
    double start = store->catalog->start;
    double third = (store->catalog->end - start) / 3;
    for (int pixels = 0; filtered && pixels <= 8; pixels += 8) {
        struct cox_query query = {start + third, start + third * 2,
                                  .grain = pixels ? third / pixels : 0};
        fuzz_use_timeline(filtered, &query);
        json_decref(cox_stats_read(filtered, &query, "container", &err));
    }
    cox_timeline_destroy(filtered);
    cox_timeline_destroy(store);
}

void fuzz_try(const char *data, size_t size)
{
    char *spec = cox_memdup(data, size);
    size_t spec_size = strlen(spec);
    struct input input = {.filters = cox_filters_create()};
    struct cox_error err;
    if (cox_filters_add(input.filters, spec, &err) < 0) {
        assert(*err.message && !cox_filters_count(input.filters));
    } else {
        if (spec_size < size)
            cox_buf_add(&input.script, data + spec_size + 1, size - spec_size - 1);
        else
            fuzz_write_script(&input.script, 60);
        fuzz_check_timeline(play_stream, &input, false);
        try_on_demand(&input, size % 2);
    }
    cox_buf_free(&input.script);
    cox_filters_destroy(input.filters);
    free(spec);
}

void fuzz_sow(void)
{
    static const char *const specs[] = {
        "select container /c/* #1 n[01-03,7] of c*; hide value 'b c',a of state",
        "hide type event; window from 0.5 to 9s; group under #1 with mean",
        "window from 2026-03-01 14:00 to 7d ago",
        "pipe sed \"s/a/b/\"",
        "group #2 #3 as both; select type link variable",
        "group by container",
        "sum variable where state != a by container as s; max rate(s)",
        "count where not state == a,b* or abs(variable) >= 2",
        "derive x = -min(variable, 3) / (rate(variable) + 1e3); mean x"};
    for (size_t i = 0; i < COX_COUNT(specs); i++) {
        struct cox_buf input = {0};
        fuzz_seed_text(specs[i]);
        cox_buf_add(&input, specs[i], strlen(specs[i]) + 1);
        fuzz_write_script(&input, 30);
        fuzz_seed(&input);
    }
}

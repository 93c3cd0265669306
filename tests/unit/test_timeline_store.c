/* Random changes go through a recorder into a store, while a plain model notes what they mean. */
#include "timeline/format/paje.h"
#include "timeline/store/store_file.h"
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STATE = 2, VARIABLE, EVENT, LINK, CONTAINERS = 5, VALUES = 3, DEEPEST = 3 };

struct row {
    double start, end, number;
    uint32_t container, type, value, depth, to, mark;
    double busy, count; /* after the rest, since they are not compared */
    uint32_t flags;
    float high;
};

struct rows {
    struct row *items;
    size_t count;
    double grain, settled; /* -INFINITY where that is only a recorder's guess */
};

static struct row *add_row(struct rows *rows, struct row row)
{
    if (!(rows->count & (rows->count - 1)))
        rows->items = cox_realloc(rows->items, rows->count * 2 + 1, sizeof(row));
    rows->items[rows->count] = row;
    return &rows->items[rows->count++];
}

struct world {
    char path[64];
    struct cox_recording recording;
    struct rows model;
    double clocks[CONTAINERS + 1], end;
    size_t stacks[CONTAINERS + 1][DEEPEST], steps[CONTAINERS + 1]; /* rows, from 1 */
    uint32_t depths[CONTAINERS + 1];
    uint64_t seed;
    double ticks_in_second;
    bool in_order;
};

static struct cox_error err;

static void begin(struct world *world, const char *dir, uint64_t seed)
{
    *world =
        (struct world){.seed = seed, .in_order = seed % 2, .ticks_in_second = seed % 3 ? 1e3 : 7};
    snprintf(world->path, sizeof(world->path), "%s/store", dir);
    unlink(world->path);
    assert_int_equal(cox_store_file_append(world->path, &world->recording, &err), 0);
    struct cox_catalog *catalog = world->recording.catalog;
    cox_catalog_add_type(catalog, (struct cox_type){.name = "process"}, &err);
    for (uint32_t type = STATE; type <= LINK; type++) {
        enum cox_type_kind kind = (enum cox_type_kind)(type - 1);
        struct cox_type entry = {cox_type_kind_name(kind), kind, 1, 1, 1, NULL, "J/s", NULL};
        assert_int_equal(cox_catalog_add_type(catalog, entry, &err), type);
    }
    for (int i = 0; i < CONTAINERS; i++)
        cox_catalog_add_container(catalog, (struct cox_container){.name = "a b", .type = 1}, &err);
}

static void change_state(struct world *world, struct cox_moment at, struct row row,
                         struct cox_value_ref value, const char *details)
{
    struct cox_recorder *recorder = world->recording.recorder;
    uint32_t *depth = &world->depths[at.container];
    size_t choice = random_below(&world->seed, 10);
    bool pops = *depth == DEEPEST || (*depth && choice < 5);
    for (uint32_t left = pops ? *depth - 1 : choice == 9 ? 0 : *depth; *depth > left;)
        world->model.items[world->stacks[at.container][--*depth] - 1].end = at.time;
    if (pops) {
        assert_int_equal(cox_record_pop(recorder, at, NULL, &err), 0);
        return;
    }
    assert_int_equal(
        (choice == 9 ? cox_record_state : cox_record_push)(recorder, at, value, details, &err), 0);
    row.depth = *depth;
    row.end = INFINITY;
    add_row(&world->model, row);
    world->stacks[at.container][(*depth)++] = world->model.count;
}

static void change_variable(struct world *world, struct cox_moment at)
{
    struct cox_recorder *recorder = world->recording.recorder;
    size_t *step = &world->steps[at.container];
    struct row *old = *step ? &world->model.items[*step - 1] : NULL;
    double amount = (double)random_below(&world->seed, 50) / world->ticks_in_second;
    double number = amount + (old ? old->number : 0);
    if (old && !random_below(&world->seed, 20)) {
        assert_int_equal(cox_record_reset(recorder, at, &err), 0);
        old->end = at.time;
        *step = 0;
        return;
    }
    assert_int_equal(cox_record_add(recorder, at, amount, NULL, &err), 0);
    if (old && old->start == at.time) {
        old->number = number;
        return;
    }
    if (old)
        old->end = at.time;
    add_row(&world->model, (struct row){at.time, INFINITY, number, at.container, .type = VARIABLE});
    *step = world->model.count;
}

static void change(struct world *world)
{
    uint64_t *seed = &world->seed;
    struct cox_recorder *recorder = world->recording.recorder;
    struct cox_moment at = {0, 1 + (uint32_t)random_below(seed, CONTAINERS),
                            STATE + (uint32_t)random_below(seed, 4)};
    double *clock = &world->clocks[world->in_order ? 0 : at.container];
    *clock += (double)random_below(seed, random_below(seed, 500) ? 3 * at.container : 500);
    at.time = *clock / world->ticks_in_second;
    char name[] = {(char)('1' + random_below(seed, VALUES)), '\0'};
    struct row row = {at.time, at.time, 0, at.container, at.type, .value = (uint32_t)*name};
    char details[32] = "";
    if (!random_below(seed, 4))
        snprintf(details, sizeof(details), "iMark%c%u", 0,
                 row.mark = (uint32_t)world->model.count + 1);
    struct cox_value_ref value = {0, name};
    if (at.type == STATE) {
        change_state(world, at, row, value, *details ? details : NULL);
    } else if (at.type == VARIABLE) {
        change_variable(world, at);
    } else if (at.type == EVENT) {
        assert_int_equal(cox_record_event(recorder, at, value, details, &err), 0);
        add_row(&world->model, row);
    } else {
        struct cox_link_half half = {true, 1 + at.container % CONTAINERS, "key", value, NULL};
        row.start -= (double)random_below(seed, 400) / world->ticks_in_second - 1;
        row.to = half.container;
        assert_int_equal(cox_record_link_half(recorder, at, &half, &err), 0);
        half = (struct cox_link_half){false, at.container, "key", value, details};
        assert_int_equal(cox_record_link_half(recorder,
                                              (struct cox_moment){row.start, at.container, LINK},
                                              &half, &err),
                         0);
        add_row(&world->model, row);
    }
    world->end = COX_MAX(world->end, COX_MAX(at.time, row.start));
}

static void record(struct world *world, int changes, size_t slice_size)
{
    for (int i = 0; i < changes; i++) {
        change(world);
        if (!random_below(&world->seed, slice_size))
            assert_int_equal(cox_recorder_flush(world->recording.recorder, &err), 0);
    }
}

static void finish(struct world *world)
{
    assert_int_equal(cox_recorder_finish(world->recording.recorder, &err), 0);
    cox_recording_close(&world->recording);
    for (size_t i = 0; i < world->model.count; i++)
        world->model.items[i].end = COX_MIN(world->model.items[i].end, world->end);
}

static int collect(void *arg, const struct cox_slice *slice, struct cox_error *error)
{
    (void)error;
    struct rows *rows = arg;
    rows->grain = COX_MAX(rows->grain, slice->grain);
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        for (const struct cox_entity *one = series->entities;
             one < series->entities + series->count; one++) {
            assert_true(series->type == LINK || one == series->entities ||
                        one[-1].start <= one->start);
            if (!cox_entity_is_final(slice, one))
                continue;
            struct row *row =
                add_row(rows, (struct row){one->start, one->end, 0, series->container, series->type,
                                           .count = one->count, .flags = one->flags});
            const char *mark = cox_details_field(one->details, "Mark");
            row->mark = mark ? (uint32_t)strtoul(mark, NULL, 10) : 0;
            if (series->type == VARIABLE) {
                row->number = one->number;
                row->high = one->flags & COX_MERGED ? one->high : (float)one->number;
            } else {
                row->value = (uint32_t)*cox_entity_value_name(slice->catalog, one);
            }
            row->depth = series->type == STATE ? one->depth : 0;
            row->to = series->type == LINK ? one->to : 0;
            row->busy =
                (one->end - one->start) * (series->type == STATE ? one->share : row->number);
            assert_true(series->type == LINK || one->flags & COX_OPEN || one->end >= rows->settled);
        }
    }
    rows->settled = isinf(rows->settled) ? rows->settled : slice->settled;
    return 0;
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct row, busy));
}

static struct rows ask(struct cox_timeline *timeline, struct cox_query query)
{
    struct rows rows = {.settled = -1e300};
    assert_int_equal(
        cox_timeline_read(timeline, &query, (struct cox_slice_sink){collect, &rows}, &err), 0);
    return rows;
}

/* Frees `found`. Without true ends, whatever passes the window's end is compared as ending there.
 */
static void assert_rows(const struct rows *model, struct rows found, const struct cox_query *query)
{
    struct rows wanted = {0};
    for (size_t i = 0; i < model->count; i++) {
        const struct row *row = &model->items[i];
        if (COX_MAX(row->start, row->end) >= query->from &&
            COX_MIN(row->start, row->end) <= query->to &&
            (!query->wants || query->wants(NULL, row->container, row->type)))
            add_row(&wanted, *row);
    }
    assert_int_equal(found.count, wanted.count);
    for (size_t i = 0; i < found.count && !query->true_ends; i++) {
        found.items[i].end = COX_MIN(found.items[i].end, query->to);
        wanted.items[i].end = COX_MIN(wanted.items[i].end, query->to);
    }
    if (found.count) {
        qsort(found.items, found.count, sizeof(struct row), compare_rows);
        qsort(wanted.items, wanted.count, sizeof(struct row), compare_rows);
    }
    for (size_t i = 0; i < found.count; i++)
        assert_int_equal(compare_rows(&found.items[i], &wanted.items[i]), 0);
    free(found.items);
    free(wanted.items);
}

static struct cox_timeline *open_store(const struct world *world)
{
    struct cox_timeline *store = cox_store_file_open(world->path, &err);
    assert_non_null(store);
    return store;
}

static bool wants_some(void *arg, uint32_t container, uint32_t type)
{
    (void)arg;
    return (container + type) % 3;
}

static void any_window_has_just_what_touches_it(void **state)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct world world;
        begin(&world, *state, seed);
        record(&world, 1500, 5 + seed * 20);
        finish(&world);
        struct cox_timeline *store = open_store(&world);
        assert_true(store->finished && store->catalog->end == world.end);
        assert_rows(&world.model, ask(store, COX_WHOLE_QUERY), &COX_WHOLE_QUERY);
        for (int i = 0; i < 40; i++) {
            struct cox_query query = {
                .details = true, .true_ends = i % 2, .wants = i % 3 ? NULL : wants_some};
            query.from = world.end * ((double)random_below(&world.seed, 1200) - 100) / 1000;
            query.to =
                query.from + world.end * (double)random_below(&world.seed, i % 5 ? 20 : 500) / 1000;
            assert_rows(&world.model, ask(store, query), &query);
        }
        cox_timeline_destroy(store);
        free(world.model.items);
    }
}

struct totals {
    double busy[LINK + 1][CONTAINERS + 1][DEEPEST][VALUES + 1], count[LINK + 1], high;
};

static struct totals add_up(struct rows rows)
{
    struct totals totals = {0};
    for (size_t i = 0; i < rows.count; i++) {
        const struct row *row = &rows.items[i];
        totals.busy[row->type][row->container][row->depth][row->value % '0'] += row->busy;
        totals.count[row->type] += row->count;
        totals.high = COX_MAX(totals.high, row->high);
    }
    free(rows.items);
    return totals;
}

static void summaries_are_smaller_and_add_up_to_the_same(void **state)
{
    for (uint64_t seed = 1; seed <= 2; seed++) {
        struct world world;
        begin(&world, *state, seed);
        record(&world, 60000, 2000);
        finish(&world);
        struct cox_timeline *store = open_store(&world);
        struct cox_query query = COX_WHOLE_QUERY;
        struct totals exact = add_up(ask(store, query));
        size_t last_count = world.model.count;
        for (int coarseness = 1; coarseness <= 4096; coarseness *= 8) {
            query.grain = world.end * coarseness / 256;
            struct rows rows = ask(store, query);
            assert_true(rows.grain <= query.grain && rows.count <= last_count);
            last_count = rows.count;
            struct totals merged = add_up(rows);
            assert_memory_equal(merged.count, exact.count, sizeof(exact.count));
            assert_true(merged.high == exact.high);
            for (size_t i = 0; i < sizeof(exact.busy) / sizeof(double); i++) {
                double wanted = ((const double *)(const void *)exact.busy)[i];
                assert_true(fabs(((const double *)(const void *)merged.busy)[i] - wanted) <=
                            wanted * 1e-3);
            }
        }
        assert_true(last_count < world.model.count / 3);
        cox_timeline_destroy(store);
        free(world.model.items);
    }
}

static off_t size_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

/* What a crash leaves: part of a chunk, or its length with zeros for the last bytes. */
static void tear(struct world *world)
{
    struct world lost = *world;
    lost.model.items = cox_alloc(world->model.count * 2 + 2, sizeof(struct row));
    off_t whole = size_of(world->path);
    record(&lost, 30, SIZE_MAX);
    assert_int_equal(cox_recorder_flush(lost.recording.recorder, &err), 0);
    free(lost.model.items);
    cox_recording_close(&world->recording);
    uint32_t sizes[10];
    int fd = open(world->path, O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(fd, sizes, sizeof(sizes), whole), sizeof(sizes));
    size_t size = 120 + sizes[4] + sizes[6] + sizes[8];
    assert_int_equal(ftruncate(fd, whole + (off_t)random_below(&world->seed, size - 40)), 0);
    if (random_below(&world->seed, 2))
        assert_int_equal(ftruncate(fd, whole + (off_t)size), 0);
    close(fd);
}

static void a_store_is_read_while_written_and_goes_on_after_a_crash(void **state)
{
    struct world world;
    begin(&world, *state, 5);
    struct cox_timeline *follower = open_store(&world);
    for (int i = 0; i < 25; i++) {
        record(&world, 100, 40);
        change(&world);
        assert_int_equal(cox_recorder_flush(world.recording.recorder, &err), 0);
        assert_int_equal(cox_store_file_append(world.path, &(struct cox_recording){0}, &err), -1);
        assert_int_equal(err.code, EBUSY);
        tear(&world);
        assert_int_equal(cox_timeline_refresh(follower, &err), 1);
        assert_int_equal(cox_timeline_refresh(follower, &err), 0);
        struct rows so_far = ask(follower, COX_WHOLE_QUERY);
        assert_int_equal(so_far.count, world.model.count);
        assert_false(follower->finished);
        free(so_far.items);
        assert_int_equal(cox_store_file_append(world.path, &world.recording, &err), 0);
    }
    finish(&world);
    assert_int_equal(cox_timeline_refresh(follower, &err), 1);
    assert_rows(&world.model, ask(follower, COX_WHOLE_QUERY), &COX_WHOLE_QUERY);
    cox_timeline_destroy(follower);
    free(world.model.items);
}

static void a_full_disk_loses_nothing_and_damage_is_named(void **state)
{
    struct world world;
    begin(&world, *state, 7);
    record(&world, 500, 100);
    change(&world);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size_of(world.path) + 50, usual.rlim_max});
    int result = cox_recorder_flush(world.recording.recorder, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(result < 0 && strstr(err.message, world.path));
    record(&world, 500, 100);
    finish(&world);
    struct cox_timeline *store = open_store(&world);
    assert_rows(&world.model, ask(store, COX_WHOLE_QUERY), &COX_WHOLE_QUERY);

    int fd = open(world.path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "wrong", 5, 700), 5);
    close(fd);
    struct rows rows = {.settled = -INFINITY};
    assert_int_equal(
        cox_timeline_read(store, &COX_WHOLE_QUERY, (struct cox_slice_sink){collect, &rows}, &err),
        -1);
    assert_non_null(strstr(err.message, "is damaged in its chunk at byte 16"));
    cox_timeline_destroy(store);
    free(rows.items);

    fd = open(world.path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "wrong", 5, 30), 5);
    close(fd);
    store = open_store(&world);
    off_t lost = size_of(world.path) - 16;
    assert_int_equal(cox_store_file_damaged_bytes(store), lost);
    cox_timeline_destroy(store);
    assert_int_equal(cox_store_file_append(world.path, &world.recording, &err), 0);
    cox_recording_close(&world.recording);
    char *kept = cox_strdupf("%s.damaged", world.path);
    assert_int_equal(size_of(kept), lost);
    free(kept);
    free(world.model.items);
}

static void paje_carries_all_of_it(void **state)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct world world;
        begin(&world, *state, seed);
        record(&world, 2000, 10 + seed * 50);
        finish(&world);
        struct cox_timeline *store = open_store(&world);
        int fd = memfd_create("paje", MFD_CLOEXEC);
        struct cox_slice_sink writer = {cox_paje_export.take, cox_paje_export.create(fd, "paje")};
        assert_int_equal(cox_timeline_read(store, &COX_WHOLE_QUERY, writer, &err), 0);
        cox_paje_export.destroy(writer.arg);
        lseek(fd, 0, SEEK_SET);
        struct rows rows = {.settled = -INFINITY};
        struct cox_catalog *catalog = cox_catalog_create();
        struct cox_import import = {.source = cox_source_adopt(fd, "paje")};
        import.recorder = cox_recorder_create(catalog, (struct cox_slice_sink){collect, &rows});
        assert_int_equal(cox_import_run(&import, NULL, &err), 0);
        assert_rows(&world.model, rows, &COX_WHOLE_QUERY);
        assert_string_equal(catalog->types[VARIABLE].unit, "J/s");
        cox_recorder_destroy(import.recorder);
        cox_source_destroy(import.source);
        cox_catalog_destroy(catalog);
        cox_timeline_destroy(store);
        free(world.model.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(any_window_has_just_what_touches_it),
        scratch_test(summaries_are_smaller_and_add_up_to_the_same),
        scratch_test(a_store_is_read_while_written_and_goes_on_after_a_crash),
        scratch_test(a_full_disk_loses_nothing_and_damage_is_named),
        scratch_test(paje_carries_all_of_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

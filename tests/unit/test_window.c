#include "unit.h"

#include "base/json.h"
#include "timeline/store/store_file.h"
#include "timeline/view/lane.h"
#include "timeline/view/nearby.h"
#include "timeline/view/outline.h"
#include "timeline/view/window.h"

#include <string.h>

enum { HOST = 1, RANK, STATE, LOAD, MARK, MESSAGE }; /* types */
enum { HOST_A = 1, RANK_0, RANK_1, HOST_B, RANK_2 }; /* containers */
enum { COMPUTE = 1, WAIT, SEND, PING, PONG };        /* values */

static struct cox_error err;

struct bench {
    char *path;
    struct cox_recording recording;
    struct cox_recorder *recorder;
    struct cox_timeline *store;
    struct cox_buf picture;
};

static int set_up(void **state)
{
    void *dir = NULL;
    assert_int_equal(scratch_setup(&dir), 0);
    struct bench *bench = *state = cox_alloc(1, sizeof(*bench));
    bench->path = cox_path_join(dir, "a.cox");
    free(dir);
    assert_int_equal(cox_store_file_append(bench->path, &bench->recording, &err), 0);
    bench->recorder = bench->recording.recorder;
    struct cox_catalog *catalog = bench->recording.catalog;
    const struct cox_type types[] = {
        {.name = "host"},
        {.name = "rank", .parent = HOST},
        {.name = "state", .kind = COX_STATE_TYPE, .parent = RANK},
        {.name = "load", .kind = COX_VARIABLE_TYPE, .parent = RANK, .unit = "%"},
        {.name = "mark", .kind = COX_EVENT_TYPE, .parent = RANK},
        {.name = "message", .kind = COX_LINK_TYPE, .from_type = RANK, .to_type = RANK}};
    const struct cox_container containers[] = {{.name = "a \"\xff", .type = HOST},
                                               {.name = "r0", .type = RANK, .parent = HOST_A},
                                               {.name = "r1", .type = RANK, .parent = HOST_A},
                                               {.name = "b", .type = HOST},
                                               {.name = "r2", .type = RANK, .parent = HOST_B}};
    const struct cox_value values[] = {{.name = "compute", .type = STATE, .color = "1 0 0"},
                                       {.name = "wait", .type = STATE},
                                       {.name = "send", .type = STATE},
                                       {.name = "ping", .type = MARK},
                                       {.name = "pong", .type = MARK}};
    for (size_t i = 0; i < COX_COUNT(types); i++)
        assert_true(cox_catalog_add_type(catalog, types[i], &err));
    for (size_t i = 0; i < COX_COUNT(containers); i++)
        assert_true(cox_catalog_add_container(catalog, containers[i], &err));
    for (size_t i = 0; i < COX_COUNT(values); i++)
        assert_true(cox_catalog_add_value(catalog, values[i], &err));
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    void *dir = cox_path_dir(bench->path);
    cox_recording_close(&bench->recording);
    cox_timeline_destroy(bench->store);
    cox_buf_free(&bench->picture);
    free(bench->path);
    free(bench);
    return scratch_teardown(&dir);
}

static void push(struct bench *bench, uint32_t rank, double time, uint32_t value)
{
    struct cox_moment at = {time, rank, STATE};
    struct cox_value_ref ref = {.id = value};
    assert_int_equal(cox_record_push(bench->recorder, at, ref, NULL, &err), 0);
}

static void pop(struct bench *bench, uint32_t rank, double time)
{
    struct cox_moment at = {time, rank, STATE};
    assert_int_equal(cox_record_pop(bench->recorder, at, NULL, &err), 0);
}

static void span(struct bench *bench, uint32_t rank, double start, double end, uint32_t value)
{
    push(bench, rank, start, value);
    pop(bench, rank, end);
}

static void set(struct bench *bench, uint32_t rank, double time, double number)
{
    struct cox_moment at = {time, rank, LOAD};
    assert_int_equal(cox_record_set(bench->recorder, at, number, NULL, &err), 0);
}

static void send_message(struct bench *bench, uint32_t from, uint32_t to, double start, double end)
{
    struct cox_entity link = {.end = end, .from = from, .to = to};
    struct cox_moment at = {start, 0, MESSAGE};
    assert_int_equal(cox_record_link(bench->recorder, at, &link, &err), 0);
}

static struct cox_timeline *finish(struct bench *bench)
{
    if (!bench->store) {
        assert_int_equal(cox_recorder_finish(bench->recorder, &err), 0);
        assert_non_null(bench->store = cox_store_file_open(bench->path, &err));
    }
    return bench->store;
}

static const struct cox_window_head *draw(struct bench *bench, struct cox_line_choice choice,
                                          struct cox_window_terms terms)
{
    struct cox_timeline *store = finish(bench);
    struct cox_lines lines;
    assert_int_equal(cox_lines_make(&lines, store->catalog, choice, &err), 0);
    cox_buf_truncate(&bench->picture, 0);
    assert_int_equal(cox_window_draw(store, &lines, terms, &bench->picture, &err), 0);
    cox_lines_free(&lines);
    return (const void *)bench->picture.data;
}

struct marks {
    const struct cox_mark *at;
    size_t count;
};

static struct marks lane(const struct cox_window_head *head, uint32_t line, uint32_t type,
                         uint32_t depth)
{
    const struct cox_window_lane *lanes = (const void *)(head + 1);
    for (size_t i = 0; i < head->lane_count; i++) {
        if (lanes[i].container != line || lanes[i].type != type || lanes[i].depth != depth)
            continue;
        struct marks marks = {(const void *)((const uint32_t *)head + lanes[i].marks_word),
                              lanes[i].mark_count};
        assert_in_range(marks.count, 1, head->pixels * 2 + 2);
        for (size_t m = 1; m < marks.count; m++)
            assert_true(marks.at[m - 1].x0 <= marks.at[m].x0);
        return marks;
    }
    return (struct marks){0};
}

static const struct cox_line_choice everything = {0};

static void test_a_microsecond_stays_exact_at_the_end_of_a_week(void **state)
{
    const double week = 604800;
    push(*state, RANK_0, 0, COMPUTE);
    span(*state, RANK_0, week + 3e-6, week + 4e-6, SEND);
    pop(*state, RANK_0, week * 2);
    const struct cox_window_head *head =
        draw(*state, everything, (struct cox_window_terms){week, week + 1e-5, 1000, 4, 10});
    assert_memory_equal(head->magic, "COXW", 4);
    assert_int_equal(head->lane_count, 2);
    struct marks outer = lane(head, RANK_0, STATE, 0);
    struct marks inner = lane(head, RANK_0, STATE, 1);
    assert_true(outer.count == 1 && outer.at->x0 == -1 && outer.at->x1 == 1001);
    assert_true(inner.count == 1 && inner.at->state.value == SEND && !inner.at->state.mixed);
    assert_float_equal(inner.at->x0, 300, 0.02);
    assert_float_equal(inner.at->x1, 400, 0.02);

    head = draw(*state, everything, (struct cox_window_terms){0, week * 2, 1000, 4, 10});
    inner = lane(head, RANK_0, STATE, 1);
    assert_true(inner.count == 1 && inner.at->x0 == 500 && inner.at->state.filled == 1);
    head = draw(*state, everything, (struct cox_window_terms){0, week * 2, 1000, 1, 10});
    assert_int_equal(head->lane_count, 1);
}

static bool borders_exact(struct marks marks, const struct cox_mark *mark)
{
    return (mark > marks.at && !mark[-1].state.mixed) ||
           (mark + 1 < marks.at + marks.count && !mark[1].state.mixed);
}

/* With no false gap, at every zoom of a store that is long enough to have summaries. */
static void test_the_marks_hold_each_values_time(void **state)
{
    enum { COUNT = 200000 };
    double *times = cox_alloc(COUNT + 1, sizeof(double));
    uint64_t seed = 1;
    for (uint32_t i = 0; i < COUNT; i++) {
        double length = (double)(1 + random_below(&seed, 9)) * (i % 2 ? 3 : 1);
        times[i + 1] = times[i] + (random_below(&seed, 20000) ? length : 20000);
        span(*state, RANK_0, times[i], times[i + 1], COMPUTE + i % 2);
    }
    for (int zoom = 0; zoom < 16; zoom++) {
        double width = ldexp(times[COUNT], -zoom);
        double from = (times[COUNT] - width) * (double)random_below(&seed, 1000) / 1000;
        double wanted[3] = {0};
        double drawn[3] = {0};
        for (uint32_t i = 0; i < COUNT; i++)
            wanted[COMPUTE + i % 2] +=
                fmax(fmin(times[i + 1], from + width) - fmax(times[i], from), 0);
        struct cox_window_terms terms = {from, from + width, 500, 4, 0};
        struct marks marks = lane(draw(*state, everything, terms), RANK_0, STATE, 0);
        for (const struct cox_mark *mark = marks.at; mark < marks.at + marks.count; mark++) {
            double pixels = fminf(mark->x1, 500) - fmaxf(mark->x0, 0);
            assert_true(mark->state.filled >= 253 || !mark->state.mixed ||
                        borders_exact(marks, mark));
            drawn[mark->state.value] += pixels * mark->state.share / 255;
            drawn[mark->state.second] += pixels * mark->state.second_share / 255;
        }
        assert_true(fabs(drawn[COMPUTE] - wanted[COMPUTE] * 500 / width) < 1);
        assert_true(fabs(drawn[WAIT] - wanted[WAIT] * 500 / width) < 1);
    }
    free(times);
}

struct spy {
    struct cox_timeline timeline, *store;
    int reads;
    double grain;
};

static int read_and_note(struct cox_timeline *timeline, const struct cox_query *query,
                         struct cox_slice_sink sink, struct cox_error *failure)
{
    struct spy *spy = (struct spy *)timeline;
    struct cox_query exact = *query;
    exact.grain = 0;
    spy->reads++;
    spy->grain = query->grain;
    return cox_timeline_read(spy->store, &exact, sink, failure);
}

static void test_only_a_crowded_window_asks_for_coarser_summaries(void **state)
{
    static const struct cox_timeline_kind kind = {.read = read_and_note};
    struct bench *bench = *state;
    for (int i = 0; i < 400000; i++) {
        span(bench, RANK_0, i, i + 0.5, WAIT);
        if (i % 20000 == 0)
            assert_int_equal(cox_recorder_flush(bench->recorder, &err), 0);
    }
    struct cox_lines lines;
    cox_lines_make(&lines, finish(bench)->catalog, everything, &err);
    for (int crowded = 0; crowded < 2; crowded++) {
        struct spy spy = {{&kind, lines.catalog, true}, bench->store, 0, 0};
        struct cox_window_terms terms = {0, crowded ? 400000 : 200000, 100, 1, 0};
        cox_buf_truncate(&bench->picture, 0);
        assert_int_equal(cox_window_draw(&spy.timeline, &lines, terms, &bench->picture, &err), 0);
        assert_int_equal(spy.reads, 1 + crowded);
        assert_true(fabs(spy.grain - (crowded ? 32000 : 2000)) < 1);
        struct marks marks = lane((const void *)bench->picture.data, RANK_0, STATE, 0);
        assert_true(marks.at->x0 == 0 && marks.at[marks.count - 1].x1 == 100);
        assert_in_range(marks.at->state.filled, 127, 128);
    }
    cox_lines_free(&lines);
}

static void test_a_variable_keeps_its_peaks_and_gaps(void **state)
{
    struct bench *bench = *state;
    for (int step = 0; step < 1000; step++)
        set(bench, RANK_0, step / 100.0, step == 555 ? 1010 : 10);
    struct cox_moment gap = {10, RANK_0, LOAD};
    assert_int_equal(cox_record_reset(bench->recorder, gap, &err), 0);
    set(bench, RANK_0, 15, -2);
    cox_recorder_advance(bench->recorder, 20);
    struct marks marks =
        lane(draw(bench, everything, (struct cox_window_terms){0, 20, 20, 1, 0}), RANK_0, LOAD, 0);
    assert_int_equal(marks.count, 4);
    assert_true(marks.at[0].x1 == 5 && marks.at[0].step.mean == 10);
    assert_true(marks.at[1].step.low == 10 && marks.at[1].step.high == 1010);
    assert_float_equal(marks.at[1].step.mean, 20, 0.01);
    assert_true(marks.at[2].x1 == 10 && marks.at[3].x0 == 15 && marks.at[3].step.mean == -2);
}

static void test_events_are_counted_by_pixel(void **state)
{
    struct bench *bench = *state;
    const double times[] = {0, 1.25, 1.5, 1.75, 10};
    for (size_t i = 0; i < COX_COUNT(times); i++) {
        struct cox_value_ref value = {.id = i == 2 ? PONG : PING};
        struct cox_moment at = {times[i], RANK_1, MARK};
        assert_int_equal(cox_record_event(bench->recorder, at, value, NULL, &err), 0);
    }
    struct marks marks =
        lane(draw(bench, everything, (struct cox_window_terms){0, 10, 10, 1, 0}), RANK_1, MARK, 0);
    assert_int_equal(marks.count, 3);
    assert_true(marks.at[0].event.count == 1 && !marks.at[0].event.mixed);
    assert_true(marks.at[1].x0 == 1.25 && marks.at[1].x1 == 1.75);
    assert_true(marks.at[1].event.count == 3 && marks.at[1].event.mixed);
    assert_true(marks.at[2].x0 == 10 && marks.at[2].event.value == PING);
}

static void test_a_fold_is_the_mean_of_its_members(void **state)
{
    span(*state, RANK_0, 0, 10, COMPUTE);
    span(*state, RANK_1, 0, 5, WAIT);
    span(*state, RANK_2, 0, 10, SEND);
    set(*state, RANK_0, 0, 100);
    set(*state, RANK_1, 0, 50);
    send_message(*state, RANK_0, RANK_1, 1, 2);
    send_message(*state, RANK_1, RANK_2, 3, 14);
    struct cox_window_terms terms = {0, 10, 100, 4, 10};
    const struct cox_window_head *head =
        draw(*state, (struct cox_line_choice){.folds = "1"}, terms);
    assert_int_equal(head->lane_count, 2);
    struct marks states = lane(head, HOST_A, STATE, 0);
    assert_true(states.count == 2 && states.at[0].x1 == 50 && states.at[0].state.filled == 255);
    assert_true(states.at[1].state.value == COMPUTE && states.at[1].state.filled == 128);
    const struct cox_mark *load = lane(head, HOST_A, LOAD, 0).at;
    assert_true(load->step.mean == 75 && load->step.low == 50 && load->step.high == 100);
    const struct cox_window_link *link = (const void *)((const uint32_t *)head + head->links_word);
    assert_int_equal(head->link_count, 1);
    assert_true(link->from == HOST_A && link->to == RANK_2 && link->x0 == 30 && link->x1 == 140);

    head = draw(*state, (struct cox_line_choice){"3,900-999", "0", "3"}, terms);
    assert_true(head->lane_count == 2 && !head->link_count);
    assert_int_equal(lane(head, 0, STATE, 0).at->state.filled, 255);
    assert_int_equal(lane(head, RANK_1, STATE, 0).at->state.value, WAIT);
}

static void test_links_and_values_are_bounded(void **state)
{
    struct bench *bench = *state;
    for (int i = 0; i < 20000; i++) {
        char *name = cox_strdupf("function %d", i % 500);
        struct cox_moment at = {i, RANK_0, STATE};
        struct cox_value_ref value = {.name = name};
        assert_int_equal(cox_record_state(bench->recorder, at, value, NULL, &err), 0);
        send_message(bench, i % 2 ? RANK_0 : RANK_1, RANK_2, i, i + 1);
        free(name);
    }
    const struct cox_window_head *head =
        draw(bench, everything, (struct cox_window_terms){0, 20000, 20, 1, 100});
    const struct cox_window_link *links = (const void *)((const uint32_t *)head + head->links_word);
    uint32_t stood_for = 0;
    assert_in_range(head->link_count, 2, 100);
    for (size_t i = 0; i < head->link_count; i++)
        stood_for += links[i].count;
    assert_int_equal(stood_for, 20000);
    assert_int_equal(lane(head, RANK_0, STATE, 0).at->state.filled, 255);
    assert_in_range(bench->picture.size, 100, 4000);
}

static void test_bad_lists_are_refused(void **state)
{
    const char *lists[] = {"a", "1-", "3-2", "1,,2", "-1", "1 2", "99999999999"};
    for (size_t i = 0; i < COX_COUNT(lists); i++) {
        struct cox_lines lines;
        struct cox_line_choice choice = {.rows = lists[i]};
        assert_int_equal(cox_lines_make(&lines, finish(*state)->catalog, choice, &err), -1);
        assert_non_null(strstr(err.message, "'rows' takes ids"));
        cox_lines_free(&lines);
    }
}

static void test_the_nearest_and_innermost_come_first(void **state)
{
    push(*state, RANK_0, 0, COMPUTE);
    span(*state, RANK_0, 1, 2, WAIT);
    span(*state, RANK_0, 2, 3, SEND);
    span(*state, RANK_0, 3.5, 4, WAIT);
    span(*state, RANK_1, 0, 9, WAIT);
    send_message(*state, RANK_1, RANK_0, 0, 2.25);
    struct cox_lines lines;
    struct cox_timeline *store = finish(*state);
    cox_lines_make(&lines, store->catalog, (struct cox_line_choice){.rows = "2"}, &err);
    struct cox_nearby nearby = {.lines = &lines, .at = 2, .within = 1.5, .limit = 4};
    struct cox_query query = cox_nearby_query(&nearby);
    assert_int_equal(cox_timeline_read(store, &query, cox_nearby_sink(&nearby), &err), 0);
    assert_true(nearby.count == 4 && nearby.more == 1);
    assert_true(nearby.found[0].entity.value == SEND && nearby.found[1].entity.value == WAIT);
    assert_true(nearby.found[2].entity.end == 9 && nearby.found[3].type == MESSAGE);
    cox_nearby_free(&nearby);
    cox_lines_free(&lines);
}

static void test_the_outline_is_json(void **state)
{
    struct bench *bench = *state;
    uint32_t revision = cox_catalog_revision(bench->recording.catalog);
    push(bench, RANK_1, 0, COMPUTE);
    span(bench, RANK_1, 1, 2, WAIT);
    set(bench, RANK_0, 0, 0.1);
    set(bench, RANK_0, 1, 8);
    assert_int_equal(cox_catalog_revision(bench->recording.catalog), revision);
    assert_int_equal(cox_record_destroy(bench->recorder, 2.5, RANK_2, NULL, &err), 0);
    struct cox_timeline *store = finish(bench);
    assert_int_not_equal(cox_catalog_revision(store->catalog), revision);
    struct cox_outline outline = {0};
    struct cox_query query = cox_outline_query(store->catalog);
    assert_int_equal(cox_timeline_read(store, &query, cox_outline_sink(&outline), &err), 0);
    cox_buf_add_char(&bench->picture, '{');
    cox_outline_write(&outline, store->catalog, &bench->picture);
    cox_buf_add_char(&bench->picture, '}');
    cox_outline_free(&outline);
    const char *text = bench->picture.data;
    json_t *json = cox_json_parse(text, bench->picture.size, &err);
    assert_non_null(json);
    json_decref(json);
    assert_non_null(strstr(text, "\"series\":{\"container\":[2,3],\"type\":[4,3],\"depths\":[0,2],"
                                 "\"low\":[0.1,null],\"high\":[8,null]}"));
    assert_non_null(strstr(text, "\"end\":[null,null,null,null,null,2.5]"));
    assert_non_null(strstr(text, "\"color\":[null,\"#ff0000\",null"));
}

#define bench_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(test_a_microsecond_stays_exact_at_the_end_of_a_week),
        bench_test(test_the_marks_hold_each_values_time),
        bench_test(test_only_a_crowded_window_asks_for_coarser_summaries),
        bench_test(test_a_variable_keeps_its_peaks_and_gaps),
        bench_test(test_events_are_counted_by_pixel),
        bench_test(test_a_fold_is_the_mean_of_its_members),
        bench_test(test_links_and_values_are_bounded),
        bench_test(test_bad_lists_are_refused),
        bench_test(test_the_nearest_and_innermost_come_first),
        bench_test(test_the_outline_is_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

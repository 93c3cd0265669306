/* From libcox's calls to a viewer's update, with ranks that take turns in this one process. libcox
 * keeps its state in static variables, so it is compiled in here, and those are swapped. */
#include "unit.h"

#include "keeper/publish/bulletin.h"
#include "keeper/publish/lookout.h"
#include "model/live.h"

#include "libcox/draw.c"    /* NOLINT(bugprone-suspicious-include) */
#include "libcox/publish.c" /* NOLINT(bugprone-suspicious-include) */

#include <sys/mman.h>

enum { RANKS = 3, VISIT_NS = 50000000 };

struct cox_self cox_self;
static int failures;

int cox_lib_fail(const char *fmt, ...)
{
    (void)fmt;
    failures++;
    return -1;
}

int cox_lib_check_name(const char *name)
{
    return name && *name ? 0 : cox_lib_fail("no name");
}

static struct world {
    struct rank {
        struct cox_self self;
        struct subject subjects[COX_BOARD_SUBJECTS];
        uint32_t subject_count, latest_subject;
        struct painter painter;
        struct cox_lookout *lookout;
    } ranks[RANKS], *present;
    struct cox_bulletin *bulletin;
    uint32_t round;
} world;

static void become(size_t number)
{
    struct rank *rank = world.present;
    if (rank == &world.ranks[number])
        return;
    if (rank) {
        *rank =
            (struct rank){cox_self, {{0}}, subject_count, latest_subject, painter, rank->lookout};
        memcpy(rank->subjects, subjects, sizeof(subjects));
    }
    rank = world.present = &world.ranks[number];
    cox_self = rank->self;
    memcpy(subjects, rank->subjects, sizeof(subjects));
    subject_count = rank->subject_count;
    latest_subject = rank->latest_subject;
    painter = rank->painter;
}

static void step(void)
{
    cox_gate_pass(cox_self.stepper.gate, ++cox_self.stepper.step);
}

static void ignore_mark(void *arg, const struct cox_mark *mark)
{
    (void)arg;
    (void)mark;
}

static int make_world(void **state)
{
    (void)state;
    world = (struct world){0};
    failures = 0;
    world.bulletin = cox_bulletin_create(
        &(struct cox_scene){1, RANKS, .serial = 1, .now_ns = VISIT_NS, .mark = ignore_mark});
    for (uint32_t i = 0; i < RANKS; i++) {
        become(i);
        struct cox_shared *shared =
            mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        cox_self = (struct cox_self){{.gate = &shared->gate}, shared, (int)i, .ranks = RANKS};
        cox_publish_start();
        world.ranks[i].lookout = cox_lookout_create(shared, i, VISIT_NS, 0);
    }
    return 0;
}

static int end_world(void **state)
{
    (void)state;
    for (size_t i = 0; i < RANKS; i++) {
        become(i);
        cox_lookout_destroy(world.ranks[i].lookout);
        munmap(cox_self.shared, sizeof(*cox_self.shared));
    }
    cox_self.shared = NULL;
    cox_bulletin_destroy(world.bulletin);
    return 0;
}

static void deliver(struct cox_buf *news)
{
    cox_bulletin_take(world.bulletin, (struct cox_reader){news->data, news->size, false}, NULL,
                      NULL);
    cox_buf_free(news);
}

static void visit(size_t rank, bool is_last)
{
    struct cox_buf news = {0};
    world.bulletin->scene.now_ns += VISIT_NS / RANKS;
    cox_lookout_visit(world.ranks[rank].lookout, is_last, world.bulletin->scene.now_ns, &news);
    deliver(&news);
    cox_bulletin_settle(world.bulletin);
}

static void visit_all(bool is_last)
{
    for (size_t rank = 0; rank < RANKS; rank++)
        visit(rank, is_last);
}

static json_t *describe(const json_t *request, int64_t after)
{
    json_t *update = cox_live_blank("running");
    cox_bulletin_describe(world.bulletin, request, after, update);
    return update;
}

static json_t *first_of(const json_t *update, const char *list)
{
    return json_array_get(json_object_get(update, list), 0);
}

static double number_of(const json_t *object, const char *column, size_t index)
{
    const json_t *number = json_array_get(json_object_get(object, column), index);
    assert_true(json_is_number(number));
    return json_number_value(number);
}

/* Each rank gives its step times a power of 1000, so that a sum shows who is in it. */
static size_t count_exact_sums(const json_t *line)
{
    size_t count = json_array_size(json_object_get(line, "step"));
    for (size_t i = 0; i < count; i++)
        assert_true(number_of(line, "value", i) == 1001001 * (number_of(line, "step", i) + 1));
    return count;
}

static void run_steps(size_t rank, int64_t until)
{
    become(rank);
    while (cox_self.stepper.step < until) {
        cox_series("sum", (double)(cox_self.stepper.step + 1) * pow(1000, (double)rank), COX_SUM);
        step();
    }
}

static void test_points_are_exact_however_ranks_and_visits_interleave(void **state)
{
    for (uint64_t trial = 0; trial < 12; trial++) {
        uint64_t seed = trial;
        int64_t last = INT64_C(500) << trial % 9;
        json_t *request = json_pack("{s:b}", "history", true);
        int64_t seen = 0;
        for (size_t done = 0; done < RANKS;) {
            size_t rank = random_below(&seed, RANKS);
            become(rank);
            int64_t before = cox_self.stepper.step;
            int64_t stride = (int64_t)random_below(&seed, (size_t)1 << random_below(&seed, 16));
            run_steps(rank, COX_MIN(last, before + stride));
            done += before < last && cox_self.stepper.step == last;
            visit(random_below(&seed, RANKS), false);
            json_t *update = describe(request, seen);
            count_exact_sums(first_of(update, "series"));
            seen = world.bulletin->scene.serial;
            json_decref(update);
        }
        visit_all(false);
        json_t *update = describe(request, 0);
        const json_t *line = first_of(update, "series");
        size_t count = count_exact_sums(line);
        assert_in_range(count, COX_MIN(last, 1000), 2048);
        assert_int_equal(number_of(line, "step", count - 1), last - 1);
        assert_true(number_of(line, "low", 0) == 1001001);
        json_decref(update);
        json_decref(request);
        end_world(state);
        make_world(state);
    }
}

static void test_a_rank_far_behind_costs_bounded_room_and_no_wrong_point(void **state)
{
    (void)state;
    visit_all(false);
    for (size_t rank = 0; rank < RANKS; rank++) {
        for (int64_t until = 50; until <= 100000; until += 50) { /* so slowly that it drops none */
            run_steps(rank, until);
            visit(rank, false);
        }
    }
    json_t *update = describe(NULL, 0);
    assert_in_range(count_exact_sums(first_of(update, "series")), 1000, 2048);
    json_decref(update);
}

/* Rank 1's ring is full when it begins a series, so the lead has had no value of that from it. */
static void test_a_rank_whose_first_values_were_dropped_is_not_left_out(void **state)
{
    for (int passive = 0; passive < 2; passive++) {
        for (size_t rank = 0; rank < RANKS; rank++) {
            become(rank);
            cox_self.shared->board.opted_out = cox_self.passive = passive;
            for (int i = 0; i < 4096; i++, step()) {
                for (char name[] = "a"; rank == 1 && *name < 'f'; ++*name)
                    cox_series(name, 0, COX_SUM);
            }
            for (int i = 0; i < 10; i++, step())
                cox_series("late", 1, COX_SUM);
            cox_series("late", 1, COX_SUM);
        }
        visit_all(false);
        for (size_t rank = 0; rank < RANKS; rank++) {
            become(rank);
            step();
        }
        world.bulletin->scene.now_ns += 3000000000;
        visit_all(false);
        json_t *update = describe(NULL, 0);
        const json_t *line = first_of(update, "series");
        assert_string_equal(cox_json_word(line, "name"), "late");
        assert_true(number_of(line, "value", 0) == RANKS);
        assert_int_equal(json_array_size(json_object_get(line, "value")), 1);
        json_decref(update);
        end_world(state);
        make_world(state);
    }
}

/* How many points reach `spike` in that column. Each must be the first at or after its step. */
static size_t count_spikes(const json_t *line, const char *column, double spike, int64_t at)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(line, "step")); i++) {
        if (number_of(line, column, i) != spike)
            continue;
        assert_true(number_of(line, "step", i) >= (double)at);
        assert_true(!i || number_of(line, "step", i - 1) < (double)at);
        count++;
    }
    return count;
}

static void test_a_spike_of_one_step_is_in_the_range_of_its_point(void **state)
{
    enum { LAST = 30000, TRIALS = 14 };
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        uint64_t seed = trial;
        int64_t up = LAST - 2 - (int64_t)random_below(&seed, (size_t)1 << trial);
        int64_t down = up - 1 - (int64_t)random_below(&seed, 5000);
        /* In turns; or one after the other and slowly, so that it is the lead who drops steps. */
        bool is_apart = trial == TRIALS - 1;
        visit_all(false);
        for (size_t done = 0; done < RANKS;) {
            size_t rank = is_apart ? (done + 1) % RANKS : random_below(&seed, RANKS);
            become(rank);
            int64_t *now = &cox_self.stepper.step, before = *now;
            size_t stride =
                is_apart && rank ? 60 : random_below(&seed, 1U << random_below(&seed, 15));
            for (; *now < COX_MIN(LAST, before + (int64_t)stride); step()) {
                double value = rank != 1 ? 0 : *now == up ? 7 : *now == down ? -7 : 0;
                cox_series("max", value + (rank == 2), COX_MAX);
                cox_series("min", value, COX_MIN);
                cox_series("each", value, COX_EACH);
            }
            done += before < LAST && *now == LAST;
            visit(is_apart ? rank : random_below(&seed, RANKS), false);
        }
        visit_all(false);
        json_t *update = describe(NULL, 0);
        const json_t *lines = json_object_get(update, "series");
        assert_int_equal(count_spikes(json_array_get(lines, 0), "high", 7, up), 1);
        assert_int_equal(count_spikes(json_array_get(lines, 0), "low", 0, 0), 0);
        assert_int_equal(count_spikes(json_array_get(lines, 1), "low", -7, down), 1);
        assert_int_equal(count_spikes(json_array_get(lines, 3), "high", 7, up), 1);
        assert_int_equal(count_spikes(json_array_get(lines, 3), "low", -7, down), 1);
        json_decref(update);
        end_world(state);
        make_world(state);
    }
}

static void
test_a_killed_rank_leaves_no_partial_sum_and_one_that_finishes_is_not_missed(void **state)
{
    for (int finishes = 0; finishes < 2; finishes++) {
        run_steps(0, 10);
        run_steps(1, 10);
        run_steps(2, 6);
        cox_self.shared->board.finished = finishes;
        visit_all(true);
        json_t *update = describe(NULL, 0);
        if (finishes)
            assert_true(number_of(first_of(update, "series"), "value", 9) == 10010);
        else
            assert_int_equal(count_exact_sums(first_of(update, "series")), 6);
        json_decref(update);
        end_world(state);
        make_world(state);
    }
}

static void test_ranks_that_never_join_are_left_out_after_a_while(void **state)
{
    (void)state;
    run_steps(0, 3);
    for (int late = 0; late < 2; late++, world.bulletin->scene.now_ns += 10000000000) {
        visit(0, false);
        json_t *update = describe(NULL, 0);
        assert_int_equal(json_array_size(json_object_get(update, "series")), late);
        assert_int_equal(json_array_size(json_object_get(update, "problems")), late);
        json_decref(update);
    }
}

static void test_bad_calls_are_passed_over_and_disagreement_is_told(void **state)
{
    (void)state;
    for (size_t rank = 0; rank < RANKS; rank++) {
        become(rank);
        cox_series("x", rank == 1 ? NAN : 1, rank == 2 ? COX_MIN : COX_MAX);
        step();
    }
    cox_series("x", 1, COX_SUM);
    cox_series(NULL, 1, COX_SUM);
    cox_series("y", 1, (enum cox_reduction)9);
    cox_field("u", &(double){0}, 1, 1, 0, 0, 0, 0, 1);
    cox_field("u", &(double){0}, 2, 1, 1, 0, 0, 1, 1);
    cox_particles("gas", 1, NULL, NULL, NULL, NULL, 0);
    assert_int_equal(cox_publish("tag", "", COX_MOST_MESSAGE_BYTES + 1), -1);
    assert_int_equal(failures, 7);
    visit_all(false);
    json_t *update = describe(NULL, 0);
    assert_true(json_is_null(first_of(first_of(update, "series"), "value")));
    assert_non_null(
        strstr(json_string_value(first_of(update, "problems")), "reduce 'x' in different"));
    json_decref(update);
}

static void test_messages_wrap_around_and_only_so_many_are_kept(void **state)
{
    (void)state;
    static char bytes[COX_MOST_MESSAGE_BYTES];
    assert_int_equal(cox_publish("rare", "!", 1), 0);
    for (int i = 0; i < 9; i++) {
        memset(bytes, 'a' + i, sizeof(bytes));
        assert_int_equal(cox_publish("large", bytes, sizeof(bytes) - 1), i % 4 == 3 ? 1 : 0);
        if (i % 4 == 3)
            visit_all(false);
    }
    visit_all(false);
    json_t *update = describe(NULL, 0);
    const json_t *messages = json_object_get(update, "messages");
    assert_int_equal(json_array_size(messages), 5);
    assert_string_equal(cox_json_word(json_array_get(messages, 0), "data"), "IQ==");
    for (size_t i = 1; i < 5; i++) {
        memset(bytes, " efgi"[i], sizeof(bytes));
        json_t *expected = cox_live_base64(bytes, sizeof(bytes) - 1);
        assert_true(json_equal(json_object_get(json_array_get(messages, i), "data"), expected));
        json_decref(expected);
    }
    json_decref(update);
}

static void sample_rank(size_t rank, int64_t cpu_ns)
{
    struct cox_buf news = {0};
    cox_lookout_sample(world.ranks[rank].lookout, world.bulletin->scene.now_ns, cpu_ns, &news);
    deliver(&news);
}

static void test_load_comes_from_the_best_measure_and_its_history_is_bounded(void **state)
{
    (void)state;
    for (int64_t second = 1; second <= 3000; second++) {
        world.bulletin->scene.now_ns += 1000000000;
        sample_rank(0, second * 250000000);
        become(1);
        cox_self.shared->load.busy_ns = (second + 1) / 2 * 2 * 1000000000; /* in lumps */
        sample_rank(1, 0);
        become(2);
        cox_queue_length(second == 700 ? 99 : 1);
        cox_self.shared->board.says_waiting = true;
        cox_self.shared->board.waiting = 2 * second * 300000000;
        cox_self.shared->board.blocked = 2 * second * 200000000;
        sample_rank(2, second * 1000000000);
        cox_activity_close(world.bulletin->activity);
    }
    json_t *load = cox_activity_describe(world.bulletin->activity, 0);
    size_t count = json_array_size(json_object_get(load, "time"));
    assert_in_range(count, 256, 512);
    json_t *expected = json_pack("[f, f, f]", 0.25, 1.0, 0.5);
    int64_t queues = 0;
    for (size_t i = 0; i < count; i++) {
        assert_true(json_equal(json_array_get(json_object_get(load, "utilisation"), i), expected));
        queues += json_integer_value(
            json_array_get(json_array_get(json_object_get(load, "queue"), i), 2));
    }
    assert_int_equal(queues, 98 + count);
    assert_string_equal(cox_json_word(load, "measure"), "program");
    json_decref(expected);
    json_decref(load);
}

static void ask(enum cox_question_kind kind, const json_t *request, int64_t from_step)
{
    struct cox_board_view views[COX_BOARD_VIEWS];
    size_t count = 0;
    world.bulletin->scene.now_ns += 1000000000;
    if (kind == COX_ASK_PICTURES) {
        cox_gallery_wish(world.bulletin->gallery, request);
        count = cox_gallery_begin(world.bulletin->gallery, ++world.round, views);
    }
    for (size_t rank = 0; rank < RANKS; rank++)
        cox_lookout_ask(world.ranks[rank].lookout,
                        &(struct cox_question){kind, 1, world.round, 0, from_step}, views, count,
                        world.bulletin->scene.now_ns);
}

/* Returns how many ranks are still awaited, and ends the round if none is. */
static int fetch(void)
{
    struct cox_buf news = {0};
    int awaited = 0;
    for (size_t rank = 0; rank < RANKS; rank++)
        awaited += cox_lookout_fetch(world.ranks[rank].lookout, world.bulletin->scene.now_ns,
                                     &news) != COX_SITTING_OVER;
    deliver(&news);
    if (!awaited)
        cox_gallery_end(world.bulletin->gallery, 0);
    return awaited;
}

static void draw_steps(size_t rank, int64_t until)
{
    enum { SIDE = 1000, ATOMS = 100000 };
    static float values[SIDE * SIDE];
    static double places[ATOMS];
    for (become(rank); cox_self.stepper.step < until; step()) {
        cox_field_float("u", values, SIDE, SIDE, 0, (double)rank, 0, (double)rank + 1, 1);
        cox_particles("gas", ATOMS, NULL, places, places, NULL, 0);
    }
}

static void test_a_picture_is_of_one_step_or_says_that_it_is_not(void **state)
{
    (void)state;
    json_t *request = json_pack("{s:[s], s:[s], s:i, s:i}", "fields", "u", "particles", "gas",
                                "width", 300, "height", 50);
    for (size_t rank = 0; rank < RANKS; rank++)
        draw_steps(rank, 1 + 10 * (int64_t)rank);
    assert_int_equal(cox_self.shared->board.picture.edition, 0);
    visit_all(false);
    for (int64_t target = 30; target <= 40; target += 10) { /* the first is rough */
        ask(COX_ASK_PICTURES, request, target);
        for (size_t rank = 0; rank < RANKS; rank++) {
            assert_int_equal(fetch(), RANKS - rank);
            draw_steps(rank, target + 1 + (int64_t)rank);
        }
        assert_int_equal(fetch(), 0);
        assert_int_equal(cox_gallery_is_fresh(world.bulletin->gallery, request, 0), target == 40);
    }
    json_t *update = describe(request, 0);
    const json_t *field = first_of(update, "fields");
    assert_int_equal(cox_json_int(field, "step", 0), 40);
    assert_int_equal(cox_json_int(field, "lowest_step", 0), 40);
    assert_int_equal(cox_json_int(first_of(field, "tiles"), "width", 0), 100);
    assert_int_equal(cox_json_int(first_of(field, "tiles"), "height", 0), 50);
    assert_int_equal(cox_json_int(first_of(update, "particles"), "total", 0), 300000);
    assert_in_range(cox_json_int(first_of(update, "particles"), "count", 0), 25000, 50000);
    json_decref(update);

    ask(COX_ASK_PICTURES, request, 1000);
    draw_steps(0, 1001);
    ask(COX_ASK_HASTE, NULL, 0);
    draw_steps(1, 43);
    assert_int_equal(fetch(), 1);
    ask(COX_ASK_REST, NULL, 0);
    assert_int_equal(fetch(), 0);
    update = describe(request, 0);
    field = first_of(update, "fields");
    assert_int_equal(cox_json_int(field, "step", 0), 1000);
    assert_int_equal(cox_json_int(field, "lowest_step", 0), 42);
    assert_int_equal(cox_json_int(field, "missing", 0), 1);
    json_decref(update);
    json_decref(request);
}

#define world_test(test) cmocka_unit_test_setup_teardown(test, make_world, end_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        world_test(test_points_are_exact_however_ranks_and_visits_interleave),
        world_test(test_a_rank_far_behind_costs_bounded_room_and_no_wrong_point),
        world_test(test_a_rank_whose_first_values_were_dropped_is_not_left_out),
        world_test(test_a_spike_of_one_step_is_in_the_range_of_its_point),
        world_test(test_a_killed_rank_leaves_no_partial_sum_and_one_that_finishes_is_not_missed),
        world_test(test_ranks_that_never_join_are_left_out_after_a_while),
        world_test(test_bad_calls_are_passed_over_and_disagreement_is_told),
        world_test(test_messages_wrap_around_and_only_so_many_are_kept),
        world_test(test_load_comes_from_the_best_measure_and_its_history_is_bounded),
        world_test(test_a_picture_is_of_one_step_or_says_that_it_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

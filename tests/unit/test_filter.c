/* Random chains of filters on random traces: as a stream, on demand, and by a naive oracle. */
#include "oracle.h"

#include "timeline/scratch.h"
#include "timeline/stats.h"
#include "timeline/store/store_file.h"
#include "timeline/summary.h"

#include <errno.h>
#include <unistd.h>

enum { CASES = 300, LONGEST_CHAIN = 4 };

static struct world expected, streamed, asked, other;

#define assert_near(a, b, within) assert_true(fabs((a) - (b)) <= (within))

static double number_at(const struct world *world, uint32_t box, const char *type, double time)
{
    const struct row *row = row_at(world, box, type, time);
    return row ? row->number : NAN;
}

static char state_at(const struct world *world, uint32_t box, const char *type, double time)
{
    const struct row *row = row_at(world, box, type, time);
    return (char)(row ? row->value.text[0] : 0);
}

static bool lives(const struct world *world, uint32_t id, const char *type, double time)
{
    const struct box *box = &world->boxes[id];
    return is(box->type, type) && !box->gone && !box->hollow && box->start <= time &&
           time < box->end;
}

static double load(const struct world *world, uint32_t box, double time)
{
    return number_at(world, box, "load", time);
}

static double total(const struct world *world, uint32_t box, double time)
{
    return number_at(world, box, "total", time);
}

static double load_under_a(const struct world *world, uint32_t box, double time)
{
    return state_at(world, box, "job", time) == 'a' ? load(world, box, time) : NAN;
}

static double formula(const struct world *world, uint32_t box, double time)
{
    double mem = number_at(world, box, "mem", time);
    return mem == 0 ? NAN : -load(world, box, time) * 24 / mem + 1;
}

static double is_heavy(const struct world *world, uint32_t box, double time)
{
    double number = load(world, box, time);
    return isnan(number) ? NAN : (double)(number > 2 || state_at(world, box, "job", time) == 'b');
}

static double is_active(const struct world *world, uint32_t box, double time)
{
    char job = state_at(world, box, "job", time);
    return lives(world, box, "node", time) ? (double)(job && job != 'c') : NAN;
}

static double is_outside(const struct world *world, uint32_t box, double time)
{
    char state = state_at(world, box, "state", time);
    return lives(world, box, "thread", time) ? (double)(state != 'a' && state != 'b') : NAN;
}

static double passing_rate(const struct world *world, uint32_t box, double time)
{
    return number_at(world, box, "passing", time);
}

static const char *const specs[] = {"select container n[1-3] t0",
                                    "hide container s1/n*,t1",
                                    "hide container of thread",
                                    "hide type mem mark",
                                    "select value a c",
                                    "hide value a",
                                    "window from 7 to 19",
                                    "window from 10",
                                    "sum load by switch as total",
                                    "sum total by cluster as all",
                                    "mean load",
                                    "min load where job == a by cluster as low",
                                    "max load by switch",
                                    "derive x = -load * 24 / mem + 1",
                                    "count where load > 2 or job == b by switch as heavy",
                                    "derive speed = rate(load)",
                                    "derive rise = rate(total)",
                                    "max rate(mem) by cluster as growth",
                                    "count where job != c by cluster as active",
                                    "count where not state == a,b by node as outside",
                                    "group by node",
                                    "group under s0",
                                    "group n0 n2 as pair"};
enum { FIRST_COUNT_OF_STATES = 18, FIRST_GROUP = 20 };

static void apply_oracle(struct world *world, size_t spec)
{
    /* clang-format off */
    switch (spec) {
    case 0: choose_boxes(world, "n1 n2 n3 t0 ", false); break;
    case 1: choose_boxes(world, "n3 n4 n5 t1 ", true); break;
    case 2: choose_boxes(world, "thread ", true); break;
    case 3: choose_types(world, "mem mark ", true); break;
    case 4: choose_values(world, "a c ", false); break;
    case 5: choose_values(world, "a ", true); break;
    case 6: cut_window(world, 7, 19); break;
    case 7: cut_window(world, 10, INFINITY); break;
    case 8: aggregate(world, COX_FOLD_SUM, "switch ", "total", load); break;
    case 9: aggregate(world, COX_FOLD_SUM, "cluster ", "all", total); break;
    case 10: aggregate(world, COX_FOLD_MEAN, "", "load.mean", load); break;
    case 11: aggregate(world, COX_FOLD_MIN, "cluster ", "low", load_under_a); break;
    case 12: aggregate(world, COX_FOLD_MAX, "switch ", "load.max", load); break;
    case 13: aggregate(world, COX_FOLD_SUM, "node switch ", "x", formula); break;
    case 14: aggregate(world, COX_FOLD_SUM, "switch ", "heavy", is_heavy); break;
    case 15: add_rate(world, "load", "speed"); break;
    case 16: add_rate(world, "total", "rise"); break;
    case 17:
        add_rate(world, "mem", "passing");
        aggregate(world, COX_FOLD_MAX, "cluster ", "growth", passing_rate);
        choose_types(world, "passing ", true);
        break;
    case 18: aggregate(world, COX_FOLD_SUM, "cluster ", "active", is_active); break;
    case 19: aggregate(world, COX_FOLD_SUM, "node ", "outside", is_outside); break;
    case 20: group(world, "node ", NULL); break;
    case 21: group(world, "s0 ", NULL); break;
    default: group(world, "n0 n2 ", "pair"); break;
    }
    /* clang-format on */
}

struct trial {
    uint64_t seed;
    enum order order;
    size_t specs[LONGEST_CHAIN], count;
    struct cox_buf text;
    struct cox_filters *filters;
    struct cox_timeline *store;
};

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* The oracle has no steps without length. It also adds in another order, which with some seeds past
 * these rounds differently, and so parts a step in two. */
static struct cox_strv lines_of(const struct world *world, bool with_instants)
{
    struct cox_strv lines = {0};
    const struct box *boxes = world->boxes;
    cox_strv_take(&lines, cox_strdupf("all %g %g", world->start, world->end));
    for (const struct box *box = boxes + 1; box < boxes + world->box_count; box++) {
        if (!box->gone)
            cox_strv_take(&lines, cox_strdupf("box %s in %s %g %g", box->name.text,
                                              boxes[box->parent].name.text, box->start, box->end));
    }
    for (const struct row *row = world->rows; row < world->rows + world->row_count; row++) {
        if (with_instants || row->kind != COX_VARIABLE_TYPE || row->end > row->start)
            cox_strv_take(&lines,
                          cox_strdupf("%s %s %02d %d depth %u %s %lld %s>%s",
                                      boxes[row->box].name.text, row->type.text, (int)row->start,
                                      (int)row->end, row->depth, row->value.text,
                                      llround(row->number * 1e6), boxes[row->from].name.text,
                                      boxes[row->to].name.text));
    }
    qsort((void *)lines.items, lines.count, sizeof(char *), compare_lines);
    return lines;
}

static void assert_same(const struct trial *trial, const char *what, const struct world *wanted,
                        const struct world *got, bool with_instants)
{
    struct cox_strv a = lines_of(wanted, with_instants);
    struct cox_strv b = lines_of(got, with_instants);
    for (size_t i = 0; i < COX_MAX(a.count, b.count); i++) {
        if (!a.items[i] || !b.items[i] || strcmp(a.items[i], b.items[i]) != 0)
            fail_msg("%s, seed %llu, order %d, '%s': wanted '%s' but got '%s'", what,
                     (unsigned long long)trial->seed, trial->order, trial->text.data,
                     a.items[i] ? a.items[i] : "", b.items[i] ? b.items[i] : "");
    }
    cox_strv_free(&a);
    cox_strv_free(&b);
}

struct storing {
    int fd;
    struct cox_store_writer *writer;
};

static struct cox_slice_sink begin_store(struct storing *storing)
{
    struct cox_error err;
    storing->fd = cox_scratch_open(&err);
    storing->writer = cox_store_writer_create(storing->fd, "store");
    return cox_store_writer_sink(storing->writer);
}

static struct cox_timeline *end_store(struct storing *storing)
{
    struct cox_error err;
    cox_store_writer_destroy(storing->writer);
    struct cox_timeline *store = cox_store_file_adopt(storing->fd, "store", &err);
    assert_non_null(store);
    return store;
}

static struct trial begin_trial(uint64_t seed, const char *spec)
{
    struct trial trial = {seed, (enum order)(seed % AT_ONCE), .filters = cox_filters_create()};
    struct cox_error err;
    cox_buf_add_str(&trial.text, spec ? spec : "");
    for (size_t length = spec ? 0 : 1 + random_below(&seed, LONGEST_CHAIN); trial.count < length;) {
        size_t index = random_below(&seed, COX_COUNT(specs));
        index = trial.count || random_below(&seed, 5) ? index : 8; /* which others build on */
        cox_buf_addf(&trial.text, "%s;", specs[trial.specs[trial.count++] = index]);
    }
    assert_int_equal(cox_filters_add(trial.filters, trial.text.data, &err), 0);
    struct storing storing;
    assert_int_equal(make_world(trial.seed, trial.order, begin_store(&storing)), 0);
    trial.store = end_store(&storing);
    return trial;
}

static void end_trial(struct trial *trial)
{
    cox_timeline_destroy(trial->store);
    cox_filters_destroy(trial->filters);
    cox_buf_free(&trial->text);
}

static int stream(const struct trial *trial, bool live, struct cox_slice_sink sink)
{
    struct cox_error err;
    struct cox_filter_settings settings = {.live = live};
    struct cox_filter_stream *filters =
        cox_filter_stream_create(trial->filters, &settings, sink, &err);
    int result = make_world(trial->seed, trial->order, cox_filter_stream_sink(filters));
    cox_filter_stream_destroy(filters);
    return result;
}

static struct cox_timeline *filter_store(const struct trial *trial, bool keep_ids)
{
    struct cox_error err;
    return cox_filters_over(trial->filters, trial->store,
                            &(struct cox_filter_settings){.keep_ids = keep_ids}, &err);
}

static void ask(struct cox_timeline *timeline, struct cox_query query, struct world *world)
{
    struct cox_error err;
    bool is_whole = isinf(query.from) && !query.grain && !query.wants;
    assert_int_equal(cox_timeline_read(timeline, &query, world_sink(world, is_whole), &err), 0);
    assert_true(world->finished);
}

static bool oracle_knows(const struct trial *trial)
{
    bool grouped = false;
    for (size_t i = 0; i < trial->count; i++) {
        if (grouped && trial->specs[i] >= FIRST_COUNT_OF_STATES)
            return false;
        grouped |= trial->specs[i] >= FIRST_GROUP;
    }
    return true;
}

static void test_a_stream_a_store_and_the_oracle_agree(void **state)
{
    (void)state;
    size_t judged[COX_COUNT(specs)] = {0};
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct trial trial = begin_trial(seed, NULL);
        struct cox_timeline *filtered = filter_store(&trial, false);
        assert_int_equal(stream(&trial, false, world_sink(&streamed, true)), filtered ? 0 : -1);
        if (filtered) {
            struct cox_catalog before = *filtered->catalog;
            ask(filtered, COX_WHOLE_QUERY, &asked);
            assert_same(&trial, "on demand", &streamed, &asked, true);
            assert_int_equal(before.type_count, filtered->catalog->type_count);
            assert_int_equal(before.value_count, filtered->catalog->value_count);
            assert_int_equal(before.container_count, filtered->catalog->container_count);
        }
        if (filtered && trial.order == IN_TIME && seed % 2 == 0) {
            stream(&trial, true, world_sink(&other, true));
            assert_same(&trial, "live", &streamed, &other, true);
        }
        if (filtered && oracle_knows(&trial)) {
            make_world(seed, AT_ONCE, world_sink(&expected, true));
            for (size_t i = 0; i < trial.count; judged[trial.specs[i++]]++)
                apply_oracle(&expected, trial.specs[i]);
            assert_same(&trial, "the oracle", &expected, &streamed, false);
        }
        cox_timeline_destroy(filtered);
        end_trial(&trial);
    }
    for (size_t i = 0; i < COX_COUNT(specs); i++)
        assert_true(judged[i] > 0);
}

static bool is_chosen(const char *container, const char *type)
{
    return ((size_t)container[strlen(container) - 1] + strlen(type)) % 3;
}

static bool wants_some(void *arg, uint32_t container, uint32_t type)
{
    const struct cox_catalog *catalog = arg;
    return is_chosen(catalog->containers[container].name, catalog->types[type].name);
}

/* What has length inside the window, or is an event or a link there. */
static void crop(struct world *world, const struct cox_query *query, bool choose)
{
    bool kept[MOST_ROWS];
    for (uint32_t i = 0; i < world->row_count; i++) {
        struct row *row = &world->rows[i];
        row->start = fmax(row->start, query->from);
        row->end = fmin(row->end, query->to);
        kept[i] = (row->kind >= COX_EVENT_TYPE ? row->start <= row->end : row->start < row->end) &&
                  (!choose || is_chosen(world->boxes[row->box].name.text, row->type.text));
    }
    keep_rows(world, kept);
}

static void test_a_query_gives_its_part_of_the_whole(void **state)
{
    (void)state;
    for (uint64_t seed = CASES; seed < 2 * CASES; seed++) {
        struct trial trial = begin_trial(seed, NULL);
        struct cox_timeline *filtered = filter_store(&trial, false);
        struct storing storing;
        stream(&trial, false, begin_store(&storing));
        struct cox_timeline *imported = end_store(&storing);
        for (uint64_t dice = seed, tries = 0; filtered && tries < 2; tries++) {
            struct cox_timeline *timeline = tries ? imported : filtered;
            struct cox_query query = {.from = (double)random_below(&dice, TICKS),
                                      .wants = wants_some,
                                      .wants_arg = (void *)timeline->catalog,
                                      .true_ends = random_below(&dice, 2)};
            query.to = query.from + (double)random_below(&dice, TICKS / 3);
            ask(filtered, COX_WHOLE_QUERY, &expected);
            ask(timeline, query, &asked);
            crop(&expected, &query, true);
            crop(&asked, &query, false);
            assert_same(&trial, tries ? "imported" : "a window", &expected, &asked, true);
        }
        cox_timeline_destroy(imported);
        cox_timeline_destroy(filtered);
        end_trial(&trial);
    }
}

static double integral(const struct world *world, const char *type, const char *value)
{
    double sum = 0;
    for (const struct row *row = world->rows; row < world->rows + world->row_count; row++) {
        if (is(row->type, type) && is(row->value, value))
            sum += row->kind == COX_EVENT_TYPE ? 1 : row->number * (row->end - row->start);
    }
    return sum;
}

static int add_to_summary(void *summary, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    cox_summary_add(summary, slice);
    return 0;
}

/* The store's rows, merged to a grain as a large store's are. */
static struct cox_timeline *summarise(struct cox_timeline *store, double grain)
{
    struct cox_error err;
    struct storing storing;
    struct cox_summary *summary = cox_summary_create();
    cox_summary_start(summary, grain, MOST_ROWS);
    cox_timeline_read(store, &COX_WHOLE_QUERY, (struct cox_slice_sink){add_to_summary, summary},
                      &err);
    struct cox_slice_sink sink = begin_store(&storing);
    assert_int_equal(sink.take(sink.arg, cox_summary_finish(summary), &err), 0);
    cox_summary_destroy(summary);
    return end_store(&storing);
}

static void test_sums_and_counts_keep_their_averages_on_summaries(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct trial trial = begin_trial(seed, "sum load by switch as total; "
                                               "count where job == a,b as busy; group by cluster");
        struct cox_timeline *exact = trial.store;
        ask(exact, COX_WHOLE_QUERY, &expected);
        trial.store = summarise(exact, 5);
        struct cox_timeline *filtered = filter_store(&trial, seed % 2);
        ask(filtered, (struct cox_query){.from = -INFINITY, .to = INFINITY, .grain = 1}, &asked);
        assert_near(integral(&asked, "total", ""), integral(&expected, "load", ""), 1e-3);
        assert_near(integral(&asked, "mem", ""), integral(&expected, "mem", ""), 1e-3);
        assert_near(integral(&asked, "busy", ""),
                    integral(&expected, "job", "a") + integral(&expected, "job", "b"), 1e-3);
        cox_timeline_destroy(filtered);
        cox_timeline_destroy(exact);
        end_trial(&trial);
    }
}

static void test_a_group_with_a_grain_has_the_share_of_each_state(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct trial trial = begin_trial(seed, "group under #1");
        ask(trial.store, COX_WHOLE_QUERY, &expected);
        struct cox_timeline *filtered = filter_store(&trial, true);
        assert_ptr_equal(filtered->catalog, trial.store->catalog);
        ask(filtered, (struct cox_query){.from = 4, .to = 24, .grain = 4}, &asked);
        for (int from = 4; from < 24; from += 4) {
            double busy = 0;
            double alive = 0;
            double share = 0;
            for (int tick = from; tick < from + 4; tick++) {
                for (uint32_t box = 0; box < expected.box_count; box++)
                    alive += lives(&expected, box, "thread", tick);
                for (const struct row *row = expected.rows;
                     row < expected.rows + expected.row_count; row++)
                    busy += is(row->type, "state") && is(row->value, "b") && row->depth == 1 &&
                            row->start <= tick && tick < row->end;
            }
            for (const struct row *row = asked.rows; row < asked.rows + asked.row_count; row++) {
                assert_int_equal(row->box, 1);
                if (is(row->type, "state") && is(row->value, "b") && row->depth == 1 &&
                    row->start <= from && from < row->end)
                    share += row->number;
            }
            assert_near(share, busy / alive, 1e-6);
        }
        cox_timeline_destroy(filtered);
        end_trial(&trial);
    }
}

static const json_t *find_row(const json_t *stats, const char *key, const char *type,
                              const char *value)
{
    const json_t *rows = json_object_get(stats, key);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *own = cox_json_word(row, "value");
        if (!strcmp(cox_json_word(row, "type"), type) && !strcmp(own ? own : "", value))
            return row;
    }
    return NULL;
}

static void check_state_row(const json_t *stats, const struct world *world, const char *value)
{
    double sum = 0;
    double most = 0;
    double least = INFINITY;
    double lives_sum = 0;
    double count = 0;
    for (uint32_t box = 0; box < world->box_count; box++) {
        double time = 0;
        double life = 0;
        for (int tick = (int)world->start; tick < world->end; tick++) {
            life += lives(world, box, "thread", tick);
            time +=
                lives(world, box, "thread", tick) && state_at(world, box, "state", tick) == *value;
        }
        sum += time;
        lives_sum += life;
        count += life > 0;
        most = fmax(most, time);
        least = life > 0 ? fmin(least, time) : least;
    }
    const json_t *row = find_row(stats, "states", "state", value);
    assert_near(cox_json_real(row, "exclusive", 0), sum, 1e-9);
    assert_near(cox_json_real(row, "share", 0), sum / lives_sum, 1e-6);
    if (!row)
        return;
    assert_near(cox_json_real(row, "containers", 0), count, 0);
    assert_near(cox_json_real(json_object_get(row, "least"), "time", -1), least, 0);
    assert_near(cox_json_real(row, "imbalance", -1), sum ? most * count / sum - 1 : 0, 1e-6);
    if (*value)
        assert_near(cox_json_real(row, "inclusive", 0), integral(world, "state", value), 0);
}

static void test_statistics_are_those_of_the_rows(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct trial trial = begin_trial(seed, "window from 7 to 19");
        struct cox_error err;
        json_t *stats = cox_stats_read(trial.store, &(struct cox_query){7, .to = 19}, NULL, &err);
        struct cox_stats *of_stream = cox_stats_create(NULL);
        stream(&trial, false, cox_stats_sink(of_stream));
        stream(&trial, false, world_sink(&expected, true));
        const json_t *both[] = {stats, cox_stats_result(of_stream)};
        for (size_t i = 0; i < COX_COUNT(both); i++) {
            check_state_row(both[i], &expected, "a");
            check_state_row(both[i], &expected, "");
            assert_near(cox_json_real(find_row(both[i], "variables", "load", ""), "integral", 0),
                        integral(&expected, "load", ""), 1e-9);
            assert_near(cox_json_real(find_row(both[i], "events", "mark", "b"), "count", 0),
                        integral(&expected, "mark", "b"), 0);
        }
        json_decref(stats);
        cox_stats_destroy(of_stream);
        end_trial(&trial);
    }
}

struct following {
    struct cox_slice_sink store;
    struct trial trial;
    struct cox_timeline *filtered;
};

static int write_and_refresh(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct following *following = arg;
    assert_int_equal(following->store.take(following->store.arg, slice, err), 0);
    assert_int_equal(cox_timeline_refresh(following->filtered, err), 1);
    assert_int_equal(following->filtered->finished, slice->last);
    ask(following->filtered, COX_WHOLE_QUERY, &asked);
    return 0;
}

static void test_filters_follow_a_store_from_when_it_is_empty(void **state)
{
    (void)state;
    struct cox_error err;
    struct storing storing;
    struct following following = {
        .store = begin_store(&storing),
        .trial = begin_trial(3, "sum load by switch; hide container n1; group by node")};
    struct cox_timeline *growing = cox_store_file_adopt(dup(storing.fd), "store", &err);
    following.filtered =
        cox_filters_over(following.trial.filters, growing, &(struct cox_filter_settings){0}, &err);
    make_world(3, SHUFFLED, (struct cox_slice_sink){write_and_refresh, &following});
    stream(&following.trial, false, world_sink(&streamed, true));
    assert_same(&following.trial, "following", &streamed, &asked, true);
    cox_timeline_destroy(following.filtered);
    cox_timeline_destroy(growing);
    cox_timeline_destroy(end_store(&storing));
    end_trial(&following.trial);
}

static int run_as_typed(void *arg, const struct cox_strv *words, struct cox_strv *argv,
                        struct cox_error *err)
{
    (void)arg;
    (void)err;
    cox_strv_add_all(argv, words->items);
    return 0;
}

/* The shell's child would hold the pipes open if only the shell were killed. */
static void test_a_program_needs_leave_and_has_its_time(void **state)
{
    (void)state;
    struct cox_error err;
    struct trial trial = begin_trial(1, "pipe sh -c 'sleep 600; true'");
    struct cox_filter_settings settings = {.program_limit_ms = 20};
    assert_null(cox_filters_over(trial.filters, trial.store, &settings, &err));
    assert_int_equal(err.code, EPERM);
    settings.find_program = run_as_typed;
    assert_null(cox_filters_over(trial.filters, trial.store, &settings, &err));
    assert_int_equal(err.code, ETIMEDOUT);
    end_trial(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stream_a_store_and_the_oracle_agree),
        cmocka_unit_test(test_a_query_gives_its_part_of_the_whole),
        cmocka_unit_test(test_sums_and_counts_keep_their_averages_on_summaries),
        cmocka_unit_test(test_a_group_with_a_grain_has_the_share_of_each_state),
        cmocka_unit_test(test_statistics_are_those_of_the_rows),
        cmocka_unit_test(test_filters_follow_a_store_from_when_it_is_empty),
        cmocka_unit_test(test_a_program_needs_leave_and_has_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

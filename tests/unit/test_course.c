/* A course, driven by a queue that has room for everything, against the model's schedules. */
#include "sched/course.h"
#include "unit.h"

#include <string.h>

enum { MOST = 14, ROUNDS = 1000 };

static struct cox_graph *graph_from(const char *ini)
{
    struct cox_buf text = {0};
    struct cox_error err;
    cox_buf_add_str(&text, ini);
    struct cox_graph *graph = cox_graph_parse("g.ini", &text, &err);
    assert_non_null(graph);
    cox_buf_free(&text);
    return graph;
}

/* Each is named by a letter. Predecessors come later in the file, so its order does not help. */
static struct cox_graph *random_graph(uint64_t *seed)
{
    struct cox_buf text = {0};
    size_t count = 1 + random_below(seed, MOST);
    for (size_t i = 0; i < count; i++) {
        cox_buf_addf(&text, "[%c]\nrun = %s\ncpus = %zu\ntime = %zu\nafter =", (int)('a' + i),
                     random_below(seed, 3) ? "x" : "mpirun x", 1 + random_below(seed, 8),
                     1 + random_below(seed, 50));
        for (size_t k = i + 1; k < count; k++) {
            if (!random_below(seed, 5))
                cox_buf_addf(&text, " %c", (int)('a' + k));
        }
        cox_buf_add_char(&text, '\n');
    }
    struct cox_graph *graph = graph_from(text.data);
    cox_buf_free(&text);
    return graph;
}

struct outcome {
    int64_t time_ms, held_cpu_ms;
    unsigned started, done; /* sets of letters */
    bool dropped[MOST];     /* the second again, by index */
};

static unsigned bit_of(const struct cox_subtask *subtask)
{
    return 1U << (*subtask->name - 'a');
}

static unsigned predecessors(const struct cox_graph *graph, const struct cox_subtask *subtask)
{
    unsigned all = 0;
    for (uint32_t k = 0; k < subtask->edge_count; k++)
        all |= bit_of(&graph->subtasks[graph->edges[subtask->first_edge + k]]);
    return all;
}

static struct outcome play(const struct cox_graph *graph, enum cox_scenario scenario,
                           unsigned failing)
{
    struct outcome outcome = {0};
    struct cox_course *course = cox_course_create(graph, scenario);
    int64_t ends_ms[MOST] = {0};
    int64_t allocated = 0;
    int64_t busy = 0;
    for (struct cox_move move; (move = cox_course_next(course)).kind != COX_MOVE_FINISH;) {
        int64_t cpus = move.bundle.ranks * move.bundle.cpus_per_rank;
        if (move.kind == COX_MOVE_SPAWN) {
            const struct cox_subtask *subtask = &graph->subtasks[move.subtask];
            assert_false(outcome.started & bit_of(subtask));
            assert_false(predecessors(graph, subtask) & ~outcome.done);
            assert_int_equal(cpus, subtask->cpus);
            outcome.started |= bit_of(subtask);
            ends_ms[move.subtask] = outcome.time_ms + subtask->time_ms;
            busy += cpus;
            assert_true(!allocated || busy <= allocated);
        } else if (move.kind == COX_MOVE_WAIT) {
            uint32_t first = 0;
            for (uint32_t i = 0; i < graph->count; i++)
                first = ends_ms[i] && (!ends_ms[first] || ends_ms[i] < ends_ms[first]) ? i : first;
            assert_true(ends_ms[first]);
            outcome.held_cpu_ms += COX_MAX(allocated, busy) * (ends_ms[first] - outcome.time_ms);
            outcome.time_ms = ends_ms[first];
            ends_ms[first] = 0;
            busy -= graph->subtasks[first].cpus;
            outcome.dropped[first] = !(failing & bit_of(&graph->subtasks[first]));
            outcome.done |= bit_of(&graph->subtasks[first]) & ~failing;
            cox_course_ended(course, first, outcome.dropped[first]);
        } else {
            assert_int_equal(busy, 0);
            assert_true(move.kind == COX_MOVE_RELEASE ? allocated : !allocated);
            allocated = cpus;
        }
    }
    assert_int_equal(allocated + busy, 0);
    for (uint32_t i = 0; i < graph->count; i++) {
        const struct cox_subtask *subtask = &graph->subtasks[i];
        enum cox_fate expected = predecessors(graph, subtask) & ~outcome.done ? COX_FATE_STOPPED
                                 : failing & bit_of(subtask)                  ? COX_FATE_FAILED
                                                                              : COX_FATE_DONE;
        assert_int_equal(cox_course_fate(course, i), expected);
    }
    cox_course_destroy(course);
    return outcome;
}

static void assert_as_modelled(const struct cox_graph *graph, enum cox_scenario scenario,
                               const struct outcome *outcome)
{
    struct cox_schedule *schedule = cox_schedule_create(graph, scenario, 0);
    assert_int_equal(outcome->time_ms, schedule->time_ms);
    assert_int_equal(outcome->held_cpu_ms, (int64_t)schedule->held_cpu_ms);
    cox_schedule_destroy(schedule);
}

static void test_each_scenario_takes_and_holds_what_the_model_says(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        struct cox_graph *graph = random_graph(&seed);
        for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++) {
            struct outcome outcome = play(graph, scenario, 0);
            assert_int_equal(outcome.done, (1U << graph->count) - 1);
            assert_as_modelled(graph, scenario, &outcome);
        }
        cox_graph_destroy(graph);
    }
}

static void test_after_failures_the_rest_runs_once_and_no_wider(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS; round++) {
        struct cox_graph *graph = random_graph(&seed);
        enum cox_scenario scenario = (enum cox_scenario)random_below(&seed, COX_SCENARIO_COUNT);
        unsigned all = (1U << graph->count) - 1;
        unsigned needs[MOST] = {0};
        for (size_t i = 0; i < graph->count; i++)
            needs[i] = predecessors(graph, &graph->subtasks[i]);
        struct cox_schedule *whole = cox_schedule_create(graph, scenario, 0);
        unsigned failing = (unsigned)random_next(&seed);
        struct outcome first = play(graph, scenario, failing & (unsigned)random_next(&seed));

        cox_graph_drop(graph, first.dropped);
        for (const struct cox_subtask *left = graph->subtasks;
             left < graph->subtasks + graph->count; left++)
            assert_int_equal(predecessors(graph, left), needs[*left->name - 'a'] & ~first.done);
        struct outcome second = play(graph, scenario, 0);
        assert_int_equal(second.started, all & ~first.done);
        assert_as_modelled(graph, scenario, &second);
        struct cox_schedule *rest = cox_schedule_create(graph, scenario, 0);
        assert_true(rest->peak_cpus <= whole->peak_cpus);
        cox_schedule_destroy(rest);
        cox_schedule_destroy(whole);
        cox_graph_destroy(graph);
    }
}

static void assert_demands(const char *ini, enum cox_scenario scenario, bool with_gaps,
                           enum cox_move_kind kind, const char *expected)
{
    struct cox_graph *graph = graph_from(ini);
    size_t count = 0;
    struct cox_move *moves = cox_course_demands(graph, scenario, with_gaps, kind, &count);
    struct cox_buf text = {0};
    for (size_t i = 0; i < count; i++)
        cox_buf_addf(&text, "%s%dx%d", i ? " " : "", (int)moves[i].bundle.ranks,
                     (int)moves[i].bundle.cpus_per_rank);
    assert_string_equal(cox_buf_str(&text), expected);
    cox_buf_free(&text);
    free(moves);
    cox_graph_destroy(graph);
}

#define SUBTASK(name, run, cpus, after)                                                            \
    "[" name "]\nrun = " run "\ncpus = " #cpus "\ntime = 1\nafter = " after "\n"

static void test_an_allocation_has_room_on_one_host_for_each_that_needs_it(void **state)
{
    (void)state;
    const char *gaps = SUBTASK("a", "x", 3, "") SUBTASK("b", "x", 4, "") SUBTASK("c", "x", 3, "");
    assert_demands(gaps, COX_RESERVED_PARALLEL, true, COX_MOVE_ALLOCATE, "3x4");
    assert_demands(gaps, COX_RESERVED_PARALLEL, false, COX_MOVE_ALLOCATE, "1x10");
    assert_demands(gaps, COX_RESERVED_SERIAL, true, COX_MOVE_ALLOCATE, "1x4");
    assert_demands(gaps, COX_DYNAMIC_BEST, true, COX_MOVE_ALLOCATE, "");

    const char *mixed = SUBTASK("a", "x", 2, "") SUBTASK("b", "x", 4, "") SUBTASK("c", "x", 2, "")
        SUBTASK("d", "srun x", 15, "a") SUBTASK("e", "x", 1, "a");
    assert_demands(mixed, COX_JOB_PER_LAYER, false, COX_MOVE_ALLOCATE, "2x4 16x1");
    assert_demands(mixed, COX_RESERVED_PARALLEL, false, COX_MOVE_ALLOCATE, "4x4");
    assert_demands(mixed, COX_JOB_PER_SUBTASK, true, COX_MOVE_SPAWN, "1x4 15x1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_scenario_takes_and_holds_what_the_model_says),
        cmocka_unit_test(test_after_failures_the_rest_runs_once_and_no_wider),
        cmocka_unit_test(test_an_allocation_has_room_on_one_host_for_each_that_needs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The cost model, against the formulas and inequalities in section 3 of its paper. */
#include "cli/plan/picture.h"
#include "cli/terminal.h"
#include "unit.h"

#include <math.h>
#include <string.h>

enum { MOST_LAYERS = 6, MOST_WIDE = 6, ROUNDS = 2000 };
enum { C1, C2, C3, C4, C5_MIN, C5_MAX };

/* The paper's p and t. A layer ends at a subtask of no CPUs, and the graph at an empty layer. */
struct layers {
    struct {
        int cpus;
        double seconds;
    } at[MOST_LAYERS + 1][MOST_WIDE + 1];
};

static const struct layers example = {
    {{{4, 10}, {2, 30}}, {{8, 5}}, {{1, 20}, {1, 40}, {2, 10}}},
};

static struct cox_graph *graph_from(struct cox_buf *text)
{
    struct cox_error err;
    struct cox_graph *graph = cox_graph_parse("g.ini", text, &err);
    assert_non_null(graph);
    cox_buf_free(text);
    return graph;
}

static struct cox_graph *graph_of(const struct layers *layers)
{
    struct cox_buf text = {0};
    for (int i = 0; layers->at[i][0].cpus; i++) {
        for (int k = 0; layers->at[i][k].cpus; k++) {
            cox_buf_addf(&text, "[%c%d]\nrun = x\ncpus = %d\ntime = %.3f\n", 'a' + i, k,
                         layers->at[i][k].cpus, layers->at[i][k].seconds);
            if (i)
                cox_buf_addf(&text, "after = %c0\n", 'a' + i - 1);
        }
    }
    return graph_from(&text);
}

static struct cox_prices prices_of(const char *tau, double pi, int64_t theta_ms)
{
    struct cox_prices prices = {.pi = pi, .theta_ms = theta_ms};
    struct cox_error err;
    if (cox_tau_parse(tau, &prices.tau, &err) < 0)
        fail_msg("%s: %s", tau, err.message);
    return prices;
}

/* Times are in eighths of a second, so that sums are exact and `==` can be asked for. */
static struct layers random_layers(uint64_t *seed)
{
    struct layers layers = {0};
    size_t most_cpus = (size_t)1 << random_below(seed, 10);
    for (size_t i = 1 + random_below(seed, MOST_LAYERS); i-- > 0;) {
        for (size_t k = 1 + random_below(seed, MOST_WIDE); k-- > 0;) {
            layers.at[i][k].cpus = 1 + (int)random_below(seed, most_cpus);
            layers.at[i][k].seconds = (double)random_below(seed, 800) / 8;
        }
    }
    return layers;
}

static struct cox_prices random_prices(uint64_t *seed)
{
    static const char *const taus[] = {
        "linear",      "linear:0",          "power:2:0.01",   "power:0.5",
        "deadline:5m", "deadline:200=5000", "table:0=5,1m=5", "table:100=10,300=10,400=9000"};
    const char *tau = taus[random_below(seed, COX_COUNT(taus))];
    double pi = (double)random_below(seed, 20) / 8;
    return prices_of(tau, pi, 125 * (int64_t)random_below(seed, 400));
}

static void assert_formulas(const struct layers *layers, const struct cox_plan *plan)
{
    double theta = (double)plan->prices->theta_ms / 1000;
    double serial = 0, parallel = 0, work = 0, by_layer = 0, p1 = 0, p2 = 0;
    int n = 0, k = 0;
    for (int i = 0; layers->at[i][0].cpus; i++, k++) {
        double longest = 0, width = 0;
        for (int j = 0; layers->at[i][j].cpus; j++, n++) {
            double p = layers->at[i][j].cpus, t = layers->at[i][j].seconds;
            serial += t;
            work += p * t;
            width += p;
            longest = fmax(longest, t);
            p1 = fmax(p1, p);
        }
        parallel += longest;
        by_layer += width * longest;
        p2 = fmax(p2, width);
    }
    double t3 = serial + (n - 1) * theta, t4 = parallel + (k - 1) * theta;
    const double times[] = {serial, parallel, t3, t4, t4, t3};
    const double xis[] = {p1 * serial, p2 * parallel, work, by_layer, work, work};
    for (int i = 0; i < COX_SCENARIO_COUNT; i++) {
        const struct cox_estimate *estimate = &plan->estimates[i];
        assert_int_equal(estimate->time_ms, llround(times[i] * 1000));
        assert_true(estimate->cpu_seconds == xis[i]);
        assert_true(estimate->idle_cpu_seconds == xis[i] - work);
        assert_true(estimate->cost ==
                    cox_tau_at(&plan->prices->tau, estimate->time_ms) + plan->prices->pi * xis[i]);
    }
}

static void test_the_formulas_and_inequalities_of_the_paper(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct layers layers = random_layers(&seed);
        struct cox_prices prices = random_prices(&seed);
        struct cox_graph *graph = graph_of(&layers);
        struct cox_plan plan = cox_plan_make(graph, &prices);
        const struct cox_estimate *c = plan.estimates;
        assert_formulas(&layers, &plan);
        assert_true(c[C5_MIN].cost <= c[C5_MAX].cost);
        assert_true(c[C5_MIN].cost <= c[C4].cost);
        assert_true(c[C5_MAX].cost == c[C3].cost);
        for (int i = 0; i < COX_SCENARIO_COUNT; i++)
            assert_true(c[plan.best].cost <= c[i].cost * (1 + 1e-9));

        prices.theta_ms = 0;
        plan = cox_plan_make(graph, &prices);
        assert_true(c[C5_MAX].cost <= c[C1].cost);
        assert_true(c[C5_MIN].cost <= c[C2].cost);
        cox_graph_destroy(graph);
    }
}

static void test_the_example_and_where_the_inequalities_end(void **state)
{
    (void)state;
    struct cox_graph *graph = graph_of(&example);
    struct cox_prices prices = prices_of("linear", 0.5, 2000);
    struct cox_plan plan = cox_plan_make(graph, &prices);
    const struct cox_estimate *c = plan.estimates;
    static const double costs[] = {575, 375, 235, 269, 189, 235};
    for (int i = 0; i < COX_SCENARIO_COUNT; i++)
        assert_true(c[i].cost == costs[i]);

    prices = prices_of("linear", 0.5, 100000); /* two of them need theta to be small */
    plan = cox_plan_make(graph, &prices);
    assert_true(c[C5_MAX].cost > c[C1].cost && c[C5_MIN].cost > c[C2].cost);
    prices = prices_of("linear", 0, 0); /* and the worst case is not bounded by the fourth */
    plan = cox_plan_make(graph, &prices);
    assert_true(c[C5_MAX].cost > c[C4].cost);
    cox_graph_destroy(graph);
}

static bool overlap(const struct cox_block *a, const struct cox_block *b)
{
    return COX_MAX(a->start_ms, b->start_ms) < COX_MIN(a->end_ms, b->end_ms) &&
           COX_MAX(a->first_cpu, b->first_cpu) <
               COX_MIN(a->first_cpu + a->cpus, b->first_cpu + b->cpus);
}

static bool contains(const struct cox_block *hold, const struct cox_block *run)
{
    return hold->start_ms <= run->start_ms && run->end_ms <= hold->end_ms &&
           hold->first_cpu <= run->first_cpu &&
           run->first_cpu + run->cpus <= hold->first_cpu + hold->cpus;
}

static void assert_runnable(const struct cox_graph *graph, const struct cox_schedule *schedule)
{
    for (size_t i = 0; i < graph->count; i++) {
        const struct cox_subtask *subtask = &graph->subtasks[i];
        const struct cox_block *run = &schedule->runs[i];
        assert_int_equal(run->end_ms - run->start_ms, subtask->time_ms);
        assert_int_equal(run->cpus, subtask->cpus);
        for (size_t k = 0; k < subtask->edge_count; k++)
            assert_true(schedule->runs[graph->edges[subtask->first_edge + k]].end_ms <=
                        run->start_ms);
        for (size_t k = 0; k < i; k++)
            assert_false(overlap(run, &schedule->runs[k]));
        bool held = false;
        for (size_t k = 0; k < schedule->hold_count; k++)
            held |= contains(&schedule->holds[k], run);
        assert_true(held);
    }
}

static void test_schedules_can_be_run_and_their_profiles_add_up(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < ROUNDS / 2; round++) {
        uint64_t seed = round;
        struct layers layers = random_layers(&seed);
        struct cox_graph *graph = graph_of(&layers);
        struct cox_schedule *schedule =
            cox_schedule_create(graph, round % COX_SCENARIO_COUNT, (int64_t)(round % 5) * 700);
        assert_runnable(graph, schedule);
        size_t slices = 1 + random_below(&seed, 90);
        double *means =
            cox_blocks_profile(schedule->holds, schedule->hold_count, schedule->time_ms, slices);
        double area = 0;
        for (size_t i = 0; i < slices; i++)
            area += means[i] * (double)schedule->time_ms / (double)slices;
        assert_true(fabs(area - schedule->held_cpu_ms) <= 1e-9 * area);
        free(means);
        cox_schedule_destroy(schedule);
        cox_graph_destroy(graph);
    }
}

static void test_the_kinds_of_tau(void **state)
{
    (void)state;
    static const struct {
        const char *spec;
        int64_t time_ms;
        double cost;
    } values[] = {
        {"linear", 1500, 1.5},
        {"linear:4", 1500, 6},
        {"power:2", 3000, 9},
        {"power:0.5:1e2", 16000, 400},
        {"deadline:1m", 60000, 0},
        {"deadline:60", 60001, INFINITY},
        {"deadline:1m=7", 60001, 7},
        {"table:10=20, 20s=20,30=120", 5000, 10},
        {"table:10=20,20=20,30=120", 15000, 20},
        {"table:10=20,20=20,30=120", 25000, 70},
        {"table:10=20,20=20,30=120", 40000, 220},
        {"table:0=4,2=8", 1000, 6},
    };
    for (size_t i = 0; i < COX_COUNT(values); i++) {
        struct cox_prices prices = prices_of(values[i].spec, 0, 0);
        assert_true(cox_tau_at(&prices.tau, values[i].time_ms) == values[i].cost);
    }
    static const char *const refused[][2] = {
        {"square", "not a cost of waiting"},
        {"power", "not a cost of waiting"},
        {"linear:-1", "not a number"},
        {"linear:nan", "not a number"},
        {"linear:0x10", "not a number"},
        {"linear:1e16", "not a number"},
        {"power:0", "exponent"},
        {"power:11", "exponent"},
        {"power:1,5", "exponent"},
        {"deadline:60:100", "colon"},
        {"deadline:", "length of time"},
        {"table:1=1,2", "point 2 of the table is not TIME"},
        {"table:2=1,2=3", "not later"},
        {"table:1=5,2=4", "cheaper"},
        {"table:0=1", "above 0"},
    };
    for (size_t i = 0; i < COX_COUNT(refused); i++) {
        struct cox_tau tau;
        struct cox_error err;
        assert_int_equal(cox_tau_parse(refused[i][0], &tau, &err), -1);
        assert_non_null(strstr(err.message, refused[i][1]));
    }
}

static void test_the_advice_says_why(void **state)
{
    (void)state;
    static const struct layers chain = {{{{1, 10}}, {{4, 10}}}};
    static const struct layers uneven = {{{{8, 10}, {8, 10}}, {{8, 100}}}};
    static const struct {
        const struct layers *layers;
        const char *tau;
        double pi;
        int64_t theta_ms;
        int best;
        const char *reason;
    } cases[] = {
        {&example, "linear", 0.5, 2000, C5_MIN, "it costs 235, which no other scenario beats."},
        {&example, "linear", 0.05, 2000, C5_MIN,
         "against 98 for scenario 4, the next best: it holds 160 fewer CPU-seconds. If the queue "
         "is so busy that subtasks run one at a time, it costs 136; scenario 4 is then better"},
        {&example, "linear", 0.05, 15000, C2,
         "it ends 30 s sooner, which is worth the 380 more CPU-seconds that it holds."},
        {&uneven, "linear", 1, 900000, C1,
         "it holds 800 fewer CPU-seconds, which is worth ending 10 s later."},
        {&example, "deadline:80", 1, 2000, C5_MIN, "it misses the deadline; scenario 4 is then"},
        {&example, "deadline:75", 1, 2000, C2, "It costs 600, and no other meets the deadline."},
        {&example, "deadline:74", 1, 2000, C2, "This one comes nearest, at 75 s."},
        {&example, "linear:0", 1, 2000, C5_MIN, "as scenario 3 does, but ends 46 s sooner."},
        {&chain, "linear", 1, 2000, C3, "as scenario 4 does in the same time, and is simpler."},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_graph *graph = graph_of(cases[i].layers);
        struct cox_prices prices = prices_of(cases[i].tau, cases[i].pi, cases[i].theta_ms);
        struct cox_plan plan = cox_plan_make(graph, &prices);
        struct cox_buf reason = {0};
        cox_plan_explain(&plan, &reason);
        if (!strstr(reason.data, cases[i].reason))
            fail_msg("wanted '%s' in '%s'", cases[i].reason, reason.data);
        assert_int_equal(plan.best, cases[i].best);
        cox_buf_free(&reason);
        cox_graph_destroy(graph);
    }
}

/* Frees `graph`. `wanted` is some lines of the pictures. */
static void assert_drawn(struct cox_graph *graph, int64_t theta_ms, size_t columns,
                         const char *wanted)
{
    struct cox_prices prices = prices_of("linear", 1, theta_ms);
    struct cox_plan plan = cox_plan_make(graph, &prices);
    struct cox_buf text = {0};
    cox_plan_draw_text(&plan, columns, false, &text);
    if (!strstr(text.data, wanted))
        fail_msg("%s", text.data);
    size_t lines = 0;
    for (char *rest = text.data; rest; lines++)
        assert_in_range(cox_terminal_width(strsep(&rest, "\n")), 0, columns);
    assert_in_range(lines, 20, 120);
    cox_buf_free(&text);
    cox_graph_destroy(graph);
}

static void test_pictures_fit_and_show_what_is_idle(void **state)
{
    (void)state;
    assert_drawn(graph_of(&(struct layers){{{{1, 10}, {2, 5}}, {{1, 10}}}}), 5000, 40,
                 "4: a job for each layer\n"
                 " 3 |[a1=].....\n"
                 "   |[===].....\n"
                 " 1 |[a0======]     [b0=======]\n"
                 " 0 +--------------------> 25 s\n");
    struct cox_buf text = {0};
    for (int i = 0; i < 600; i++)
        cox_buf_addf(&text, "[t%d]\nrun = x\ncpus = 1\ntime = %d\n", i, i < 100 ? 20 : 10);
    assert_drawn(graph_from(&text), 0, 40,
                 "4: a job for each layer (mean CPUs)\n"
                 " 600 |=================.................\n"
                 "     |=================.................\n"
                 "     |=================.................\n"
                 "     |=================.................\n"
                 "     |=================.................\n"
                 "     |==================================\n"
                 "   0 +----------------------------> 20 s\n");
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct layers layers = random_layers(&seed);
        int64_t theta_ms = (int64_t)random_below(&seed, (size_t)1 << round % 30);
        assert_drawn(graph_of(&layers), theta_ms, COX_NARROWEST_PLAN + round % 100, "\n5max: ");
    }
}

static void test_a_narrow_queue_puts_the_fifth_between_its_bounds(void **state)
{
    (void)state;
    struct cox_graph *graph = graph_of(&example);
    struct cox_prices prices = prices_of("linear", 0.5, 2000);
    const int64_t widths[] = {8, 4, 2, 1};
    const int64_t seconds[] = {79, 91, 103, 125};
    for (size_t i = 0; i < COX_COUNT(widths); i++) {
        struct cox_plan plan = cox_plan_make(graph, &prices);
        cox_plan_narrow(&plan, widths[i]);
        assert_int_equal(plan.estimates[C5_MIN].time_ms, seconds[i] * 1000);
        assert_true(plan.estimates[C5_MIN].cost == (double)seconds[i] + 110);
    }
    cox_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_narrow_queue_puts_the_fifth_between_its_bounds),
        cmocka_unit_test(test_the_formulas_and_inequalities_of_the_paper),
        cmocka_unit_test(test_the_example_and_where_the_inequalities_end),
        cmocka_unit_test(test_schedules_can_be_run_and_their_profiles_add_up),
        cmocka_unit_test(test_the_kinds_of_tau),
        cmocka_unit_test(test_the_advice_says_why),
        cmocka_unit_test(test_pictures_fit_and_show_what_is_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "unit.h"

#include "sched/lifetime.h"
#include "sched/pilots.h"
#include "sched/spread.h"

#include <string.h>

#define GIB (INT64_C(1) << 30)
#define MINUTES(count) ((count)*INT64_C(60000))

static const struct cox_pilot_terms cluster = {
    .most = {.nodes = 100, .each = {64, 256 * GIB, 4}, .time_ms = MINUTES(72 * 60)},
    .max_hosts = 8};

static struct cox_spec task(uint32_t ranks, uint32_t nodes)
{
    return (struct cox_spec){
        .ranks = ranks, .nodes = nodes, .max_nodes = nodes, .cpus_per_rank = 1};
}

static struct cox_batch_size size_for(struct cox_spec spec, int64_t tasks,
                                      struct cox_pilot_terms terms, int64_t held)
{
    struct cox_batch_size size = {0};
    assert_int_equal(cox_pilot_size_for(&spec, tasks, &terms, &size, &(struct cox_error){0}), held);
    return size;
}

static void expect_size(struct cox_batch_size size, int64_t nodes, int64_t cpus)
{
    assert_int_equal(size.nodes, nodes);
    assert_int_equal(size.each.cpus, cpus);
}

static void a_pilot_is_as_large_as_its_work(void **state)
{
    (void)state;
    expect_size(size_for(task(1, 0), 3, cluster, 3), 1, 3);
    expect_size(size_for(task(1, 0), 1000, cluster, 64), 1, 64);
    expect_size(size_for(task(512, 8), 1, cluster, 1), 8, 64);
    expect_size(size_for(task(130, 0), 1, cluster, 1), 3, 44);
    expect_size(size_for(task(4, 2), 5, cluster, 5), 2, 10);

    struct cox_spec spec = task(1, 0);
    spec.mem_bytes = 100 * GIB;
    assert_int_equal(size_for(spec, 9, cluster, 2).each.mem_bytes, 200 * GIB);
    spec = task(1, 0);
    spec.gpus = 1;
    assert_int_equal(size_for(spec, 9, cluster, 4).each.gpus, 4);
    spec = task(1, 0);
    spec.exclusive = true;
    expect_size(size_for(spec, 9, cluster, 1), 1, 64);

    expect_size(size_for(task(6, 0), 9, (struct cox_pilot_terms){.max_hosts = 8}, 1), 1, 6);
    struct cox_pilot_terms fixed = cluster;
    fixed.fixed = (struct cox_batch_size){.nodes = 2, .each.cpus = 8};
    expect_size(size_for(task(1, 0), 100, fixed, 16), 2, 8);
    fixed.fixed = (struct cox_batch_size){.each.cpus = -1};
    expect_size(size_for(task(1, 0), 1, fixed, 1), 1, 64);
}

static void a_pilot_lasts_as_long_as_its_work(void **state)
{
    (void)state;
    struct cox_spec spec = task(1, 0);
    assert_int_equal(size_for(spec, 1, cluster, 1).time_ms, 0);
    spec.time_limit_ms = MINUTES(1);
    assert_int_equal(size_for(spec, 1, cluster, 1).time_ms, MINUTES(10));
    spec.time_limit_ms = MINUTES(30);
    assert_int_equal(size_for(spec, 3 * 8 * 64, cluster, 64).time_ms, MINUTES(92));
    assert_int_equal(size_for(spec, 1000000, cluster, 64).time_ms, MINUTES(12 * 60 + 2));
    spec.time_limit_ms = cluster.most.time_ms - MINUTES(1);
    assert_int_equal(size_for(spec, 1, cluster, 1).time_ms, cluster.most.time_ms);
}

static void expect_refusal(struct cox_spec spec, struct cox_pilot_terms terms, const char *text)
{
    struct cox_error err;
    assert_int_equal(cox_pilot_size_for(&spec, 1, &terms, &(struct cox_batch_size){0}, &err), 0);
    assert_non_null(strstr(err.message, text));
}

static void what_no_pilot_could_hold_is_refused(void **state)
{
    (void)state;
    expect_refusal(task(513, 0), cluster, "needs 9 hosts, and --max-hosts is 8");
    expect_refusal(task(200, 2), cluster, "needs 100 CPUs on a host");
    expect_refusal(task(2, 2), (struct cox_pilot_terms){.most.nodes = 1, .max_hosts = 8},
                   "can have only 1");
    struct cox_spec spec = task(1, 0);
    spec.time_limit_ms = cluster.most.time_ms;
    expect_refusal(spec, cluster, "a pilot lasts 3d");
    spec = task(1, 0);
    spec.gpus = 1;
    expect_refusal(spec, (struct cox_pilot_terms){.most.each.gpus = -1, .max_hosts = 8},
                   "at most 0");
}

static struct cox_pilot_supply supply(int64_t nodes, int64_t cpus, int64_t busy_cpus)
{
    return (struct cox_pilot_supply){.nodes = nodes,
                                     .total.cpus = cpus,
                                     .free.cpus = cpus - busy_cpus,
                                     .left_ms = INT64_MAX,
                                     .busy_cpus = busy_cpus * nodes};
}

static void many_small_jobs_share_a_pilot_and_spare_ones_are_not_needed(void **state)
{
    (void)state;
    struct cox_pilot_supply supplies[] = {supply(1, 4, 1), supply(1, 4, 0)};
    struct cox_pilot_plan plan = {.terms = &cluster, .supplies = supplies, .supply_count = 2};
    struct cox_spec one = task(1, 0);
    cox_pilot_plan_add(&plan, &one, 3);
    assert_true(supplies[0].needed && !supplies[1].needed && !plan.ask.nodes);
    for (int i = 0; i < 14; i++)
        cox_pilot_plan_add(&plan, &one, 1);
    expect_size(plan.ask, 1, 10);
    cox_pilot_plan_add(&plan, &one, 1000);
    expect_size(plan.ask, 1, 64);
}

static void a_pilot_that_ends_too_soon_is_no_supply(void **state)
{
    (void)state;
    struct cox_pilot_supply brief = supply(1, 4, 0);
    brief.left_ms = MINUTES(5);
    struct cox_pilot_plan plan = {.terms = &cluster, .supplies = &brief, .supply_count = 1};
    struct cox_spec spec = task(1, 0);
    spec.time_limit_ms = MINUTES(6);
    cox_pilot_plan_add(&plan, &spec, 1);
    assert_true(!brief.needed && plan.ask.nodes == 1);
}

static void the_idlest_pilots_make_way_for_the_first_job_only(void **state)
{
    (void)state;
    struct cox_spec wide = task(4, 4);
    struct cox_spec one = task(1, 0);
    for (int wide_first = 0; wide_first < 2; wide_first++) {
        struct cox_pilot_supply supplies[] = {
            supply(2, 8, 8), supply(2, 8, 2), supply(2, 8, 5), {.nodes = 1}};
        struct cox_pilot_plan plan = {.terms = &cluster, .supplies = supplies, .supply_count = 4};
        cox_pilot_plan_add(&plan, wide_first ? &wide : &one, 1);
        cox_pilot_plan_add(&plan, wide_first ? &one : &wide, 1);
        assert_true(plan.full && !plan.ask.nodes);
        assert_true(!supplies[0].makes_way && !supplies[2].makes_way);
        assert_int_equal(supplies[1].makes_way, wide_first);
    }
}

static void a_pilot_whose_task_waits_for_others_does_not_make_way(void **state)
{
    (void)state;
    struct cox_spec wide = task(4, 4);
    struct cox_pilot_supply supplies[] = {
        supply(2, 8, 8), supply(2, 8, 2), supply(2, 8, 5), {.nodes = 1}};
    supplies[1].anchored = true;
    struct cox_pilot_plan plan = {.terms = &cluster, .supplies = supplies, .supply_count = 4};
    cox_pilot_plan_add(&plan, &wide, 1);
    assert_true(!supplies[0].makes_way && !supplies[1].makes_way && supplies[2].makes_way);
}

static void a_small_pilot_is_traded_for_one_that_the_backlog_would_fill(void **state)
{
    (void)state;
    const struct {
        size_t pilots;
        int jobs;
        int64_t fixed_cpus;
        bool narrow, traded;
    } cases[] = {{3, 4, 0, false, true},
                 {3, 3, 0, false, false},
                 {1, 99, 0, false, false},
                 {3, 99, -1, false, false},
                 {3, 99, 0, true, false}};
    struct cox_spec one = task(1, 0);
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct cox_pilot_terms terms = cluster;
        terms.max_hosts = (int64_t)cases[i].pilots;
        terms.fixed.each.cpus = cases[i].fixed_cpus;
        terms.narrow = cases[i].narrow;
        struct cox_pilot_supply supplies[] = {supply(1, 3, 3), supply(1, 2, 2), supply(1, 2, 2)};
        struct cox_pilot_plan plan = {
            .terms = &terms, .supplies = supplies, .supply_count = cases[i].pilots};
        for (int job = 0; job < cases[i].jobs; job++)
            cox_pilot_plan_add(&plan, &one, 1);
        cox_pilot_plan_trade(&plan);
        assert_true(plan.full && !plan.ask.nodes);
        assert_true(!supplies[0].makes_way && !supplies[2].makes_way);
        assert_int_equal(supplies[1].makes_way, cases[i].traded);
    }
}

/* Whatever waits, plan after plan comes to an end within the limits, and the scheduler can place a
 * task of the first job in the first pilot. */
static void plans_settle_and_their_pilots_hold_the_work(void **state)
{
    (void)state;
    enum { JOBS = 5 };
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        struct cox_spec specs[JOBS];
        int64_t tasks[JOBS];
        for (size_t i = 0; i < JOBS; i++) {
            uint32_t nodes = (uint32_t)random_below(&seed, 4);
            specs[i] = task(nodes + 1 + (uint32_t)random_below(&seed, 30), nodes);
            specs[i].cpus_per_rank += (uint32_t)random_below(&seed, 2);
            specs[i].mem_bytes = (int64_t)random_below(&seed, 3) * 50 * GIB;
            specs[i].time_limit_ms = MINUTES((int64_t)random_below(&seed, 3) * 100);
            tasks[i] = 1 + (int64_t)random_below(&seed, 6);
        }
        struct cox_batch_size asked[9];
        size_t count = 0;
        for (int64_t hosts = 0;; count++) {
            struct cox_pilot_supply supplies[9];
            for (size_t i = 0; i < count; i++)
                supplies[i] = (struct cox_pilot_supply){
                    .nodes = asked[i].nodes,
                    .total = asked[i].each,
                    .free = asked[i].each,
                    .left_ms = asked[i].time_ms
                                   ? asked[i].time_ms - COX_CLOSING_MS - COX_PILOT_START_MS
                                   : INT64_MAX};
            struct cox_pilot_plan plan = {
                .terms = &cluster, .supplies = supplies, .supply_count = count};
            for (size_t i = 0; i < JOBS; i++)
                cox_pilot_plan_add(&plan, &specs[i], tasks[i]);
            for (size_t i = 0; i < count; i++)
                assert_true(supplies[i].needed); /* or it would be cancelled, and asked for again */
            if (!plan.ask.nodes)
                break;
            assert_true((hosts += plan.ask.nodes) <= cluster.max_hosts);
            assert_int_equal(cox_shortage_of(plan.ask.each, cluster.most.each), COX_ENOUGH);
            asked[count] = plan.ask;
        }
        assert_true(count > 0);
        struct cox_offer storage[8];
        struct cox_offer *offers[8];
        size_t nodes = (size_t)asked[0].nodes;
        for (size_t i = 0; i < nodes; i++) {
            storage[i] = (struct cox_offer){.total = asked[0].each, .free = asked[0].each};
            offers[i] = &storage[i];
        }
        assert_true(
            cox_could_hold(&specs[0], cox_span_on(&specs[0], 0, offers, nodes), offers, nodes));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pilot_is_as_large_as_its_work),
        cmocka_unit_test(a_pilot_lasts_as_long_as_its_work),
        cmocka_unit_test(what_no_pilot_could_hold_is_refused),
        cmocka_unit_test(many_small_jobs_share_a_pilot_and_spare_ones_are_not_needed),
        cmocka_unit_test(a_pilot_that_ends_too_soon_is_no_supply),
        cmocka_unit_test(the_idlest_pilots_make_way_for_the_first_job_only),
        cmocka_unit_test(a_pilot_whose_task_waits_for_others_does_not_make_way),
        cmocka_unit_test(a_small_pilot_is_traded_for_one_that_the_backlog_would_fill),
        cmocka_unit_test(plans_settle_and_their_pilots_hold_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

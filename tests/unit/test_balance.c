#include "sched/balance.h"
#include "unit.h"

#include <string.h>

enum { MOST_RANKS = 40, NO_LIMIT = 1 << 30 };

struct verdict {
    int64_t before, after, total, dearest; /* the highest loads, and the costs */
    int64_t moved_cost;
    size_t moves;
};

/* Plan, and check what must hold of any plan. */
static struct verdict plan(struct cox_movable *objects, size_t count, uint32_t ranks,
                           enum cox_strategy strategy, size_t most_moves)
{
    struct cox_movable *given = cox_alloc(count + 1, sizeof(*given));
    for (size_t i = 0; i < count; i++)
        given[objects[i].id] = objects[i];
    struct cox_balance_forecast forecast =
        cox_balance_plan(objects, count, ranks, strategy, most_moves);
    int64_t before[MOST_RANKS] = {0}, after[MOST_RANKS] = {0};
    struct verdict verdict = {0};
    for (const struct cox_movable *object = objects; object < objects + count; object++) {
        assert_int_equal(object->cost, given[object->id].cost);
        assert_int_equal(object->from, given[object->id].from);
        given[object->id].cost = -1; /* so that it cannot come twice */
        assert_true(object->to < ranks && (object->cost || object->to == object->from));
        before[object->from] += object->cost;
        after[object->to] += object->cost;
        verdict.total += object->cost;
        verdict.dearest = COX_MAX(verdict.dearest, object->cost);
        verdict.moves += object->to != object->from;
        verdict.moved_cost += object->to != object->from ? object->cost : 0;
    }
    for (uint32_t rank = 0; rank < ranks; rank++) {
        verdict.before = COX_MAX(verdict.before, before[rank]);
        verdict.after = COX_MAX(verdict.after, after[rank]);
    }
    assert_int_equal(forecast.moves, verdict.moves);
    assert_true(verdict.moves <= most_moves);
    assert_true(verdict.moves ? verdict.after < verdict.before : verdict.after == verdict.before);
    assert_float_equal(forecast.after,
                       cox_imbalance((double)verdict.after, (double)verdict.total, ranks), 1e-6);
    free(given);
    return verdict;
}

/* Costs of one of several kinds, on ranks of which the low ones may be crowded. */
static struct cox_movable *invent(uint64_t *seed, size_t count, uint32_t ranks)
{
    struct cox_movable *objects = cox_alloc(count + 1, sizeof(*objects));
    size_t kind = random_below(seed, 4), crowding = random_below(seed, 3);
    for (size_t i = 0; i < count; i++) {
        size_t costs[] = {1000, random_below(seed, 1000), 1000U << 2 * random_below(seed, 3),
                          random_below(seed, (size_t)2 << random_below(seed, 40))};
        size_t rank = random_below(seed, ranks);
        for (size_t k = 0; k < crowding; k++)
            rank = random_below(seed, rank + 1);
        objects[i] = (struct cox_movable){(int64_t)i, (int64_t)costs[kind], (uint32_t)rank, 0};
    }
    return objects;
}

static void both_strategies_come_near_the_best_and_then_rest(void **state)
{
    (void)state;
    size_t gentle_moves = 0, greedy_moves = 0;
    for (uint64_t trial = 0; trial < 2000; trial++) {
        uint64_t seed = trial;
        uint32_t ranks = 1 + (uint32_t)random_below(&seed, trial % 2 ? MOST_RANKS : 5);
        size_t count = random_below(&seed, trial % 3 ? 300 : 12);
        struct cox_movable *objects = invent(&seed, count, ranks);

        struct verdict greedy = plan(objects, count, ranks, COX_STRATEGY_GREEDY, NO_LIMIT);
        assert_true(greedy.after <= greedy.total / ranks + greedy.dearest);
        struct verdict gentle = plan(objects, count, ranks, COX_STRATEGY_GENTLE, NO_LIMIT);
        assert_true((double)gentle.after <= 1.075 * (double)greedy.after);
        gentle_moves += gentle.moves;
        greedy_moves += greedy.moves;
        plan(objects, count, ranks, trial % 2, random_below(&seed, gentle.moves + 1));

        plan(objects, count, ranks, COX_STRATEGY_GREEDY, NO_LIMIT);
        for (size_t i = 0; i < count; i++)
            objects[i].from = objects[i].to;
        assert_int_equal(plan(objects, count, ranks, COX_STRATEGY_GENTLE, NO_LIMIT).moves, 0);
        assert_int_equal(plan(objects, count, ranks, COX_STRATEGY_GREEDY, NO_LIMIT).moves, 0);
        free(objects);
    }
    assert_true(2 * gentle_moves < greedy_moves);
}

/* No plan that reaches the same height can move fewer than each rank must shed, dearest first. */
static size_t fewest_moves(const struct cox_movable *dearest_first, size_t count, int64_t height)
{
    int64_t loads[MOST_RANKS] = {0};
    size_t moves = 0;
    for (size_t i = 0; i < count; i++)
        loads[dearest_first[i].from] += dearest_first[i].cost;
    for (size_t i = 0; i < count; i++) {
        if (loads[dearest_first[i].from] > height) {
            loads[dearest_first[i].from] -= dearest_first[i].cost;
            moves++;
        }
    }
    return moves;
}

static void with_fine_objects_the_gentle_plan_has_all_but_the_fewest_moves(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 100; trial++) {
        uint64_t seed = trial;
        uint32_t ranks = 2 + (uint32_t)random_below(&seed, 15);
        size_t count = 150 * (size_t)ranks;
        struct cox_movable *objects = invent(&seed, count, ranks);
        for (size_t i = 0; i < count; i++)
            objects[i].cost = 1 + objects[i].cost % 1000;
        struct verdict verdict = plan(objects, count, ranks, COX_STRATEGY_GENTLE, NO_LIMIT);
        assert_true((double)verdict.after * ranks <= 1.03 * (double)verdict.total);
        assert_in_range(verdict.moves, 0, fewest_moves(objects, count, verdict.after) + ranks);
        free(objects);
    }
}

static void room_is_made_for_an_object_that_fits_nowhere(void **state)
{
    (void)state;
    struct cox_movable objects[42] = {{0, 16, 0, 0}, {1, 16, 0, 0}};
    for (int i = 2; i < 42; i++)
        objects[i] = (struct cox_movable){i, 1, 1 + (uint32_t)i % 2, 0};
    struct verdict verdict = plan(objects, 42, 3, COX_STRATEGY_GENTLE, NO_LIMIT);
    assert_int_equal(verdict.after, 24);
    assert_int_equal(verdict.moves, 13);
}

static void a_million_objects_are_planned_within_a_limit_of_moves(void **state)
{
    (void)state;
    uint64_t seed = 1;
    size_t count = 1000000;
    struct cox_movable *objects = cox_alloc(count, sizeof(*objects));
    for (size_t i = 0; i < count; i++) {
        uint32_t rank = (uint32_t)(i % MOST_RANKS);
        size_t cost = random_below(&seed, rank < 4 ? 40000 : 10000);
        objects[i] = (struct cox_movable){(int64_t)i, (int64_t)cost, rank, 0};
    }
    struct verdict verdict = plan(objects, count, MOST_RANKS, COX_STRATEGY_GREEDY, 100000);
    assert_true((double)verdict.after * MOST_RANKS <= 1.021 * (double)verdict.total);
    assert_null(cox_balance_find_twin(objects, count));
    free(objects);
}

static void twins_are_found_whatever_bits_the_ids_differ_in(void **state)
{
    (void)state;
    struct cox_movable objects[55] = {0};
    for (int bit = 0; bit < 54; bit++)
        objects[bit].id = INT64_C(1) << (53 - bit);
    assert_null(cox_balance_find_twin(objects, 55));
    for (int i = 1; i < 55; i++)
        assert_true(objects[i - 1].id < objects[i].id);
    objects[0].id = INT64_C(1) << 44;
    assert_int_equal(cox_balance_find_twin(objects, 55)->id, INT64_C(1) << 44);
}

/* How often it fires in so many seconds of two readings each, if balancing does `done`. */
static int firings(struct cox_trigger *trigger, int64_t *now_ms, int seconds, double odd,
                   double even, struct cox_balance_forecast done, int64_t took_ms)
{
    int count = 0;
    for (int i = 0; i < 2 * seconds; i++) {
        *now_ms += 500;
        if (cox_trigger_read(trigger, i % 2 ? odd : even, *now_ms)) {
            cox_trigger_rest(trigger, done, took_ms, *now_ms);
            count++;
        }
    }
    return count;
}

static void the_trigger_does_not_flap(void **state)
{
    (void)state;
    struct cox_balance_forecast helps = {.moves = 3}, cannot = {.after = 1};
    struct cox_trigger trigger = {0};
    int64_t now_ms = 0;
    assert_int_equal(firings(&trigger, &now_ms, 60, 5, 5, helps, 0), 0);
    trigger.threshold = 0.2;
    assert_int_equal(firings(&trigger, &now_ms, 60, 0.2, 0.2, helps, 0), 0);
    assert_int_equal(firings(&trigger, &now_ms, 60, 0.1, 3, helps, 0), 0);
    assert_int_equal(firings(&trigger, &now_ms, 2, 0.3, 0.3, helps, 0), 1);

    /* An imbalance that outlasts every balance is tried ever more seldom, until it has gone. */
    assert_in_range(firings(&trigger, &now_ms, 600, 0.3, 0.3, helps, 0), 5, 9);
    assert_int_equal(firings(&trigger, &now_ms, 610, 0, 0, helps, 0), 0);
    assert_int_equal(firings(&trigger, &now_ms, 6, 0.3, 0.3, helps, 0), 2);

    trigger = (struct cox_trigger){.threshold = 0.2};
    assert_int_equal(firings(&trigger, &now_ms, 500, 1, 1.1, cannot, 0), 1);
    assert_int_equal(firings(&trigger, &now_ms, 2, 2, 2, helps, 5000), 1);
    assert_int_equal(firings(&trigger, &now_ms, 95, 2, 2, helps, 5000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_strategies_come_near_the_best_and_then_rest),
        cmocka_unit_test(with_fine_objects_the_gentle_plan_has_all_but_the_fewest_moves),
        cmocka_unit_test(room_is_made_for_an_object_that_fits_nowhere),
        cmocka_unit_test(a_million_objects_are_planned_within_a_limit_of_moves),
        cmocka_unit_test(twins_are_found_whatever_bits_the_ids_differ_in),
        cmocka_unit_test(the_trigger_does_not_flap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

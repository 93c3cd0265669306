#include "unit.h"

#include "sched/shape.h"

#include <string.h>

static struct cox_tree_node *relays(size_t count)
{
    struct cox_tree_node *nodes = cox_alloc(count, sizeof(*nodes));
    for (size_t i = 0; i < count; i++)
        nodes[i].may_relay = true;
    return nodes;
}

static void plan(const char *text, enum cox_tree_purpose purpose, struct cox_tree_node *nodes,
                 size_t count)
{
    struct cox_shape shape;
    struct cox_error err;
    assert_int_equal(cox_shape_parse(text, &shape, &err), 0);
    assert_string_equal(cox_shape_label(shape).text, text);
    cox_shape_plan(shape, purpose, nodes, count);
}

static void assert_parents(const struct cox_tree_node *nodes, const int32_t *parents, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(nodes[i].parent, parents[i]);
}

static size_t children_of(const struct cox_tree_node *nodes, size_t count, int32_t parent)
{
    size_t children = 0;
    for (size_t i = 0; i < count; i++)
        children += nodes[i].parent == parent;
    return children;
}

static void other_words_are_refused(void **state)
{
    (void)state;
    const char *bad[] = {"",         "ary",    "-ary", "0-ary", "-2-ary",
                         "1025-ary", "2-aryx", "2",    "n-ary", "99999999999999999999999-ary"};
    for (size_t i = 0; i < COX_COUNT(bad); i++) {
        struct cox_shape shape;
        struct cox_error err;
        assert_int_equal(cox_shape_parse(bad[i], &shape, &err), -1);
        assert_non_null(strstr(err.hint, "binomial"));
    }
}

static void named_shapes_are_what_they_say(void **state)
{
    (void)state;
    struct cox_tree_node *nodes = relays(7);
    plan("flat", COX_TREE_SCATTER, nodes, 7);
    assert_int_equal(children_of(nodes, 7, COX_TREE_SERVER), 7);
    plan("binomial", COX_TREE_GATHER, nodes, 7);
    assert_parents(nodes, (int32_t[]){-1, -1, 1, -1, 3, 3, 5}, 7);
    plan("2-ary", COX_TREE_GATHER, nodes, 7);
    assert_parents(nodes, (int32_t[]){-1, -1, 0, 0, 1, 1, 2}, 7);
    nodes[2].may_relay = false;
    plan("1-ary", COX_TREE_GATHER, nodes, 7);
    assert_parents(nodes, (int32_t[]){-1, 0, -1, 1, 3, 4, 5}, 7);
    free(nodes);
}

static void auto_follows_the_purpose_and_the_size(void **state)
{
    (void)state;
    struct cox_tree_node *nodes = relays(10000);
    plan("auto", COX_TREE_START, nodes, 200);
    assert_int_equal(children_of(nodes, 200, COX_TREE_SERVER), 200);
    plan("auto", COX_TREE_SCATTER, nodes, 200);
    assert_int_equal(children_of(nodes, 200, COX_TREE_SERVER), 2);
    plan("auto", COX_TREE_START, nodes, 10000);
    assert_int_equal(children_of(nodes, 10000, COX_TREE_SERVER), 64);
    plan("auto", COX_TREE_GATHER, nodes, 10000);
    assert_int_equal(children_of(nodes, 10000, COX_TREE_SERVER), 14);
    free(nodes);
}

static void auto_enters_a_far_group_once(void **state)
{
    (void)state;
    struct cox_tree_node *nodes = relays(6);
    for (size_t i = 0; i < 6; i++) {
        nodes[i].group = i % 2 ? "abroad" : "here";
        nodes[i].round_trip_us = i % 2 ? 40000 : 200;
    }
    plan("auto", COX_TREE_GATHER, nodes, 6);
    assert_parents(nodes, (int32_t[]){-1, -1, -1, 1, -1, 1}, 6);
    plan("auto", COX_TREE_SCATTER, nodes, 6);
    assert_parents(nodes, (int32_t[]){-1, -1, 0, 1, 0, 1}, 6);
    free(nodes);
}

static void every_plan_is_a_tree_of_willing_relays(void **state)
{
    (void)state;
    const char *shapes[] = {"auto", "auto", "auto", "flat", "binomial", "1-ary", "5-ary"};
    const char *groups[] = {NULL, "a", "b", "c"};
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        size_t count = random_below(&seed, 700);
        struct cox_tree_node *nodes = relays(count);
        for (size_t i = 0; i < count; i++)
            nodes[i] = (struct cox_tree_node){groups[random_below(&seed, 4)],
                                              (int64_t)random_below(&seed, 10000),
                                              random_below(&seed, 8) > 0, INT32_MAX};
        plan(shapes[random_below(&seed, COX_COUNT(shapes))],
             (enum cox_tree_purpose)random_below(&seed, 3), nodes, count);
        for (size_t i = 0; i < count; i++) {
            int32_t parent = nodes[i].parent;
            assert_true(parent >= COX_TREE_SERVER && parent < (int32_t)i);
            assert_true(parent < 0 || (nodes[i].may_relay && nodes[parent].may_relay));
        }
        free(nodes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_words_are_refused),
        cmocka_unit_test(named_shapes_are_what_they_say),
        cmocka_unit_test(auto_follows_the_purpose_and_the_size),
        cmocka_unit_test(auto_enters_a_far_group_once),
        cmocka_unit_test(every_plan_is_a_tree_of_willing_relays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

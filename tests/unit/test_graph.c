#include "model/graph.h"
#include "unit.h"

#include <string.h>

#define FIELDS "run = true\ncpus = 1\ntime = 1s\n"

static struct cox_graph *parse_bytes(const char *data, size_t size, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_buf_add(&text, data, size);
    struct cox_graph *graph = cox_graph_parse("g.ini", &text, err);
    cox_buf_free(&text);
    return graph;
}

static struct cox_graph *parse(const char *text)
{
    struct cox_error err;
    struct cox_graph *graph = parse_bytes(text, strlen(text), &err);
    if (!graph)
        fail_msg("%s", err.message);
    return graph;
}

static void assert_refused(const char *text, const char *message, const char *hint)
{
    struct cox_error err;
    assert_null(parse_bytes(text, strlen(text), &err));
    if (!strstr(err.message, message) || !strstr(err.hint, hint))
        fail_msg("wanted '%s' (%s), got '%s' (%s)", message, hint, err.message, err.hint);
}

static void test_a_file_may_be_written_in_many_ways(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "[c]\nrun = x; y # z\ncpus = 4\ntime = 90s\nafter = a, b\n[a]\n" FIELDS "[b]\n" FIELDS,
        "\xef\xbb\xbfversion = 1\r\n[c]\r\nrun=x; y # z\r\ncpus=4\r\ntime=90\r\nafter=a b a\r\n"
        "[a]\r\n" FIELDS "after =\r[b]\r" FIELDS,
        "; why\n[ c ] # why\n  Run: x; y # z \n    CPUS: '4' ; why\n\ttime = 1m30s\n  after =\n"
        "    a, # why\n\n    # why\n    b\n  [a]\n" FIELDS "[b]\n" FIELDS,
        "[c]\nafter = [\"a\", \"b\"]\ntime\xc2\xa0=\xc2\xa0"
        "1.5\xc2\xa0min\ncpus = 4\nrun =\xc2\xa0x; y # z\n[a]\n" FIELDS "[b]\n" FIELDS,
    };
    for (size_t i = 0; i < COX_COUNT(texts); i++) {
        struct cox_graph *graph = parse(texts[i]);
        const struct cox_subtask *c = graph->subtasks;
        assert_int_equal(graph->count, 3);
        assert_string_equal(c->name, "c");
        assert_string_equal(c->run, "x; y # z");
        assert_int_equal(c->cpus, 4);
        assert_int_equal(c->time_ms, 90000);
        assert_int_equal(c->edge_count, 2);
        assert_memory_equal(graph->order, ((uint32_t[]){1, 2, 0}), 3 * sizeof(uint32_t));
        assert_memory_equal(graph->layer_starts, ((uint32_t[]){0, 2, 3}), 3 * sizeof(uint32_t));
        cox_graph_destroy(graph);
    }
}

static void test_a_command_may_have_several_lines(void **state)
{
    (void)state;
    struct cox_graph *graph =
        parse("[a]\nrun =\n  N=1 ./x \\\n    --fast\n  [ -s out ]\ncpus = 1\ntime = 0\n");
    assert_string_equal(graph->subtasks->run, "N=1 ./x \\\n--fast\n[ -s out ]");
    cox_graph_destroy(graph);
}

static void test_mistakes_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"# nothing\n", "g.ini: it has no subtask", "--help"},
        {"PK\3\4", "g.ini: it is a workbook", ""},
        {"version = 2\n", "line 1: this cox reads graphs of version 1, not '2'", ""},
        {"\ncpus = 1\n", "line 2: 'cpus' is in no subtask", "[NAME]"},
        {"[a]\nversion = 1\n", "line 2: 'version' is not one of", "before the first"},
        {"[a]\n[b]\n" FIELDS, "line 1: the subtask 'a' has no `run`", ""},
        {"[a]\ncpus=1\nrun =\ntime=1\n", "line 3: the subtask 'a' has no `run`", ""},
        {"[a]\n" FIELDS "[b]\nrun=x\ntime=1", "line 5: the subtask 'b' has no `cpus`", "cpus = 4"},
        {"[a]\nrun=x\ncpus=1", "line 1: the subtask 'a' has no `time`", "time = 10s"},
        {"[a]\n" FIELDS "[a]\n" FIELDS, "line 5: there is already a subtask 'a', in line 1", ""},
        {"[a]\n" FIELDS "cpus = 2\n", "line 5: the subtask 'a' already has `cpus`, in line 3", ""},
        {"[a]\ncpu = 2\n", "line 2: 'cpu' is not one of", "did you mean `cpus`?"},
        {"[a]\ncpus = 0\n", "line 2: the `cpus` of 'a' must be a whole number from 1 to", ""},
        {"[a]\ncpus = 1.5\n", "line 2: the `cpus` of 'a'", ""},
        {"[a]\ncpus = 1000001\n", "line 2: the `cpus` of 'a'", ""},
        {"[a]\ntime = -1\n", "line 2: the `time` of 'a': '-1' is not a length of time", "10s"},
        {"[a]\ntime = unlimited\n", "line 2: the `time` of 'a'", ""},
        {"[a]\ntime = 1,5s\n", "line 2: the `time` of 'a'", ""},
        {"[a]\ntime = 40000d\n", "100 years", ""},
        {"[a]\ntime =\n", "line 2: the `time` of 'a'", ""},
        {"[a]\ntime = 1\n  2\n", "line 3: expected [NAME] or KEY = VALUE, not '2'", ""},
        {"[a\n", "line 1: a subtask begins with [NAME]", ""},
        {"[a b]\n", "line 1: 'a b' cannot be the name", "one word"},
        {"[]\n", "line 1: '' cannot be the name", ""},
        {"[mesh]\n" FIELDS "[mesi]\n" FIELDS "after = mesh,\n  mesj\n[z]\n" FIELDS,
         "line 10: 'mesi' is after 'mesj', but there is no such subtask", "did you mean 'mesh'?"},
        {"[a]\n" FIELDS "after = none\n", "line 5: 'a' is after 'none'", "may be left out"},
        {"[a]\n" FIELDS "after = a\n", "line 5: 'a' is after itself", ""},
        {"[in]\n" FIELDS "after = a\n[a]\n" FIELDS "after = b\n[b]\n" FIELDS
         "after = c\n[c]\n" FIELDS "after = a\n",
         "line 10: 3 subtasks wait for one another in a cycle: a after b after c after a",
         "'a' out of the `after` in line 20"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1], cases[i][2]);
    struct cox_error err;
    assert_null(parse_bytes("[a]\nrun = x\0y\n", 14, &err));
    assert_string_equal(err.message, "g.ini, line 2: a NUL byte shows that this is not text");
}

static void test_long_names_commands_and_lists_are_whole(void **state)
{
    (void)state;
    struct cox_buf text = {0};
    for (int i = 0; i < 1000; i++)
        cox_buf_addf(&text, "[%0*d]\n" FIELDS, COX_MAX_SUBTASK_NAME, i);
    cox_buf_add_str(&text, "[last]\ncpus = 1\ntime = 1\nafter =");
    for (int i = 0; i < 1000; i++)
        cox_buf_addf(&text, " %0*d", COX_MAX_SUBTASK_NAME, i);
    cox_buf_addf(&text, "\nrun = %0*d", COX_MAX_SUBTASK_COMMAND, 0);
    struct cox_graph *graph = parse(text.data);
    assert_int_equal(graph->subtasks[1000].edge_count, 1000);
    assert_int_equal(graph->edges[999], 999);
    assert_int_equal(strlen(graph->subtasks[1000].run), COX_MAX_SUBTASK_COMMAND);
    cox_graph_destroy(graph);

    cox_buf_add_char(&text, '0');
    assert_refused(text.data, "line 4005: the `run` of 'last' is not under the limit", "script");
    cox_buf_truncate(&text, 0);
    cox_buf_addf(&text, "[%0*d]\n", COX_MAX_SUBTASK_NAME + 1, 0);
    assert_refused(text.data, "over the limit of 255 bytes", "");
    cox_buf_truncate(&text, 0);
    cox_buf_add_str(&text, "[a]\nafter =");
    for (int i = 0; i < COX_MAX_SUBTASKS; i++)
        cox_buf_addf(&text, " %d", i);
    assert_refused(text.data, "line 2: the graph is over the limit of 1000000 subtasks", "");
    cox_buf_free(&text);
}

/* Written last first, so that the walk goes the whole way down at once. */
static void test_a_long_chain_and_a_long_cycle(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    struct cox_buf text = {0};
    for (int i = COUNT - 1; i > 0; i--)
        cox_buf_addf(&text, "[t%d]\n" FIELDS "after = t%d\n", i, i - 1);
    cox_buf_add_str(&text, "[t0]\n" FIELDS);
    struct cox_graph *graph = parse(text.data);
    assert_int_equal(graph->layer_count, COUNT);
    assert_int_equal(graph->order[0], COUNT - 1);
    cox_graph_destroy(graph);
    cox_buf_addf(&text, "after = t%d\n", COUNT - 1);
    assert_refused(text.data, "t99994 after ... after t1 after t0 after t99999", "line 500000");
    cox_buf_free(&text);
}

static void test_each_is_in_the_layer_after_its_latest_predecessor(void **state)
{
    (void)state;
    enum { MOST = 30 };
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        size_t count = 1 + random_below(&seed, MOST);
        size_t sparseness = 1 + random_below(&seed, 12);
        uint32_t layers[MOST] = {0};
        struct cox_buf sections[MOST] = {0};
        for (size_t i = 0; i < count; i++) {
            cox_buf_addf(&sections[i], "[%zu]\n" FIELDS "after =", i);
            for (size_t before = 0; before < i; before++) {
                if (random_below(&seed, sparseness))
                    continue;
                cox_buf_addf(&sections[i], " %zu", before);
                layers[i] = COX_MAX(layers[i], layers[before] + 1);
            }
        }
        struct cox_buf text = {0};
        for (size_t left = count; left; left--) {
            struct cox_buf *section = &sections[random_below(&seed, left)];
            cox_buf_addf(&text, "%s\n", section->data);
            cox_buf_free(section);
            *section = sections[left - 1];
        }
        struct cox_graph *graph = parse(text.data);
        assert_int_equal(graph->layer_starts[graph->layer_count], count);
        for (size_t i = 0; i < count; i++) {
            const struct cox_subtask *subtask = &graph->subtasks[graph->order[i]];
            assert_int_equal(subtask->layer, layers[strtol(subtask->name, NULL, 10)]);
            assert_in_range(i, graph->layer_starts[subtask->layer],
                            graph->layer_starts[subtask->layer + 1] - 1);
        }
        cox_graph_destroy(graph);
        cox_buf_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_may_be_written_in_many_ways),
        cmocka_unit_test(test_a_command_may_have_several_lines),
        cmocka_unit_test(test_mistakes_are_refused_with_their_line),
        cmocka_unit_test(test_long_names_commands_and_lists_are_whole),
        cmocka_unit_test(test_a_long_chain_and_a_long_cycle),
        cmocka_unit_test(test_each_is_in_the_layer_after_its_latest_predecessor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/mem.h"
#include "keeper/pmi.h"
#include "keeper/pmi_line.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 3 };

struct world {
    struct cox_pmi *pmi;
    struct cox_buf input[RANKS], replies[RANKS], events, news;
    struct cox_error err;
};

static void on_send(void *arg, uint32_t rank, const char *line)
{
    struct world *world = arg;
    assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
    cox_buf_add_str(&world->replies[rank], line);
}

static void on_event(void *arg, uint32_t rank, enum cox_mpi_event event, int code)
{
    static const char *const names[] = {"joined", "finalized", "aborted"};
    cox_buf_addf(&((struct world *)arg)->events, "%u %s %d;", rank, names[event], code);
}

static void on_barrier(void *arg, const struct cox_buf *news)
{
    cox_buf_add(&((struct world *)arg)->news, news->data, news->size);
}

static int say(struct world *world, uint32_t rank, const char *text)
{
    cox_buf_truncate(&world->replies[rank], 0);
    cox_buf_add_str(&world->input[rank], text);
    return cox_pmi_receive(world->pmi, rank, &world->input[rank], &world->err);
}

static void expect(struct world *world, uint32_t rank, const char *request, const char *reply)
{
    assert_int_equal(say(world, rank, request), 0);
    assert_string_equal(cox_buf_str(&world->replies[rank]), reply);
}

/* Two programs, of which the first has one rank. `parts` has a digit for each host, which is its
 * number of ranks. Those of `own` have sent `init`. */
static struct world *create(const char *parts, size_t own)
{
    static const struct cox_pmi_ops ops = {on_send, on_event, on_barrier};
    struct world *world = cox_alloc(1, sizeof(*world));
    struct cox_mpi_layout layout = {.own = own};
    uint32_t ranks = 0;
    for (; *parts; ranks += (uint32_t)(*parts++ - '0'))
        cox_mpi_layout_add_part(&layout, "host", (uint32_t)(*parts - '0'));
    cox_mpi_layout_add_program(&layout, 1);
    cox_mpi_layout_add_program(&layout, ranks - 1);
    world->pmi = cox_pmi_create("kvs", &layout, &ops, world);
    struct cox_mpi_block local = cox_mpi_layout_local(&layout);
    cox_mpi_layout_free(&layout);
    for (uint32_t rank = local.first; rank < local.first + local.count; rank++)
        expect(world, rank, "cmd=init pmi_version=1 pmi_subversion=1\n",
               "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    return world;
}

static int set_up(void **state)
{
    *state = create("3", 0);
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    cox_pmi_destroy(world->pmi);
    for (size_t rank = 0; rank < RANKS; rank++) {
        cox_buf_free(&world->input[rank]);
        cox_buf_free(&world->replies[rank]);
    }
    cox_buf_free(&world->events);
    cox_buf_free(&world->news);
    free(world);
    return 0;
}

static bool parse(const char *text, struct cox_pmi_line *line)
{
    return cox_pmi_line_parse(text, strlen(text), line);
}

static void lines_split_into_fields(void **state)
{
    (void)state;
    struct cox_pmi_line line;
    assert_true(parse("  cmd=put  key= kvsname=a=b value=two words=x ", &line));
    assert_string_equal(cox_pmi_line_get(&line, "cmd"), "put");
    assert_string_equal(cox_pmi_line_get(&line, "key"), "");
    assert_string_equal(cox_pmi_line_get(&line, "kvsname"), "a=b");
    assert_string_equal(cox_pmi_line_get(&line, "value"), "two words=x ");
    assert_null(cox_pmi_line_get(&line, "words"));
}

static void malformed_lines_are_refused(void **state)
{
    (void)state;
    struct cox_pmi_line line;
    static const char *const bad[] = {"", "  ", "cmd", "=x", "cmd=get stray", "a=b\nc=d"};
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_false(parse(bad[i], &line));
    assert_false(cox_pmi_line_parse("a=b\0c", 5, &line));

    struct cox_buf text = {0};
    for (int i = 0; i < COX_PMI_MAX_FIELDS; i++)
        cox_buf_add_str(&text, " a=b");
    while (text.size < COX_PMI_MAX_LINE_BYTES)
        cox_buf_add_char(&text, 'b');
    assert_true(parse(text.data, &line));
    cox_buf_add_char(&text, 'b');
    assert_false(parse(text.data, &line));
    cox_buf_truncate(&text, 100);
    cox_buf_add_str(&text, " one=more");
    assert_false(parse(text.data, &line));
    cox_buf_free(&text);
}

static void ranks_learn_their_place(void **state)
{
    expect(*state, 0, "cmd=get_appnum\n", "cmd=appnum appnum=0\n");
    expect(*state, 2, "cmd=get_appnum\ncmd=get_universe_size\ncmd=get_my_k",
           "cmd=appnum appnum=1\ncmd=universe_size size=3\n");
    expect(*state, 2, "vsname\n", "cmd=my_kvsname kvsname=kvs\n");
    expect(*state, 1, "cmd=get kvsname=kvs key=PMI_process_mapping\n",
           "cmd=get_result rc=0 value=(vector,(0,1,3))\n");
}

static void values_are_shared_and_replaced(void **state)
{
    const char *get = "cmd=get kvsname=kvs key=k\n";
    expect(*state, 1, get, "cmd=get_result rc=-1 msg=key_not_found\n");
    expect(*state, 0, "cmd=put kvsname=kvs key=k value=old\n", "cmd=put_result rc=0\n");
    expect(*state, 0, "cmd=put kvsname=kvs key=k value=%s new\n", "cmd=put_result rc=0\n");
    expect(*state, 1, get, "cmd=get_result rc=0 value=%s new\n");
    expect(*state, 1, "cmd=get kvsname=other key=k\n", "cmd=get_result rc=-1 msg=key_not_found\n");
    expect(*state, 1, "cmd=put kvsname=kvs key=k\n", "cmd=put_result rc=-1 msg=invalid_request\n");
}

static void the_table_is_bounded(void **state)
{
    char line[COX_PMI_MAX_LINE_BYTES];
    snprintf(line, sizeof(line), "cmd=put kvsname=kvs key=k value=%01025d\n", 0);
    expect(*state, 0, line, "cmd=put_result rc=-1 msg=too_long\n");
    for (int i = 1; i <= RANKS * COX_PMI_KEYS_PER_RANK; i++) {
        snprintf(line, sizeof(line), "cmd=put kvsname=kvs key=%d value=v\n", i);
        expect(*state, 0, line,
               i < RANKS * COX_PMI_KEYS_PER_RANK ? "cmd=put_result rc=0\n"
                                                 : "cmd=put_result rc=-1 msg=too_many_keys\n");
    }
    expect(*state, 0, "cmd=put kvsname=kvs key=1 value=again\n", "cmd=put_result rc=0\n");
}

static void a_barrier_waits_for_all(void **state)
{
    struct world *world = *state;
    for (int round = 0; round < 2; round++) {
        expect(world, 2, "cmd=barrier_in\n", "");
        expect(world, 0, "cmd=barrier_in\n", "");
        expect(world, 1, "cmd=barrier_in\n", "cmd=barrier_out\n");
        assert_string_equal(world->replies[0].data, "cmd=barrier_out\n");
        assert_string_equal(world->replies[2].data, "cmd=barrier_out\n");
    }
    expect(world, 0, "cmd=barrier_in\n", "");
    assert_int_equal(say(world, 0, "cmd=barrier_in\n"), -1);
    assert_non_null(strstr(world->err.message, "during a barrier"));
}

static void the_mapping_says_who_shares_a_host(void **state)
{
    const char *get = "cmd=get kvsname=kvs key=PMI_process_mapping\n";
    *state = create("0220133", 1);
    expect(*state, 0, get, "cmd=get_result rc=0 value=(vector,(0,2,2),(2,1,1),(3,2,3))\n");
    tear_down(state);

    char ragged[301] = "";
    for (size_t i = 0; i < sizeof(ragged) - 1; i++)
        ragged[i] = i % 2 ? '2' : '1';
    *state = create(ragged, 0);
    expect(*state, 0, get, "cmd=get_result rc=-1 msg=key_not_found\n");
    tear_down(state);
}

static int release(struct world *world, const char *news, size_t size)
{
    struct cox_buf copy = {0};
    cox_buf_add(&copy, news, size);
    int result = cox_pmi_release(world->pmi, &copy, &world->err);
    cox_buf_free(&copy);
    return result;
}

static void a_barrier_over_hosts_trades_what_was_put(void **state)
{
    struct world *world = *state = create("12", 1);
    expect(world, 2, "cmd=get_appnum\n", "cmd=appnum appnum=1\n");
    expect(world, 1, "cmd=put kvsname=kvs key=near value=a b\n", "cmd=put_result rc=0\n");
    expect(world, 1, "cmd=barrier_in\n", "");
    assert_int_equal(release(world, "", 0), -1);
    expect(world, 2, "cmd=barrier_in\n", "");
    assert_int_equal(world->news.size, 9);
    assert_memory_equal(world->news.data, "near\0a b", 9);

    assert_int_equal(release(world, "far\0x\ncmd=abort", 16), -1);
    assert_int_equal(release(world, "far\0x", 5), -1);
    assert_int_equal(release(world, "far", 4), -1);
    assert_int_equal(release(world, "far\0away", 9), 0);
    assert_string_equal(world->replies[1].data, "cmd=barrier_out\n");
    expect(world, 2, "cmd=get kvsname=kvs key=far\n", "cmd=get_result rc=0 value=away\n");

    expect(world, 1, "cmd=barrier_in\n", "");
    expect(world, 2, "cmd=barrier_in\n", "");
    assert_int_equal(world->news.size, 9);
    tear_down(state);
}

static void ends_are_reported(void **state)
{
    struct world *world = *state;
    expect(world, 0, "cmd=finalize\n", "cmd=finalize_ack\n");
    expect(world, 1, "cmd=abort exitcode=-7 message=went wrong\n", "");
    expect(world, 2, "cmd=abort exitcode=x\n", "");
    assert_string_equal(world->events.data, "0 joined 0;1 joined 0;2 joined 0;"
                                            "0 finalized 0;1 aborted -7;2 aborted 1;");
    expect(world, 0, "cmd=init pmi_version=2 pmi_subversion=0\n",
           "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1\n");
    assert_int_equal(say(world, 0, "cmd=get_appnum\n"), -1);
    assert_non_null(strstr(world->err.message, "before 'init'"));
}

static void spawning_and_names_are_refused(void **state)
{
    expect(*state, 0, "mcmd=spawn\ntotspawns=2\nspawnssofar=1\narg1=a b c\nendcmd\n", "");
    expect(*state, 0, "mcmd=spawn\ntotspawns=2\nspawnssofar=2\nendcmd\n",
           "cmd=spawn_result rc=-1 msg=spawn_is_not_supported\n");
    expect(*state, 0, "cmd=lookup_name service=s\n",
           "cmd=lookup_result info=refused rc=-1 msg=names_are_not_supported\n");
}

static void an_endless_line_is_refused(void **state)
{
    for (int i = 0; i < COX_PMI_MAX_LINE_BYTES; i++)
        expect(*state, 0, "x", "");
    assert_int_equal(say(*state, 0, "x"), -1);
}

static void shuffled_requests_leave_no_whole_line(void **state)
{
    static const char *const pieces[] = {"cmd=",       "init pmi_version=1",
                                         "put",        "get",
                                         "barrier_in", "finalize",
                                         "abort",      " kvsname=kvs",
                                         " key=",      " value=",
                                         "mcmd=spawn", "endcmd",
                                         "\n",         "\ncmd=",
                                         "=",          "totspawns",
                                         "9",          "\xff"};
    struct world *world = *state;
    unsigned seed = 2;
    for (int i = 0; i < 50000; i++) {
        uint32_t rank = (uint32_t)rand_r(&seed) % RANKS;
        if (say(world, rank, pieces[(size_t)rand_r(&seed) % COX_COUNT(pieces)]) < 0)
            cox_buf_truncate(&world->input[rank], 0);
        assert_null(strchr(cox_buf_str(&world->input[rank]), '\n'));
    }
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_split_into_fields),
        cmocka_unit_test(malformed_lines_are_refused),
        WITH_SERVER(ranks_learn_their_place),
        WITH_SERVER(values_are_shared_and_replaced),
        WITH_SERVER(the_table_is_bounded),
        WITH_SERVER(a_barrier_waits_for_all),
        cmocka_unit_test(the_mapping_says_who_shares_a_host),
        cmocka_unit_test(a_barrier_over_hosts_trades_what_was_put),
        WITH_SERVER(ends_are_reported),
        WITH_SERVER(spawning_and_names_are_refused),
        WITH_SERVER(an_endless_line_is_refused),
        WITH_SERVER(shuffled_requests_leave_no_whole_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

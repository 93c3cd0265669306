/* eu-stack and gdb must give the same frames for the same stack. */
#include "agent/service/backtrace.h"
#include "unit.h"

static void expect_frames(const char *output, const char *expected)
{
    struct cox_strv frames = {0};
    struct cox_buf text = {0};
    cox_backtrace_parse(output, &frames);
    for (size_t i = 0; i < frames.count; i++)
        cox_buf_addf(&text, "%s;", frames.items[i]);
    assert_string_equal(cox_buf_str(&text), expected);
    cox_buf_free(&text);
    cox_strv_free(&frames);
}

static void addresses_and_arguments_are_dropped(void **state)
{
    (void)state;
    const char *expected = "pause;??;relax at heat.c:12;";
    expect_frames("TID 7:\n#0  0x00007f01 pause@@GLIBC_2.2.5\n#1  0x00007f02\n"
                  "#2  0x00005501 relax\n    /src/heat.c:12:5\n",
                  expected);
    expect_frames("[New LWP 8]\n#0  0x00007f01 in pause () from /lib/libc.so.6\n"
                  "#1  0x00007f02 in ?? ()\n#2  relax (...) at /src/heat.c:12\n[detached]\n",
                  expected);
    expect_frames("ptrace: Operation not permitted.\n", "");
}

static void what_happens_inside_mpi_is_dropped(void **state)
{
    (void)state;
    expect_frames("#0  0x1 poll\n#1  0x2 PMPI_Wait\n#2  0x3 PMPI_Barrier\n    barrier.c:9\n"
                  "#3  0x4 main\n",
                  "MPI_Barrier;main;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(addresses_and_arguments_are_dropped),
                                       cmocka_unit_test(what_happens_inside_mpi_is_dropped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

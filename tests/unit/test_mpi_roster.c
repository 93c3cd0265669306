#include "base/mem.h"
#include "keeper/mpi_roster.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A story is pairs of a rank and what it does: j joins by PMI-1, x by PMIx, f finalizes, e exits.
 */
static void check(const char *story, const char *reason)
{
    struct cox_mpi_roster roster;
    cox_mpi_roster_init(&roster, 3);
    for (; *story; story += story[2] ? 3 : 2) {
        uint32_t rank = (uint32_t)(story[0] - '0');
        if (story[1] == 'e')
            cox_mpi_roster_leave(&roster, rank);
        else
            cox_mpi_roster_note(&roster, rank, story[1] == 'x' ? COX_PMIX : COX_PMI1,
                                story[1] == 'f' ? COX_MPI_FINALIZED : COX_MPI_JOINED, 0);
    }
    assert_string_equal(roster.reason, reason);
    assert_int_equal(roster.failed, *reason != '\0');
    cox_mpi_roster_free(&roster);
}

static void orderly_groups_pass(void **state)
{
    (void)state;
    check("0e 2e 1e", "");
    check("0j 1j 2j 0f 0e 1f 2f 2e 1e", "");
    check("0j 1j 2j 0f 0x 1f 2f 1x 2x 0f 1f 2f 0e 1e 2e", "");
}

static void a_leaver_is_found_in_either_order(void **state)
{
    (void)state;
    const char *reason = "rank 1 exited without calling MPI_Init, where rank 2 waits for it";
    check("1e 2j", reason);
    check("2j 0j 1e", reason);
    check("0j 1j 2j 0f 1f 2f 1e 2j", reason);
    check("0x 1x 2x 2e 1e", "rank 2 exited without calling MPI_Finalize");
}

static void ranks_that_cannot_meet_are_found(void **state)
{
    (void)state;
    check("1x 0j", "rank 1 uses Open MPI and rank 0 uses MPICH, which cannot talk to each other");
    check("0j 0j", "rank 0 started a second MPI program before its first had called MPI_Finalize");
}

static void an_abort_never_succeeds(void **state)
{
    (void)state;
    static const int codes[][2] = {{7, 7}, {0, 1}, {256, 1}, {-1, 255}, {671697670, 6}};
    for (size_t i = 0; i < COX_COUNT(codes); i++) {
        struct cox_mpi_roster roster;
        cox_mpi_roster_init(&roster, 2);
        cox_mpi_roster_note(&roster, 2, COX_PMIX, COX_MPI_ABORTED, 99); /* no such rank */
        cox_mpi_roster_note(&roster, 1, COX_PMI1, COX_MPI_ABORTED, codes[i][0]);
        cox_mpi_roster_note(&roster, 0, COX_PMI1, COX_MPI_ABORTED, 99);
        assert_int_equal(roster.exit_code, codes[i][1]);
        cox_mpi_roster_free(&roster);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orderly_groups_pass),
        cmocka_unit_test(a_leaver_is_found_in_either_order),
        cmocka_unit_test(ranks_that_cannot_meet_are_found),
        cmocka_unit_test(an_abort_never_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "keeper/mpi_roster.h"

#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void cox_mpi_roster_init(struct cox_mpi_roster *roster, uint32_t ranks)
{
    *roster = (struct cox_mpi_roster){
        .members = cox_alloc(ranks, sizeof(*roster->members)), .ranks = ranks, .culprit = -1};
}

void cox_mpi_roster_free(struct cox_mpi_roster *roster)
{
    free(roster->members);
}

void cox_mpi_roster_fail(struct cox_mpi_roster *roster, int exit_code, const char *fmt, ...)
{
    if (roster->failed)
        return;
    roster->failed = true;
    roster->exit_code = exit_code;
    va_list args;
    va_start(args, fmt);
    vsnprintf(roster->reason, sizeof(roster->reason), fmt, args);
    va_end(args);
}

/* For the first argument of cox_mpi_roster_fail. */
static struct cox_mpi_roster *blaming(struct cox_mpi_roster *roster, uint32_t rank)
{
    if (!roster->failed)
        roster->culprit = rank;
    return roster;
}

static void check_leaver(struct cox_mpi_roster *roster)
{
    if (roster->anyone_left && roster->members[roster->leaver].joins < roster->round)
        cox_mpi_roster_fail(blaming(roster, roster->leaver), 1,
                            "rank %u exited without calling MPI_Init, where rank %u waits for it",
                            roster->leaver, roster->round_opener);
}

static void join(struct cox_mpi_roster *roster, uint32_t rank, enum cox_mpi_protocol protocol)
{
    static const char *const users[] = {[COX_PMI1] = "MPICH", [COX_PMIX] = "Open MPI"};
    struct cox_mpi_member *member = &roster->members[rank];
    if (member->inside) {
        cox_mpi_roster_fail(blaming(roster, rank), 1,
                            "rank %u started a second MPI program before its first had called "
                            "MPI_Finalize",
                            rank);
        return;
    }
    member->inside = true;
    roster->inside_count++;
    if (++member->joins > roster->round) {
        roster->round = member->joins;
        roster->round_opener = rank;
        roster->round_protocol = protocol;
    } else if (protocol != roster->round_protocol) {
        cox_mpi_roster_fail(blaming(roster, rank), 1,
                            "rank %u uses %s and rank %u uses %s, which cannot talk to each other",
                            roster->round_opener, users[roster->round_protocol], rank,
                            users[protocol]);
    }
    check_leaver(roster);
}

/* An abort is a failure even if its code, cut to a byte, is 0. MPICH also aborts on a fatal error,
 * with an error code that is far larger than any that a program would choose. */
static void note_abort(struct cox_mpi_roster *roster, uint32_t rank, int code)
{
    int exit_code = (uint8_t)code ? (uint8_t)code : 1;
    if (code > UINT16_MAX)
        cox_mpi_roster_fail(roster, exit_code,
                            "rank %u aborted on MPI error %d, which its output explains", rank,
                            code);
    else
        cox_mpi_roster_fail(roster, exit_code, "rank %u called MPI_Abort with code %d", rank, code);
}

void cox_mpi_roster_note(struct cox_mpi_roster *roster, uint32_t rank,
                         enum cox_mpi_protocol protocol, enum cox_mpi_event event, int abort_code)
{
    if (rank >= roster->ranks)
        return;
    if (event == COX_MPI_JOINED) {
        join(roster, rank, protocol);
    } else if (event == COX_MPI_ABORTED) {
        note_abort(roster, rank, abort_code);
    } else if (roster->members[rank].inside) {
        roster->members[rank].inside = false;
        roster->inside_count--;
    }
}

void cox_mpi_roster_leave(struct cox_mpi_roster *roster, uint32_t rank)
{
    const struct cox_mpi_member *member = &roster->members[rank];
    if (member->inside)
        cox_mpi_roster_fail(blaming(roster, rank), 1, "rank %u exited without calling MPI_Finalize",
                            rank);
    if (!roster->anyone_left || member->joins < roster->members[roster->leaver].joins)
        roster->leaver = rank;
    roster->anyone_left = true;
    check_leaver(roster);
}

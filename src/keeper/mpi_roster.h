/* mpi_roster.h - who has joined, finalized and left, and whether the rest can go on. No I/O.
 *
 * MPI_Init and MPI_Finalize wait for every rank, so one that has left early would hang the others
 * for ever. The roster sees that, whichever of the two happens first. */
#ifndef COX_MPI_ROSTER_H
#define COX_MPI_ROSTER_H

#include "keeper/pmi.h"

#include <stdbool.h>

enum cox_mpi_protocol { COX_PMI1, COX_PMIX };

struct cox_mpi_member {
    uint32_t joins; /* a wrapper script may run several MPI programs in turn */
    bool inside;    /* between MPI_Init and MPI_Finalize */
};

struct cox_mpi_roster {
    struct cox_mpi_member *members;
    uint32_t ranks;
    uint32_t inside_count;

    uint32_t round; /* the most joins of any rank */
    uint32_t round_opener;
    enum cox_mpi_protocol round_protocol;

    bool anyone_left;
    uint32_t leaver; /* of those that have left, the one with the fewest joins */

    /* The first failure stands. */
    bool failed;
    int exit_code;
    char reason[600];
    int64_t culprit; /* the rank that it concerns, or -1 */
};

void cox_mpi_roster_init(struct cox_mpi_roster *roster, uint32_t ranks);
void cox_mpi_roster_free(struct cox_mpi_roster *roster);

void cox_mpi_roster_note(struct cox_mpi_roster *roster, uint32_t rank,
                         enum cox_mpi_protocol protocol, enum cox_mpi_event event, int abort_code);
/* For a rank that has exited with 0. */
void cox_mpi_roster_leave(struct cox_mpi_roster *roster, uint32_t rank);
void cox_mpi_roster_fail(struct cox_mpi_roster *roster, int exit_code, const char *fmt, ...)
    COX_PRINTF(3, 4);

#endif

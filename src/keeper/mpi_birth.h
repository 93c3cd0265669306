/* mpi_birth.h - from a rank's MPI_Comm_spawn to a spawned task, and what that task's keepers then
 * know of its parent. The latter travels as JSON in a variable of the task's spec. */
#ifndef COX_MPI_BIRTH_H
#define COX_MPI_BIRTH_H

#include "keeper/group.h"
#include "keeper/mpi_wish.h"

struct cox_mpi_birth {
    char *port;             /* at which the parent waits; NULL for ranks that have none */
    struct cox_buf network; /* of the parent's host, as cox_mpi_network_describe gives it */
    bool on_loopback;       /* the parent can be reached only there */
    uint32_t universe;
};

/* The `spawn` ask for a wish of the ranks of `parent`. Fills in `birth->port`. */
json_t *cox_mpi_birth_request(const struct cox_group_plan *parent, const struct cox_mpi_wish *wish,
                              struct cox_mpi_birth *birth);

/* If MPI_Comm_spawn has made the task whose own group this is, fill `birth` and give each program
 * its directory and variables. */
void cox_mpi_birth_read(const struct cox_group_plan *plan, struct cox_mpi_birth *birth);
void cox_mpi_birth_free(struct cox_mpi_birth *birth);

#endif

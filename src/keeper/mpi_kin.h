/* mpi_kin.h - one part's dealings with other groups of its context: those that MPI_Comm_spawn makes
 * for it, and the one that it was made for. They go by asks; docs/protocol/mpi.md has the ops. */
#ifndef COX_MPI_KIN_H
#define COX_MPI_KIN_H

#include "keeper/mpi_birth.h"
#include "keeper/pmix_message.h"

/* Called from the loop, or from inside the calls below. None may destroy it. */
struct cox_mpi_kin_ops {
    void (*answer)(void *arg, uint32_t ticket, int code, const struct cox_buf *data);
    /* Fill in what children must know of our network and universe. */
    void (*describe)(void *arg, struct cox_mpi_birth *birth);
    void (*refused)(void *arg, uint32_t ticket,
                    const char *why);         /* a spawn, in place of `answer` */
    void (*warn)(void *arg, const char *why); /* the answer is an error that MPI cannot explain */
    /* A task that ranks may be waiting for has failed. */
    void (*bereaved)(void *arg, int exit_code, const char *why);
};

struct cox_mpi_kin;

/* All three are borrowed. `name` is the group's namespace. */
struct cox_mpi_kin *cox_mpi_kin_create(struct cox_site *site, const struct cox_group_plan *plan,
                                       const char *name, const struct cox_mpi_kin_ops *ops,
                                       void *arg);
/* Unless the ranks have `finalized`, their children are cancelled. Accepts NULL. */
void cox_mpi_kin_destroy(struct cox_mpi_kin *kin, bool finalized);

/* Act on the helper's SPAWN, SWAP, CARD, INQUIRE or MEET. */
void cox_mpi_kin_handle(struct cox_mpi_kin *kin, const struct cox_pmix_message *message);

#endif

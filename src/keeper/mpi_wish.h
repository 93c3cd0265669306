/* mpi_wish.h - what a rank asks of MPI_Comm_spawn, on its way from the PMIx helper. No I/O. */
#ifndef COX_MPI_WISH_H
#define COX_MPI_WISH_H

#include "link/wire.h"

struct cox_mpi_wish {
    struct cox_mpi_wished_program {
        struct cox_strv argv;
        struct cox_strv env; /* what Open MPI adds to the parent's, and the info key `env` */
        uint32_t ranks;
        char *dir, *hosts; /* empty if not given */
    } * programs;
    size_t program_count;
    uint32_t ranks_per_host; /* at most, or 0 */
    bool without_mpi;        /* the info key `ompi_non_mpi`: no intercommunicator is wanted */
};

/* Between a keeper and its helper, which trust each other. */
void cox_mpi_wish_encode(const struct cox_mpi_wish *wish, struct cox_buf *out);
void cox_mpi_wish_decode(const struct cox_buf *data, struct cox_mpi_wish *wish);
void cox_mpi_wish_free(struct cox_mpi_wish *wish);

#endif

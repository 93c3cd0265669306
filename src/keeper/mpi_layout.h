/* mpi_layout.h - which program each rank of a group runs, and on which host. No I/O. */
#ifndef COX_MPI_LAYOUT_H
#define COX_MPI_LAYOUT_H

#include "link/wire.h"

/* Consecutive ranks. */
struct cox_mpi_block {
    uint32_t first, count;
};

/* A zeroed struct is an empty layout. */
struct cox_mpi_layout {
    struct cox_mpi_block *programs;
    size_t program_count;
    struct cox_mpi_block *parts; /* some may be empty */
    struct cox_strv hosts;       /* of the parts, and so also their number */
    size_t own;
    uint32_t ranks;
};

void cox_mpi_layout_add_program(struct cox_mpi_layout *layout, uint32_t ranks);
void cox_mpi_layout_add_part(struct cox_mpi_layout *layout, const char *host, uint32_t ranks);
void cox_mpi_layout_free(struct cox_mpi_layout *layout);

/* Both are for a `rank` below layout->ranks, and give an index. */
size_t cox_mpi_layout_program_of(const struct cox_mpi_layout *layout, uint32_t rank);
size_t cox_mpi_layout_part_of(const struct cox_mpi_layout *layout, uint32_t rank);

bool cox_mpi_layout_holds(const struct cox_mpi_layout *layout, size_t part, uint32_t rank);
struct cox_mpi_block cox_mpi_layout_local(const struct cox_mpi_layout *layout);
/* Whether any rank is on another host. */
bool cox_mpi_layout_spans(const struct cox_mpi_layout *layout);

/* Between a keeper and its helper, which trust each other. `layout` starts empty. */
void cox_mpi_layout_encode(const struct cox_mpi_layout *layout, struct cox_buf *out);
void cox_mpi_layout_decode(const struct cox_buf *data, struct cox_mpi_layout *layout);

#endif

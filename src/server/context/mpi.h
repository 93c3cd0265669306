/* mpi.h - the ops by which the keepers of one context join MPI_Comm_spawn's parents and children.
 */
#ifndef COX_SERVER_CONTEXT_MPI_H
#define COX_SERVER_CONTEXT_MPI_H

#include "server/context/ask.h"

extern const struct cox_ask_op cox_mpi_ask_ops[];

#endif

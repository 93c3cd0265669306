/* launch_env.h - the variables through which an MPI launcher speaks to its ranks. */
#ifndef COX_LAUNCH_ENV_H
#define COX_LAUNCH_ENV_H

#include <stdbool.h>

/* The name of every directory that a keeper makes for the ranks' shared memory begins so. */
#define COX_MPI_MEMORY_PREFIX "cox-mpi-"
/* A list of network interfaces that a keeper has chosen ends so. The libraries skip empty items. */
#define COX_MPI_OWN_LIST_MARK ",,"
/* What a keeper preloads into ranks that may be MPICH's. */
#define COX_MPICH_PRELOAD "libcox_mpich_finalize.so"
/* Into MPICH programs that spawn. */
#define COX_MPICH_SPAWN_PRELOAD "libcox_mpich_spawn.so"
/* And into every process of a job that is traced. */
#define COX_TRACER_PRELOAD "libcox_tracer.so"
/* In the spec of a task that MPI_Comm_spawn has made: what its keepers must know of the parent. */
#define COX_MPI_BIRTH_VARIABLE "COX_MPI_BIRTH"
/* What it lends to a program that is linked with libcox. */
#define COX_LIBRARY_NAME "libcox.so.1"

/* Whether `entry`, a NAME=VALUE, was set by a launcher, ours or another, and would mislead what a
 * rank launches in its turn. The user's own settings, such as OMPI_MCA_btl, are not. */
bool cox_env_is_from_mpi_launch(const char *entry);

#endif

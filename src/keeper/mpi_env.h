/* mpi_env.h - the variables by which MPICH and Open MPI learn their place and their settings. */
#ifndef COX_MPI_ENV_H
#define COX_MPI_ENV_H

#include "keeper/mpi.h"
#include "keeper/mpi_layout.h"
#include "keeper/mpi_network.h"

/* What every rank of this host gets. `key` is the group's. */
void cox_mpi_env_of_group(const struct cox_mpi_layout *layout, const struct cox_mpi_plan *plan,
                          const char *key, struct cox_strv *env);
void cox_mpi_env_of_rank(const struct cox_mpi_layout *layout, uint32_t rank, struct cox_strv *env);

/* The names of Open MPI's settings of a directory for shared memory that the user has not made. */
void cox_mpi_env_open_dir_settings(const struct cox_mpi_plan *plan, struct cox_strv *names);

/* Looks in the environment and in the files where the libraries keep their settings. */
struct cox_mpi_network_choices cox_mpi_env_network_choices(const struct cox_mpi_plan *plan);

/* What program number `index` of the plan has in LD_PRELOAD, or "". Borrowed. */
const char *cox_mpi_env_preloads(const struct cox_mpi_plan *plan, size_t index);

#endif

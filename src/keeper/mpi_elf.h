/* mpi_elf.h - what an executable's headers tell of its MPI, without running it. */
#ifndef COX_MPI_ELF_H
#define COX_MPI_ELF_H

#include "base/strv.h"

#include <stdbool.h>

enum cox_mpi_need {
    COX_MPI_MAY_NEED_PMIX, /* a script, Python, a static executable, or no MPI at all */
    COX_MPI_NEEDS_PMI1,    /* an MPICH that has no use for PMIx */
    COX_MPI_NEEDS_PMIX     /* Open MPI */
};

/* `path` may be NULL. If `*libpmix` is NULL and the program, run with `env`, would find a libpmix
 * other than the system's, it becomes that one's path, which the caller frees. */
enum cox_mpi_need cox_mpi_examine(const char *path, const struct cox_strv *env, char **libpmix);

/* Which MPI's MPI_Comm_spawn the executable calls: NEEDS_PMI1 for MPICH's, NEEDS_PMIX for Open
 * MPI's, and otherwise none that we can see. */
enum cox_mpi_need cox_mpi_spawner(const char *path);

/* Whether a program that is run with `env` could find MPICH without a runpath of its own. */
bool cox_mpi_mpich_is_installed(const struct cox_strv *env);

/* Whether the executable itself is linked with the shared library of that name. */
bool cox_elf_needs(const char *path, const char *library);
/* Whether it takes that symbol from a library, even weakly, or offers it to one. */
bool cox_elf_names(const char *path, const char *symbol);

/* What keeps a library from being preloaded into the program, as "is ...", or NULL. */
const char *cox_mpi_preload_obstacle(const char *path);

#endif

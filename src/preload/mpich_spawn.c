/* Preloaded into MPICH programs that call MPI_Comm_spawn.
 *
 * Debian's MPICH fails there with "Error in spawn call", before its launcher hears of it. So the
 * explanation has to come from inside. The call then goes on as it would have.
 *
 * Like mpich_finalize.c this is linked to nothing. MPI's arguments all fit in a word. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#pragma weak dlsym

enum { MPICH_ERR_SPAWN = 42 };

#define WORDS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g

static void explain(void)
{
    static const char text[] =
        "cox: this program is built with MPICH, whose MPI_Comm_spawn cannot go through the queue; "
        "Debian's MPICH cannot spawn under its own launcher either\n"
        "hint: build it with Open MPI (mpicc.openmpi), or start the children with cox_spawn() or "
        "'cox spawn'\n";
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&said) && write(STDERR_FILENO, text, sizeof(text) - 1) < 0)
        atomic_flag_clear(&said);
}

static int pass_on(const char *name, WORDS, intptr_t h, intptr_t i)
{
    int (*next)(WORDS, intptr_t, intptr_t) = NULL;
    void *address = dlsym ? dlsym(RTLD_NEXT, name) : NULL;
    memcpy(&next, &address, sizeof(address));
    explain();
    return next ? next(a, b, c, d, e, f, g, h, i) : MPICH_ERR_SPAWN;
}

/* MPICH's Fortran bindings call the profiling names. */
#define EXPLAIN(prefix)                                                                            \
    int prefix##_Comm_spawn(WORDS, intptr_t h);                                                    \
    int prefix##_Comm_spawn(WORDS, intptr_t h)                                                     \
    {                                                                                              \
        return pass_on(__func__, a, b, c, d, e, f, g, h, 0);                                       \
    }                                                                                              \
    int prefix##_Comm_spawn_multiple(WORDS, intptr_t h, intptr_t i);                               \
    int prefix##_Comm_spawn_multiple(WORDS, intptr_t h, intptr_t i)                                \
    {                                                                                              \
        return pass_on(__func__, a, b, c, d, e, f, g, h, i);                                       \
    }

EXPLAIN(MPI)
EXPLAIN(PMPI)

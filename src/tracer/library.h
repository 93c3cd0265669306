/* library.h - the MPI library that the program has loaded, and the ABI that it speaks.
 *
 * No MPI function takes a real number or a struct by value, and on the 64-bit machines of Linux
 * every other argument fills one register or one slot of the stack. So a call can be passed on as
 * so many words, and one build serves every ABI. The upper half of an int's word is garbage. */
#ifndef COX_TRACER_LIBRARY_H
#define COX_TRACER_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

union cox_word {
    uintptr_t bits;
    void *pointer;
};

enum { COX_MPI_UNDEFINED = -32766, COX_MPI_ANY_TAG = -1, COX_MOST_STATUS_INTS = 6 };

struct cox_abi {
    bool known; /* otherwise calls are states and no more, and nothing below is set */
    bool int_handles;
    uintptr_t world, null_comm, null_type;
    int any_source;
    int truncated, pending; /* error classes */
    uintptr_t ignored_status;
    size_t status_ints;
    struct {
        uint8_t source, tag, error, cancelled;
    } status; /* indexes of ints */

    /* Handles are given as words, and received in zeroed ones. */
    int (*comm_rank)(uintptr_t comm, int *rank);
    int (*comm_is_inter)(uintptr_t comm, int *flag);
    int (*comm_group)(uintptr_t comm, uintptr_t *group);
    int (*comm_remote_group)(uintptr_t comm, uintptr_t *group);
    int (*group_size)(uintptr_t group, int *size);
    int (*group_translate)(uintptr_t from, int count, const int *ranks, uintptr_t to, int *result);
    int (*group_free)(uintptr_t *group);
    int (*type_size)(uintptr_t type, int64_t *size_bytes);
    int (*error_class)(int code, int *class);
};

extern struct cox_abi cox_abi;

/* What the code at `caller`, which may be NULL, would have called without us; or NULL. */
void *cox_library_find(const char *name, const void *caller);
/* Fill cox_abi, and say what the launcher made of this process. False if the library is only a
 * stand-in for MPI, as serial builds of solvers have. */
bool cox_library_examine(const void *caller, uint32_t *rank, uint32_t *ranks);

static inline uintptr_t cox_handle_of(union cox_word word)
{
    return cox_abi.int_handles ? (uint32_t)word.bits : word.bits;
}

static inline uintptr_t cox_handle_at(const void *handles, int index)
{
    return cox_abi.int_handles ? ((const uint32_t *)handles)[index]
                               : ((const uintptr_t *)handles)[index];
}

#endif

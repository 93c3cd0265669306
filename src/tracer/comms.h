/* comms.h - the program's communicators: who is in each, and an id on which its members agree. */
#ifndef COX_TRACER_COMMS_H
#define COX_TRACER_COMMS_H

#include "tracer/table.h"

#include <stdatomic.h>
#include <stdbool.h>

struct cox_posting;

struct cox_comm {
    struct cox_table_entry entry;
    atomic_uint users; /* its handle, and each request and posting */
    uint64_t id;
    uint64_t offspring; /* how many calls have made others of it */
    /* Receives whose RECEIVE is not written yet, under the lock of requests.h. */
    struct cox_posting *latest;
    size_t held;
    int size;    /* of the group that its ranks name: the remote one, if it has two */
    bool is_all; /* its ranks are the world's, and `ranks` is empty */
    int ranks[];
};

/* NULL if messages in it cannot be followed. The caller releases it. */
struct cox_comm *cox_comm_get(uintptr_t handle);
struct cox_comm *cox_comm_hold(struct cox_comm *comm);
void cox_comm_release(struct cox_comm *comm); /* accepts NULL */

/* Its rank in the world. Negative for MPI_PROC_NULL, a wildcard, or one of another world. */
static inline int cox_comm_peer(const struct cox_comm *comm, int rank)
{
    if (rank < 0 || rank >= comm->size)
        return -1;
    return comm->is_all ? rank : comm->ranks[rank];
}

static inline uint64_t cox_comm_channel(const struct cox_comm *comm, int tag)
{
    return (comm->id & ~(uint64_t)UINT32_MAX) | (uint32_t)tag;
}

#endif

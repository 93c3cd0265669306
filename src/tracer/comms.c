/* No message of ours may disturb the program, so members agree on an id without one. All of a
 * communicator's members make its offspring in the same order: an id is a hash of the parent's and
 * that count. Where only some take part, it is one of the members and of how many they have made.
 */
#include "tracer/comms.h"

#include "tracer/call.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CIRCLES = 65536 };

/* A set of members that has made communicators with no common parent. */
struct circle {
    struct cox_table_entry entry;
    uint64_t made;
};

static atomic_bool lock;
static struct cox_handle_table comms, circles;
static atomic_bool has_world; /* with the rank that the keeper was told */

struct cox_comm *cox_comm_hold(struct cox_comm *comm)
{
    comm->users++;
    return comm;
}

void cox_comm_release(struct cox_comm *comm)
{
    if (comm && --comm->users == 0)
        free(comm);
}

static struct cox_comm *create(int size, bool is_all)
{
    struct cox_comm *comm = calloc(1, sizeof(*comm) + (is_all ? 0 : (size_t)size * sizeof(int)));
    if (comm) {
        comm->users = 1;
        comm->size = size;
        comm->is_all = is_all;
    }
    return comm;
}

/* With a hash of the members for its id. Frees the group. */
static struct cox_comm *describe_group(uintptr_t group)
{
    int size = 0;
    uintptr_t world = 0;
    cox_abi.group_size(group, &size);
    cox_abi.comm_group(cox_abi.world, &world);
    struct cox_comm *comm = create(size, false);
    int *own = calloc((size_t)size + 1, sizeof(*own));
    for (int rank = 0; own && rank < size; rank++)
        own[rank] = rank;
    if (comm && own && cox_abi.group_translate(group, size, own, world, comm->ranks) == 0) {
        for (int rank = 0; rank < size; rank++)
            comm->id = cox_trace_mix(comm->id, (uint64_t)comm->ranks[rank]);
    } else {
        free(comm);
        comm = NULL;
    }
    free(own);
    cox_abi.group_free(&world);
    cox_abi.group_free(&group);
    return comm;
}

static struct cox_comm *describe(uintptr_t handle)
{
    int is_inter = 0;
    uintptr_t group = 0;
    if (!has_world || handle == cox_abi.null_comm || !handle ||
        cox_abi.comm_is_inter(handle, &is_inter) != 0 || cox_abi.comm_group(handle, &group) != 0)
        return NULL;
    struct cox_comm *local = describe_group(group);
    if (!is_inter || !local)
        return local;
    group = 0;
    struct cox_comm *remote =
        cox_abi.comm_remote_group(handle, &group) == 0 ? describe_group(group) : NULL;
    if (remote)
        remote->id += local->id; /* the same from either side */
    free(local);
    return remote;
}

static void forget(uintptr_t handle)
{
    cox_spin_lock(&lock);
    struct cox_comm *comm = cox_handles_find(&comms, handle);
    if (comm)
        cox_handles_remove(&comms, &comm->entry);
    cox_spin_unlock(&lock);
    cox_comm_release(comm);
}

/* Takes `comm`, which may be NULL. */
static void remember(struct cox_comm *comm, uintptr_t handle)
{
    forget(handle);
    if (!comm)
        return;
    comm->entry.key = handle;
    cox_spin_lock(&lock);
    cox_handles_add(&comms, &comm->entry);
    cox_spin_unlock(&lock);
}

struct cox_comm *cox_comm_get(uintptr_t handle)
{
    cox_spin_lock(&lock);
    struct cox_comm *comm = cox_handles_find(&comms, handle);
    if (comm)
        cox_comm_hold(comm);
    cox_spin_unlock(&lock);
    if (!comm && (comm = describe(handle))) /* MPI_COMM_SELF, or one made in a callback */
        remember(cox_comm_hold(comm), handle);
    return comm;
}

int cox_handle_init(struct cox_call *call)
{
    int result = cox_call_forward(call);
    const struct cox_trace_ring *ring = cox_ring;
    int rank = -1;
    if (result != 0 || !ring || cox_abi.comm_rank(cox_abi.world, &rank) != 0 ||
        (uint32_t)rank != ring->rank)
        return result;
    remember(create((int)ring->ranks, true), cox_abi.world);
    has_world = true;
    return result;
}

static uintptr_t new_handle(const struct cox_call *call)
{
    return cox_handle_at(call->args[call->index].pointer, 0);
}

/* A copy is not asked about itself, since that of MPI_Comm_idup is not ready yet. */
static int make_offspring(struct cox_call *call, bool is_copy)
{
    int result = cox_call_forward(call);
    if (result != 0)
        return result;
    struct cox_comm *parent = cox_comm_get(cox_handle_of(call->args[0]));
    struct cox_comm *comm = NULL;
    if (parent) {
        parent->offspring++;
        comm = is_copy ? create(parent->size, parent->is_all) : describe(new_handle(call));
    }
    if (comm && is_copy && !comm->is_all)
        memcpy(comm->ranks, parent->ranks, (size_t)comm->size * sizeof(int));
    if (comm)
        comm->id = cox_trace_mix(cox_trace_mix(parent->id, parent->offspring), comm->id);
    remember(comm, new_handle(call));
    cox_comm_release(parent);
    return result;
}

int cox_handle_copy_comm(struct cox_call *call)
{
    return make_offspring(call, true);
}

int cox_handle_derive_comm(struct cox_call *call)
{
    return make_offspring(call, false);
}

static uint64_t count_in_circle(uint64_t members)
{
    cox_spin_lock(&lock);
    struct circle *circle = cox_handles_find(&circles, members);
    if (!circle && circles.count < MOST_CIRCLES && (circle = calloc(1, sizeof(*circle)))) {
        circle->entry.key = members;
        cox_handles_add(&circles, &circle->entry);
    }
    uint64_t made = circle ? ++circle->made : 0;
    cox_spin_unlock(&lock);
    return made;
}

int cox_handle_make_comm(struct cox_call *call)
{
    int result = cox_call_forward(call);
    if (result != 0)
        return result;
    struct cox_comm *comm = describe(new_handle(call));
    if (comm)
        comm->id = cox_trace_mix(count_in_circle(comm->id), comm->id);
    remember(comm, new_handle(call));
    return result;
}

int cox_handle_free_comm(struct cox_call *call)
{
    const void *handle = call->args[0].pointer;
    if (handle && cox_handle_at(handle, 0) != cox_abi.world)
        forget(cox_handle_at(handle, 0));
    return cox_call_forward(call);
}

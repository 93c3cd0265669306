#include "tracer/requests.h"

#include "tracer/journal.h"
#include "tracer/meter.h"

#include <stdlib.h>

enum { MOST_HELD = 4096 }; /* in one communicator; more go out of turn */

struct cox_posting {
    struct cox_posting *earlier, *later;
    struct cox_comm *comm;
    int source, tag; /* as posted, and once it is done as they were */
    bool done;
    uint16_t thread;
    int64_t time_ns;
};

static atomic_bool lock;
static struct cox_handle_table requests, messages;

struct cox_posting *cox_posting_begin(struct cox_envelope envelope)
{
    struct cox_comm *comm = envelope.comm;
    bool possible = comm && (envelope.rank >= 0 || envelope.rank == cox_abi.any_source);
    if (possible)
        cox_meter_receive(envelope.rank, 1);
    struct cox_posting *posting = possible && !cox_only_counting ? malloc(sizeof(*posting)) : NULL;
    if (!posting)
        return NULL;
    cox_spin_lock(&lock);
    *posting = (struct cox_posting){.earlier = comm->latest,
                                    .comm = cox_comm_hold(comm),
                                    .source = envelope.rank,
                                    .tag = envelope.tag};
    if (comm->latest)
        comm->latest->later = posting;
    comm->latest = posting;
    cox_spin_unlock(&lock);
    return posting;
}

static bool must_wait(const struct cox_posting *posting)
{
    for (const struct cox_posting *other = posting->earlier; other; other = other->earlier) {
        if ((other->source == posting->source || other->source == cox_abi.any_source) &&
            (other->tag == posting->tag || other->tag == COX_MPI_ANY_TAG))
            return true;
    }
    return false;
}

static void retire(struct cox_posting *posting)
{
    struct cox_comm *comm = posting->comm;
    int peer = posting->done ? cox_comm_peer(comm, posting->source) : -1;
    if (peer >= 0)
        cox_journal_add((struct cox_trace_record){posting->time_ns, COX_TRACE_RECEIVE,
                                                  posting->thread, (uint32_t)peer,
                                                  cox_comm_channel(comm, posting->tag), 0});
    comm->held -= posting->done;
    if (posting->earlier)
        posting->earlier->later = posting->later;
    *(posting->later ? &posting->later->earlier : &comm->latest) = posting->earlier;
    cox_comm_release(comm);
    free(posting);
}

static void release_from(struct cox_posting *posting)
{
    for (struct cox_posting *later = NULL; posting && posting->comm->held; posting = later) {
        later = posting->later;
        if (posting->done && !must_wait(posting))
            retire(posting);
    }
}

void cox_posting_abandon(struct cox_posting *posting)
{
    if (!posting)
        return;
    cox_spin_lock(&lock);
    struct cox_posting *later = posting->later;
    retire(posting);
    release_from(later);
    cox_spin_unlock(&lock);
}

void cox_posting_finish(struct cox_posting *posting, const int *status, int64_t time_ns)
{
    if (!posting)
        return;
    bool was_wild = posting->source == cox_abi.any_source || posting->tag == COX_MPI_ANY_TAG;
    if (status ? status[cox_abi.status.cancelled] & 1 : was_wild) {
        cox_posting_abandon(posting);
        return;
    }
    cox_spin_lock(&lock);
    if (was_wild) {
        posting->source = status[cox_abi.status.source];
        posting->tag = status[cox_abi.status.tag];
    }
    posting->done = true;
    posting->thread = cox_self.place - 1;
    posting->time_ns = time_ns;
    struct cox_posting *later = posting->later;
    bool goes = ++posting->comm->held > MOST_HELD || !must_wait(posting);
    if (goes)
        retire(posting);
    if (goes || was_wild)
        release_from(later);
    cox_spin_unlock(&lock);
}

void cox_request_add(struct cox_request request, uintptr_t handle)
{
    struct cox_request *copy = request.posting || request.plan.comm ? malloc(sizeof(*copy)) : NULL;
    if (!copy) {
        cox_posting_abandon(request.posting);
        cox_comm_release(request.plan.comm);
        return;
    }
    *copy = request;
    copy->entry.key = handle;
    cox_spin_lock(&lock);
    cox_handles_add(copy->is_message ? &messages : &requests, &copy->entry);
    cox_spin_unlock(&lock);
}

struct cox_request *cox_request_find(uintptr_t handle, bool is_message)
{
    cox_spin_lock(&lock);
    struct cox_request *request = cox_handles_find(is_message ? &messages : &requests, handle);
    cox_spin_unlock(&lock);
    return request;
}

bool cox_requests_find_receiving(const void *handles, int count, struct cox_request **found)
{
    bool any = false;
    cox_spin_lock(&lock);
    for (int i = 0; i < count; i++) {
        struct cox_request *request = cox_handles_find(&requests, cox_handle_at(handles, i));
        found[i] = request && request->posting ? request : NULL;
        any |= found[i] != NULL;
    }
    cox_spin_unlock(&lock);
    return any;
}

struct cox_posting *cox_request_remove(struct cox_request *request)
{
    if (!request)
        return NULL;
    cox_spin_lock(&lock);
    cox_handles_remove(request->is_message ? &messages : &requests, &request->entry);
    cox_spin_unlock(&lock);
    struct cox_posting *posting = request->posting;
    cox_comm_release(request->plan.comm);
    free(request);
    return posting;
}

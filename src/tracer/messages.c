/* The calls that send, receive, or make a request to do so. A send is recorded before it is made,
 * so that it is pending while the sender is blocked in it. */
#include "tracer/call.h"
#include "tracer/meter.h"
#include "tracer/requests.h"

/* Where MPI_Send and its kin have their arguments. The last is a status or a request. */
enum { COUNT = 1, TYPE, RANK, TAG, COMM, LAST };

static struct cox_envelope envelope_at(const struct cox_call *call, unsigned rank, unsigned comm)
{
    return (struct cox_envelope){cox_comm_get(cox_handle_of(call->args[comm])),
                                 cox_call_int(call, rank), cox_call_int(call, rank + 1), 0};
}

static struct cox_envelope outgoing(const struct cox_call *call, unsigned comm)
{
    struct cox_envelope envelope = envelope_at(call, RANK, comm);
    int64_t count = call->wide ? (int64_t)call->args[COUNT].bits : cox_call_int(call, COUNT);
    uintptr_t type = cox_handle_of(call->args[TYPE]);
    int64_t size_bytes = 0;
    if (!cox_only_counting && envelope.comm && envelope.rank >= 0 && count > 0 && type &&
        type != cox_abi.null_type && cox_abi.type_size(type, &size_bytes) == 0)
        envelope.size_bytes = (uint64_t)count * (uint64_t)size_bytes;
    return envelope;
}

static void record_send(struct cox_envelope envelope, enum cox_trace_kind kind)
{
    int peer = envelope.comm ? cox_comm_peer(envelope.comm, envelope.rank) : -1;
    cox_meter_send(peer, kind == COX_TRACE_SEND ? 1 : -1);
    if (peer >= 0 && !cox_only_counting)
        cox_journal_add((struct cox_trace_record){
            cox_self.entered_ns, (uint16_t)kind, (uint16_t)(cox_self.place - 1), (uint32_t)peer,
            cox_comm_channel(envelope.comm, envelope.tag), envelope.size_bytes});
}

/* A message that was too long for its buffer has still been received. */
static bool took_place(int result)
{
    int class = 0;
    return result == 0 || (cox_abi.error_class(result, &class) == 0 && class == cox_abi.truncated);
}

static struct cox_posting *post_at(const struct cox_call *call, unsigned rank, unsigned comm)
{
    struct cox_envelope envelope = envelope_at(call, rank, comm);
    struct cox_posting *posting = cox_posting_begin(envelope);
    cox_comm_release(envelope.comm);
    return posting;
}

static int *need_status(struct cox_call *call, unsigned index, int *spare)
{
    if (call->args[index].bits == cox_abi.ignored_status)
        call->args[index].pointer = spare;
    return call->args[index].pointer;
}

static int forward_blocking(struct cox_call *call, struct cox_posting *posting,
                            unsigned status_index)
{
    _Alignas(8) int spare[COX_MOST_STATUS_INTS] = {0};
    const int *status = need_status(call, status_index, spare);
    int result = cox_call_forward(call);
    if (took_place(result))
        cox_posting_finish(posting, status, call->returned_ns);
    else
        cox_posting_abandon(posting);
    return result;
}

static int forward_posting(struct cox_call *call, struct cox_posting *posting,
                           unsigned request_index)
{
    int result = cox_call_forward(call);
    if (result == 0)
        cox_request_add((struct cox_request){.posting = posting},
                        cox_handle_at(call->args[request_index].pointer, 0));
    else
        cox_posting_abandon(posting);
    return result;
}

static struct cox_envelope begin_send(const struct cox_call *call, unsigned comm)
{
    struct cox_envelope envelope = outgoing(call, comm);
    record_send(envelope, COX_TRACE_SEND);
    return envelope;
}

static int end_send(struct cox_envelope envelope, int result)
{
    if (!took_place(result))
        record_send(envelope, COX_TRACE_UNSEND);
    cox_comm_release(envelope.comm);
    return result;
}

int cox_handle_send(struct cox_call *call)
{
    struct cox_envelope envelope = begin_send(call, COMM);
    return end_send(envelope, cox_call_forward(call));
}

int cox_handle_receive(struct cox_call *call)
{
    return forward_blocking(call, post_at(call, RANK, COMM), LAST);
}

int cox_handle_post(struct cox_call *call)
{
    return forward_posting(call, post_at(call, RANK, COMM), LAST);
}

/* The source is followed by its tag, the communicator, and a status or a request. */
int cox_handle_exchange(struct cox_call *call)
{
    unsigned comm = call->index + 2;
    struct cox_envelope envelope = begin_send(call, comm);
    return end_send(envelope, forward_blocking(call, post_at(call, call->index, comm), comm + 1));
}

int cox_handle_post_exchange(struct cox_call *call)
{
    unsigned comm = call->index + 2;
    struct cox_envelope envelope = begin_send(call, comm);
    return end_send(envelope, forward_posting(call, post_at(call, call->index, comm), comm + 1));
}

static int plan(struct cox_call *call, bool sends)
{
    int result = cox_call_forward(call);
    if (result == 0)
        cox_request_add((struct cox_request){.plan = sends ? outgoing(call, COMM)
                                                           : envelope_at(call, RANK, COMM),
                                             .sends = sends},
                        cox_handle_at(call->args[LAST].pointer, 0));
    return result;
}

int cox_handle_plan_send(struct cox_call *call)
{
    return plan(call, true);
}

int cox_handle_plan_receive(struct cox_call *call)
{
    return plan(call, false);
}

/* MPI_Startall has a count first. */
int cox_handle_start(struct cox_call *call)
{
    int result = cox_call_forward(call);
    int count = call->index ? cox_call_int(call, 0) : 1;
    for (int i = 0; result == 0 && i < count; i++) {
        struct cox_request *request =
            cox_request_find(cox_handle_at(call->args[call->index].pointer, i), false);
        if (request && request->sends)
            record_send(request->plan, COX_TRACE_SEND);
        else if (request && !request->posting)
            request->posting = cox_posting_begin(request->plan);
    }
    return result;
}

static struct cox_posting *take_request(const void *handle, bool is_message)
{
    return handle ? cox_request_remove(cox_request_find(cox_handle_at(handle, 0), is_message))
                  : NULL;
}

/* Nobody will hear how a receive ends that is freed under way. Programs do it to give one up. */
int cox_handle_free_request(struct cox_call *call)
{
    cox_posting_abandon(take_request(call->args[0].pointer, false));
    return cox_call_forward(call);
}

/* The message takes its turn when it is matched, and arrives when it is received. MPI_Improbe has a
 * flag before it. */
int cox_handle_match(struct cox_call *call)
{
    unsigned message = call->index ? 4 : 3;
    _Alignas(8) int spare[COX_MOST_STATUS_INTS] = {0};
    const int *status = need_status(call, message + 1, spare);
    int result = cox_call_forward(call);
    if (result != 0 || (call->index && !*(const int *)call->args[call->index].pointer) ||
        status[cox_abi.status.source] < 0)
        return result;
    struct cox_envelope envelope = {cox_comm_get(cox_handle_of(call->args[2])),
                                    status[cox_abi.status.source], status[cox_abi.status.tag], 0};
    cox_request_add(
        (struct cox_request){.posting = cox_posting_begin(envelope), .is_message = true},
        cox_handle_at(call->args[message].pointer, 0));
    cox_comm_release(envelope.comm);
    return result;
}

int cox_handle_receive_matched(struct cox_call *call)
{
    return forward_blocking(call, take_request(call->args[3].pointer, true), 4);
}

int cox_handle_post_matched(struct cox_call *call)
{
    return forward_posting(call, take_request(call->args[3].pointer, true), 4);
}

/* Every form of MPI_Wait and MPI_Test. Requests are looked up before the call, which overwrites
 * their handles, and statuses are supplied where the program wants none. A test has its flag just
 * before the status, but for MPI_Testsome. */
#include "tracer/call.h"
#include "tracer/meter.h"
#include "tracer/requests.h"

#include <stdlib.h>

enum { FEW = 32 };

struct watch {
    struct cox_call *call;
    int count;
    struct cox_request **requests; /* NULL for each that is no receive */
    int *statuses;
    void *memory;
    struct cox_request *few_requests[FEW];
    _Alignas(8) int few_statuses[FEW * COX_MOST_STATUS_INTS];
};

/* False if there is nothing to watch, and then nothing to free either. */
static bool begin_watch(struct watch *watch, struct cox_call *call, int count, const void *handles,
                        unsigned status_index)
{
    if (count <= 0 || !handles || cox_only_counting)
        return false;
    watch->call = call;
    watch->count = count;
    watch->memory = NULL;
    watch->requests = watch->few_requests;
    watch->statuses = watch->few_statuses;
    if (count > FEW) {
        watch->memory =
            malloc((size_t)count * (sizeof(void *) + sizeof(int[COX_MOST_STATUS_INTS])));
        watch->requests = watch->memory;
        if (!watch->memory)
            return false;
        watch->statuses = (int *)(watch->requests + count);
    }
    if (call->args[status_index].bits != cox_abi.ignored_status)
        watch->statuses = call->args[status_index].pointer;
    if (!watch->statuses || !cox_requests_find_receiving(handles, count, watch->requests)) {
        free(watch->memory);
        return false;
    }
    call->args[status_index].pointer = watch->statuses;
    return true;
}

static const int *status_at(const struct watch *watch, int index)
{
    return watch->statuses + (size_t)index * cox_abi.status_ints;
}

static void finish(struct watch *watch, int index, const int *status)
{
    struct cox_request *request =
        index >= 0 && index < watch->count ? watch->requests[index] : NULL;
    if (!request)
        return;
    watch->requests[index] = NULL;
    struct cox_posting *posting = request->posting;
    request->posting = NULL;
    if (!request->plan.comm)
        cox_request_remove(request);
    cox_posting_finish(posting, status, watch->call->returned_ns);
}

static bool says_done(const struct cox_call *call)
{
    const int *flag = call->args[call->index].pointer;
    return !call->index || (flag && *flag);
}

int cox_handle_finish_one(struct cox_call *call)
{
    struct watch watch;
    if (!begin_watch(&watch, call, 1, call->args[0].pointer, call->index ? 2 : 1))
        return cox_call_forward(call);
    int result = cox_call_forward(call);
    if (says_done(call))
        finish(&watch, 0, watch.statuses);
    return result;
}

int cox_handle_finish_all(struct cox_call *call)
{
    struct watch watch;
    if (!begin_watch(&watch, call, cox_call_int(call, 0), call->args[1].pointer,
                     call->index ? 3 : 2))
        return cox_call_forward(call);
    int result = cox_call_forward(call);
    for (int i = 0; i < watch.count && (result != 0 || says_done(call)); i++) {
        if (result == 0 || status_at(&watch, i)[cox_abi.status.error] != cox_abi.pending)
            finish(&watch, i, status_at(&watch, i));
    }
    free(watch.memory);
    return result;
}

int cox_handle_finish_any(struct cox_call *call)
{
    struct watch watch;
    int *index = call->args[2].pointer;
    if (!index || !begin_watch(&watch, call, cox_call_int(call, 0), call->args[1].pointer,
                               call->index ? 4 : 3))
        return cox_call_forward(call);
    *index = COX_MPI_UNDEFINED;
    int result = cox_call_forward(call);
    finish(&watch, *index, watch.statuses);
    free(watch.memory);
    return result;
}

int cox_handle_finish_some(struct cox_call *call)
{
    struct watch watch;
    int *count = call->args[2].pointer;
    const int *indexes = call->args[3].pointer;
    if (!count || !begin_watch(&watch, call, cox_call_int(call, 0), call->args[1].pointer, 4))
        return cox_call_forward(call);
    *count = 0;
    int result = cox_call_forward(call);
    for (int i = 0; i < *count; i++)
        finish(&watch, indexes[i], status_at(&watch, i));
    free(watch.memory);
    return result;
}

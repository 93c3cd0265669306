/* The functions of MPI, as the program finds them.
 *
 * Each is there under its PMPI_ name too, since that is what most Fortran bindings call. Only a
 * thread's outermost call is recorded. So nothing counts twice that a binding, another tool or the
 * library itself passes on, and no binding needs code of its own. */
#include "tracer/call.h"
#include "tracer/meter.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MPI_ERR_OTHER_AT_LEAST = 16 }; /* an error in every ABI */

struct wrapper {
    void *_Atomic next;
    int (*_Atomic shortcut)(COX_WORDS); /* the same, where the call needs only to be counted */
    const char *name;
    cox_handler *handler;
    uint16_t function;
    uint8_t index;
    bool polls, wide;
};

static int cox_handle_plain(struct cox_call *call)
{
    return cox_call_forward(call);
}

/* Another tool would pass the call on, to be counted again. */
static bool has_shortcut(const struct wrapper *wrapper, const void *next, const void *caller)
{
    char name[64];
    snprintf(name, sizeof(name), "P%s", wrapper->name + (*wrapper->name == 'P'));
    return cox_only_counting && cox_abi.known && cox_library_find(name, caller) == next;
}

static void *resolve(struct wrapper *wrapper, const void *caller)
{
    static atomic_bool lock;
    static bool examined;
    int saved_errno = errno;
    void *next = cox_library_find(wrapper->name, caller);
    if (!next)
        dprintf(STDERR_FILENO, "cox: --trace: no library of this program has %s\n", wrapper->name);
    uint32_t rank = 0;
    uint32_t ranks = 0;
    cox_spin_lock(&lock);
    if (next && !examined && cox_library_examine(caller, &rank, &ranks)) {
        examined = true;
        cox_journal_open(rank, ranks);
    }
    cox_spin_unlock(&lock);
    if (next && has_shortcut(wrapper, next, caller)) {
        int (*function)(COX_WORDS) = NULL;
        memcpy((void *)&function, (const void *)&next, sizeof(next));
        wrapper->shortcut = function;
    }
    errno = saved_errno;
    wrapper->next = next;
    return next;
}

static int record(const struct wrapper *wrapper, struct cox_call *call)
{
    if (!cox_journal_enter_mpi(wrapper->function, wrapper->polls))
        return cox_call_forward(call);
    int result = cox_abi.known ? wrapper->handler(call) : cox_call_forward(call);
    const int *flag = wrapper->polls && result == 0 ? call->args[wrapper->index].pointer : NULL;
    if (cox_ring) /* not in the child of a fork that the call has made */
        cox_journal_leave(call->returned_ns, flag && !*flag);
    return result;
}

__attribute__((noinline)) static int intercept(struct wrapper *wrapper, union cox_word *args,
                                               const void *caller)
{
    void *next = wrapper->next;
    if (!next && !(next = resolve(wrapper, caller)))
        return MPI_ERR_OTHER_AT_LEAST;
    struct cox_call call = {.args = args, .index = wrapper->index, .wide = wrapper->wide};
    memcpy((void *)&call.next, (const void *)&next, sizeof(next));
    if (!cox_ring || cox_self.foreign || cox_self.locks_held)
        return cox_call_forward(&call);

    /* A call that is no deeper in the stack is not inside: an exception has left the other. */
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (frame < cox_self.frame) {
        /* Libraries free communicators from callbacks, and the handles are given out again. */
        bool frees = wrapper->handler == cox_handle_free_comm && cox_abi.known;
        return frees ? cox_handle_free_comm(&call) : cox_call_forward(&call);
    }
    if (cox_self.frame)
        cox_journal_leave(cox_trace_now_ns(), false);
    cox_self.frame = frame;
    int result = record(wrapper, &call);
    cox_self.frame = 0;
    return result;
}

/* MPI_Isend and MPI_Irecv do not wait, and are what programs call most. Returns whether all that is
 * left to do is to make the call. */
static inline bool count_quickly(const struct wrapper *wrapper, enum cox_trace_group group,
                                 cox_handler *handler, uintptr_t peer, uintptr_t comm)
{
    bool sends = handler == cox_handle_send;
    if (group != COX_CALLS_REQUEST || (!sends && handler != cox_handle_post) ||
        !wrapper->shortcut || cox_handle_of((union cox_word){comm}) != cox_abi.world ||
        cox_self.frame || !cox_ring)
        return false;
    if (sends)
        cox_meter_send((int)peer, 1);
    else
        cox_meter_receive((int)peer, 1);
    return true;
}

#define DEFINE(symbol, number, group, how, argument, is_wide)                                      \
    __attribute__((visibility("default"))) int symbol(COX_WORDS)                                   \
    {                                                                                              \
        static struct wrapper wrapper = {.name = #symbol,                                          \
                                         .handler = cox_handle_##how,                              \
                                         .function = (number),                                     \
                                         .index = (argument),                                      \
                                         .polls = COX_CALLS_##group == COX_CALLS_POLL,             \
                                         .wide = (is_wide)};                                       \
        if (count_quickly(&wrapper, COX_CALLS_##group, cox_handle_##how, d, f))                    \
            return wrapper.shortcut(a, b, c, d, e, f, g, h, i, j, k, l, m);                        \
        union cox_word args[COX_MOST_ARGUMENTS] = {{a}, {b}, {c}, {d}, {e}, {f}, {g},              \
                                                   {h}, {i}, {j}, {k}, {l}, {m}};                  \
        return intercept(&wrapper, args, __builtin_return_address(0));                             \
    }
#define DEFINE_PAIR(name, group, how, argument)                                                    \
    DEFINE(MPI_##name, COX_CALL_##name, group, how, argument, false)                               \
    DEFINE(PMPI_##name, COX_CALL_##name, group, how, argument, false)
#define DEFINE_PAIRS(name, group, how, argument)                                                   \
    DEFINE_PAIR(name, group, how, argument)                                                        \
    DEFINE(MPI_##name##_c, COX_CALL_##name, group, how, argument, true)                            \
    DEFINE(PMPI_##name##_c, COX_CALL_##name, group, how, argument, true)

COX_TRACE_MPI_FUNCTIONS(DEFINE_PAIR, DEFINE_PAIRS)

/* Otherwise a program built with AddressSanitizer refuses to start behind a preloaded library. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* call.h - a call of MPI on its way through us, and what is done about each kind. */
#ifndef COX_TRACER_CALL_H
#define COX_TRACER_CALL_H

#include "tracer/journal.h"
#include "tracer/library.h"

enum { COX_MOST_ARGUMENTS = 13 };

#define COX_WORDS                                                                                  \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m

struct cox_call {
    union cox_word *args; /* those beyond the function's own are garbage */
    int (*next)(COX_WORDS);
    unsigned index; /* from keeper/trace/functions.h */
    bool wide;
    int64_t returned_ns;
};

static inline int cox_call_int(const struct cox_call *call, unsigned index)
{
    return (int)call->args[index].bits;
}

/* Make the call, with its arguments as they are now. */
static inline int cox_call_forward(struct cox_call *call)
{
    const union cox_word *w = call->args;
    int result =
        call->next(w[0].bits, w[1].bits, w[2].bits, w[3].bits, w[4].bits, w[5].bits, w[6].bits,
                   w[7].bits, w[8].bits, w[9].bits, w[10].bits, w[11].bits, w[12].bits);
    call->returned_ns = cox_trace_now_ns();
    return result;
}

/* Each forwards the call once, and returns its result. */
typedef int cox_handler(struct cox_call *call);
/* comms.c */
cox_handler cox_handle_init, cox_handle_copy_comm, cox_handle_derive_comm, cox_handle_make_comm,
    cox_handle_free_comm;
/* messages.c */
cox_handler cox_handle_send, cox_handle_receive, cox_handle_post, cox_handle_exchange,
    cox_handle_post_exchange, cox_handle_plan_send, cox_handle_plan_receive, cox_handle_start,
    cox_handle_free_request, cox_handle_match, cox_handle_receive_matched, cox_handle_post_matched;
/* completion.c */
cox_handler cox_handle_finish_one, cox_handle_finish_all, cox_handle_finish_any,
    cox_handle_finish_some;

#endif

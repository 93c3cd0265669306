/* keeper_link.h - handing a ring to the keeper, whose socket then tells it when we have ended. */
#ifndef COX_TRACER_KEEPER_LINK_H
#define COX_TRACER_KEEPER_LINK_H

#include "keeper/trace/record.h"

#include <stdbool.h>

/* NULL outside a job, or on any failure. `forked` is called in a child, which is not traced. */
struct cox_trace_ring *cox_keeper_link_open(uint32_t rank, uint32_t ranks, void (*forked)(void));
/* Without a keeper: only have `forked` called in a child. */
bool cox_keeper_link_on_fork(void (*forked)(void));

#endif

/* yield.h - a run makes way for the owner of its host (--when-idle). */
#ifndef COX_YIELD_H
#define COX_YIELD_H

#include "base/map.h"
#include "link/conn.h"

struct cox_keeper_run;

/* Zeroed at first. */
struct cox_yield {
    struct cox_map stopped; /* by us, so that what the user has stopped stays so */
    bool suspended, holds_limit;
    int64_t limit_left_ms;
};

/* Obey a YIELD, which is safe to repeat. `run` may be NULL. */
void cox_yield_on_order(struct cox_keeper_run *run, const struct cox_frame *frame);

#endif

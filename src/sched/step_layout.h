/* step_layout.h - how many of a step's ranks go to each of its job's hosts. */
#ifndef COX_STEP_LAYOUT_H
#define COX_STEP_LAYOUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In each count, 0 stands for one that was not given. */
struct cox_step_wish {
    uint32_t ranks, cpus_per_rank;
    uint32_t least_hosts, most_hosts;
    uint32_t ranks_per_host; /* at most */
    bool spread;             /* over as many hosts as it may, and not as few */
    bool oversubscribe;
};

/* A host that the step may use. */
struct cox_step_host {
    uint32_t part; /* for the caller */
    uint32_t slots, job_ranks;
    uint32_t limit; /* on its ranks, or 0 */
    uint32_t free_slots;
    uint32_t ranks; /* the answer */
};

/* Fill in what the wish leaves open, and check it against the idle job. Afterwards `oversubscribe`
 * says whether it needs more than the slots. `count` is at least 1. */
int cox_step_wish_settle(struct cox_step_wish *wish, uint32_t job_cpus_per_rank,
                         struct cox_step_host *hosts, size_t count, struct cox_error *err);

/* Set each host's `ranks` for a settled wish. False if the free slots are too few. */
bool cox_step_lay_out(const struct cox_step_wish *wish, struct cox_step_host *hosts, size_t count);

#endif

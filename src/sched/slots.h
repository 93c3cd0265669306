/* slots.h - which of one host's CPUs and GPUs each task holds. No I/O.
 *
 * The server counts slots, and the agent names them. Since the agent starts nothing that it cannot
 * claim, no crash or race between the two can give a slot to two tasks, but for one that is lent.
 */
#ifndef COX_SLOTS_H
#define COX_SLOTS_H

#include "sched/place.h"

enum { COX_MAX_HOST_CPUS = 4096, COX_MAX_HOST_GPUS = 64 };

/* Plain data, since the agent keeps it on disk. Bit N stands for slot N. */
struct cox_claim {
    uint64_t cpus[COX_MAX_HOST_CPUS / 64];
    uint64_t gpus;
    int64_t mem_bytes;
};

struct cox_slots {
    struct cox_resources total;
    /* The first `cores` slots are on distinct cores. Tasks of one CPU start looking at
     * `first_single` among those, so that users who share a machine do not all bind to its first
     * core. */
    int64_t cores, first_single;
    struct cox_claim held;
    uint32_t cpu_holders[COX_MAX_HOST_CPUS], gpu_holders[COX_MAX_HOST_GPUS]; /* several if lent */
};

bool cox_claim_has_cpu(const struct cox_claim *claim, int64_t slot);
void cox_claim_add_cpu(struct cox_claim *claim, int64_t slot);
int64_t cox_claim_next_cpu(const struct cox_claim *claim, int64_t from); /* or -1 */
struct cox_resources cox_claim_size(const struct cox_claim *claim);
/* These three leave the memory as it is. */
void cox_claim_join(struct cox_claim *claim, const struct cox_claim *other);
void cox_claim_meet(struct cox_claim *claim, const struct cox_claim *other);
void cox_claim_drop(struct cox_claim *claim, const struct cox_claim *other);
/* Take out of `from` as much as it has of `needs`. */
struct cox_claim cox_claim_take(struct cox_claim *from, struct cox_resources needs);

/* Choose free slots for `needs`, without holding them yet. False if there are too few. */
bool cox_slots_choose(const struct cox_slots *slots, struct cox_resources needs,
                      struct cox_claim *claim);
/* The same, but it begins with what is `lent`, which others may hold. */
bool cox_slots_choose_with(const struct cox_slots *slots, struct cox_resources needs,
                           const struct cox_claim *lent, struct cox_claim *claim);
void cox_slots_hold(struct cox_slots *slots, const struct cox_claim *claim);
void cox_slots_release(struct cox_slots *slots, const struct cox_claim *claim);

#endif

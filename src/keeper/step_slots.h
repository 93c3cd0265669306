/* step_slots.h - the slots of a task on all its hosts, and which of them each step holds.
 *
 * Only the lead's books count. A step that is asked of a member comes from a rank, and shares. */
#ifndef COX_STEP_SLOTS_H
#define COX_STEP_SLOTS_H

#include "keeper/part.h"
#include "keeper/step_order.h"

struct cox_step_slots;

/* `part` is NULL for a task on one host, which was granted `granted_cpus`. */
struct cox_step_slots *cox_step_slots_create(const struct cox_group_plan *task,
                                             const struct cox_part *part, uint32_t granted_cpus);
void cox_step_slots_destroy(struct cox_step_slots *slots);
uint64_t cox_step_slots_total(const struct cox_step_slots *slots);
uint64_t cox_step_slots_held(const struct cox_step_slots *slots);

/* What one step needs, and then has. Zeroed at first. */
struct cox_step_claim {
    struct cox_step_wish wish;
    struct cox_step_host *hosts;
    size_t host_count;
    bool exclusive; /* otherwise it holds nothing, and uses all the slots of its hosts */
    char *remark;   /* for the user, or NULL */

    struct cox_share *shares;
    size_t share_count;
    uint32_t *held; /* for each rank in turn, the numbers that its slots have on their host */
};

/* Work out what the order asks for. Release the claim even after a failure. */
int cox_step_claim_plan(const struct cox_step_slots *slots, const struct cox_step_order *order,
                        struct cox_step_claim *claim, struct cox_error *err);
bool cox_step_claim_take(struct cox_step_slots *slots, struct cox_step_claim *claim); /* if free */
void cox_step_claim_release(struct cox_step_slots *slots, struct cox_step_claim *claim);

#endif

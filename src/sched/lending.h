/* lending.h - which slots the tasks of one context lend one another. No I/O and no clock.
 *
 * A *sitter* is a run of the context on one host. Sitters may share a slot. The oldest of them pays
 * for it, and the youngest has the say: the slot can be lent again while that one is blocked. An
 * allocation is a sitter that never computes, and keeps its slots for the tasks spawned on it. */
#ifndef COX_LENDING_H
#define COX_LENDING_H

#include "sched/rules.h"
#include "sched/slots.h"

struct cox_sitter {
    struct cox_resources needs;
    struct cox_claim slots; /* those that are known; it has the rest to itself. No memory */
    int64_t started_us;     /* or 0 */
    bool blocked;
    bool is_allocation;
    int64_t allocation;          /* the one that it is, or was spawned on; or 0 */
    struct cox_resources shared; /* of its needs, what older ones pay for; see cox_lending_share */
};

/* Those of one context on one host, oldest first. */
struct cox_bench {
    struct cox_sitter **sitters;
    size_t count;
};

struct cox_borrower {
    int64_t allocation; /* that it is spawned on, or 0 */
    bool is_allocation;
    bool stalled; /* no task of its context computes, so even allocations lend to any task */
};

void cox_lending_share(struct cox_bench bench); /* sets each `shared` */
struct cox_claim cox_lending_spare(struct cox_bench bench, struct cox_borrower borrower);
/* The CPU time that a sitter is granted if it ends now. Over all sitters, each moment of a slot
 * counts once: one that leaves borrowers behind pays only until the first of them started. */
int64_t cox_sitter_granted_us(struct cox_bench bench, const struct cox_sitter *sitter,
                              int64_t now_us);

/* Limits are lent apart from slots, since a child may need another host than its parent's. A
 * *member* is a task or an allocation of the context that has been given hosts. */
struct cox_member {
    struct cox_quota needs;
    bool blocked, is_allocation;
    bool on_credit; /* it was started by a loan */
    int64_t allocation;
    /* Out: what of its needs its user is not charged, since borrowers are; and may yet be so. */
    struct cox_quota relief, credit;
};

void cox_lending_relieve(struct cox_member *const *members, size_t count);
bool cox_member_lends_to(const struct cox_member *member, struct cox_borrower borrower);

#endif

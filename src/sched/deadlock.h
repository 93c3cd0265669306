/* deadlock.h - whether tasks that wait for hosts can ever have them. No I/O and no clock.
 *
 * A *party* is some blocked tasks, of one context. It *pins* what they hold, of hosts and of their
 * user's limits, until one of its *wishes* starts. Its wishes may borrow its own CPUs, but not its
 * memory or GPUs, and nothing of another party. All that no party pins is taken to come free. */
#ifndef COX_DEADLOCK_H
#define COX_DEADLOCK_H

#include "sched/spread.h"

struct cox_pin {
    const void *on; /* an offer's `host`, or a cap's `key` */
    struct cox_resources held;
};

struct cox_cap {
    const void *key;
    int64_t cpus, gpus; /* 0 for no limit */
};

struct cox_wish {
    const struct cox_spec *spec;
    struct cox_span span;
    struct cox_offer *const *offers; /* all that it may use; their `free` is overwritten */
    size_t offer_count;
    bool more_hosts; /* may come, so that only the caps can stop it */
    struct cox_cap caps[2];

    /* Out, for the wishes of a party that is stuck. */
    enum cox_shortage shortage;
    bool capped; /* it is a limit that is short, and not the hosts */
};

struct cox_party {
    struct cox_pin *pins;
    size_t pin_count;
    struct cox_wish *wishes;
    size_t wish_count;
    bool stuck; /* out */
};

/* A party is stuck if none of its wishes could start, even after all the parties that are not stuck
 * have ended. So is one with no wish. */
void cox_deadlock_find(struct cox_party *parties, size_t count);

#endif

/* scheduler.h - which waiting jobs get the hosts. No I/O, and the caller gives the time.
 *
 * A pass serves the bids in their queues' order. One that does not fit reserves what one more of
 * its tasks needs, of hosts and of its user's limits, and later bids may use only what is left;
 * under backfill also what they will have given back in time. A cohort that later jobs have gone
 * ahead of for its queue's `patience` is *due*, and is served before all others until it starts a
 * task. So no job is starved under any policy.
 *
 * The cost of a pass grows with the lines and with the width of the jobs at their front. It does
 * not grow with the jobs behind those, and grows with the hosts only as their logarithm. */
#ifndef COX_SCHEDULER_H
#define COX_SCHEDULER_H

#include "sched/backlog.h"

/* Something that a job has on a node. */
struct cox_hold {
    struct cox_bid *bid;
    struct cox_resources resources;
    int64_t tasks;     /* 0 for any part of a task but its first */
    int64_t latest_ms; /* when its time limit ends it, or COX_NEVER */
    int64_t likely_ms; /* when it is expected to end, or COX_NEVER */
};

struct cox_holds {
    struct cox_hold *items;
    size_t count, capacity;
};

void cox_holds_add(struct cox_holds *holds, struct cox_hold hold);

enum cox_welcome { COX_WELCOME, COX_LAST_RESORT, COX_UNWELCOME };

/* The two that give must charge the bid and recount the nodes. None may enter or remove a bid. */
struct cox_scheduler_ops {
    /* How many more of its tasks could start. The bid's turn begins with this. */
    int64_t (*wanted)(void *arg, struct cox_bid *bid);
    enum cox_welcome (*welcome)(void *arg, struct cox_bid *bid, struct cox_node *node,
                                bool spanning);
    /* Room that a bid wants and cannot fill at once is kept for it until the pass ends. */
    int64_t (*give_lanes)(void *arg, struct cox_bid *bid, struct cox_node *node, int64_t lanes);
    bool (*give_parts)(void *arg, struct cox_bid *bid, const struct cox_share *shares,
                       size_t count); /* see cox_share_node */
    void (*list_holds)(const struct cox_node *node, struct cox_holds *holds);
};

struct cox_node *cox_share_node(const struct cox_share *share);

struct cox_scheduler {
    const struct cox_scheduler_ops *ops;
    void *arg;
    struct cox_queues queues;
    int64_t now_ms, pass, visits;
    int64_t effort; /* rises with the work that it does */

    struct cox_node **kept; /* the nodes of which this pass keeps something */
    size_t kept_count, kept_capacity;
    int64_t lent_until_ms; /* the latest of theirs */
    bool foremost_changed; /* in some domain or account, since the caller cleared this */
};

void cox_scheduler_init(struct cox_scheduler *scheduler, const struct cox_scheduler_ops *ops,
                        void *arg);
void cox_scheduler_free(struct cox_scheduler *scheduler);

/* A bid that wants no more leaves. False if the pass stopped short, having given a great deal. */
bool cox_scheduler_pass(struct cox_scheduler *scheduler, int64_t now_ms);

/* Right after a whole pass: whether the bid may go on filling the lanes that it has on the node
 * with further tasks. Such a lane never comes free, so nobody who waits may be ahead of it. */
bool cox_scheduler_may_feed(struct cox_scheduler *scheduler, const struct cox_bid *bid,
                            const struct cox_node *node);

#endif

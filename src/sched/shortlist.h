/* shortlist.h - the few nodes of a domain that are put before place.h or spread.h for one bid. */
#ifndef COX_SHORTLIST_H
#define COX_SHORTLIST_H

#include "sched/scheduler.h"

struct cox_finalist {
    struct cox_offer offer; /* first, so that either pointer leads to the other; a copy */
    struct cox_membership *member;

    /* For a reservation: its likely share, when it will have room for that and how near it is, and
     * whether it was reserved at the last pass and is at this one. */
    struct cox_resources share;
    int64_t ready_ms;
    double nearness;
    bool incumbent, chosen;
};

struct cox_shortlist {
    struct cox_scheduler *scheduler;
    struct cox_bid *bid;
    struct cox_span span;
    size_t required;      /* the domain's first so many members are in every task */
    struct cox_need need; /* of any node that is to have a part of one of its tasks */
    int64_t visit;
    struct cox_finalist *items;
    struct cox_offer **offers; /* see cox_shortlist_sort */
    size_t count, capacity;
};

/* For a bid that waits. This also brings its cohort's memo up to date with the domain. */
void cox_shortlist_begin(struct cox_shortlist *list, struct cox_scheduler *scheduler,
                         struct cox_bid *bid);
void cox_shortlist_end(struct cox_shortlist *list);

/* NULL if the node is on the list already, is closed, or ends too soon. */
struct cox_finalist *cox_shortlist_add(struct cox_shortlist *list, struct cox_membership *member);
/* By a comparison of finalists. It sets `offers`, which last until one is added. */
void cox_shortlist_sort(struct cox_shortlist *list, int (*compare)(const void *, const void *));

#endif

/* A cohort reserves the nodes that will have room soonest, by the time limits of their tasks where
 * its queue backfills, and otherwise those that are nearest to having it. The nodes that it had at
 * the last pass always compete, and nobody was let into them meanwhile. So a reservation only ever
 * moves to nodes that are better, and the wait has an end. */
#include "sched/fit.h"

#include "base/mem.h"
#include "sched/shortlist.h"

#include <stdlib.h>

enum { SPARE_NODES = 3, MOST_NODES_BEYOND_ONE_TASK = 1024 };

struct reservation {
    struct cox_shortlist list;
    bool keeps;    /* or it only finds out whether it could */
    bool by_time;  /* it lends what it keeps */
    bool one_side; /* that of the nodes that it had */
    uintptr_t side;
    struct cox_holds holds;
};

void cox_fit_keep(struct cox_scheduler *scheduler, const struct cox_bid *bid, struct cox_node *node,
                  struct cox_resources amount, int64_t lent_until_ms)
{
    if (node->kept_in_pass != scheduler->pass) {
        if (scheduler->kept_count == scheduler->kept_capacity) {
            scheduler->kept_capacity = scheduler->kept_capacity * 2 + 8;
            scheduler->kept =
                cox_realloc(scheduler->kept, scheduler->kept_capacity, sizeof(struct cox_node *));
        }
        scheduler->kept[scheduler->kept_count++] = node;
        node->kept_in_pass = scheduler->pass;
        node->kept_for = bid->id;
        if (lent_until_ms > scheduler->now_ms && node->used.cpus < node->offer.total.cpus) {
            node->lent_until_ms = lent_until_ms;
            scheduler->lent_until_ms = COX_MAX(scheduler->lent_until_ms, lent_until_ms);
        }
    } else if (lent_until_ms) { /* none if it waits for the job before it, or for no known time */
        node->lent_until_ms = COX_MIN(node->lent_until_ms, lent_until_ms);
    }
    cox_resources_add(&node->kept, amount, 1);
    cox_node_recount(node);
    scheduler->effort += 20;
}

void cox_fit_release(struct cox_scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->kept_count; i++) {
        struct cox_node *node = scheduler->kept[i];
        node->kept = (struct cox_resources){0};
        node->lent_until_ms = 0;
        cox_node_recount(node);
    }
    scheduler->kept_count = 0;
    scheduler->lent_until_ms = 0;
}

static int soonest_over_first(const void *a, const void *b)
{
    int64_t first = ((const struct cox_hold *)a)->latest_ms;
    int64_t second = ((const struct cox_hold *)b)->latest_ms;
    return (first > second) - (first < second);
}

static int64_t ready_ms_of(struct reservation *reservation, const struct cox_node *node,
                           struct cox_resources needs)
{
    struct cox_scheduler *scheduler = reservation->list.scheduler;
    if (!reservation->by_time)
        return COX_NEVER;
    struct cox_resources free = node->offer.free;
    if (cox_shortage_of(needs, free) == COX_ENOUGH)
        return scheduler->now_ms;
    struct cox_holds *holds = &reservation->holds;
    holds->count = 0;
    scheduler->ops->list_holds(node, holds);
    scheduler->effort += 2 * (int64_t)holds->count;
    if (holds->count > 1)
        qsort(holds->items, holds->count, sizeof(*holds->items), soonest_over_first);
    for (size_t i = 0; i < holds->count; i++) {
        cox_resources_add(&free, holds->items[i].resources, 1);
        if (cox_shortage_of(needs, free) == COX_ENOUGH)
            return COX_MAX(holds->items[i].latest_ms, scheduler->now_ms);
    }
    return COX_NEVER;
}

static double part_free(int64_t needed, int64_t free)
{
    return needed ? (double)COX_MIN(needed, free) / (double)needed : 1;
}

static void consider(struct reservation *reservation, struct cox_membership *member, bool incumbent)
{
    struct cox_shortlist *list = &reservation->list;
    const struct cox_spec *spec = list->bid->spec;
    const struct cox_offer *offer = &member->node->offer;
    if (reservation->one_side && offer->side != reservation->side)
        return;
    struct cox_finalist *finalist = cox_shortlist_add(list, member);
    if (!finalist)
        return;
    uint32_t hosts = list->span.fewest ? 1 : list->span.most;
    uint32_t ranks = COX_MIN(cox_ranks_that_fit(spec, list->span, offer->total, offer->total),
                             (spec->ranks + hosts - 1) / hosts);
    struct cox_resources needs = cox_ranks_need(spec, COX_MAX(ranks, 1), offer->total);
    finalist->share = needs;
    finalist->incumbent = incumbent;
    finalist->ready_ms = ready_ms_of(reservation, member->node, needs);
    finalist->nearness = part_free(needs.cpus, offer->free.cpus) +
                         part_free(needs.mem_bytes, offer->free.mem_bytes) +
                         part_free(needs.gpus, offer->free.gpus);
}

static int most_promising_first(const void *first, const void *second)
{
    const struct cox_finalist *a = first;
    const struct cox_finalist *b = second;
    if (a->ready_ms != b->ready_ms)
        return a->ready_ms < b->ready_ms ? -1 : 1;
    if (a->nearness != b->nearness)
        return a->nearness > b->nearness ? -1 : 1;
    if (a->incumbent != b->incumbent)
        return a->incumbent ? -1 : 1;
    return (a->member > b->member) - (a->member < b->member);
}

static void remember(struct reservation *reservation, const struct cox_share *shares, size_t count)
{
    const struct cox_bid *bid = reservation->list.bid;
    struct cox_memo *memo = &bid->cohort->memo;
    int64_t ends_ms = COX_NEVER;
    memo->reserved = cox_realloc(memo->reserved, count, sizeof(struct cox_membership *));
    memo->reserved_count = count;
    for (size_t i = 0; i < count; i++) {
        memo->reserved[i] = ((const struct cox_finalist *)shares[i].offer)->member;
        ends_ms = COX_MIN(ends_ms, memo->reserved[i]->node->ends_ms);
    }
    int64_t lasts_ms = reservation->list.need.until_ms - reservation->list.scheduler->now_ms;
    memo->possible_until_ms = ends_ms - lasts_ms;
}

static void take_shares(void *arg, const struct cox_share *shares, size_t count)
{
    struct reservation *reservation = arg;
    const struct cox_bid *bid = reservation->list.bid;
    remember(reservation, shares, count);
    int64_t ready_ms = 0;
    for (size_t i = 0; i < count; i++)
        ready_ms = COX_MAX(ready_ms, ((const struct cox_finalist *)shares[i].offer)->ready_ms);
    for (size_t i = 0; i < count && reservation->keeps; i++) {
        struct cox_finalist *finalist = (struct cox_finalist *)shares[i].offer;
        finalist->chosen = true;
        cox_fit_keep(reservation->list.scheduler, bid, finalist->member->node,
                     cox_ranks_need(bid->spec, shares[i].ranks, finalist->offer.total),
                     ready_ms == COX_NEVER ? 0 : ready_ms);
    }
}

static void keep_runners_up(const struct cox_shortlist *list, size_t count)
{
    for (const struct cox_finalist *finalist = list->items;
         count && finalist < list->items + list->count; finalist++) {
        if (!finalist->chosen) {
            cox_fit_keep(list->scheduler, list->bid, finalist->member->node, finalist->share, 0);
            count--;
        }
    }
}

/* A task that may not mix sides stays with its side for as long as all its nodes there will do. */
static void consider_incumbents(struct reservation *reservation)
{
    struct cox_shortlist *list = &reservation->list;
    const struct cox_memo *memo = &list->bid->cohort->memo;
    for (size_t i = 0; i < memo->reserved_count; i++)
        consider(reservation, memo->reserved[i], true);
    cox_shortlist_sort(list, most_promising_first);
    reservation->one_side =
        list->count > 1 && cox_could_hold(list->bid->spec, list->span, list->offers, list->count);
    reservation->side = list->count ? list->items[0].offer.side : 0;
}

void cox_fit_reserve(struct cox_scheduler *scheduler, struct cox_bid *bid, size_t times)
{
    struct reservation reservation = {
        .keeps = times > 0,
        .by_time = times > 0 && cox_policy_backfills(bid->account->queue->rules.policy)};
    struct cox_shortlist *list = &reservation.list;
    cox_shortlist_begin(list, scheduler, bid);
    consider_incumbents(&reservation);
    for (size_t i = 0; i < list->required; i++)
        consider(&reservation, &bid->domain->members[i], false);

    size_t width = COX_MAX(list->span.least, bid->cohort->memo.reserved_count);
    size_t beyond = times ? COX_MIN(width * (times - 1), MOST_NODES_BEYOND_ONE_TASK) : 0;
    struct cox_search search;
    list->need.when_idle = true;
    cox_search_begin(&search, bid->domain, list->need);
    bool exhausted = false;
    bool found = false;
    for (size_t batch = width + beyond + SPARE_NODES; !exhausted && !found; batch *= 2) {
        for (size_t i = 0; i < batch && !exhausted; i++) {
            struct cox_membership *member = cox_search_next(&search);
            exhausted = !member;
            if (member)
                consider(&reservation, member, false);
        }
        cox_shortlist_sort(list, most_promising_first);
        found = cox_spread_when_idle(bid->spec, list->span, list->offers, list->count, take_shares,
                                     &reservation);
    }
    if (found)
        keep_runners_up(list, beyond);
    else
        bid->cohort->memo.possible_until_ms = -1;
    scheduler->effort += search.steps;
    cox_search_end(&search);
    cox_shortlist_end(list);
    free(reservation.holds.items);
}

bool cox_fit_is_possible(struct cox_scheduler *scheduler, struct cox_bid *bid)
{
    const struct cox_memo *memo = &bid->cohort->memo;
    if (memo->shape != bid->domain->shape ||
        (memo->possible_until_ms >= 0 && memo->possible_until_ms < scheduler->now_ms))
        cox_fit_reserve(scheduler, bid, 0);
    return memo->possible_until_ms >= 0;
}

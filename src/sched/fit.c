/* The emptiest nodes come first, and the search stops once it has enough for the tasks wanted. */
#include "sched/fit.h"

#include "base/mem.h"
#include "sched/shortlist.h"

enum {
    SPARE_NODES = 3,    /* since the most CPUs free need not be the most room */
    GROUPED_NODES = 512 /* among which a task on several hosts looks for a switch with room */
};

struct fit {
    struct cox_shortlist list;
    struct cox_search search;
    bool exhausted;
    int64_t over_ms; /* when a task that starts now must be over, if it may borrow; or COX_NEVER */
    int64_t welcome_nodes, room_ranks; /* on the list */
    struct cox_given given;
};

bool cox_fit_is_thinkable(const struct cox_scheduler *scheduler, const struct cox_line *line)
{
    return cox_domain_has_free_cpu(line->domain) ||
           (scheduler->lent_until_ms && cox_policy_backfills(line->account->queue->rules.policy));
}

static bool may_borrow(const struct fit *fit, const struct cox_node *node)
{
    return fit->over_ms <= node->lent_until_ms;
}

static void consider(struct fit *fit, struct cox_membership *member)
{
    struct cox_shortlist *list = &fit->list;
    struct cox_scheduler *scheduler = list->scheduler;
    struct cox_node *node = member->node;
    enum cox_welcome welcome =
        scheduler->ops->welcome(scheduler->arg, list->bid, node, list->span.most > 1);
    struct cox_finalist *finalist =
        welcome == COX_UNWELCOME ? NULL : cox_shortlist_add(list, member);
    if (!finalist)
        return;
    struct cox_offer *offer = &finalist->offer;
    if (may_borrow(fit, node))
        cox_resources_add(&offer->free, node->kept, 1);
    offer->avoided = welcome == COX_LAST_RESORT;
    uint32_t room = cox_ranks_that_fit(list->bid->spec, list->span, offer->total, offer->free);
    if (!offer->avoided && room >= (list->span.most > 1 ? 1 : list->bid->spec->ranks)) {
        fit->welcome_nodes++;
        fit->room_ranks += room;
    }
}

static void consider_lent(struct fit *fit)
{
    struct cox_scheduler *scheduler = fit->list.scheduler;
    if (fit->over_ms > scheduler->lent_until_ms)
        return;
    scheduler->effort += (int64_t)scheduler->kept_count;
    for (size_t i = 0; i < scheduler->kept_count; i++) {
        const struct cox_node *node = scheduler->kept[i];
        const struct cox_need *need = &fit->list.need;
        int64_t idle_cpus = node->offer.total.cpus - node->used.cpus;
        if (!may_borrow(fit, node) || idle_cpus < (need->oversubscribe ? 1 : need->least.cpus))
            continue;
        struct cox_membership *member = cox_node_membership(node, fit->list.bid->domain);
        if (member)
            consider(fit, member);
    }
}

static struct cox_membership *consider_next(struct fit *fit)
{
    struct cox_membership *member = cox_search_next(&fit->search);
    fit->exhausted = !member;
    if (member)
        consider(fit, member);
    return member;
}

static int in_domain_order(const void *a, const void *b)
{
    const struct cox_membership *first = ((const struct cox_finalist *)a)->member;
    const struct cox_membership *second = ((const struct cox_finalist *)b)->member;
    return (first > second) - (first < second);
}

static void note_given(const struct cox_bid *bid, const struct cox_node *node)
{
    const struct cox_membership *member = NULL;
    LIST_FOREACH (member, &node->memberships, link)
        member->domain->youngest_served = COX_MAX(member->domain->youngest_served, bid->id);
}

static void give_lanes_on(struct fit *fit, const struct cox_finalist *finalist)
{
    struct cox_scheduler *scheduler = fit->list.scheduler;
    struct cox_bid *bid = fit->list.bid;
    struct cox_node *node = finalist->member->node;
    int64_t filled = scheduler->ops->give_lanes(scheduler->arg, bid, node, finalist->offer.granted);
    int64_t unfilled = finalist->offer.granted - filled;
    fit->given.filled += filled;
    fit->given.unfilled += unfilled;
    note_given(bid, node);
    if (unfilled) {
        struct cox_resources amount = {0};
        cox_resources_add(&amount, cox_task_needs(bid->spec, node->offer.total), unfilled);
        cox_fit_keep(scheduler, bid, node, amount, 0);
    }
}

static void give_lanes(struct fit *fit, int64_t wanted)
{
    struct cox_shortlist *list = &fit->list;
    struct cox_memo *memo = &list->bid->cohort->memo;
    fit->search.need.changed_after = memo->searched;
    if (!consider_next(fit))
        memo->searched = list->bid->domain->changes;
    while (!fit->exhausted && fit->welcome_nodes < wanted + SPARE_NODES)
        consider_next(fit);
    cox_shortlist_sort(list, in_domain_order);
    cox_place(list->bid->spec, wanted, list->offers, list->count);
    for (int avoided = 0; avoided < 2; avoided++) {
        for (size_t i = 0; i < list->count; i++) {
            if (list->items[i].offer.granted && list->items[i].offer.avoided == avoided)
                give_lanes_on(fit, &list->items[i]);
        }
    }
}

static void take_shares(void *arg, const struct cox_share *shares, size_t count)
{
    struct fit *fit = arg;
    struct cox_scheduler *scheduler = fit->list.scheduler;
    struct cox_bid *bid = fit->list.bid;
    bool filled = scheduler->ops->give_parts(scheduler->arg, bid, shares, count);
    fit->given.filled += filled;
    fit->given.unfilled += !filled;
    for (size_t i = 0; i < count; i++) {
        struct cox_node *node = cox_share_node(&shares[i]);
        note_given(bid, node);
        if (!filled)
            cox_fit_keep(scheduler, bid, node,
                         cox_ranks_need(bid->spec, shares[i].ranks, node->offer.total), 0);
    }
}

/* False as soon as it is plain that no hosts of the number allowed have the CPUs between them. */
static bool gather_for_parts(struct fit *fit, int64_t wanted)
{
    struct cox_shortlist *list = &fit->list;
    const struct cox_spec *spec = list->bid->spec;
    int64_t hosts = (list->span.fewest ? list->span.least : list->span.most) * wanted + SPARE_NODES;
    if (list->bid->domain->grouped)
        hosts = COX_MAX(hosts, GROUPED_NODES);
    int64_t most_ranks = spec->oversubscribe ? spec->ranks : fit->room_ranks;
    for (uint32_t seen = 1; fit->welcome_nodes < hosts || fit->room_ranks < spec->ranks * wanted;
         seen++) {
        const struct cox_membership *member = consider_next(fit);
        if (!member)
            break;
        most_ranks += member->node->offer.free.cpus / spec->cpus_per_rank;
        if (seen == list->span.most && most_ranks < spec->ranks)
            return false;
    }
    return true;
}

static void give_parts(struct fit *fit, int64_t wanted)
{
    struct cox_shortlist *list = &fit->list;
    const struct cox_domain *domain = list->bid->domain;
    for (size_t i = 0; i < list->required; i++)
        consider(fit, &domain->members[i]);
    if (!gather_for_parts(fit, wanted))
        return;
    /* The emptiest may be of different sides, or be short of something else. */
    for (;;) {
        cox_shortlist_sort(list, in_domain_order);
        int64_t left = cox_spread(list->bid->spec, list->span, wanted, list->offers, list->count,
                                  take_shares, fit);
        if (left < wanted || fit->exhausted)
            return;
        for (size_t more = list->count + 1; more && consider_next(fit);)
            more--;
    }
}

struct cox_given cox_fit_give(struct cox_scheduler *scheduler, struct cox_bid *bid, int64_t wanted)
{
    if (!cox_fit_is_thinkable(scheduler, bid->cohort->line))
        return (struct cox_given){0};
    int64_t limit_ms = bid->spec->time_limit_ms;
    bool borrows = limit_ms && cox_policy_backfills(bid->account->queue->rules.policy);
    struct fit fit = {.over_ms = borrows ? scheduler->now_ms + limit_ms : COX_NEVER};
    cox_shortlist_begin(&fit.list, scheduler, bid);
    cox_search_begin(&fit.search, bid->domain, fit.list.need);
    consider_lent(&fit);
    if (fit.list.span.most > 1)
        give_parts(&fit, wanted);
    else
        give_lanes(&fit, wanted);
    scheduler->effort += fit.search.steps;
    cox_search_end(&fit.search);
    cox_shortlist_end(&fit.list);
    return fit.given;
}

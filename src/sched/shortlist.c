#include "sched/shortlist.h"

#include "base/mem.h"
#include "sched/lifetime.h"

#include <stdlib.h>

static struct cox_need need_of(const struct cox_spec *spec, uint32_t ranks, int64_t now_ms)
{
    struct cox_need need = {.least = cox_ranks_need(spec, ranks, (struct cox_resources){0}),
                            .exclusive = spec->exclusive,
                            .oversubscribe = spec->oversubscribe,
                            .until_ms = now_ms + cox_spec_least_time_ms(spec)};
    need.least.cpus = (int64_t)ranks * spec->cpus_per_rank;
    return need;
}

/* To ask each host of a large domain would cost a new job more than its placing does. */
static struct cox_span span_in(struct cox_domain *domain, const struct cox_spec *spec)
{
    struct cox_offer *const *offers = cox_domain_offers(domain);
    if (spec->oversubscribe || domain->open_count < 2)
        return cox_span_on(spec, domain->named, offers, domain->open_count);
    struct cox_need whole = need_of(spec, spec->ranks, 0);
    whole.when_idle = true;
    struct cox_search search;
    cox_search_begin(&search, domain, whole);
    struct cox_membership *large = cox_search_next(&search);
    cox_search_end(&search);
    struct cox_offer *sample[] = {large ? &large->node->offer : offers[0], offers[1]};
    return cox_span_on(spec, domain->named, sample, COX_COUNT(sample));
}

void cox_shortlist_begin(struct cox_shortlist *list, struct cox_scheduler *scheduler,
                         struct cox_bid *bid)
{
    struct cox_memo *memo = &bid->cohort->memo;
    struct cox_domain *domain = bid->domain;
    if (memo->shape != domain->shape) {
        memo->shape = domain->shape;
        memo->span = cox_rules_span(&bid->account->queue->rules, span_in(domain, bid->spec));
        memo->possible_until_ms = memo->searched = 0;
    }
    if (memo->layout != domain->layout) {
        memo->layout = domain->layout;
        memo->reserved_count = 0;
    }
    uint32_t ranks = memo->span.most > 1 ? 1 : bid->spec->ranks;
    *list = (struct cox_shortlist){.scheduler = scheduler,
                                   .bid = bid,
                                   .span = memo->span,
                                   .required = memo->span.required ? domain->named_found : 0,
                                   .need = need_of(bid->spec, ranks, scheduler->now_ms),
                                   .visit = ++scheduler->visits};
}

void cox_shortlist_end(struct cox_shortlist *list)
{
    free(list->items);
    free(list->offers);
}

struct cox_finalist *cox_shortlist_add(struct cox_shortlist *list, struct cox_membership *member)
{
    struct cox_node *node = member->node;
    if (node->visit == list->visit || !node->open || node->ends_ms < list->need.until_ms)
        return NULL;
    node->visit = list->visit;
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 8;
        list->items = cox_realloc(list->items, list->capacity, sizeof(*list->items));
    }
    struct cox_finalist *finalist = &list->items[list->count++];
    *finalist = (struct cox_finalist){.offer = node->offer, .member = member};
    finalist->offer.required = (size_t)(member - member->domain->members) < list->required;
    return finalist;
}

void cox_shortlist_sort(struct cox_shortlist *list, int (*compare)(const void *, const void *))
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(*list->items), compare);
    list->offers = cox_realloc(list->offers, list->count + 1, sizeof(struct cox_offer *));
    for (size_t i = 0; i < list->count; i++)
        list->offers[i] = &list->items[i].offer;
    list->scheduler->effort += 8 * (int64_t)list->count;
}

struct cox_node *cox_share_node(const struct cox_share *share)
{
    return ((const struct cox_finalist *)share->offer)->member->node;
}

/* The tree is an array: branch 1 is the root, branch N has 2N and 2N + 1 below it, and the last
 * half are the leaves. A search always goes on at the branch that promises the most CPUs. */
#include "sched/domain.h"

#include "base/mem.h"

#include <stdlib.h>

struct cox_branch {
    struct cox_resources free, total;
    int64_t ends_ms, changed;
    uint32_t first_member;
    bool open, idle;
};

static struct cox_resources most_of(struct cox_resources a, struct cox_resources b)
{
    return (struct cox_resources){COX_MAX(a.cpus, b.cpus), COX_MAX(a.mem_bytes, b.mem_bytes),
                                  COX_MAX(a.gpus, b.gpus)};
}

static void join_branches(struct cox_branch *tree, size_t at)
{
    const struct cox_branch *left = &tree[2 * at];
    const struct cox_branch *right = left + 1;
    if (left->open && right->open)
        tree[at] = (struct cox_branch){.free = most_of(left->free, right->free),
                                       .total = most_of(left->total, right->total),
                                       .ends_ms = COX_MAX(left->ends_ms, right->ends_ms),
                                       .changed = COX_MAX(left->changed, right->changed),
                                       .first_member = left->first_member,
                                       .open = true,
                                       .idle = left->idle || right->idle};
    else
        tree[at] = left->open ? *left : *right;
}

/* Returns its place in the tree. Memory and GPUs with no CPU beside them are of use to nobody. */
static size_t set_leaf(const struct cox_membership *member)
{
    struct cox_domain *domain = member->domain;
    const struct cox_node *node = member->node;
    const struct cox_offer *offer = &node->offer;
    size_t index = (size_t)(member - domain->members);
    domain->tree[domain->leaves + index] = (struct cox_branch){
        .free = offer->free.cpus > 0 ? offer->free : (struct cox_resources){offer->free.cpus, 0, 0},
        .total = offer->total,
        .ends_ms = node->ends_ms,
        .changed = ++domain->changes,
        .first_member = (uint32_t)index,
        .open = node->open,
        .idle = offer->free.cpus >= offer->total.cpus};
    return domain->leaves + index;
}

void cox_node_recount(struct cox_node *node)
{
    node->offer.free = node->offer.total;
    cox_resources_add(&node->offer.free, node->used, -1);
    cox_resources_add(&node->offer.free, node->kept, -1);
    const struct cox_membership *member = NULL;
    LIST_FOREACH (member, &node->memberships, link) {
        for (size_t at = set_leaf(member) / 2; at; at /= 2)
            join_branches(member->domain->tree, at);
    }
}

void cox_node_reshape(struct cox_node *node)
{
    const struct cox_membership *member = NULL;
    LIST_FOREACH (member, &node->memberships, link) {
        member->domain->shape++;
        member->domain->grouped |= node->offer.group != 0;
    }
    cox_node_recount(node);
}

struct cox_membership *cox_node_membership(const struct cox_node *node,
                                           const struct cox_domain *domain)
{
    struct cox_membership *member = LIST_FIRST(&node->memberships);
    while (member && member->domain != domain)
        member = LIST_NEXT(member, link);
    return member;
}

void cox_domain_clear(struct cox_domain *domain)
{
    for (size_t i = 0; i < domain->count; i++)
        LIST_REMOVE(&domain->members[i], link);
    free(domain->members);
    free(domain->tree);
    free(domain->open_offers);
    *domain = (struct cox_domain){.layout = domain->layout + 1,
                                  .shape = domain->shape + 1,
                                  .changes = domain->changes,
                                  .youngest_served = domain->youngest_served};
}

void cox_domain_fill(struct cox_domain *domain, struct cox_node *const *nodes, size_t count)
{
    cox_domain_clear(domain);
    for (domain->leaves = 1; domain->leaves < count;)
        domain->leaves *= 2;
    domain->count = count;
    domain->members = cox_alloc(count, sizeof(*domain->members));
    domain->tree = cox_alloc(2 * domain->leaves, sizeof(*domain->tree));
    for (size_t i = 0; i < count; i++) {
        struct cox_membership *member = &domain->members[i];
        *member = (struct cox_membership){.node = nodes[i], .domain = domain};
        LIST_INSERT_HEAD(&nodes[i]->memberships, member, link);
        domain->grouped |= nodes[i]->offer.group != 0;
        set_leaf(member);
    }
    for (size_t at = domain->leaves - 1; at; at--)
        join_branches(domain->tree, at);
}

bool cox_domain_has_free_cpu(const struct cox_domain *domain)
{
    return domain->tree && domain->tree[1].open && domain->tree[1].free.cpus > 0;
}

struct cox_offer *const *cox_domain_offers(struct cox_domain *domain)
{
    if (domain->open_offers && domain->open_shape == domain->shape)
        return domain->open_offers;
    if (!domain->open_offers)
        domain->open_offers = cox_alloc(domain->count, sizeof(struct cox_offer *));
    domain->open_shape = domain->shape;
    domain->open_count = 0;
    for (size_t i = 0; i < domain->count; i++) {
        if (domain->members[i].node->open)
            domain->open_offers[domain->open_count++] = &domain->members[i].node->offer;
    }
    return domain->open_offers;
}

static bool may_meet(const struct cox_branch *branch, const struct cox_need *need)
{
    bool idle = branch->idle || need->when_idle;
    struct cox_resources least = need->least;
    if (need->oversubscribe && idle)
        least.cpus = 1;
    return branch->open && branch->changed > need->changed_after &&
           branch->ends_ms >= need->until_ms && (idle || !need->exclusive) &&
           cox_shortage_of(least, need->when_idle ? branch->total : branch->free) == COX_ENOUGH;
}

static bool promises_more(const void *item, const void *other)
{
    const struct cox_branch *a = item;
    const struct cox_branch *b = other;
    return a->free.cpus != b->free.cpus ? a->free.cpus > b->free.cpus
                                        : a->first_member < b->first_member;
}

static struct cox_branch *branch_if_able(struct cox_search *search, size_t at)
{
    search->steps++;
    struct cox_branch *branch = &search->domain->tree[at];
    return may_meet(branch, &search->need) ? branch : NULL;
}

void cox_search_begin(struct cox_search *search, const struct cox_domain *domain,
                      struct cox_need need)
{
    *search = (struct cox_search){domain, need, {.precedes = promises_more}, 0};
    struct cox_branch *root = domain->tree ? branch_if_able(search, 1) : NULL;
    if (root)
        cox_heap_add(&search->branches, root);
}

/* Returns the branch to go on at, which is most often one of the two below. */
static struct cox_branch *descend(struct cox_search *search, size_t at)
{
    struct cox_branch *left = branch_if_able(search, 2 * at);
    struct cox_branch *right = branch_if_able(search, 2 * at + 1);
    struct cox_branch *better = left && (!right || promises_more(left, right)) ? left : right;
    if (left && right)
        cox_heap_add(&search->branches, better == left ? right : left);
    const struct cox_branch *rival = cox_heap_first(&search->branches);
    if (better && (!rival || promises_more(better, rival)))
        return better;
    if (better)
        cox_heap_add(&search->branches, better);
    return cox_heap_take(&search->branches);
}

struct cox_membership *cox_search_next(struct cox_search *search)
{
    const struct cox_domain *domain = search->domain;
    const struct cox_branch *branch = cox_heap_take(&search->branches);
    while (branch && (size_t)(branch - domain->tree) < domain->leaves)
        branch = descend(search, (size_t)(branch - domain->tree));
    return branch ? &domain->members[branch->first_member] : NULL;
}

void cox_search_end(struct cox_search *search)
{
    cox_heap_free(&search->branches);
}

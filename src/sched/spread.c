/* Hosts wait in a heap, and a task takes from its top. A host's merit is its room, counted only up
 * to the task's even share. So the top N are either N hosts that each hold a share, in the order of
 * our preference, or else the N roomiest; if those cannot hold the task, no N hosts can. */
#include "sched/spread.h"

#include "base/mem.h"

#include <stdlib.h>

struct candidate {
    struct cox_offer *offer;
    size_t index;       /* among the offers */
    uint32_t room;      /* in ranks */
    int64_t preference; /* among those of equal merit; the higher wins */
};

struct heap {
    struct candidate *items;
    size_t count;
};

struct search {
    const struct cox_spec *spec;
    struct cox_span span;
    uint32_t even_share;
    struct cox_share *shares; /* of the latest task found */
    size_t share_count;
};

static uint32_t divide_up(uint32_t amount, uint32_t parts)
{
    return (amount + parts - 1) / parts;
}

struct cox_span cox_span_asked(const struct cox_spec *spec, size_t named)
{
    uint32_t needed = spec->ranks_per_node ? divide_up(spec->ranks, spec->ranks_per_node) : 1;
    uint32_t least = spec->nodes;
    if (!least && spec->kind == COX_PLAIN)
        least = (uint32_t)COX_MIN(named, spec->ranks);
    if (!least)
        return (struct cox_span){.least = needed, .most = spec->ranks, .fewest = true};
    least = COX_MAX(least, needed);
    return (struct cox_span){.least = least,
                             .most = COX_MIN(COX_MAX(spec->max_nodes, least), spec->ranks),
                             .required = named < spec->nodes ? (uint32_t)named : 0};
}

uint32_t cox_ranks_that_fit(const struct cox_spec *spec, struct cox_span span,
                            struct cox_resources total, struct cox_resources available)
{
    int64_t most = (spec->oversubscribe ? total.cpus : available.cpus) / spec->cpus_per_rank;
    if (spec->oversubscribe)
        most = COX_MAX(most, spec->ranks_per_node ? spec->ranks_per_node
                                                  : divide_up(spec->ranks, span.least));
    if (spec->ranks_per_node)
        most = COX_MIN(most, spec->ranks_per_node);
    uint32_t low = 0;
    uint32_t high = (uint32_t)COX_MAX(COX_MIN(most, spec->ranks), 0);
    for (uint32_t ranks = high; low < high; ranks = high - (high - low) / 2) {
        if (cox_shortage_of(cox_ranks_need(spec, ranks, total), available) == COX_ENOUGH)
            low = ranks;
        else
            high = ranks - 1;
    }
    return low;
}

static int largest_first(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    return (first < second) - (first > second);
}

/* The fewest hosts that have a CPU for every rank, or else all that can hold a rank. */
static uint32_t hosts_to_oversubscribe(const struct cox_spec *spec, struct cox_span span,
                                       struct cox_offer *const *offers, size_t count)
{
    uint32_t *rooms = cox_alloc(count, sizeof(*rooms));
    size_t usable = 0;
    for (size_t i = 0; i < count; i++) {
        struct cox_resources total = offers[i]->total;
        int64_t room = cox_ranks_that_fit(spec, span, total, total);
        if (room && offers[i]->side == offers[0]->side)
            rooms[usable++] = (uint32_t)COX_MIN(room, COX_MAX(total.cpus / spec->cpus_per_rank, 1));
    }
    qsort(rooms, usable, sizeof(*rooms), largest_first);
    uint32_t hosts = 0;
    for (uint64_t held = 0; hosts < usable && held < spec->ranks;)
        held += rooms[hosts++];
    free(rooms);
    return COX_MAX(hosts, 1);
}

struct cox_span cox_span_on(const struct cox_spec *spec, size_t named,
                            struct cox_offer *const *offers, size_t count)
{
    static const struct cox_span one = {.least = 1, .most = 1};
    struct cox_span span = cox_span_asked(spec, named);
    if (span.least > 1 || span.most == 1)
        return span;
    if (count < 2)
        return one;
    if (!span.fewest)
        return span;
    if (spec->oversubscribe) {
        uint32_t hosts = hosts_to_oversubscribe(spec, span, offers, count);
        return (struct cox_span){.least = hosts, .most = hosts};
    }
    for (size_t i = 0; i < count; i++) {
        if (cox_shortage_of(cox_task_needs(spec, offers[i]->total), offers[i]->total) == COX_ENOUGH)
            return one;
    }
    return span;
}

static bool is_better(const struct search *search, const struct candidate *a,
                      const struct candidate *b)
{
    uint32_t merit_a = COX_MIN(a->room, search->even_share);
    uint32_t merit_b = COX_MIN(b->room, search->even_share);
    if (a->offer->required != b->offer->required)
        return a->offer->required;
    if (merit_a != merit_b)
        return merit_a > merit_b;
    return a->preference != b->preference ? a->preference > b->preference : a->index < b->index;
}

static void swap(struct candidate *a, struct candidate *b)
{
    struct candidate kept = *a;
    *a = *b;
    *b = kept;
}

/* The candidate just past the heap joins it. */
static void push(const struct search *search, struct heap *heap)
{
    struct candidate *items = heap->items;
    for (size_t at = heap->count++; at && is_better(search, &items[at], &items[(at - 1) / 2]);
         at = (at - 1) / 2)
        swap(&items[at], &items[(at - 1) / 2]);
}

/* The best leaves the heap, and lies just past it. */
static const struct candidate *pop(const struct search *search, struct heap *heap)
{
    struct candidate *items = heap->items;
    swap(&items[0], &items[--heap->count]);
    for (size_t at = 0, child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_better(search, &items[child + 1], &items[child]);
        if (!is_better(search, &items[child], &items[at]))
            break;
        swap(&items[at], &items[child]);
    }
    return &items[heap->count];
}

/* Let those of the next `count` candidates that have room join the heap. */
static void admit(const struct search *search, struct heap *heap, size_t count)
{
    for (size_t at = heap->count, end = at + count; at < end; at++) {
        if (heap->items[at].room) {
            swap(&heap->items[at], &heap->items[heap->count]);
            push(search, heap);
        }
    }
}

static int by_index(const void *a, const void *b)
{
    size_t first = ((const struct candidate *)a)->index;
    size_t second = ((const struct candidate *)b)->index;
    return (first > second) - (first < second);
}

static uint64_t held_at_level(const struct candidate *chosen, size_t count, uint32_t level)
{
    uint64_t held = 0;
    for (size_t i = 0; i < count; i++)
        held += COX_MIN(chosen[i].room, level);
    return held;
}

/* Evenly, or with --ntasks-per-node filling each host in turn. Every host gets a rank. */
static void deal(struct search *search, const struct candidate *chosen, size_t count)
{
    uint32_t ranks = search->spec->ranks;
    bool in_turn = search->spec->ranks_per_node;
    uint32_t level = 1; /* the highest to which all can be filled */
    for (uint32_t high = in_turn ? 1 : ranks; level < high;) {
        uint32_t middle = high - (high - level) / 2;
        if (held_at_level(chosen, count, middle) <= ranks)
            level = middle;
        else
            high = middle - 1;
    }
    uint32_t left = ranks - (uint32_t)held_at_level(chosen, count, level);
    for (size_t i = 0; i < count; i++) {
        uint32_t base = COX_MIN(chosen[i].room, level);
        uint32_t more = COX_MIN(chosen[i].room - base, in_turn ? left : COX_MIN(left, 1));
        search->shares[i] = (struct cox_share){chosen[i].offer, base + more};
        left -= more;
    }
    search->share_count = count;
}

/* Find one task's shares. Its hosts then lie just past the heap; on failure the heap is spent. */
static bool find(struct search *search, struct heap *heap, uint32_t least)
{
    const struct cox_span *span = &search->span;
    uint64_t room = 0;
    size_t count = 0;
    size_t required = 0;
    while (heap->count && count < span->most &&
           !(span->fewest && count >= least && room >= search->spec->ranks)) {
        const struct candidate *next = pop(search, heap);
        room += next->room;
        required += next->offer->required;
        count++;
    }
    if (count < least || room < search->spec->ranks || required < span->required)
        return false;
    qsort(heap->items + heap->count, count, sizeof(*heap->items), by_index);
    deal(search, heap->items + heap->count, count);
    return true;
}

static void take_shares(const struct search *search)
{
    for (size_t i = 0; i < search->share_count; i++) {
        struct cox_offer *offer = search->shares[i].offer;
        cox_resources_add(&offer->free,
                          cox_ranks_need(search->spec, search->shares[i].ranks, offer->total), -1);
    }
}

static uint32_t free_room(const struct search *search, const struct cox_offer *offer)
{
    return cox_ranks_that_fit(search->spec, search->span, offer->total, offer->free);
}

struct order {
    int64_t wanted;
    cox_share_taker *take;
    void *arg;
};

/* Place tasks on these candidates for as long as they hold one of at least `least` hosts. */
static void fill(struct search *search, struct candidate *items, size_t count, uint32_t least,
                 struct order *order)
{
    struct heap heap = {items, 0};
    admit(search, &heap, count);
    for (; order->wanted && find(search, &heap, least); order->wanted--) {
        take_shares(search);
        if (order->take)
            order->take(order->arg, search->shares, search->share_count);
        for (size_t i = heap.count; i < heap.count + search->share_count; i++)
            items[i].room = free_room(search, items[i].offer);
        admit(search, &heap, search->share_count);
    }
}

static int by_preference_and_group(const void *a, const void *b)
{
    const struct candidate *first = a;
    const struct candidate *second = b;
    if (first->preference != second->preference)
        return first->preference < second->preference ? -1 : 1;
    return (first->offer->group > second->offer->group) -
           (first->offer->group < second->offer->group);
}

static size_t group_size(const struct candidate *items, size_t count)
{
    size_t size = 1;
    while (size < count && items[size].offer->group == items->offer->group)
        size++;
    return size;
}

/* The group with the least room that will do goes first, which keeps the large ones for wide tasks.
 * What no group holds is then to span few of them, so the roomiest are left most preferred. */
static void fill_groups(struct search *search, struct candidate *items, size_t count,
                        struct order *order)
{
    qsort(items, count, sizeof(*items), by_preference_and_group);
    for (size_t at = 0, size; at < count; at += size) {
        size = group_size(items + at, count - at);
        int64_t room = (int64_t)held_at_level(items + at, size, UINT32_MAX);
        for (size_t i = at; i < at + size; i++)
            items[i].preference = items[i].offer->group ? room : 0;
    }
    qsort(items, count, sizeof(*items), by_preference_and_group);
    const struct cox_span *span = &search->span;
    for (size_t at = 0, size; at < count && order->wanted; at += size) {
        size = group_size(items + at, count - at);
        if (items[at].offer->group)
            fill(search, items + at, size, span->fewest ? span->least : span->most, order);
        for (size_t i = at; i < at + size; i++) /* so that groups of equal room do not mingle */
            items[i].preference = items[i].preference * (int64_t)count - (int64_t)at;
    }
}

/* Returns whether it passed over a host that has room. */
static bool fill_offers(struct search *search, struct candidate *items,
                        struct cox_offer *const *offers, size_t count, bool with_avoided,
                        struct order *order)
{
    size_t usable = 0;
    bool grouped = false;
    bool passed_over = false;
    for (size_t i = 0; i < count; i++) {
        uint32_t room = free_room(search, offers[i]);
        if (room && offers[i]->avoided && !with_avoided) {
            passed_over = true;
        } else if (room) {
            items[usable++] = (struct candidate){offers[i], i, room, 0};
            grouped |= offers[i]->group != 0;
        }
    }
    if (grouped)
        fill_groups(search, items, usable, order);
    fill(search, items, usable, search->span.least, order);
    return passed_over;
}

static bool find_when_idle(struct search *search, struct candidate *items,
                           struct cox_offer *const *offers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct cox_offer *offer = offers[i];
        items[i] = (struct candidate){
            offer, i, cox_ranks_that_fit(search->spec, search->span, offer->total, offer->total),
            0};
    }
    struct heap heap = {items, 0};
    admit(search, &heap, count);
    return find(search, &heap, search->span.least);
}

static struct search begin_search(const struct cox_spec *spec, struct cox_span span, size_t count)
{
    /* Required hosts may be too small for an even share, so then the others are the roomiest. */
    bool by_room = span.fewest || span.required;
    return (struct search){spec, span, by_room ? spec->ranks : divide_up(spec->ranks, span.most),
                           cox_alloc(COX_MIN(count, span.most), sizeof(struct cox_share)), 0};
}

/* The offers of each side in turn. There is seldom more than one. */
struct sides {
    struct cox_offer **rest, **offers;
    size_t left, count;
};

static struct sides begin_sides(struct cox_offer *const *offers, size_t count)
{
    struct sides sides = {cox_alloc(count, sizeof(struct cox_offer *)),
                          cox_alloc(count, sizeof(struct cox_offer *)), count, 0};
    for (size_t i = 0; i < count; i++)
        sides.rest[i] = offers[i];
    return sides;
}

static bool next_side(struct sides *sides)
{
    size_t kept = 0;
    sides->count = 0;
    for (size_t i = 0; i < sides->left; i++) {
        if (!sides->count || sides->rest[i]->side == sides->offers[0]->side)
            sides->offers[sides->count++] = sides->rest[i];
        else
            sides->rest[kept++] = sides->rest[i];
    }
    sides->left = kept;
    return sides->count > 0;
}

static void end_sides(struct sides *sides)
{
    free(sides->rest);
    free(sides->offers);
}

int64_t cox_spread(const struct cox_spec *spec, struct cox_span span, int64_t wanted,
                   struct cox_offer *const *offers, size_t count, cox_share_taker *take, void *arg)
{
    struct search search = begin_search(spec, span, count);
    struct candidate *items = cox_alloc(count, sizeof(*items));
    struct order order = {wanted, take, arg};
    struct sides sides = begin_sides(offers, count);
    while (order.wanted && next_side(&sides)) {
        if (fill_offers(&search, items, sides.offers, sides.count, false, &order) && order.wanted)
            fill_offers(&search, items, sides.offers, sides.count, true, &order);
    }
    end_sides(&sides);
    free(items);
    free(search.shares);
    return order.wanted;
}

bool cox_spread_when_idle(const struct cox_spec *spec, struct cox_span span,
                          struct cox_offer *const *offers, size_t count, cox_share_taker *take,
                          void *arg)
{
    struct search search = begin_search(spec, span, count);
    struct candidate *items = cox_alloc(count, sizeof(*items));
    struct sides sides = begin_sides(offers, count);
    bool found = false;
    while (!found && next_side(&sides))
        found = find_when_idle(&search, items, sides.offers, sides.count);
    end_sides(&sides);
    if (found && take)
        take(arg, search.shares, search.share_count);
    free(items);
    free(search.shares);
    return found;
}

bool cox_could_hold(const struct cox_spec *spec, struct cox_span span,
                    struct cox_offer *const *offers, size_t count)
{
    return cox_spread_when_idle(spec, span, offers, count, NULL, NULL);
}

#include "sched/deadlock.h"

#include "base/map.h"
#include "base/mem.h"
#include "sched/rules.h"

#include <stdlib.h>

static void add_pins(struct cox_map *pinned, const struct cox_party *party, int64_t times,
                     bool cpus_only)
{
    for (size_t i = 0; i < party->pin_count; i++) {
        const struct cox_pin *pin = &party->pins[i];
        struct cox_resources *sum = cox_map_get(pinned, (intptr_t)pin->on);
        if (!sum)
            cox_map_put(pinned, (intptr_t)pin->on, sum = cox_alloc(1, sizeof(*sum)));
        cox_resources_add(sum, cpus_only ? (struct cox_resources){pin->held.cpus, 0, 0} : pin->held,
                          times);
    }
}

static struct cox_resources pinned_on(const struct cox_map *pinned, const void *key)
{
    const struct cox_resources *sum = cox_map_get(pinned, (intptr_t)key);
    return sum ? *sum : (struct cox_resources){0};
}

/* Only the pins of the kinds up to `counted` are looked at. */
static bool fits(const struct cox_wish *wish, const struct cox_map *pinned,
                 enum cox_shortage counted)
{
    for (size_t i = 0; i < wish->offer_count; i++) {
        struct cox_offer *offer = wish->offers[i];
        struct cox_resources held = pinned_on(pinned, offer->host);
        held.mem_bytes *= counted >= COX_SHORT_OF_MEMORY;
        held.gpus *= counted >= COX_SHORT_OF_GPUS;
        offer->free = offer->total;
        cox_resources_add(&offer->free, held, -1);
    }
    if (wish->span.most > 1)
        return !cox_spread(wish->spec, wish->span, 1, wish->offers, wish->offer_count, NULL, NULL);
    return !cox_place(wish->spec, 1, wish->offers, wish->offer_count);
}

/* A wish that is no larger than its party's own share of a limit borrows that. */
static enum cox_shortage shortage_under(const struct cox_cap *cap, const struct cox_party *party,
                                        struct cox_quota needs, const struct cox_map *pinned)
{
    struct cox_resources held = pinned_on(pinned, cap->key);
    int64_t own_cpus = 0;
    for (size_t i = 0; i < party->pin_count; i++)
        own_cpus += party->pins[i].on == cap->key ? party->pins[i].held.cpus : 0;
    if (cap->gpus && needs.gpus && held.gpus + needs.gpus > cap->gpus)
        return COX_SHORT_OF_GPUS;
    return cap->cpus && needs.cpus > own_cpus && held.cpus + needs.cpus > cap->cpus
               ? COX_SHORT_OF_CPUS
               : COX_ENOUGH;
}

static bool could_start(struct cox_wish *wish, const struct cox_party *party,
                        const struct cox_map *pinned)
{
    wish->shortage = COX_ENOUGH;
    for (size_t i = 0; i < COX_COUNT(wish->caps) && !wish->shortage; i++)
        wish->shortage = shortage_under(&wish->caps[i], party, cox_task_quota(wish->spec), pinned);
    wish->capped = wish->shortage != COX_ENOUGH;
    if (wish->capped)
        return false;
    if (wish->more_hosts || fits(wish, pinned, COX_SHORT_OF_GPUS))
        return true;
    wish->shortage = !fits(wish, pinned, COX_SHORT_OF_CPUS)     ? COX_SHORT_OF_CPUS
                     : !fits(wish, pinned, COX_SHORT_OF_MEMORY) ? COX_SHORT_OF_MEMORY
                                                                : COX_SHORT_OF_GPUS;
    return false;
}

static bool could_go_on(struct cox_party *party, struct cox_map *pinned)
{
    bool could = false;
    add_pins(pinned, party, -1, true);
    for (size_t i = 0; i < party->wish_count && !could; i++)
        could = could_start(&party->wishes[i], party, pinned);
    add_pins(pinned, party, 1, true);
    return could;
}

void cox_deadlock_find(struct cox_party *parties, size_t count)
{
    struct cox_map pinned = {0};
    for (size_t i = 0; i < count; i++) {
        parties[i].stuck = true;
        add_pins(&pinned, &parties[i], 1, false);
    }
    for (bool freed = true; freed;) {
        freed = false;
        for (size_t i = 0; i < count; i++) {
            if (!parties[i].stuck || !could_go_on(&parties[i], &pinned))
                continue;
            parties[i].stuck = false;
            add_pins(&pinned, &parties[i], -1, false);
            freed = true;
        }
    }
    size_t cursor = 0;
    for (struct cox_resources *sum; (sum = cox_map_next(&pinned, &cursor));)
        free(sum);
    cox_map_free(&pinned);
}

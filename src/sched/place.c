#include "sched/place.h"

#include "base/mem.h"

enum { PREFETCH_HORIZON_US = 100000, MAX_PREFETCH_PER_SLOT = 256, MAX_PREFETCH = 8192 };
enum { BRIEF_US = 500000 };

struct cox_resources cox_ranks_need(const struct cox_spec *spec, uint32_t ranks,
                                    struct cox_resources total)
{
    if (spec->graph)
        return (struct cox_resources){0};
    struct cox_resources needs = {(int64_t)ranks * spec->cpus_per_rank,
                                  cox_spec_mem_for(spec, ranks), cox_spec_gpus_for(spec, ranks)};
    if (spec->oversubscribe)
        needs.cpus = COX_MIN(needs.cpus, total.cpus);
    if (spec->exclusive)
        needs.cpus = COX_MAX(needs.cpus, total.cpus);
    needs.cpus = COX_MAX(needs.cpus, 1);
    return needs;
}

struct cox_resources cox_task_needs(const struct cox_spec *spec, struct cox_resources total)
{
    return cox_ranks_need(spec, spec->ranks, total);
}

enum cox_shortage cox_shortage_of(struct cox_resources needs, struct cox_resources available)
{
    if (needs.gpus && needs.gpus > available.gpus)
        return COX_SHORT_OF_GPUS;
    if (needs.mem_bytes && needs.mem_bytes > available.mem_bytes)
        return COX_SHORT_OF_MEMORY;
    return needs.cpus > available.cpus ? COX_SHORT_OF_CPUS : COX_ENOUGH;
}

void cox_resources_add(struct cox_resources *sum, struct cox_resources each, int64_t times)
{
    sum->cpus += each.cpus * times;
    sum->mem_bytes += each.mem_bytes * times;
    sum->gpus += each.gpus * times;
}

static int64_t times_it_fits(struct cox_resources needs, struct cox_resources available)
{
    if (!needs.cpus) /* a graph's driver, of which a job has one */
        return 1;
    int64_t times = available.cpus / needs.cpus;
    if (needs.mem_bytes)
        times = COX_MIN(times, available.mem_bytes / needs.mem_bytes);
    if (needs.gpus)
        times = COX_MIN(times, available.gpus / needs.gpus);
    return COX_MAX(times, 0);
}

/* The offers that are avoided, or those that are not. Each has its room in `granted`. */
struct tier {
    struct cox_offer *const *offers;
    size_t count;
    bool avoided;
};

static int64_t room_above(struct tier tier, int64_t level)
{
    int64_t room = 0;
    for (size_t i = 0; i < tier.count; i++) {
        if (tier.offers[i]->avoided == tier.avoided)
            room += COX_MAX(tier.offers[i]->granted - level, 0);
    }
    return room;
}

/* Turn room into grants, so that what is left is as level as can be. Returns the tasks left. */
static int64_t level_off(struct tier tier, int64_t wanted, int64_t most_room)
{
    int64_t level = COX_MAX(most_room - wanted, 0); /* the lowest that the tasks can reach */
    for (int64_t high = most_room; level < high;) {
        int64_t middle = level + (high - level) / 2;
        if (room_above(tier, middle) <= wanted)
            high = middle;
        else
            level = middle + 1;
    }
    wanted -= room_above(tier, level);
    for (size_t i = 0; i < tier.count; i++) {
        struct cox_offer *offer = tier.offers[i];
        if (offer->avoided != tier.avoided)
            continue;
        bool one_more = wanted && level && offer->granted >= level;
        offer->granted = COX_MAX(offer->granted - level, 0) + one_more;
        wanted -= one_more;
    }
    return wanted;
}

int64_t cox_place(const struct cox_spec *spec, int64_t wanted, struct cox_offer *const *offers,
                  size_t count)
{
    int64_t most_room[2] = {0, 0}; /* in each tier */
    for (size_t i = 0; i < count; i++) {
        struct cox_offer *offer = offers[i];
        offer->granted = times_it_fits(cox_task_needs(spec, offer->total), offer->free);
        most_room[offer->avoided] = COX_MAX(most_room[offer->avoided], offer->granted);
    }
    for (int avoided = 0; avoided < 2; avoided++) {
        if (most_room[avoided])
            wanted = level_off((struct tier){offers, count, avoided}, wanted, most_room[avoided]);
    }
    for (size_t i = 0; i < count; i++)
        cox_resources_add(&offers[i]->free, cox_task_needs(spec, offers[i]->total),
                          -offers[i]->granted);
    return wanted;
}

int64_t cox_prefetch_depth(int64_t width, int64_t typical_us, bool far)
{
    if (far && (typical_us <= 0 || typical_us > BRIEF_US))
        return 0;
    int64_t per_slot = typical_us > 0 ? PREFETCH_HORIZON_US / typical_us : 1;
    per_slot = COX_MIN(COX_MAX(per_slot, 1), MAX_PREFETCH_PER_SLOT);
    return COX_MIN(width * per_slot, MAX_PREFETCH);
}

#include "sched/place.h"

#include "base/mem.h"

enum { PREFETCH_HORIZON_US = 100000, MAX_PREFETCH_PER_SLOT = 256, MAX_PREFETCH = 8192 };

struct cox_resources cox_task_needs(const struct cox_spec *spec, struct cox_resources total)
{
    struct cox_resources needs = {(int64_t)spec->ranks * spec->cpus_per_rank, spec->mem_bytes,
                                  spec->gpus};
    if (spec->oversubscribe)
        needs.cpus = COX_MIN(needs.cpus, total.cpus);
    if (spec->exclusive)
        needs.cpus = COX_MAX(needs.cpus, total.cpus);
    needs.cpus = COX_MAX(needs.cpus, 1);
    return needs;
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
    int64_t times = available.cpus / needs.cpus;
    if (needs.mem_bytes)
        times = COX_MIN(times, available.mem_bytes / needs.mem_bytes);
    if (needs.gpus)
        times = COX_MIN(times, available.gpus / needs.gpus);
    return COX_MAX(times, 0);
}

int64_t cox_place(const struct cox_spec *spec, int64_t wanted, struct cox_offer *offers,
                  size_t count)
{
    struct cox_offer *nearest = NULL; /* to having room for one more */
    for (struct cox_offer *offer = offers; offer < offers + count; offer++) {
        struct cox_resources needs = cox_task_needs(spec, offer->total);
        offer->granted = 0;
        if (!offer->allowed || cox_shortage_of(needs, offer->total) != COX_ENOUGH)
            continue;
        int64_t room = times_it_fits(needs, offer->free);
        offer->granted = COX_MIN(wanted, room);
        cox_resources_add(&offer->free, needs, -offer->granted);
        wanted -= offer->granted;
        if (!nearest || offer->free.cpus > nearest->free.cpus)
            nearest = offer;
    }
    if (!nearest || !wanted)
        return 0;
    cox_resources_add(&nearest->free, cox_task_needs(spec, nearest->total), -1);
    return wanted;
}

int64_t cox_prefetch_depth(int64_t width, int64_t typical_us)
{
    int64_t per_slot = typical_us > 0 ? PREFETCH_HORIZON_US / typical_us : 1;
    per_slot = COX_MIN(COX_MAX(per_slot, 1), MAX_PREFETCH_PER_SLOT);
    return COX_MIN(width * per_slot, MAX_PREFETCH);
}

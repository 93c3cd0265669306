#include "sched/slots.h"

#include "base/mem.h"

bool cox_claim_has_cpu(const struct cox_claim *claim, int64_t slot)
{
    return claim->cpus[slot / 64] >> slot % 64 & 1;
}

bool cox_slots_choose(const struct cox_slots *slots, struct cox_resources needs,
                      struct cox_claim *claim)
{
    *claim = (struct cox_claim){.mem_bytes = needs.mem_bytes};
    if (needs.mem_bytes && needs.mem_bytes > slots->total.mem_bytes - slots->held.mem_bytes)
        return false;

    int64_t cpus = COX_MIN(slots->total.cpus, COX_MAX_HOST_CPUS);
    int64_t rotated = needs.cpus == 1 ? COX_MIN(slots->cores, cpus) : 0;
    for (int64_t i = 0; i < cpus && needs.cpus; i++) {
        int64_t slot = i < rotated ? (i + slots->first_single) % rotated : i;
        if (!cox_claim_has_cpu(&slots->held, slot)) {
            claim->cpus[slot / 64] |= UINT64_C(1) << slot % 64;
            needs.cpus--;
        }
    }
    for (int64_t i = 0; i < COX_MIN(slots->total.gpus, COX_MAX_HOST_GPUS) && needs.gpus; i++) {
        if (!(slots->held.gpus >> i & 1)) {
            claim->gpus |= UINT64_C(1) << i;
            needs.gpus--;
        }
    }
    return !needs.cpus && !needs.gpus;
}

void cox_slots_hold(struct cox_slots *slots, const struct cox_claim *claim)
{
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        slots->held.cpus[i] |= claim->cpus[i];
    slots->held.gpus |= claim->gpus;
    slots->held.mem_bytes += claim->mem_bytes;
}

void cox_slots_release(struct cox_slots *slots, const struct cox_claim *claim)
{
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        slots->held.cpus[i] &= ~claim->cpus[i];
    slots->held.gpus &= ~claim->gpus;
    slots->held.mem_bytes -= claim->mem_bytes;
}

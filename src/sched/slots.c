#include "sched/slots.h"

#include "base/mem.h"

bool cox_claim_has_cpu(const struct cox_claim *claim, int64_t slot)
{
    return claim->cpus[slot / 64] >> slot % 64 & 1;
}

void cox_claim_add_cpu(struct cox_claim *claim, int64_t slot)
{
    claim->cpus[slot / 64] |= UINT64_C(1) << slot % 64;
}

int64_t cox_claim_next_cpu(const struct cox_claim *claim, int64_t from)
{
    for (; from < COX_MAX_HOST_CPUS; from += 64 - from % 64) {
        uint64_t rest = claim->cpus[from / 64] >> from % 64;
        if (rest)
            return from + __builtin_ctzll(rest);
    }
    return -1;
}

struct cox_resources cox_claim_size(const struct cox_claim *claim)
{
    struct cox_resources size = {0, claim->mem_bytes, __builtin_popcountll(claim->gpus)};
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        size.cpus += claim->cpus[i] ? __builtin_popcountll(claim->cpus[i]) : 0;
    return size;
}

void cox_claim_join(struct cox_claim *claim, const struct cox_claim *other)
{
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        claim->cpus[i] |= other->cpus[i];
    claim->gpus |= other->gpus;
}

void cox_claim_meet(struct cox_claim *claim, const struct cox_claim *other)
{
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        claim->cpus[i] &= other->cpus[i];
    claim->gpus &= other->gpus;
}

void cox_claim_drop(struct cox_claim *claim, const struct cox_claim *other)
{
    for (size_t i = 0; i < COX_COUNT(claim->cpus); i++)
        claim->cpus[i] &= ~other->cpus[i];
    claim->gpus &= ~other->gpus;
}

struct cox_claim cox_claim_take(struct cox_claim *from, struct cox_resources needs)
{
    struct cox_claim taken = {.mem_bytes = COX_MIN(from->mem_bytes, needs.mem_bytes)};
    for (int64_t slot = -1; needs.cpus-- > 0 && (slot = cox_claim_next_cpu(from, slot + 1)) >= 0;)
        cox_claim_add_cpu(&taken, slot);
    for (uint64_t rest = from->gpus; rest && needs.gpus-- > 0; rest &= rest - 1)
        taken.gpus |= rest & -rest;
    cox_claim_drop(from, &taken);
    from->mem_bytes -= taken.mem_bytes;
    return taken;
}

bool cox_slots_choose(const struct cox_slots *slots, struct cox_resources needs,
                      struct cox_claim *claim)
{
    static const struct cox_claim nothing;
    return cox_slots_choose_with(slots, needs, &nothing, claim);
}

bool cox_slots_choose_with(const struct cox_slots *slots, struct cox_resources needs,
                           const struct cox_claim *lent, struct cox_claim *claim)
{
    struct cox_claim spare = *lent;
    *claim = cox_claim_take(&spare, needs);
    cox_resources_add(&needs, cox_claim_size(claim), -1);
    claim->mem_bytes = needs.mem_bytes; /* its lender goes on holding the rest */
    if (needs.mem_bytes && needs.mem_bytes > slots->total.mem_bytes - slots->held.mem_bytes)
        return false;

    struct cox_claim taken = slots->held;
    cox_claim_join(&taken, claim);
    int64_t cpus = COX_MIN(slots->total.cpus, COX_MAX_HOST_CPUS);
    int64_t rotated = needs.cpus == 1 ? COX_MIN(slots->cores, cpus) : 0;
    for (int64_t i = 0; i < cpus && needs.cpus; i++) {
        int64_t slot = i < rotated ? (i + slots->first_single) % rotated : i;
        if (!cox_claim_has_cpu(&taken, slot)) {
            cox_claim_add_cpu(claim, slot);
            needs.cpus--;
        }
    }
    for (int64_t i = 0; i < COX_MIN(slots->total.gpus, COX_MAX_HOST_GPUS) && needs.gpus; i++) {
        if (!(taken.gpus >> i & 1)) {
            claim->gpus |= UINT64_C(1) << i;
            needs.gpus--;
        }
    }
    return !needs.cpus && !needs.gpus;
}

void cox_slots_hold(struct cox_slots *slots, const struct cox_claim *claim)
{
    for (int64_t slot = -1; (slot = cox_claim_next_cpu(claim, slot + 1)) >= 0;)
        slots->cpu_holders[slot]++;
    for (uint64_t rest = claim->gpus; rest; rest &= rest - 1)
        slots->gpu_holders[__builtin_ctzll(rest)]++;
    cox_claim_join(&slots->held, claim);
    slots->held.mem_bytes += claim->mem_bytes;
}

void cox_slots_release(struct cox_slots *slots, const struct cox_claim *claim)
{
    for (int64_t slot = -1; (slot = cox_claim_next_cpu(claim, slot + 1)) >= 0;) {
        if (!--slots->cpu_holders[slot])
            slots->held.cpus[slot / 64] &= ~(UINT64_C(1) << slot % 64);
    }
    for (uint64_t rest = claim->gpus; rest; rest &= rest - 1) {
        if (!--slots->gpu_holders[__builtin_ctzll(rest)])
            slots->held.gpus &= ~(rest & -rest);
    }
    slots->held.mem_bytes -= claim->mem_bytes;
}

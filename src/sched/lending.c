#include "sched/lending.h"

#include "base/map.h"
#include "base/mem.h"

static const struct cox_sitter *allocation_of(struct cox_bench bench, int64_t number)
{
    for (size_t i = 0; number && i < bench.count; i++) {
        if (bench.sitters[i]->is_allocation && bench.sitters[i]->allocation == number)
            return bench.sitters[i];
    }
    return NULL;
}

/* Returns what is left of the allocation's memory. With `note`, its tasks learn their shares. */
static int64_t deal_memory(struct cox_bench bench, const struct cox_sitter *allocation, bool note)
{
    int64_t left = allocation->needs.mem_bytes;
    for (size_t i = 0; left && i < bench.count; i++) {
        struct cox_sitter *sitter = bench.sitters[i];
        if (sitter->is_allocation || sitter->allocation != allocation->allocation)
            continue;
        int64_t share = COX_MIN(left, sitter->needs.mem_bytes);
        left -= share;
        if (note)
            sitter->shared.mem_bytes = share;
    }
    return left;
}

void cox_lending_share(struct cox_bench bench)
{
    struct cox_claim older = {0};
    for (size_t i = 0; i < bench.count; i++) {
        struct cox_sitter *sitter = bench.sitters[i];
        struct cox_claim both = sitter->slots;
        cox_claim_meet(&both, &older);
        cox_claim_join(&older, &sitter->slots);
        struct cox_resources size = cox_claim_size(&both);
        sitter->shared = (struct cox_resources){COX_MIN(size.cpus, sitter->needs.cpus), 0,
                                                COX_MIN(size.gpus, sitter->needs.gpus)};
    }
    for (size_t i = 0; i < bench.count; i++) {
        if (bench.sitters[i]->is_allocation)
            deal_memory(bench, bench.sitters[i], true);
    }
}

static bool lends(bool blocked, bool is_allocation, int64_t number, struct cox_borrower borrower)
{
    if (!is_allocation)
        return blocked;
    if (borrower.allocation)
        return borrower.allocation == number;
    return borrower.stalled && !borrower.is_allocation;
}

struct cox_claim cox_lending_spare(struct cox_bench bench, struct cox_borrower borrower)
{
    struct cox_claim spare = {0};
    const struct cox_sitter *allocation = allocation_of(bench, borrower.allocation);
    if (borrower.allocation && !allocation)
        return spare;
    for (size_t i = 0; i < bench.count; i++) {
        const struct cox_sitter *sitter = bench.sitters[i];
        if (lends(sitter->blocked, sitter->is_allocation, sitter->allocation, borrower))
            cox_claim_join(&spare, &sitter->slots);
        else
            cox_claim_drop(&spare, &sitter->slots);
        if (sitter != allocation) /* a task that waits still has its data on its GPUs */
            spare.gpus &= ~sitter->slots.gpus;
    }
    if (allocation) {
        cox_claim_meet(&spare, &allocation->slots);
        spare.mem_bytes = deal_memory(bench, allocation, false);
    }
    return spare;
}

int64_t cox_sitter_granted_us(struct cox_bench bench, const struct cox_sitter *sitter,
                              int64_t now_us)
{
    int64_t unknown = sitter->needs.cpus - cox_claim_size(&sitter->slots).cpus;
    int64_t granted_us = COX_MAX(unknown, 0) * (now_us - sitter->started_us);
    for (int64_t slot = -1; (slot = cox_claim_next_cpu(&sitter->slots, slot + 1)) >= 0;) {
        int64_t until_us = now_us;
        for (size_t i = 0; i < bench.count && until_us > sitter->started_us; i++) {
            const struct cox_sitter *other = bench.sitters[i];
            if (other != sitter && other->started_us && cox_claim_has_cpu(&other->slots, slot))
                until_us = COX_MIN(until_us, other->started_us);
        }
        granted_us += COX_MAX(until_us - sitter->started_us, 0);
    }
    return granted_us;
}

/* Move as much of `owed` as the member has credit for into its relief. */
static void relieve(struct cox_member *member, struct cox_quota *owed)
{
    struct cox_quota met = {COX_MIN(member->credit.tasks, owed->tasks),
                            COX_MIN(member->credit.cpus, owed->cpus),
                            COX_MIN(member->credit.gpus, owed->gpus)};
    cox_quota_add(&member->relief, met, 1);
    cox_quota_add(&member->credit, met, -1);
    cox_quota_add(owed, met, -1);
}

void cox_lending_relieve(struct cox_member *const *members, size_t count)
{
    struct cox_map allocations = {0};
    struct cox_quota owed = {0};
    for (size_t i = 0; i < count; i++) {
        struct cox_member *member = members[i];
        member->relief = member->credit = (struct cox_quota){0};
        if (member->is_allocation) {
            member->credit = member->needs;
            cox_map_put(&allocations, member->allocation, member);
        } else if (member->blocked) {
            member->credit = (struct cox_quota){member->needs.tasks, member->needs.cpus, 0};
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct cox_member *member = members[i];
        struct cox_quota own = member->on_credit ? member->needs : (struct cox_quota){0};
        struct cox_member *allocation =
            member->is_allocation ? NULL : cox_map_get(&allocations, member->allocation);
        if (allocation)
            relieve(allocation, &own);
        own.gpus = 0; /* only an allocation lends those, and only to its own tasks */
        cox_quota_add(&owed, own, 1);
    }
    for (int last_resort = 0; last_resort < 2; last_resort++) {
        for (size_t i = 0; i < count; i++) {
            if (members[i]->is_allocation == last_resort)
                relieve(members[i], &owed);
        }
    }
    cox_map_free(&allocations);
}

bool cox_member_lends_to(const struct cox_member *member, struct cox_borrower borrower)
{
    return lends(member->blocked, member->is_allocation, member->allocation, borrower);
}

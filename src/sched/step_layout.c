#include "sched/step_layout.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/spec.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct choice {
    size_t index;
    uint32_t room; /* for ranks */
};

static uint32_t room_on(const struct cox_step_wish *wish, const struct cox_step_host *host)
{
    uint32_t room = wish->ranks;
    if (!wish->oversubscribe)
        room = COX_MIN(room, host->free_slots / wish->cpus_per_rank);
    if (wish->ranks_per_host)
        room = COX_MIN(room, wish->ranks_per_host);
    return host->limit ? COX_MIN(room, host->limit) : room;
}

static int by_order(const void *a, const void *b)
{
    const struct choice *first = a;
    const struct choice *second = b;
    return (first->index > second->index) - (first->index < second->index);
}

static int by_room(const void *a, const void *b)
{
    const struct choice *first = a;
    const struct choice *second = b;
    return first->room == second->room ? by_order(a, b) : first->room < second->room ? 1 : -1;
}

/* Move the hosts to use to the front, in their order. Returns how many, or 0 if none will do. */
static size_t choose(const struct cox_step_wish *wish, struct choice *choices, size_t count)
{
    qsort(choices, count, sizeof(*choices), by_room);
    size_t chosen = 0;
    uint64_t room = 0;
    while (chosen < wish->most_hosts && choices[chosen].room &&
           (wish->spread || chosen < wish->least_hosts || room < wish->ranks))
        room += choices[chosen++].room;
    qsort(choices, chosen, sizeof(*choices), by_order);
    return chosen >= wish->least_hosts && room >= wish->ranks ? chosen : 0;
}

static uint64_t ranks_up_to(uint32_t level, const struct choice *choices, size_t count)
{
    uint64_t ranks = 0;
    for (size_t i = 0; i < count; i++)
        ranks += COX_MIN(level, choices[i].room);
    return ranks;
}

/* The most that every host can be given, as far as it has room, without exceeding `ranks`. */
static uint32_t even_level(uint32_t ranks, const struct choice *choices, size_t count)
{
    uint32_t low = 1;
    for (uint32_t high = ranks; low < high;) {
        uint32_t middle = high - (high - low) / 2;
        if (ranks_up_to(middle, choices, count) <= ranks)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

bool cox_step_lay_out(const struct cox_step_wish *wish, struct cox_step_host *hosts, size_t count)
{
    struct choice *choices = cox_alloc(count, sizeof(*choices));
    for (size_t i = 0; i < count; i++) {
        choices[i] = (struct choice){i, room_on(wish, &hosts[i])};
        hosts[i].ranks = 0;
    }
    size_t chosen = choose(wish, choices, count);
    bool even = (wish->spread || wish->least_hosts > 1) && !wish->ranks_per_host;
    uint32_t level = even ? even_level(wish->ranks, choices, chosen) : 1;
    uint32_t left = wish->ranks - (uint32_t)ranks_up_to(level, choices, chosen);
    for (const struct choice *choice = choices; choice < choices + chosen; choice++) {
        uint32_t given = COX_MIN(level, choice->room);
        uint32_t more = COX_MIN(choice->room - given, even ? COX_MIN(left, 1) : left);
        hosts[choice->index].ranks = given + more;
        left -= more;
    }
    free(choices);
    return chosen > 0;
}

/* What the job has on the first hosts, or what a list of hosts gives them. */
static uint64_t default_ranks(const struct cox_step_wish *wish, const struct cox_step_host *hosts)
{
    uint64_t ranks = 0;
    for (const struct cox_step_host *host = hosts; host < hosts + wish->most_hosts; host++) {
        uint32_t usual = host->limit ? host->limit : host->job_ranks;
        ranks += wish->ranks_per_host ? wish->ranks_per_host : usual;
    }
    return ranks;
}

/* Counts that are too low for the ranks, or that -ppn overrides, leave only a list of hosts. */
static void review_limits(struct cox_step_wish *wish, struct cox_step_host *hosts, size_t count)
{
    uint64_t allowed = 0;
    for (size_t i = 0; i < count; i++)
        allowed += hosts[i].limit ? hosts[i].limit : wish->ranks;
    if (allowed >= wish->ranks && !wish->ranks_per_host)
        return;
    for (size_t i = 0; i < count; i++)
        hosts[i].limit = 0;
    wish->spread = !wish->ranks_per_host;
}

/* A step as wide as the job lies as the job does, however many more slots a host has. */
static void follow_job(const struct cox_step_wish *wish, struct cox_step_host *hosts, size_t count)
{
    uint64_t ranks = 0;
    for (const struct cox_step_host *host = hosts; host < hosts + count; host++) {
        if (host->limit || (uint64_t)host->job_ranks * wish->cpus_per_rank > host->slots)
            return;
        ranks += host->job_ranks;
    }
    if (ranks != wish->ranks || wish->most_hosts < count || wish->ranks_per_host)
        return;
    for (size_t i = 0; i < count; i++)
        hosts[i].limit = hosts[i].job_ranks;
}

static int count_ranks_and_hosts(struct cox_step_wish *wish, const struct cox_step_host *hosts,
                                 size_t count, struct cox_error *err)
{
    if (wish->least_hosts > count)
        return cox_fail(err, ERANGE, "the step asks for %u hosts, but can have only %zu",
                        wish->least_hosts, count);
    if (!wish->most_hosts || wish->most_hosts > count)
        wish->most_hosts = (uint32_t)count;
    uint64_t ranks = wish->ranks ? wish->ranks : default_ranks(wish, hosts);
    if (ranks > COX_MAX_RANKS)
        return cox_fail(err, EINVAL, "a step has from 1 to %d ranks", COX_MAX_RANKS);
    wish->ranks = (uint32_t)ranks;
    wish->most_hosts = COX_MIN(wish->most_hosts, wish->ranks);
    wish->least_hosts = COX_MIN(wish->least_hosts, wish->most_hosts);
    if (wish->ranks_per_host && (uint64_t)wish->ranks_per_host * wish->most_hosts < ranks)
        return cox_fail(err, ERANGE, "the step has %u ranks, but allows %u on each of %u host%s",
                        wish->ranks, wish->ranks_per_host, wish->most_hosts,
                        cox_plural(wish->most_hosts));
    return 0;
}

int cox_step_wish_settle(struct cox_step_wish *wish, uint32_t job_cpus_per_rank,
                         struct cox_step_host *hosts, size_t count, struct cox_error *err)
{
    if (count_ranks_and_hosts(wish, hosts, count, err) < 0)
        return -1;
    review_limits(wish, hosts, count);
    wish->spread &= !wish->ranks_per_host;
    uint64_t slots = 0;
    for (size_t i = 0; i < count; i++)
        slots += hosts[i].free_slots = hosts[i].slots;

    bool may_oversubscribe = wish->oversubscribe;
    bool may_narrow = !wish->cpus_per_rank;
    wish->oversubscribe = false;
    if (may_narrow)
        wish->cpus_per_rank =
            (uint32_t)COX_MAX(COX_MIN(job_cpus_per_rank, slots / COX_MAX(wish->ranks, 1)), 1);
    while (!cox_step_lay_out(wish, hosts, count)) {
        if (may_narrow && wish->cpus_per_rank > 1) {
            wish->cpus_per_rank--;
        } else if (may_oversubscribe && !wish->oversubscribe) {
            wish->oversubscribe = wish->spread = true;
        } else {
            cox_fail(err, ERANGE,
                     "the step's %u rank%s of %u CPU%s cannot be laid on the hosts that it may use",
                     wish->ranks, cox_plural(wish->ranks), wish->cpus_per_rank,
                     cox_plural(wish->cpus_per_rank));
            return cox_error_hint(err, "a rank's CPUs are on one host; ask for fewer, allow more "
                                       "hosts, or add --oversubscribe");
        }
    }
    follow_job(wish, hosts, count);
    return 0;
}

#include "keeper/step_slots.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NO_PART = -1 };

struct host {
    uint32_t count, free_count, job_ranks;
    bool *taken;
};

struct cox_step_slots {
    const struct cox_group_plan *task;
    const struct cox_gang *gang; /* NULL on one host */
    char *const *own_names;
    struct host *hosts;
    size_t host_count;
    uint64_t total, held;
};

struct cox_step_slots *cox_step_slots_create(const struct cox_group_plan *task,
                                             const struct cox_part *part, uint32_t granted_cpus)
{
    struct cox_step_slots *slots = cox_alloc(1, sizeof(*slots));
    const struct cox_gang *gang = part ? cox_crew_gang(cox_part_crew(part)) : NULL;
    *slots = (struct cox_step_slots){.task = task,
                                     .gang = gang,
                                     .own_names = part ? cox_part_host_names(part) : NULL,
                                     .host_count = gang ? gang->count : 1};
    slots->hosts = cox_alloc(slots->host_count, sizeof(*slots->hosts));
    for (size_t i = 0; i < slots->host_count; i++) {
        struct host *host = &slots->hosts[i];
        host->job_ranks = gang ? gang->parts[i].ranks : task->spec->ranks;
        uint64_t asked = (uint64_t)host->job_ranks * task->spec->cpus_per_rank;
        uint64_t count = COX_MAX(asked, gang ? gang->parts[i].cpus : granted_cpus);
        if (!gang && task->cpus.count)
            count = task->cpus.count;
        host->count = host->free_count = (uint32_t)COX_MIN(count, COX_MAX_RANKS);
        host->taken = cox_alloc(host->count, sizeof(*host->taken));
        slots->total += host->count;
    }
    return slots;
}

void cox_step_slots_destroy(struct cox_step_slots *slots)
{
    for (size_t i = 0; i < slots->host_count; i++)
        free(slots->hosts[i].taken);
    free(slots->hosts);
    free(slots);
}

uint64_t cox_step_slots_total(const struct cox_step_slots *slots)
{
    return slots->total;
}

uint64_t cox_step_slots_held(const struct cox_step_slots *slots)
{
    return slots->held;
}

/* Names */

/* "node7" and "node7.lab.example" are one host, in either order. */
static bool is_same_host(const char *a, const char *b)
{
    size_t length = COX_MIN(strlen(a), strlen(b));
    return strncmp(a, b, length) == 0 && strchr(".", a[length]) && strchr(".", b[length]);
}

/* By its name in the pool, or else by what `hostname` says there, if that tells hosts apart. */
static int64_t find_part(const struct cox_step_slots *slots, const char *name)
{
    const struct cox_gang *gang = slots->gang;
    for (size_t i = 0; i < gang->count; i++) {
        if (cox_streq(gang->parts[i].host, name))
            return (int64_t)i;
    }
    if (cox_streq(name, "localhost"))
        return (int64_t)gang->own;
    int64_t found = NO_PART;
    for (size_t i = 0; i < gang->count; i++) {
        if (!is_same_host(gang->parts[i].host, name) &&
            !(slots->own_names[i] && is_same_host(slots->own_names[i], name)))
            continue;
        if (found != NO_PART)
            return NO_PART;
        found = (int64_t)i;
    }
    return found;
}

static int refuse_name(const struct cox_step_slots *slots, const char *name, struct cox_error *err)
{
    struct cox_strv names = {0};
    for (size_t i = 0; i < slots->gang->count; i++)
        cox_strv_add(&names, slots->gang->parts[i].host);
    struct cox_buf all = {0};
    cox_hostlist_fold(&names, &all);
    cox_fail(err, ENOENT, "'%.80s' is not one of the job's hosts, which are %.400s", name,
             all.data);
    cox_buf_free(&all);
    cox_strv_free(&names);
    return -1;
}

static struct cox_step_host *add_host(const struct cox_step_slots *slots,
                                      struct cox_step_claim *claim, size_t part)
{
    struct cox_step_host *host = &claim->hosts[claim->host_count++];
    *host = (struct cox_step_host){.part = (uint32_t)part,
                                   .slots = slots->hosts[part].count,
                                   .job_ranks = slots->hosts[part].job_ranks};
    return host;
}

/* A host that is named twice has a rank for each time, as in PBS_NODEFILE. */
static int add_named_hosts(const struct cox_step_slots *slots, const struct cox_step_order *order,
                           struct cox_step_claim *claim, struct cox_error *err)
{
    struct cox_map seen = {0};
    bool counted = false;
    int result = 0;
    int64_t part = NO_PART;
    for (size_t i = 0; i < order->hosts.count && result == 0; i++) {
        const char *name = order->hosts.items[i];
        if (!i || !cox_streq(name, order->hosts.items[i - 1]))
            part = find_part(slots, name);
        if (part == NO_PART) {
            result = refuse_name(slots, name, err);
            continue;
        }
        struct cox_step_host *host = cox_map_get(&seen, part);
        counted |= host || order->host_ranks[i];
        if (!host)
            cox_map_put(&seen, part, host = add_host(slots, claim, (size_t)part));
        host->limit = COX_MIN(host->limit + COX_MAX(order->host_ranks[i], 1), COX_MAX_RANKS);
    }
    for (size_t i = 0; i < claim->host_count && !counted; i++)
        claim->hosts[i].limit = 0;
    if (result == 0 && claim->host_count)
        claim->wish.spread = !counted;
    cox_map_free(&seen);
    return result;
}

static void remove_excluded(const struct cox_step_slots *slots, const struct cox_step_order *order,
                            struct cox_step_claim *claim)
{
    bool *excluded = cox_alloc(slots->host_count, sizeof(*excluded));
    for (size_t i = 0; i < order->excluded.count; i++) {
        int64_t part = find_part(slots, order->excluded.items[i]);
        if (part != NO_PART)
            excluded[part] = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < claim->host_count; i++) {
        if (!excluded[claim->hosts[i].part] && claim->hosts[i].part >= order->first_host)
            claim->hosts[kept++] = claim->hosts[i];
    }
    claim->host_count = kept;
    free(excluded);
}

static int choose_hosts(const struct cox_step_slots *slots, const struct cox_step_order *order,
                        struct cox_step_claim *claim, struct cox_error *err)
{
    if (add_named_hosts(slots, order, claim, err) < 0) {
        if (!order->hosts_are_advice)
            return -1;
        claim->remark = cox_strdupf("ignoring the list of hosts: %s", err->message);
        claim->host_count = 0;
    }
    bool named = claim->host_count > 0;
    for (size_t part = 0; part < slots->host_count && !named; part++)
        add_host(slots, claim, part);
    remove_excluded(slots, order, claim);
    if (!claim->host_count)
        return cox_fail(err, ENOENT, "the step's options rule out all of the job's hosts");
    if (named && !order->hosts_are_advice && !claim->wish.least_hosts)
        claim->wish.least_hosts = (uint32_t)claim->host_count;
    return 0;
}

/* Claims */

static void explain_shortage(const struct cox_step_slots *slots, const struct cox_step_wish *wish,
                             struct cox_error *err)
{
    uint64_t needed = (uint64_t)wish->ranks * wish->cpus_per_rank;
    if (needed <= slots->total)
        return;
    cox_fail(err, ERANGE, "the step needs %" PRIu64 " CPUs, but the job has %" PRIu64, needed,
             slots->total);
    cox_error_hint(err, "submit the job with -n %" PRIu64 ", or add --oversubscribe", needed);
}

int cox_step_claim_plan(const struct cox_step_slots *slots, const struct cox_step_order *order,
                        struct cox_step_claim *claim, struct cox_error *err)
{
    const struct cox_spec *spec = slots->task->spec;
    struct cox_step_wish *wish = &claim->wish;
    *wish = order->wish;
    wish->oversubscribe |= spec->oversubscribe;
    claim->hosts = cox_alloc(slots->host_count, sizeof(*claim->hosts));
    if (!slots->gang) {
        add_host(slots, claim, 0);
        wish->ranks_per_host = wish->ranks ? 0 : wish->ranks_per_host;
    } else if (choose_hosts(slots, order, claim, err) < 0) {
        return -1;
    }
    if (cox_step_wish_settle(wish, spec->cpus_per_rank, claim->hosts, claim->host_count, err) < 0) {
        explain_shortage(slots, wish, err);
        return -1;
    }
    /* Ranks that each start a step may depend on one another, so none of those waits. */
    claim->exclusive = !wish->oversubscribe && !order->overlap && slots->task->ranks == 1 &&
                       !(slots->gang && slots->gang->own);
    return 0;
}

static void hold(struct cox_step_slots *slots, struct cox_step_claim *claim)
{
    size_t each = claim->wish.cpus_per_rank;
    uint32_t *next = claim->held = cox_alloc(claim->wish.ranks * each, sizeof(*claim->held));
    for (size_t i = 0; i < claim->share_count; i++) {
        struct host *host = &slots->hosts[claim->shares[i].part];
        const uint32_t *end = next + claim->shares[i].ranks * each;
        for (uint32_t slot = 0; next < end; slot++) {
            if (host->taken[slot])
                continue;
            host->taken[slot] = true;
            host->free_count--;
            slots->held++;
            *next++ = slot;
        }
    }
}

bool cox_step_claim_take(struct cox_step_slots *slots, struct cox_step_claim *claim)
{
    if (claim->exclusive &&
        (uint64_t)claim->wish.ranks * claim->wish.cpus_per_rank > slots->total - slots->held)
        return false;
    const struct cox_step_host *end = claim->hosts + claim->host_count;
    for (struct cox_step_host *host = claim->hosts; host < end; host++)
        host->free_slots = claim->exclusive ? slots->hosts[host->part].free_count : host->slots;
    if (!cox_step_lay_out(&claim->wish, claim->hosts, claim->host_count))
        return false;
    claim->shares = cox_alloc(claim->host_count, sizeof(*claim->shares));
    uint32_t first_rank = 0;
    for (const struct cox_step_host *host = claim->hosts; host < end; host++) {
        if (host->ranks)
            claim->shares[claim->share_count++] =
                (struct cox_share){host->part, first_rank, host->ranks};
        first_rank += host->ranks;
    }
    if (claim->exclusive)
        hold(slots, claim);
    return true;
}

void cox_step_claim_release(struct cox_step_slots *slots, struct cox_step_claim *claim)
{
    const uint32_t *next = claim->held;
    for (size_t i = 0; next && i < claim->share_count; i++) {
        struct host *host = &slots->hosts[claim->shares[i].part];
        uint32_t count = claim->shares[i].ranks * claim->wish.cpus_per_rank;
        for (const uint32_t *end = next + count; next < end; next++)
            host->taken[*next] = false;
        host->free_count += count;
        slots->held -= count;
    }
    free(claim->hosts);
    free(claim->remark);
    free(claim->shares);
    free(claim->held);
    *claim = (struct cox_step_claim){0};
}

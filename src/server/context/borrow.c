/* The scheduler has first given out what is free, by the queues' policies. What still waits may
 * now have what its own context lends, and free slots on top of a loan.
 *
 * Slots that are kept for a job of another context are left alone while any task of this one
 * computes. After that they are not: the job may well be waiting for this context to end. */
#include "server/context/purse.h"

#include "base/mem.h"
#include "link/loan.h"
#include "model/job_id.h"
#include "server/candidates.h"
#include "server/context/allocation.h"
#include "server/mirror.h"
#include "server/parts.h"

#include <stdlib.h>

enum { MOST_MISSES = 16, MOST_LOOKS = 256 };

struct attempt {
    struct cox_purse *purse;
    struct cox_job *job;
    struct cox_borrower borrower;
    struct cox_offer *storage, **offers;
    size_t count;
};

static struct cox_borrower borrower_of(const struct cox_purse *purse, const struct cox_job *job)
{
    return (struct cox_borrower){.allocation =
                                     cox_allocation_under(job) ? job->spec->allocation : 0,
                                 .is_allocation = cox_id_allocation(job->record.id),
                                 .stalled = cox_purse_is_stalled(purse)};
}

static bool is_within(int64_t limit, int64_t held, int64_t credit, int64_t needed)
{
    return !limit || needed <= credit || held - credit + needed <= limit;
}

/* An allocation has been held against the limits on CPUs and GPUs already. */
static bool limits_allow(const struct cox_purse *purse, const struct cox_job *job,
                         struct cox_borrower borrower)
{
    const struct cox_account *account = job->bid.account;
    struct cox_quota in_queue = {0};
    int64_t in_all = 0;
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        if (stake->run->record.part || !cox_member_lends_to(&stake->member, borrower))
            continue;
        cox_quota_add(&in_queue, stake->member.credit, stake->run->job->bid.account == account);
        in_all += stake->member.credit.cpus;
    }
    const struct cox_quota *most = &account->queue->rules.user_running;
    struct cox_quota each = cox_task_quota(job->spec);
    return is_within(most->tasks, account->held.tasks, in_queue.tasks, each.tasks) &&
           (borrower.allocation ||
            (is_within(most->cpus, account->held.cpus, in_queue.cpus, each.cpus) &&
             is_within(most->gpus, account->held.gpus, 0, each.gpus) &&
             is_within(account->max_cpus, cox_account_all_cpus(account), in_all, each.cpus)));
}

bool cox_lending_has_credit(const struct cox_job *job)
{
    const struct cox_purse *purse = cox_purse_find(job);
    return purse && purse->blocked && job->bid.account && !job->beyond_limits &&
           limits_allow(purse, job, borrower_of(purse, job));
}

/* One that drains still lends, or it would never be empty. */
static bool lends_at_all(const struct cox_host *host, const struct cox_job *job, bool spanning)
{
    const struct cox_grant *grant = cox_grant_find(job, host);
    return cox_host_is_present(host) && !host->removing && !host->dismissed && !host->owner &&
           cox_host_outlasts(host, job->spec) && (!grant || grant->spanning == spanning);
}

static bool may_top_up(const struct attempt *attempt, const struct cox_node *node)
{
    const struct cox_scheduler *scheduler = &attempt->job->server->mirror->scheduler;
    return attempt->borrower.stalled || attempt->borrower.allocation ||
           (node->open && (node->kept_in_pass != scheduler->pass ||
                           cox_seniority_context(node->kept_for) == attempt->purse->context));
}

static struct cox_resources room_on(const struct attempt *attempt, const struct cox_node *node)
{
    const struct cox_host *host = node->offer.host;
    struct cox_bench bench = cox_purse_bench(attempt->purse, host);
    struct cox_resources room = {0};
    if (bench.count) {
        struct cox_claim spare = cox_lending_spare(bench, attempt->borrower);
        room = cox_claim_size(&spare);
    }
    if (!node->open && !room.cpus)
        return room;
    room.mem_bytes += COX_MAX(host->total.mem_bytes - host->used.mem_bytes, 0);
    if (!attempt->borrower.allocation && may_top_up(attempt, node)) {
        room.cpus += COX_MAX(host->total.cpus - host->used.cpus, 0);
        room.gpus += COX_MAX(host->total.gpus - host->used.gpus, 0);
    }
    return room;
}

static struct cox_span span_of(const struct attempt *attempt)
{
    const struct cox_job *job = attempt->job;
    const struct cox_job *allocation = cox_allocation_under(job);
    size_t named = job->bid.domain->named;
    return cox_rules_span(
        &job->bid.account->queue->rules,
        allocation
            ? cox_allocation_span(allocation, job->spec, named, attempt->offers, attempt->count)
            : cox_span_on(job->spec, named, attempt->offers, attempt->count));
}

static struct cox_span make_offers(struct attempt *attempt)
{
    const struct cox_domain *domain = attempt->job->bid.domain;
    const struct cox_job *allocation = cox_allocation_under(attempt->job);
    attempt->storage = cox_alloc(domain->count + 1, sizeof(*attempt->storage));
    attempt->offers = cox_alloc(domain->count + 1, sizeof(struct cox_offer *));
    for (size_t i = 0; i < domain->count; i++) {
        const struct cox_node *node = domain->members[i].node;
        if (allocation && !cox_grant_find(allocation, node->offer.host))
            continue;
        struct cox_offer *offer = attempt->offers[attempt->count++] = &attempt->storage[i];
        *offer = node->offer;
        offer->free = room_on(attempt, node);
        offer->required = i < domain->named_found;
    }
    struct cox_span span = span_of(attempt);
    for (size_t i = 0; i < attempt->count; i++) {
        struct cox_offer *offer = attempt->offers[i];
        offer->required &= span.required > 0;
        offer->avoided = !cox_purse_bench(attempt->purse, offer->host).count;
        if (offer->free.cpus && !lends_at_all(offer->host, attempt->job, span.most > 1))
            offer->free = (struct cox_resources){0};
    }
    return span;
}

/* The run is the youngest on its host, and has no slots yet. */
static void lend_to(const struct attempt *attempt, struct cox_run *run)
{
    struct cox_stake *stake = cox_stake_of(run);
    struct cox_bench bench = cox_purse_bench(attempt->purse, run->host);
    struct cox_claim spare = cox_lending_spare(bench, attempt->borrower);
    struct cox_claim lent =
        cox_claim_take(&spare, run->parts ? cox_parts_share(run) : run->grant->each);
    json_t *lenders = json_array();
    for (size_t i = 0; i < bench.count; i++) {
        struct cox_stake *lender = (struct cox_stake *)bench.sitters[i];
        struct cox_claim both = lent;
        cox_claim_meet(&both, &lender->sitter.slots);
        if (!both.gpus && cox_claim_next_cpu(&both, 0) < 0)
            continue;
        json_array_append_new(lenders, json_integer(lender->run->record.id));
        if (!lender->stored)
            cox_stake_store(lender);
    }
    stake->loan = cox_claim_to_json(&lent);
    json_object_set_new(stake->loan, "from", lenders);
    lent.mem_bytes = 0;
    stake->sitter.slots = lent;
    stake->member.on_credit = true;
    cox_stake_store(stake);
}

static void lend_to_latest(const struct attempt *attempt)
{
    struct cox_run *lead = TAILQ_LAST(&attempt->job->runs, cox_runs);
    for (struct cox_run *part = NULL; (part = cox_run_next_part(lead, part));)
        lend_to(attempt, part);
}

static void take_shares(void *arg, const struct cox_share *shares, size_t count)
{
    const struct attempt *attempt = arg;
    uint32_t position = 0;
    cox_job_next_pending(attempt->job, &position);
    cox_parts_assign(attempt->job, position, shares, count);
    lend_to_latest(attempt);
}

static bool place(struct attempt *attempt)
{
    struct cox_job *job = attempt->job;
    struct cox_span span = make_offers(attempt);
    if (span.most > 1)
        return !cox_spread(job->spec, span, 1, attempt->offers, attempt->count, take_shares,
                           attempt);
    cox_place(job->spec, 1, attempt->offers, attempt->count);
    for (size_t i = 0; i < attempt->count; i++) {
        if (attempt->offers[i]->granted && cox_grant_widen(job, attempt->offers[i]->host, 1)) {
            lend_to_latest(attempt);
            return true;
        }
    }
    return false;
}

static bool has_anything_for(const struct cox_purse *purse, struct cox_borrower borrower)
{
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        if (stake->member.credit.cpus && cox_member_lends_to(&stake->member, borrower))
            return true;
    }
    size_t cursor = 0;
    for (const struct cox_bench *bench; (bench = cox_map_next(&purse->benches, &cursor));) {
        struct cox_claim spare = cox_lending_spare(*bench, borrower);
        if (cox_claim_next_cpu(&spare, 0) >= 0)
            return true;
    }
    return borrower.stalled;
}

static bool try_to_start(struct cox_purse *purse, struct cox_job *job)
{
    struct attempt attempt = {.purse = purse, .job = job, .borrower = borrower_of(purse, job)};
    bool started = has_anything_for(purse, attempt.borrower) &&
                   limits_allow(purse, job, attempt.borrower) && place(&attempt);
    free(attempt.storage);
    free(attempt.offers);
    cox_purse_review(purse);
    return started;
}

/* A context that can do nothing else has all its claimants looked at. */
static void serve(struct cox_purse *purse, const struct cox_claimants *line)
{
    const struct cox_cohort *missed = NULL;
    int misses = 0;
    int looks = 0;
    const struct cox_claimant *claimant = NULL;
    TAILQ_FOREACH (claimant, line, link) {
        struct cox_job *job = claimant->job;
        if (!cox_purse_is_stalled(purse) && (misses >= MOST_MISSES || looks++ >= MOST_LOOKS))
            return;
        if (!job->pending || (missed && job->bid.cohort == missed) || try_to_start(purse, job))
            continue;
        missed = job->bid.cohort;
        misses++;
    }
}

/* A sweep's further tasks borrow last, or each would start only to spawn and wait in its turn. */
static void serve_root(struct cox_purse *purse)
{
    struct cox_job *root = cox_purse_root(purse);
    if (!root || !cox_purse_is_stalled(purse) || !root->bid.domain || !root->pending ||
        cox_job_prefetched(root) || cox_job_lanes_wanted(root) <= 0 ||
        purse->blocked >= COX_MOST_BLOCKED_FOR_SWEEP)
        return;
    const struct cox_claimant *claimant = NULL;
    TAILQ_FOREACH (claimant, &purse->queued, link) {
        if (claimant->job->pending)
            return;
    }
    try_to_start(purse, root);
}

void cox_lending_pass(struct cox_server *server)
{
    size_t cursor = 0;
    for (struct cox_purse *purse; (purse = cox_map_next(&server->lending->purses, &cursor));) {
        if (!purse->blocked && !purse->allocations.count)
            continue;
        cox_purse_review(purse);
        serve(purse, &purse->placed);
        if (purse->blocked) {
            serve(purse, &purse->queued);
            serve_root(purse);
        }
    }
}

#include "server/context/impasse.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "sched/deadlock.h"
#include "server/candidates.h"
#include "server/mirror.h"
#include "server/parts.h"
#include "server/pools/batch/core.h"

#include <errno.h>
#include <stdlib.h>

/* A party, with what it was made from. */
struct brief {
    struct cox_purse *purse;
    const struct cox_job *first;  /* of its wishes */
    struct cox_candidates *found; /* for each wish */
};

static void add_pin(struct cox_party *party, const void *on, struct cox_resources held)
{
    party->pins = cox_realloc(party->pins, party->pin_count + 1, sizeof(*party->pins));
    party->pins[party->pin_count++] = (struct cox_pin){on, held};
}

/* A user has an account in each queue, and one quota over them all. */
static const void *key_of_user(const struct cox_account *account)
{
    const struct cox_account *first = NULL;
    for (const struct cox_queue *queue = TAILQ_FIRST(account->queue->all); !first;
         queue = TAILQ_NEXT(queue, link))
        first = cox_account_find(queue, account->user);
    return first->user;
}

static void pin_stake(struct cox_party *party, const struct cox_stake *stake)
{
    const struct cox_account *account = stake->run->job->bid.account;
    struct cox_resources held = stake->sitter.needs;
    cox_resources_add(&held, stake->sitter.shared, -1);
    if (stake->sitter.is_allocation && !TAILQ_EMPTY(&stake->purse->placed))
        held.mem_bytes = held.gpus = 0; /* a task that waits may be about to have them */
    add_pin(party, stake->run->host, held);
    struct cox_quota quota = stake->member.needs;
    cox_quota_add(&quota, stake->member.relief, -1);
    if (account && !stake->run->record.part) {
        add_pin(party, account, (struct cox_resources){quota.cpus, 0, quota.gpus});
        add_pin(party, key_of_user(account), (struct cox_resources){quota.cpus, 0, 0});
    }
}

static bool could_grow(const struct cox_pool *pool, const struct cox_job *job,
                       const struct cox_map *pinned)
{
    const struct cox_batch *batch = pool->kind->engine ? pool->state : NULL;
    int64_t kept = 0;
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (!host->conn && !host->total.cpus)
            return true; /* its size is not known yet */
        kept += cox_map_get(pinned, (intptr_t)host) != NULL;
    }
    if (!batch || cox_batch_is_inside(batch))
        return !pool->kind->trusted || pool->stage || TAILQ_EMPTY(&pool->hosts);
    return kept + cox_span_asked(job->spec, 0).least <= batch->terms.max_hosts;
}

/* An allocation cannot borrow from another, so to it those CPUs are not there at all. */
static void hide_allocations(const struct cox_purse *purse, struct cox_offer *offer)
{
    struct cox_bench bench = cox_purse_bench(purse, offer->host);
    struct cox_claim all = cox_lending_spare(bench, (struct cox_borrower){.stalled = true});
    struct cox_claim open = cox_lending_spare(bench, (struct cox_borrower){.is_allocation = true});
    offer->total.cpus -= cox_claim_size(&all).cpus - cox_claim_size(&open).cpus;
}

static void add_wish(struct cox_party *party, struct brief *brief, const struct cox_job *job,
                     const struct cox_map *pinned)
{
    const struct cox_account *account = job->bid.account;
    const struct cox_rules *rules = &account->queue->rules;
    size_t at = party->wish_count++;
    party->wishes = cox_realloc(party->wishes, at + 1, sizeof(*party->wishes));
    brief->found = cox_realloc(brief->found, at + 1, sizeof(*brief->found));
    brief->first = at ? brief->first : job;
    struct cox_candidates *found = &brief->found[at];
    cox_candidates_find(found, job->server, job->spec, job->spec->pools);
    struct cox_wish *wish = &party->wishes[at];
    *wish =
        (struct cox_wish){.spec = job->spec,
                          .span = cox_rules_span(rules, cox_span_on(job->spec, found->named,
                                                                    found->offers, found->count)),
                          .offers = found->offers,
                          .offer_count = found->count};
    if (!cox_allocation_under(job)) {
        wish->caps[0] =
            (struct cox_cap){account, rules->user_running.cpus, rules->user_running.gpus};
        wish->caps[1] = (struct cox_cap){key_of_user(account), account->max_cpus, 0};
    }
    for (size_t i = 0; brief->purse && cox_id_allocation(job->record.id) && i < found->count; i++)
        hide_allocations(brief->purse, found->offers[i]);
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &job->server->pools, link)
        wish->more_hosts |=
            cox_pools_include(job->spec->pools, pool->name) && could_grow(pool, job, pinned);
}

static void free_party(struct cox_party *party, struct brief *brief)
{
    for (size_t i = 0; i < party->wish_count; i++)
        cox_candidates_free(&brief->found[i]);
    free(brief->found);
    free(party->wishes);
    free(party->pins);
}

static void word_shortage(const struct cox_job *job, const struct cox_wish *wish,
                          const char *holders, struct cox_error *err)
{
    struct cox_quota each = cox_task_quota(job->spec);
    long long count = wish->shortage == COX_SHORT_OF_GPUS ? each.gpus : each.cpus;
    char *amount =
        wish->shortage == COX_SHORT_OF_MEMORY
            ? cox_strdupf("%s of memory", cox_size_label(job->spec->mem_bytes).text)
            : cox_strdupf("%lld %s%s", count, wish->shortage == COX_SHORT_OF_GPUS ? "GPU" : "CPU",
                          cox_plural((uint64_t)count));
    cox_fail(err, EDEADLK, "this wait can never be met: %s needs %s, and %s beside what %s",
             cox_id_label(job->record.id).text, amount,
             wish->capped ? "its user's limit leaves too little" : "its hosts have too little",
             holders);
    free(amount);
    if (wish->shortage != COX_SHORT_OF_CPUS)
        cox_error_hint(err, "a task that waits lends only its CPUs; give the parent or the child "
                            "less --mem or --gpus");
    else if (wish->capped)
        cox_error_hint(err, "spawn narrower tasks, or run fewer such jobs at once");
    else
        cox_error_hint(err, "spawn narrower tasks, run fewer such jobs at once, or let the pool "
                            "have more hosts");
}

bool cox_impasse_below(const struct cox_job *job, struct cox_stake *const *leads, size_t count,
                       struct cox_error *err)
{
    struct cox_party party = {0};
    struct brief brief = {0};
    struct cox_map pinned = {0};
    for (size_t i = 0; i < count; i++) {
        const struct cox_run *lead = leads[i]->run;
        for (const struct cox_run *part = NULL; (part = cox_run_next_part(lead, part));) {
            pin_stake(&party, cox_stake_of(part));
            cox_map_put(&pinned, (intptr_t)part->host, part->host);
        }
    }
    add_wish(&party, &brief, job, &pinned);
    cox_deadlock_find(&party, 1);
    if (party.stuck)
        word_shortage(job, party.wishes, "the tasks that wait for it hold", err);
    free_party(&party, &brief);
    cox_map_free(&pinned);
    return party.stuck;
}

/* Those that stay are a party of their own, from which nothing can be borrowed but what is spare.
 */
bool cox_impasse_beside(const struct cox_job *job, bool (*stays)(const struct cox_run *lead))
{
    struct cox_purse *purse = cox_purse_for(job);
    const struct cox_account *account = job->bid.account;
    struct cox_party parties[2] = {0};
    struct brief brief = {0};
    struct cox_map pinned = {0};
    int64_t awake = 0;
    cox_purse_review(purse);
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        const struct cox_run *lead = cox_run_lead(stake->run);
        if (!stake->sitter.blocked && !(lead && stays(lead)))
            continue;
        awake += !stake->sitter.blocked && stake->run == lead;
        pin_stake(&parties[1], stake);
        const struct cox_host *host = stake->run->host;
        if (cox_map_get(&pinned, (intptr_t)host))
            continue;
        cox_map_put(&pinned, (intptr_t)host, stake->run->host);
        struct cox_claim spare =
            cox_lending_spare(cox_purse_bench(purse, host), (struct cox_borrower){0});
        struct cox_resources back = {.cpus = -cox_claim_size(&spare).cpus};
        add_pin(&parties[1], host, back);
        add_pin(&parties[1], account, back);
        add_pin(&parties[1], key_of_user(account), back);
    }
    add_wish(&parties[0], &brief, job, &pinned);
    cox_deadlock_find(parties, COX_COUNT(parties));
    free_party(&parties[0], &brief);
    free(parties[1].pins);
    cox_map_free(&pinned);
    int64_t most_tasks = account->queue->rules.user_running.tasks;
    return parties[0].stuck || (most_tasks && awake >= most_tasks);
}

static void add_wishes(struct cox_party *party, struct brief *brief,
                       const struct cox_claimants *line, const struct cox_map *pinned)
{
    struct cox_map cohorts = {0};
    const struct cox_claimant *claimant = NULL;
    TAILQ_FOREACH (claimant, line, link) {
        struct cox_job *job = claimant->job;
        bool like_others = job->bid.cohort && !cox_id_allocation(job->record.id);
        if (like_others && cox_map_get(&cohorts, (intptr_t)job->bid.cohort))
            continue;
        if (like_others)
            cox_map_put(&cohorts, (intptr_t)job->bid.cohort, job);
        add_wish(party, brief, job, pinned);
    }
    cox_map_free(&cohorts);
}

static void make_party(struct cox_party *party, struct brief *brief, const struct cox_map *pinned)
{
    const struct cox_job *root = cox_purse_root(brief->purse);
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &brief->purse->stakes, link)
        pin_stake(party, stake);
    add_wishes(party, brief, &brief->purse->placed, pinned);
    add_wishes(party, brief, &brief->purse->queued, pinned);
    if (root->bid.domain && cox_job_lanes_wanted(root) > 0)
        add_wish(party, brief, root, pinned);
}

static void word_verdict(const struct cox_party *party, const struct brief *brief, bool alone,
                         struct cox_error *err)
{
    if (party->wish_count) {
        word_shortage(brief->first, party->wishes,
                      alone ? "the job holds while it waits"
                            : "this job and others hold while they wait for their own tasks",
                      err);
        return;
    }
    cox_fail(err, EDEADLK,
             "this wait can never be met: every task of job %lld that runs is waiting for another, "
             "and no other can start",
             (long long)brief->purse->context);
    cox_error_hint(err, "check that what is awaited is sent first, or give the wait a timeout");
}

/* One that has nothing to start gives way first, since others may be stuck only behind it. */
static bool gives_way_before(const struct cox_party *party, const struct brief *brief,
                             const struct cox_party *other, const struct brief *other_brief)
{
    if (!party->wish_count != !other->wish_count)
        return !party->wish_count;
    return brief->purse->context > other_brief->purse->context;
}

static size_t keep_stuck(struct cox_purse **purses, size_t count, struct cox_error *err)
{
    struct cox_party *parties = cox_alloc(count, sizeof(*parties));
    struct brief *briefs = cox_alloc(count, sizeof(*briefs));
    struct cox_map pinned = {0};
    for (size_t i = 0; i < count; i++) {
        const struct cox_stake *stake = NULL;
        TAILQ_FOREACH (stake, &purses[i]->stakes, link)
            cox_map_put(&pinned, (intptr_t)stake->run->host, stake->run->host);
    }
    for (size_t i = 0; i < count; i++) {
        briefs[i].purse = purses[i];
        make_party(&parties[i], &briefs[i], &pinned);
    }
    cox_deadlock_find(parties, count);
    size_t kept = 0;
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parties[i].stuck)
            continue;
        purses[kept] = briefs[i].purse;
        if (!kept || gives_way_before(&parties[i], &briefs[i], &parties[first], &briefs[first])) {
            first = i;
            purses[kept] = purses[0];
            purses[0] = briefs[i].purse;
        }
        kept++;
    }
    if (kept)
        word_verdict(&parties[first], &briefs[first], kept == 1, err);
    for (size_t i = 0; i < count; i++)
        free_party(&parties[i], &briefs[i]);
    cox_map_free(&pinned);
    free(parties);
    free(briefs);
    return kept;
}

/* A context that can go on will give up its pilots, for which a batch pool may get larger ones. */
size_t cox_impasse_among(struct cox_purse **purses, size_t count, struct cox_error *err)
{
    for (size_t before = 0; count && count != before;) {
        before = count;
        count = keep_stuck(purses, count, err);
    }
    return count;
}

/* Finds the waits that can never be met, a moment after tasks have blocked.
 *
 * A task counts as blocked while any one of its processes is, which is reason enough to lend but
 * not to give up. So before a whole context is called stuck, a *census* asks its keepers whether
 * any thread could still go on by itself. */
#include "server/context/purse.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/context/allocation.h"
#include "server/context/context.h"
#include "server/context/impasse.h"
#include "server/context/waits.h"
#include "server/mirror.h"
#include "server/parts.h"
#include "server/remote.h"

#include <stdlib.h>

enum { SOON_MS = 250, AGAIN_MS = 2000, MOST_CLAIMANTS_WEIGHED = 64 };

struct cox_knots {
    struct cox_lending *lending;
    struct cox_timer *timer;
    struct cox_waiter reader;
    struct cox_map censuses; /* by context */
};

struct question {
    struct cox_remote remote;
    struct census *census;
    int64_t run;
    int64_t asks;    /* that the run has blocked, each in one thread */
    bool in_earnest; /* it has answered that it does not work on while it waits */
};

struct census {
    struct cox_knots *knots;
    int64_t context, changes, begun_ms;
    struct question *questions;
    size_t count, answered;
    bool restless;
};

void cox_knots_look_soon(struct cox_knots *knots)
{
    if (!cox_timer_is_set(knots->timer) || cox_timer_left_ms(knots->timer) > SOON_MS)
        cox_timer_set(knots->timer, SOON_MS);
}

static void on_answer(void *arg, const struct cox_frame *frame)
{
    struct question *question = arg;
    struct census *census = question->census;
    json_t *reply = cox_frame_json(frame);
    bool restless = cox_json_int(reply, "restless", INT64_MAX) > question->asks;
    census->restless |= restless;
    question->in_earnest = reply && !(restless && cox_json_bool(reply, "background"));
    json_decref(reply);
    if (++census->answered == census->count)
        cox_knots_look_soon(census->knots);
}

static void take_census(struct cox_knots *knots, const struct cox_purse *purse)
{
    struct census *census = cox_alloc(1, sizeof(*census));
    *census = (struct census){knots,
                              purse->context,
                              purse->changes,
                              cox_monotonic_ms(),
                              cox_alloc(knots->lending->stakes.count, sizeof(struct question)),
                              0,
                              0,
                              false};
    cox_map_put(&knots->censuses, purse->context, census);
    json_t *request = json_pack("{s:s}", "op", "census");
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        census->restless |= !stake->run->host->conn;
        if (stake->member.is_allocation || !stake->run->host->conn)
            continue;
        struct question *question = &census->questions[census->count++];
        *question = (struct question){
            {.frame = on_answer, .arg = question}, census, stake->run->record.id, 0, false};
        size_t cursor = 0;
        for (const struct cox_ask *ask; (ask = cox_asks_next(stake->run, &cursor));)
            question->asks += ask->blocked;
        cox_remote_call(&question->remote, stake->run->host,
                        &(struct cox_call){.run = stake->run->record.id, .request = request});
    }
    json_decref(request);
}

static void drop_censuses(struct cox_knots *knots, bool all)
{
    size_t cursor = 0;
    for (struct census *census; (census = cox_map_next(&knots->censuses, &cursor));) {
        const struct cox_purse *purse = cox_map_get(&knots->lending->purses, census->context);
        bool doubtful = census->restless && cox_monotonic_ms() - census->begun_ms >= AGAIN_MS;
        if (!all && purse && purse->changes == census->changes && !doubtful)
            continue;
        for (size_t i = 0; i < census->count; i++)
            cox_remote_close(&census->questions[i].remote);
        cox_map_remove(&knots->censuses, census->context);
        free(census->questions);
        free(census);
        cursor = 0;
    }
}

static struct cox_stake *stake_of_parent(const struct cox_purse *purse, const struct cox_job *child)
{
    struct cox_stake *stake = child->spec->depth ? TAILQ_FIRST(&purse->stakes) : NULL;
    while (stake && (stake->run->record.task != child->spec->parent || stake->run->record.part ||
                     stake->member.is_allocation))
        stake = TAILQ_NEXT(stake, link);
    return stake;
}

static struct cox_ask *ask_that_hangs_on(const struct cox_stake *stake, const struct cox_job *child)
{
    struct cox_ask_cursor cursor = {0};
    for (struct cox_ask *ask; stake && (ask = cox_next_blocked_ask(stake->run, &cursor));) {
        if (ask->timeout_ms < 0 && cox_ask_hangs_on(ask, child))
            return ask;
    }
    return NULL;
}

/* A script that waits in the background may exit by itself. */
static bool waits_in_earnest(const struct census *census, const struct cox_stake *stake)
{
    for (size_t i = 0; census && i < census->count; i++) {
        if (census->questions[i].run == stake->run->record.id)
            return census->questions[i].in_earnest;
    }
    return false;
}

/* What a job's parent holds is not to be had while that waits for it, and so on upwards. */
static void fail_if_below_impasse(struct cox_knots *knots, const struct cox_purse *purse,
                                  const struct cox_job *job)
{
    struct cox_stake *chain[COX_MAX_DEPTH + 1];
    size_t count = 0;
    for (const struct cox_job *child = job; count < COX_COUNT(chain); count++) {
        chain[count] = stake_of_parent(purse, child);
        if (!ask_that_hangs_on(chain[count], child))
            break;
        child = chain[count]->run->job;
    }
    struct cox_error err;
    if (!count || !cox_impasse_below(job, chain, count, &err))
        return;
    const struct census *census = cox_map_get(&knots->censuses, purse->context);
    size_t sure = 1; /* the parent's wait cannot outlast the parent */
    while (sure < count && waits_in_earnest(census, chain[sure]))
        sure++;
    if (sure == count || cox_impasse_below(job, chain, sure, &err))
        cox_ask_refuse(ask_that_hangs_on(chain[0], job), &err);
    else if (!census)
        take_census(knots, purse);
}

static void look_below_waiters(struct cox_knots *knots, const struct cox_purse *purse,
                               const struct cox_claimants *line)
{
    const struct cox_job *last = NULL;
    int weighed = 0;
    const struct cox_claimant *claimant = NULL;
    TAILQ_FOREACH (claimant, line, link) {
        const struct cox_job *job = claimant->job;
        if (last && last->bid.cohort == job->bid.cohort && last->spec->parent == job->spec->parent)
            continue;
        if (weighed++ == MOST_CLAIMANTS_WEIGHED)
            return;
        fail_if_below_impasse(knots, purse, last = job);
    }
}

/* Only a task of the context could end it. An attribute may be set from outside. */
static bool is_closed(const struct cox_ask *ask)
{
    return ask->timeout_ms < 0 && !ask->waiter.list && !cox_starts_with(ask->op->name, "attr_") &&
           !cox_allocation_is_at_hand(ask);
}

/* Whether nothing can happen in it before one of its claimants starts. */
static bool is_still(const struct cox_purse *purse)
{
    const struct cox_job *root = cox_purse_root(purse);
    if (!root || !cox_purse_is_stalled(purse) ||
        (root->pending && root->record.pending_state != COX_CANCELLED && !root->bid.domain))
        return false;
    int64_t spawned = 0; /* those that are held, or wait for another job, are missing from this */
    const struct cox_claimants *lines[] = {&purse->queued, &purse->placed};
    for (size_t i = 0; i < COX_COUNT(lines); i++) {
        const struct cox_claimant *claimant = NULL;
        TAILQ_FOREACH (claimant, lines[i], link)
            spawned += !cox_id_allocation(claimant->job->record.id);
    }
    const struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        const struct cox_run *run = stake->run;
        if (!run->host->conn || run->record.cancelling || run->over)
            return false;
        if (run->record.part || stake->member.is_allocation)
            continue;
        spawned += run->job != root;
        struct cox_ask_cursor cursor = {0};
        for (const struct cox_ask *ask; (ask = cox_next_blocked_ask(run, &cursor));) {
            if (!is_closed(ask))
                return false;
        }
    }
    return spawned == cox_context_unfinished(root);
}

static void fail_youngest_wait(const struct cox_purse *purse, const struct cox_error *err)
{
    const struct cox_stake *stake = TAILQ_LAST(&purse->stakes, cox_stakes);
    while (!stake->member.blocked)
        stake = TAILQ_PREV(stake, cox_stakes, link);
    struct cox_ask *ask = cox_next_blocked_ask(stake->run, &(struct cox_ask_cursor){0});
    if (ask)
        cox_ask_refuse(ask, err);
}

static void untie(struct cox_knots *knots, struct cox_purse **purses, size_t count)
{
    struct cox_error err;
    count = cox_impasse_among(purses, count, &err);
    bool sure = count > 0;
    for (size_t i = 0; i < count; i++) {
        const struct census *census = cox_map_get(&knots->censuses, purses[i]->context);
        if (!census)
            take_census(knots, purses[i]);
        sure &= census && census->answered == census->count;
    }
    if (sure)
        fail_youngest_wait(purses[0], &err);
}

static void look(void *arg)
{
    struct cox_knots *knots = arg;
    struct cox_lending *lending = knots->lending;
    cox_mirror_update(lending->server->mirror);
    drop_censuses(knots, false);
    struct cox_purse **still = cox_alloc(lending->purses.count + 1, sizeof(struct cox_purse *));
    size_t count = 0;
    size_t cursor = 0;
    for (struct cox_purse *purse; (purse = cox_map_next(&lending->purses, &cursor));) {
        cox_purse_review(purse);
        if (!purse->blocked)
            continue;
        cox_timer_ensure(knots->timer, AGAIN_MS); /* hosts and limits may change */
        const struct cox_stake *stake = NULL;
        TAILQ_FOREACH (stake, &purse->stakes, link) {
            if (stake->member.blocked)
                cox_stake_learn_slots(stake); /* again, for a host that was away */
        }
        look_below_waiters(knots, purse, &purse->queued);
        look_below_waiters(knots, purse, &purse->placed);
        cox_purse_review(purse);
        const struct census *census = cox_map_get(&knots->censuses, purse->context);
        if (is_still(purse) && !(census && census->restless))
            still[count++] = purse;
    }
    if (!cox_store_trouble(lending->server->store))
        untie(knots, still, count);
    free(still);
}

static void on_timer(void *arg)
{
    struct cox_knots *knots = arg;
    cox_store_when_readable(knots->lending->server->store, &knots->reader);
}

struct cox_knots *cox_knots_create(struct cox_lending *lending)
{
    struct cox_knots *knots = cox_alloc(1, sizeof(*knots));
    *knots = (struct cox_knots){.lending = lending,
                                .timer = cox_timer_create(lending->server->base, on_timer, knots),
                                .reader = {.run = look, .arg = knots}};
    return knots;
}

void cox_knots_destroy(struct cox_knots *knots)
{
    drop_censuses(knots, true);
    cox_map_free(&knots->censuses);
    cox_waiter_cancel(&knots->reader);
    cox_timer_destroy(knots->timer);
    free(knots);
}

/* Which pilots a pool should have. A review weighs them against the work that waits; it follows any
 * change, and comes each second while there are pilots. */
#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "model/job_id.h"
#include "sched/lifetime.h"
#include "server/context/lending.h"
#include "server/demand.h"
#include "server/dispatch.h"
#include "server/grant.h"
#include "server/watch.h"

#include <stdlib.h>
#include <string.h>

enum {
    SETTLE_MS = 100,
    TICK_MS = 1000,
    LONGEST_GATHERING_MS = 2000,
    UNNEEDED_MS = 10000, /* before a place in the engine's queue is given up */
    WINDING_UP_MS = 20000,
    TRADING_MS = 60000, /* at --max-hosts, before a small pilot is traded for a larger */
    MOST_JOBS_WEIGHED = 4096
};

void cox_batch_work_changed(struct cox_pool *pool)
{
    struct cox_batch *batch = pool->state;
    if (batch && batch->started &&
        (!cox_timer_is_set(batch->review) || cox_timer_left_ms(batch->review) > SETTLE_MS))
        cox_timer_set(batch->review, SETTLE_MS);
}

static struct cox_resources least_of(struct cox_resources a, struct cox_resources b)
{
    return (struct cox_resources){COX_MIN(a.cpus, b.cpus), COX_MIN(a.mem_bytes, b.mem_bytes),
                                  COX_MIN(a.gpus, b.gpus)};
}

static bool is_out_of_use(const struct cox_host *host)
{
    return host->draining || host->quarantine || host->removing || host->dismissed ||
           host->departed || (host->down && host->seen_us);
}

struct cox_pilot_supply cox_pilot_supply_of(const struct cox_pilot *pilot)
{
    const struct cox_pilot_record *record = &pilot->record;
    struct cox_pilot_supply supply = {.nodes = record->nodes, .left_ms = INT64_MAX};
    if (record->state >= COX_PILOT_LEAVING)
        return supply;
    if (!cox_pilot_has_note(pilot, "whole")) {
        supply.total = supply.free = record->each;
        size_t cursor = 0; /* tasks may be booked on it */
        for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
            struct cox_resources free = record->each;
            cox_resources_add(&free, host->used, -1);
            supply.free = least_of(supply.free, free);
            supply.busy_cpus += host->used.cpus;
        }
        if (record->time_ms)
            supply.left_ms = record->time_ms - COX_CLOSING_MS - COX_PILOT_START_MS;
        return supply;
    }
    supply.total = supply.free = (struct cox_resources){INT64_MAX, INT64_MAX, INT64_MAX};
    int64_t usable = 0;
    size_t cursor = 0;
    for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        struct cox_resources free = host->total;
        cox_resources_add(&free, host->used, -1);
        supply.total = least_of(supply.total, host->total);
        supply.free = least_of(supply.free, free);
        supply.busy_cpus += host->used.cpus;
        supply.anchored |= cox_lending_has_waiters(host);
        usable += !is_out_of_use(host);
        if (host->end_us)
            supply.left_ms = COX_MIN(supply.left_ms, (host->end_us - cox_wall_us()) / 1000);
    }
    if (usable < record->nodes) /* what is left of it serves whatever the scheduler finds fits */
        supply.left_ms = 0;
    if (!pilot->hosts.count)
        supply.total = supply.free = (struct cox_resources){0};
    return supply;
}

struct weighing {
    struct cox_pilot_plan plan;
    const struct cox_pool *pool;
    struct cox_map jobs; /* that wait, by id */
    int64_t asking_job;  /* the first that the next pilot is for */
};

/* Jobs that name their hosts are not helped by others. */
static bool weigh(void *arg, struct cox_job *job, int64_t tasks)
{
    struct weighing *weighing = arg;
    if (!job->spec->hosts &&
        weighing->pool->kind->could_hold(weighing->pool, job->spec, &(struct cox_error){0}) == 0)
        cox_pilot_plan_add(&weighing->plan, job->spec, tasks);
    if (weighing->plan.ask.nodes && !weighing->asking_job)
        weighing->asking_job = job->record.id;
    cox_map_put(&weighing->jobs, job->record.id, job);
    return weighing->jobs.count < MOST_JOBS_WEIGHED;
}

static void set_retiring(struct cox_pilot *pilot, bool retiring)
{
    size_t cursor = 0;
    for (struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        if (host->retiring != retiring) {
            host->retiring = retiring;
            cox_host_changed(host);
        }
    }
}

/* Returns whether it holds work now. */
static bool note_work(struct cox_pilot *pilot)
{
    bool busy = false;
    bool worked = false;
    size_t cursor = 0;
    for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        busy |= !LIST_EMPTY(&host->grants);
        worked |= host->worked_ms > 0;
        pilot->busy_ms = COX_MAX(pilot->busy_ms, host->worked_ms);
    }
    if (busy)
        pilot->busy_ms = cox_monotonic_ms();
    if (worked && !cox_pilot_has_note(pilot, "worked")) {
        cox_pilot_set_note(pilot, "worked", true);
        cox_pilot_save(pilot);
        if (json_object_del(pilot->pool->settings, "failures") == 0)
            cox_pool_save(pilot->pool);
    }
    return busy;
}

static void give_up(struct cox_pilot *pilot, char *how)
{
    cox_pilot_set_note(pilot, "failed", true);
    cox_pilot_give_back(pilot, how);
    free(how);
}

/* One that the scheduler leaves empty is not kept for long, whatever the plan has in mind for it.
 */
static void judge_idle(struct cox_pilot *pilot, const struct cox_pilot_supply *supply,
                       const struct weighing *weighing)
{
    const struct cox_batch *batch = pilot->pool->state;
    int64_t idle_ms = cox_monotonic_ms() - pilot->busy_ms;
    bool in_the_way = supply->makes_way || (weighing->plan.full && !supply->needed);
    int64_t patience_ms = supply->needed ? UNNEEDED_MS : batch->idle_ms;
    if (in_the_way || supply->left_ms <= 0 || !pilot->hosts.count)
        patience_ms = COX_MIN(patience_ms, TICK_MS);
    if (idle_ms < patience_ms)
        return;
    /* Or else one that is not what was asked for would be followed by its like, without end. */
    int64_t job = cox_json_int(pilot->record.notes, "job", 0);
    if (!cox_pilot_has_note(pilot, "worked") && cox_map_get(&weighing->jobs, job))
        give_up(pilot, cox_strdupf("could not hold job %s, for which it was asked",
                                   cox_id_label(job).text));
    else
        cox_pilot_give_back(pilot, in_the_way ? "was given back, to make way for another"
                                              : "was given back, since it was idle");
}

/* Its relay has given up waiting for one. */
static bool lacks_a_node(const struct cox_pilot *pilot)
{
    size_t cursor = 0;
    for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        if (host->promised && host->departed)
            return true;
    }
    return false;
}

static void judge(struct cox_pilot *pilot, const struct cox_pilot_supply *supply,
                  const struct weighing *weighing)
{
    const struct cox_batch *batch = pilot->pool->state;
    bool busy = note_work(pilot);
    bool lacking = lacks_a_node(pilot);
    int64_t now_ms = cox_monotonic_ms();
    set_retiring(pilot, supply->makes_way);
    if (busy || supply->needed)
        pilot->needed_ms = now_ms;
    if (busy)
        return;
    if (cox_pilot_has_note(pilot, "whole")) {
        judge_idle(pilot, supply, weighing);
    } else if (supply->makes_way) {
        cox_pilot_give_back(pilot, "was given back, to make way for another");
    } else if (!lacking && now_ms - pilot->needed_ms > COX_MIN(batch->idle_ms, UNNEEDED_MS)) {
        cox_pilot_give_back(pilot, "was given back, since no job waited for it");
    } else if (lacking || (pilot->record.state == COX_PILOT_RUNNING &&
                           now_ms - pilot->busy_ms > COX_JOINING_MS)) {
        give_up(pilot, cox_strdupf("had only %lld of its %lld agents after %s",
                                   (long long)cox_pilot_nodes_present(pilot),
                                   (long long)pilot->record.nodes,
                                   cox_duration_label(COX_JOINING_MS).text));
    }
}

static bool may_ask(const struct cox_batch *batch)
{
    const struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        bool in_doubt = !pilot->record.engine_id && pilot->record.state != COX_PILOT_ENDED;
        if (in_doubt ||
            (cox_pilot_has_note(pilot, "failed") && !cox_pilot_has_note(pilot, "cleared")))
            return false;
    }
    const json_t *failures = json_object_get(batch->pool->settings, "failures");
    return cox_json_int(failures, "count", 0) < COX_MOST_FAILED_PILOTS && !batch->survey_due &&
           !batch->site_trouble.code && cox_monotonic_ms() >= batch->submits.at_ms;
}

/* While jobs are still coming in, as from a shell's loop, the pilot is left to grow for a moment.
 */
static void ask(struct cox_batch *batch, struct cox_batch_size size, int64_t job)
{
    int64_t now_ms = cox_monotonic_ms();
    bool growing = memcmp(&size, &batch->wanted, sizeof(size)) != 0;
    batch->wanted = size;
    if (!size.nodes || !may_ask(batch)) {
        batch->wanted_since_ms = 0;
        return;
    }
    if (!batch->wanted_since_ms)
        batch->wanted_since_ms = now_ms;
    if (growing && now_ms - batch->wanted_since_ms < LONGEST_GATHERING_MS) {
        cox_timer_set(batch->review, SETTLE_MS);
        return;
    }
    batch->wanted_since_ms = 0;
    cox_json_set_int(cox_pilot_create(batch, size)->record.notes, "job", job);
    batch->unsent_batch = cox_store_open_batch(batch->pool->server->store);
    cox_batch_wake(batch);
}

static size_t list_live(const struct cox_batch *batch, struct cox_pilot ***pilots)
{
    size_t count = 0;
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        if (pilot->record.state == COX_PILOT_ENDED)
            continue;
        *pilots = cox_realloc(*pilots, count + 1, sizeof(struct cox_pilot *));
        (*pilots)[count++] = pilot;
        if (!cox_pilot_has_note(pilot, "whole") &&
            cox_pilot_nodes_present(pilot) >= pilot->record.nodes) {
            cox_pilot_set_note(pilot, "whole", true);
            cox_pilot_save(pilot);
        }
    }
    return count;
}

/* One at a time, and only for a lasting backlog, since the larger one must wait in the engine's
 * queue. */
static void trade_if_due(struct cox_batch *batch, struct cox_pilot_plan *plan)
{
    bool settled = plan->full;
    const struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        settled &= pilot->record.state == COX_PILOT_ENDED ||
                   (pilot->record.state == COX_PILOT_RUNNING && cox_pilot_has_note(pilot, "whole"));
    }
    if (!settled)
        batch->full_since_ms = 0;
    else if (!batch->full_since_ms)
        batch->full_since_ms = cox_monotonic_ms();
    else if (cox_monotonic_ms() - batch->full_since_ms > TRADING_MS)
        cox_pilot_plan_trade(plan);
}

void cox_batch_review(void *arg)
{
    struct cox_batch *batch = arg;
    struct cox_pool *pool = batch->pool;
    if (cox_batch_is_inside(batch)) {
        cox_inside_review(batch);
        return;
    }
    if (pool->removing || pool->server->ending_all)
        return;
    struct cox_pilot **pilots = NULL;
    size_t count = list_live(batch, &pilots);
    struct cox_pilot_supply *supplies = cox_alloc(count, sizeof(*supplies));
    for (size_t i = 0; i < count; i++) {
        supplies[i] = cox_pilot_supply_of(pilots[i]);
        if (pool->cut_off)
            pilots[i]->busy_ms = cox_monotonic_ms();
    }
    struct weighing weighing = {
        .plan = {.terms = &batch->terms, .supplies = supplies, .supply_count = count},
        .pool = pool};
    cox_demand_visit(pool, weigh, &weighing);
    trade_if_due(batch, &weighing.plan);
    for (size_t i = 0; i < count && !pool->cut_off; i++) {
        if (pilots[i]->record.state < COX_PILOT_LEAVING)
            judge(pilots[i], &supplies[i], &weighing);
    }
    if (batch->full != weighing.plan.full)
        cox_watches_wake_all(pool->server);
    batch->full = weighing.plan.full;
    ask(batch, weighing.plan.ask, weighing.asking_job);
    if (count || weighing.plan.ask.nodes)
        cox_timer_ensure(batch->review, TICK_MS);
    cox_map_free(&weighing.jobs);
    free(supplies);
    free(pilots);
}

/* What the engine cannot be made to confirm ends by itself, since its ticket or its server has
 * gone.
 */
static void abandon(struct cox_batch *batch)
{
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        if (pilot->record.state == COX_PILOT_ENDED)
            continue;
        json_array_append_new(batch->pool->unconfirmed, cox_json_str(cox_pilot_title(pilot).text));
        cox_batch_event(batch, "the end of %s could not be confirmed", cox_pilot_title(pilot).text);
        cox_pilot_end(pilot, NULL, 0);
    }
}

bool cox_batch_wind_up(struct cox_pool *pool)
{
    struct cox_batch *batch = pool->state;
    int64_t now_ms = cox_monotonic_ms();
    if (!batch->winding_since_ms) {
        batch->winding_since_ms = now_ms;
        cox_backoff_reset(&batch->queries);
    }
    cox_batch_hurry(batch);
    bool overdue = now_ms - batch->winding_since_ms > WINDING_UP_MS;
    if (overdue && pool->removing)
        abandon(batch);
    bool done = true;
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        cox_pilot_give_back(pilot, pool->removing ? "was given back, since its pool was removed"
                                                  : "was given back by `cox server stop --all`");
        done &= cox_batch_is_inside(batch) ||
                (cox_pilot_has_note(pilot, "cleared") && !cox_pilot_has_note(pilot, "has_files"));
    }
    if ((done || overdue) && !batch->cleared && !batch->site_trouble.code &&
        !cox_batch_is_inside(batch) && (done || pool->removing)) {
        batch->cleared = batch->clear_due = true;
        cox_batch_wake(batch);
    }
    done = done && !batch->clear_due && !batch->chore;
    if (now_ms - batch->winding_since_ms > WINDING_UP_MS + 2 * TICK_MS)
        done = true;
    batch->wound_up = done && (!batch->site_ops->clear || batch->site_ops->clear(batch->site));
    return batch->wound_up;
}

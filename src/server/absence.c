/* Absence is counted in ticks, and a tick that comes late counts as one that came on time. So time
 * for which the server was stopped, or its machine asleep, is not held against a host. */
#include "server/absence.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "server/control.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/run_steps.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SHORTEST_TICK_MS = 250,
    LONGEST_TICK_MS = 5000,
    TICKS_IN_A_WAIT = 50,
    /* Silence on an open link counts too, but since it may have been ours, only up to this much, */
    MOST_SILENCE_MS = 25000,
    /* and the host always has this long to come back, if its --lost-after allows that much. */
    LEAST_ABSENCE_MS = 10000,
    /* A member with nothing to send back is not worth a longer wait once its lead has ended. */
    LEFTOVER_WAIT_MS = 30000
};

/* Ending one run may end others and remove the grant, so each is looked up afresh. */
static void visit_runs(const struct cox_grant *grant, void (*visit)(struct cox_run *, const void *),
                       const void *arg)
{
    struct cox_job *job = grant->job;
    int64_t *ids = cox_alloc((size_t)grant->assigned, sizeof(*ids));
    size_t count = 0;
    for (struct cox_run *run = TAILQ_FIRST(&grant->runs); run; run = TAILQ_NEXT(run, grant_link))
        ids[count++] = run->record.id;
    for (size_t i = 0; i < count; i++) {
        struct cox_run *run = cox_map_get(&job->server->runs, ids[i]);
        if (run && run->grant && !run->over)
            visit(run, arg);
    }
    free(ids);
    cox_job_check_failures(job);
}

static void visit_host(struct cox_host *host, void (*visit)(struct cox_run *, const void *),
                       const void *arg)
{
    struct cox_grant *next = LIST_FIRST(&host->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        visit_runs(grant, visit, arg);
    }
}

int64_t cox_run_patience_ms(const struct cox_run *run)
{
    const struct cox_grant *grant = run->grant;
    int64_t limit_ms = cox_spec_lost_after_ms(run->job->spec);
    if (cox_run_lead(run)->over && !run->run_dir && !run->collecting)
        limit_ms = COX_MIN(limit_ms, LEFTOVER_WAIT_MS);
    limit_ms = COX_MAX(limit_ms - grant->silent_ms, COX_MIN(limit_ms, LEAST_ABSENCE_MS));
    return COX_MAX(limit_ms - grant->absent_ms, 0);
}

static void lose_if_overdue(struct cox_run *run, const void *unused)
{
    (void)unused;
    if (cox_run_patience_ms(run))
        return;
    char reason[160];
    snprintf(reason, sizeof(reason), "its host %s was silent for %s", run->record.host,
             cox_duration_label(run->grant->silent_ms + run->grant->absent_ms).text);
    cox_run_lose(run, reason);
}

static int64_t tick_ms(const struct cox_grant *grant)
{
    int64_t share_ms = cox_spec_lost_after_ms(grant->job->spec) / TICKS_IN_A_WAIT;
    return COX_MIN(COX_MAX(share_ms, SHORTEST_TICK_MS), LONGEST_TICK_MS);
}

static void on_tick(void *arg)
{
    struct cox_grant *grant = arg;
    if (!grant->host->pool->cut_off && !json_object_get(grant->host->record.notes, "kept_dir"))
        grant->absent_ms += tick_ms(grant);
    cox_timer_set(grant->absence, tick_ms(grant));
    visit_runs(grant, lose_if_overdue, NULL);
}

void cox_grant_await_host(struct cox_grant *grant)
{
    const struct cox_host *host = grant->host;
    if (grant->absence)
        return;
    int64_t silent_ms =
        host->down && host->seen_us ? cox_monotonic_ms() - host->silent_since_ms : 0;
    grant->silent_ms = COX_MIN(silent_ms, MOST_SILENCE_MS);
    grant->absence = cox_timer_create(host->server->base, on_tick, grant);
    cox_timer_set(grant->absence, tick_ms(grant));
}

static void note_away(struct cox_run *run, const void *unused)
{
    (void)unused;
    if (run->sent)
        cox_grant_await_host(run->grant);
    else
        cox_run_return(run);
}

void cox_runs_host_away(struct cox_host *host)
{
    visit_host(host, note_away, NULL);
}

struct stock {
    const struct cox_map *held;
    bool remembers;
};

static void reconcile(struct cox_run *run, const void *arg)
{
    const struct stock *stock = arg;
    if (run->sent && cox_map_get(stock->held, run->record.id)) {
        if (cox_parts_ending(run))
            cox_run_send_cancel(run, cox_parts_ending(run));
        else if (run->record.cancelling)
            cox_run_send_cancel(run, run->record.result.reason);
    } else if (!run->sent || (stock->remembers && run->record.result.state == COX_STARTING)) {
        cox_run_return(run);
    } else {
        char reason[160];
        snprintf(reason, sizeof(reason),
                 "its host %s was restarted, or lost its record of the task", run->record.host);
        cox_run_lose(run, reason);
    }
}

void cox_runs_reconcile(struct cox_host *host, const struct cox_map *held, bool remembers)
{
    struct cox_grant *next = LIST_FIRST(&host->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        struct cox_job *job = grant->job;
        grant->told_job = grant->recalled = false;
        grant->told_width = grant->silent_ms = grant->absent_ms = 0;
        cox_timer_destroy(grant->absence);
        grant->absence = NULL;
        visit_runs(grant, reconcile, &(struct stock){held, remembers});
        if (job->record.pending_state != COX_QUEUED && (grant = cox_grant_find(job, host)))
            cox_grant_recall(grant);
    }
}

static void give_up(struct cox_run *run, const void *reason)
{
    if (run->sent)
        cox_run_lose(run, reason);
    else
        cox_run_return(run);
}

void cox_runs_lose_all(struct cox_host *host, const char *reason)
{
    visit_host(host, give_up, reason);
}

static void return_if_unstarted(struct cox_run *run, const void *started)
{
    if (run->record.result.state == COX_STARTING && !cox_map_get(started, run->record.id))
        cox_run_return(run);
}

void cox_runs_return_unstarted(struct cox_host *host, const struct cox_map *started)
{
    visit_host(host, return_if_unstarted, started);
}

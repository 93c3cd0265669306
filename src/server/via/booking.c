/* Tasks that the scheduler has left waiting are *booked* on promised hosts: they are prepared and
 * sent as to any host, and rest at the relay until the node comes. So they start whether or not the
 * server is there. A booking is withdrawn when the task could start sooner elsewhere, and since
 * only the relay's answer frees it, it never starts in both places. */
#include "server/via/parts.h"

#include "base/clock.h"
#include "base/mem.h"
#include "sched/lifetime.h"
#include "server/candidates.h"
#include "server/demand.h"
#include "server/parts.h"
#include "server/pools/batch/pilot.h"

#include <stdlib.h>

enum { MAX_DEPTH = 1000, MOST_MISSES = 256, WITHDRAW_AGAIN_MS = 60000 };

/* A job whose bookings were withdrawn. If that brought it nothing, it is not soon done again. */
struct withdrawal {
    int64_t job, progress, time_ms;
};

static bool is_bookable(const struct cox_host *host)
{
    const struct cox_pilot *pilot = host->promised ? cox_pilot_of_host(host) : NULL;
    return pilot && pilot->record.state <= COX_PILOT_RUNNING && host->conn && !host->draining &&
           !host->retiring && !host->departed && !host->removing && !host->dismissed &&
           !host->trouble;
}

int64_t cox_via_depth(const struct cox_grant *grant)
{
    const struct cox_job *job = grant->job;
    if (!cox_pool_is_via(grant->host->pool) || grant->spanning || !job->lanes)
        return 0;
    int64_t left = job->pending + cox_job_prefetched(job);
    return COX_MIN((left * grant->width + job->lanes - 1) / job->lanes, MAX_DEPTH);
}

static void start_parts(void *arg, const struct cox_share *shares, size_t count)
{
    struct cox_job *job = arg;
    uint32_t position = 0;
    if (cox_job_next_pending(job, &position))
        cox_parts_assign(job, position, shares, count);
}

/* How many of `wanted` tasks fit these offers. They are given lanes there unless it is a `trial`.
 */
static int64_t place(struct cox_job *job, const struct cox_candidates *found,
                     struct cox_offer *const *offers, size_t count, int64_t wanted, bool trial)
{
    struct cox_span span = cox_span_on(job->spec, found->named, offers, count);
    if (!count || !cox_could_hold(job->spec, span, offers, count))
        return 0;
    for (size_t i = 0; i < count; i++) {
        const struct cox_grant *grant = cox_grant_find(job, offers[i]->host);
        if (grant && grant->spanning != (span.most > 1))
            return 0;
    }
    if (span.most > 1)
        return wanted -
               cox_spread(job->spec, span, wanted, offers, count, trial ? NULL : start_parts, job);
    int64_t left = cox_place(job->spec, wanted, offers, count);
    for (size_t i = 0; i < count && !trial; i++) {
        if (offers[i]->granted)
            cox_grant_widen(job, offers[i]->host, offers[i]->granted);
    }
    return wanted - left;
}

/* The smallest pilots first, so that one asked for a wide job is left to it. */
static int by_pilot(const void *a, const void *b)
{
    const struct cox_host *hosts[] = {(*(struct cox_offer *const *)a)->host,
                                      (*(struct cox_offer *const *)b)->host};
    int64_t keys[2][4];
    for (size_t i = 0; i < 2; i++) {
        const struct cox_pilot *pilot = cox_pilot_of_host(hosts[i]);
        keys[i][0] = pilot->record.nodes * pilot->record.each.cpus;
        keys[i][1] = pilot->record.asked_us;
        keys[i][2] = (intptr_t)pilot;
        keys[i][3] = cox_json_int(hosts[i]->record.notes, "index", 0);
    }
    size_t k = 0;
    while (k < 3 && keys[0][k] == keys[1][k])
        k++;
    return (keys[0][k] > keys[1][k]) - (keys[0][k] < keys[1][k]);
}

static bool has_time_for(const struct cox_host *host, const struct cox_spec *spec)
{
    int64_t time_ms = cox_pilot_of_host(host)->record.time_ms;
    return !time_ms || cox_spec_fits_in(spec, time_ms - COX_CLOSING_MS - COX_PILOT_START_MS);
}

/* A task stays within one pilot, since two do not start together. */
static int64_t place_on_promised(const struct cox_pool *pool, struct cox_job *job, int64_t wanted,
                                 bool trial)
{
    struct cox_candidates found;
    cox_candidates_find(&found, pool->server, job->spec, job->spec->pools);
    size_t count = 0;
    for (size_t i = 0; i < found.count; i++) {
        const struct cox_host *host = found.offers[i]->host;
        if (host->pool == pool && is_bookable(host) && has_time_for(host, job->spec))
            found.offers[count++] = found.offers[i];
    }
    if (count)
        qsort((void *)found.offers, count, sizeof(struct cox_offer *), by_pilot);
    int64_t placed = 0;
    for (size_t first = 0, end = 0; first < count && placed < wanted; first = end) {
        const struct cox_pilot *pilot = cox_pilot_of_host(found.offers[first]->host);
        while (end < count && cox_pilot_of_host(found.offers[end]->host) == pilot)
            end++;
        placed += place(job, &found, found.offers + first, end - first, wanted - placed, trial);
    }
    cox_candidates_free(&found);
    return placed;
}

static bool fits_now(struct cox_job *job)
{
    struct cox_candidates found;
    cox_candidates_find(&found, job->server, job->spec, job->spec->pools);
    cox_candidates_keep_working(&found);
    size_t count = 0;
    for (size_t i = 0; i < found.count; i++) {
        if (cox_host_outlasts(found.offers[i]->host, job->spec))
            found.offers[count++] = found.offers[i];
    }
    bool fits = place(job, &found, found.offers, count, 1, true) > 0;
    cox_candidates_free(&found);
    return fits;
}

/* With `booked`, all that are on promised hosts; otherwise those that wait behind a lane. Returning
 * a part may remove any of the job's grants, so they are found again by their hosts. */
static void recall(const struct cox_pool *pool, struct cox_job *job, bool booked)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        struct cox_grant *grant = host->conn ? cox_grant_find(job, host) : NULL;
        if (grant && (booked ? host->promised : grant->assigned > grant->width && !grant->recalled))
            cox_grant_recall(grant);
    }
}

static bool has_room(const struct cox_pool *pool)
{
    const struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    while (host && !(is_bookable(host) && host->used.cpus < host->total.cpus))
        host = TAILQ_NEXT(host, pool_link);
    return host != NULL;
}

struct round {
    const struct cox_pool *pool;
    int misses;
};

static bool book(void *arg, struct cox_job *job, int64_t tasks)
{
    struct round *round = arg;
    int64_t wanted = COX_MIN(tasks, job->pending);
    if (!place_on_promised(round->pool, job, COX_MAX(wanted, 1), !wanted))
        return ++round->misses < MOST_MISSES;
    if (wanted)
        job->was_booked = true;
    else
        recall(round->pool, job, false);
    return has_room(round->pool);
}

static int64_t progress_of(const struct cox_job *job)
{
    int64_t count = job->running;
    for (size_t state = 0; state < COX_STATE_COUNT; state++)
        count += job->ended[state];
    return count;
}

static void withdraw_if_sooner(struct cox_via *via, struct cox_job *job)
{
    struct withdrawal *last = cox_map_get(&via->withdrawals, job->record.id);
    if (job->pending || (last && last->progress == progress_of(job)) || !fits_now(job))
        return;
    if (!last)
        cox_map_put(&via->withdrawals, job->record.id, last = cox_alloc(1, sizeof(*last)));
    *last = (struct withdrawal){job->record.id, progress_of(job), cox_monotonic_ms()};
    recall(via->pool, job, true);
}

static void forget_withdrawals(struct cox_via *via, int64_t before_ms)
{
    size_t cursor = 0;
    for (struct withdrawal *each; (each = cox_map_next(&via->withdrawals, &cursor));) {
        if (each->time_ms < before_ms) {
            free(cox_map_remove(&via->withdrawals, each->job));
            cursor = 0;
        }
    }
}

void cox_booking_review(struct cox_via *via)
{
    struct cox_pool *pool = via->pool;
    struct cox_map booked = {0};
    struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    while (host && !is_bookable(host))
        host = TAILQ_NEXT(host, pool_link);
    if (!host || pool->server->ending_all)
        return;
    if (has_room(pool))
        cox_demand_visit(pool, book, &(struct round){.pool = pool});
    for (; host; host = TAILQ_NEXT(host, pool_link)) {
        struct cox_grant *grant = is_bookable(host) ? LIST_FIRST(&host->grants) : NULL;
        for (; grant; grant = LIST_NEXT(grant, host_link)) {
            struct cox_job *job = grant->job;
            if (job->record.pending_state == COX_QUEUED && !grant->recalled && !grant->spanning)
                cox_grant_fill(grant, grant->width + cox_via_depth(grant));
            cox_map_put(&booked, job->record.id, job);
        }
    }
    forget_withdrawals(via, cox_monotonic_ms() - WITHDRAW_AGAIN_MS);
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&booked, &cursor));)
        withdraw_if_sooner(via, job);
    cox_map_free(&booked);
}

void cox_via_explain_booking(const struct cox_job *job, struct cox_buf *hint)
{
    if (!hint || hint->size || !cox_job_booked(job))
        return;
    const struct cox_run *run = TAILQ_FIRST(&job->runs);
    while (run && run->sent)
        run = TAILQ_NEXT(run, job_link);
    if (run)
        cox_buf_add_str(hint, "its files are being copied to the cluster; stay connected for that");
    else if (job->pending)
        cox_buf_addf(hint,
                     "%lld of its tasks wait on the cluster, and start even if this machine sleeps",
                     (long long)job->assigned);
    else
        cox_buf_add_str(hint, "it waits on the cluster with its files, so this machine may sleep");
}

void cox_booking_free(struct cox_via *via)
{
    forget_withdrawals(via, INT64_MAX);
    cox_map_free(&via->withdrawals);
}

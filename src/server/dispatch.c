/* The scheduler decides, and this file carries out its decisions. Then the hosts whose lanes have
 * changed are sent further tasks to keep in hand, or are asked to give those back. */
#include "server/dispatch.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/candidates.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/dependency.h"
#include "server/drivers.h"
#include "server/mirror.h"
#include "server/outlook.h"
#include "server/parts.h"
#include "server/queues.h"
#include "server/reload.h"
#include "server/via/via.h"
#include "server/watch.h"

enum { MOST_RETRIES_SEEN = 64 };

struct pass {
    struct cox_map avoided;         /* by the job that is being served: hosts */
    const struct cox_host *shunned; /* and the one that none of its tasks would move to, if any */
    struct cox_map to_recall; /* jobs that have room here, and their last tasks waiting elsewhere */
    bool filled, refused; /* some lane has been taken, and some turned down by tasks that wait */
};

/* The hosts on which the tasks that are next in line have just failed. */
static void find_avoided(struct cox_job *job, struct cox_map *avoided)
{
    cox_map_free(avoided);
    uint32_t position = 0;
    for (int seen = 0;
         job->history.count && seen < MOST_RETRIES_SEEN && cox_job_next_pending(job, &position);
         seen++, position++) {
        struct cox_host *host = cox_host_find(job->server, cox_job_avoided_host(job, position));
        if (host)
            cox_map_put(avoided, (intptr_t)host, host);
    }
}

static const struct cox_host *shunned_by_pending(struct cox_job *job)
{
    const struct cox_host *host = NULL;
    uint32_t position = 0;
    for (; job->pending <= MOST_RETRIES_SEEN && cox_job_next_pending(job, &position); position++) {
        if (!host)
            host = cox_host_find(job->server, cox_job_avoided_host(job, position));
        if (!host || !cox_job_shuns_host(job, position, host))
            return NULL;
    }
    return host;
}

/* Recalled for such a host, they would only be sent back to where they were, again and again. */
static const struct cox_host *shunned_by_prefetched(const struct cox_job *job)
{
    const char *name = NULL;
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &job->grants, job_link) {
        const struct cox_run *run =
            grant->assigned > grant->width ? TAILQ_FIRST(&grant->runs) : NULL;
        for (int64_t place = 0; run; run = TAILQ_NEXT(run, grant_link), place++) {
            if (place < grant->width)
                continue;
            if (!*run->avoided || (name && !cox_streq(name, run->avoided)))
                return NULL;
            name = run->avoided;
        }
    }
    return cox_host_find(job->server, name);
}

static int64_t wanted(void *arg, struct cox_bid *bid)
{
    struct pass *pass = arg;
    struct cox_job *job = bid->job;
    find_avoided(job, &pass->avoided);
    pass->shunned = !job->spec->retries ? NULL
                    : job->pending      ? shunned_by_pending(job)
                                        : shunned_by_prefetched(job);
    return cox_job_lanes_wanted(job);
}

/* A job's lanes on a host are all for whole tasks or all for parts, so a job that has changed from
 * one to the other waits there until the old ones are over. And with --max-failures, an agent that
 * holds a failed lead gives back what it is sent until that result is stored. */
static bool is_open(const struct cox_grant *grant, bool spanning)
{
    if (grant->spanning != spanning)
        return false;
    const struct cox_run *run =
        grant->spanning && grant->job->spec->max_failures ? TAILQ_FIRST(&grant->runs) : NULL;
    while (run && !run->over)
        run = TAILQ_NEXT(run, grant_link);
    return !run;
}

static enum cox_welcome welcome(void *arg, struct cox_bid *bid, struct cox_node *node,
                                bool spanning)
{
    const struct pass *pass = arg;
    const struct cox_host *host = node->offer.host;
    const struct cox_grant *grant = cox_grant_find(bid->job, host);
    if (!cox_host_takes_work(host) || (grant && !is_open(grant, spanning)) ||
        (host == pass->shunned && !spanning))
        return COX_UNWELCOME;
    return cox_map_get(&pass->avoided, (intptr_t)host) ? COX_LAST_RESORT : COX_WELCOME;
}

/* A lane that no pending task is left for is filled later, by one that waits at another host. */
static int64_t give_lanes(void *arg, struct cox_bid *bid, struct cox_node *node, int64_t lanes)
{
    struct pass *pass = arg;
    struct cox_job *job = bid->job;
    int64_t filled = cox_grant_widen(job, node->offer.host, lanes);
    if (filled < lanes && !job->pending)
        cox_map_put(&pass->to_recall, job->record.id, job);
    pass->filled |= filled > 0;
    pass->refused |= filled < lanes && job->pending;
    return filled;
}

static bool give_parts(void *pass, struct cox_bid *bid, const struct cox_share *shares,
                       size_t count)
{
    struct cox_job *job = bid->job;
    uint32_t position = 0;
    bool filled = cox_job_next_pending(job, &position);
    if (filled)
        cox_parts_assign(job, position, shares, count);
    else
        cox_map_put(&((struct pass *)pass)->to_recall, job->record.id, job);
    return filled;
}

void cox_dispatch_start(struct cox_server *server)
{
    static const struct cox_scheduler_ops ops = {wanted, welcome, give_lanes, give_parts,
                                                 cox_outlook_list_holds};
    server->mirror = cox_mirror_create(server, &ops);
}

static void recall_prefetched(struct cox_job *job)
{
    struct cox_grant *next = LIST_FIRST(&job->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, job_link);
        if (grant->assigned > grant->width && !grant->recalled)
            cox_grant_recall(grant);
    }
}

static bool may_feed(const struct cox_grant *grant, const struct cox_node *node)
{
    const struct cox_job *job = grant->job;
    return !grant->outdated && !cox_lending_is_practised(job) && job->bid.domain &&
           cox_node_membership(node, job->bid.domain) &&
           cox_host_outlasts(grant->host, job->spec) &&
           cox_scheduler_may_feed(&job->server->mirror->scheduler, &job->bid, node);
}

/* Returns whether tasks are left waiting there. */
static bool feed(struct cox_host *host, const struct cox_node *node)
{
    bool fed = false;
    struct cox_grant *next = host->conn && !host->promised ? LIST_FIRST(&host->grants) : NULL;
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        struct cox_job *job = grant->job;
        if (job->line != &host->server->queue || grant->recalled || grant->spanning)
            continue;
        if (may_feed(grant, node)) {
            int64_t depth =
                cox_prefetch_depth(grant->width, job->typical_us, job->spec->pools != NULL);
            cox_grant_fill(grant, grant->width + COX_MAX(depth, cox_via_depth(grant)));
            fed |= grant->assigned > grant->width;
        } else if (grant->assigned > grant->width) {
            cox_grant_recall(grant);
        }
    }
    return fed;
}

static void feed_hosts(struct cox_mirror *mirror)
{
    struct cox_station *station = NULL;
    if (mirror->scheduler.foremost_changed) {
        TAILQ_FOREACH (station, &mirror->lists[COX_TO_RECALL], links[COX_TO_RECALL])
            cox_mirror_list(mirror, station, COX_TO_FEED, true);
    }
    mirror->scheduler.foremost_changed = false;
    while ((station = TAILQ_FIRST(&mirror->lists[COX_TO_FEED]))) {
        cox_mirror_list(mirror, station, COX_TO_RECALL,
                        feed(station->node.offer.host, &station->node));
        cox_mirror_list(mirror, station, COX_TO_TELL, true);
        cox_mirror_list(mirror, station, COX_TO_FEED, false);
    }
}

static void schedule(struct cox_server *server)
{
    struct cox_mirror *mirror = server->mirror;
    struct pass pass = {0};
    cox_mirror_update(mirror);
    cox_lending_review(server);
    cox_mirror_update(mirror); /* for the allocations that have just been given back */
    cox_drivers_start(server, &mirror->drivers);
    mirror->scheduler.arg = &pass;
    bool whole = cox_scheduler_pass(&mirror->scheduler, cox_wall_us() / 1000);
    mirror->scheduler.arg = NULL;
    cox_lending_pass(server);
    whole &= !(pass.filled && pass.refused); /* the next pass offers those tasks other hosts */
    server->pass_unfinished = !whole;
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&pass.to_recall, &cursor));)
        recall_prefetched(job);
    if (whole)
        feed_hosts(mirror);
    cox_map_free(&pass.avoided);
    cox_map_free(&pass.to_recall);
    cox_mirror_tidy(mirror);
}

void cox_dispatch_settle(struct cox_server *server)
{
    cox_contexts_settle(server);
    cox_dependencies_settle(server);
    schedule(server);
    cox_pools_work_changed(server);
    cox_queues_save_usage(server, false);
    cox_reload_keep_watch(server);
    cox_jobs_save(server);
}

static void tell_hosts(struct cox_mirror *mirror)
{
    bool stored = !cox_store_trouble(mirror->server->store);
    struct cox_station *next = TAILQ_FIRST(&mirror->lists[COX_TO_TELL]);
    for (struct cox_station *station; (station = next);) {
        next = TAILQ_NEXT(station, links[COX_TO_TELL]);
        struct cox_host *host = station->node.offer.host;
        struct cox_grant *grant = NULL;
        LIST_FOREACH (grant, &host->grants, host_link) {
            if (host->conn && grant->assigned > grant->running && stored)
                cox_grant_tell(grant);
        }
        cox_host_end_strays(host);
        cox_mirror_list(mirror, station, COX_TO_TELL, !stored);
    }
}

void cox_dispatch_committed(struct cox_server *server)
{
    cox_runs_flush(server);
    tell_hosts(server->mirror);
    cox_jobs_saved(server);
    cox_hosts_tell_if_needed(server);
    cox_watches_wake(server, 0);
    if ((server->dependencies_changed || server->pass_unfinished || server->dooms) &&
        !cox_store_trouble(server->store))
        cox_store_commit_now(server->store);
    cox_server_continue_stopping(server);
}

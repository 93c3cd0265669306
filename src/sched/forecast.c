#include "sched/forecast.h"

#include "base/mem.h"

#include <stdlib.h>

enum { MOST_BIDS_IN_DOMAIN = 1000, MOST_EFFORT = 2000000 };

struct job {
    struct cox_bid bid;
    struct cox_prospect prospect;
    int64_t start_ms;
};

struct lease {
    struct cox_hold hold; /* of a copied bid */
    struct host *host;
    LIST_ENTRY(lease) link;
};

struct host {
    struct cox_node node; /* first, so that either pointer leads to the other */
    LIST_HEAD(, lease) leases;
};

struct area {
    struct cox_domain domain;
    size_t bids; /* that the walk has come to */
};

struct cox_forecast {
    struct cox_scheduler scheduler;
    cox_prospect_of *prospect_of;
    struct host *hosts;
    struct cox_map copies_of_nodes, areas, jobs; /* each by its original */
    struct cox_heap leases;                      /* the first to end first */
    bool settled;                                /* nothing more starts at the present time */
};

static int64_t after(int64_t now_ms, int64_t duration_ms)
{
    return duration_ms == COX_NEVER ? COX_NEVER : now_ms + COX_MAX(duration_ms, 1);
}

static void charge(struct cox_forecast *forecast, const struct lease *lease, int64_t times)
{
    const struct cox_hold *hold = &lease->hold;
    struct cox_quota amount = {0};
    cox_quota_add(&amount,
                  (struct cox_quota){hold->tasks, hold->resources.cpus, hold->resources.gpus},
                  times);
    cox_bid_charge(hold->bid, amount, forecast->scheduler.now_ms);
    cox_resources_add(&lease->host->node.used, hold->resources, times);
    cox_node_recount(&lease->host->node);
    forecast->scheduler.effort += 20;
}

static struct lease *add_lease(struct cox_forecast *forecast, struct host *host,
                               struct cox_hold hold)
{
    struct lease *lease = cox_alloc(1, sizeof(*lease));
    *lease = (struct lease){.hold = hold, .host = host};
    LIST_INSERT_HEAD(&host->leases, lease, link);
    cox_heap_add(&forecast->leases, lease);
    return lease;
}

static void start(struct cox_forecast *forecast, struct job *job, struct cox_node *node,
                  struct cox_resources resources, int64_t tasks)
{
    int64_t now_ms = forecast->scheduler.now_ms;
    int64_t limit_ms = job->bid.spec->time_limit_ms;
    struct cox_hold hold = {&job->bid, resources, tasks, limit_ms ? now_ms + limit_ms : COX_NEVER,
                            after(now_ms, job->prospect.duration_ms)};
    charge(forecast, add_lease(forecast, (struct host *)node, hold), 1);
    job->prospect.waiting -= tasks;
    job->start_ms = COX_MIN(job->start_ms, now_ms);
}

static int64_t wanted(void *forecast, struct cox_bid *bid)
{
    (void)forecast;
    int64_t waiting = ((struct job *)bid->job)->prospect.waiting;
    uint32_t throttle = bid->spec->array.throttle;
    return throttle ? COX_MIN(waiting, throttle - bid->held.tasks) : waiting;
}

static enum cox_welcome welcome(void *forecast, struct cox_bid *bid, struct cox_node *node,
                                bool spanning)
{
    (void)forecast;
    (void)bid;
    (void)node;
    (void)spanning;
    return COX_WELCOME;
}

static int64_t give_lanes(void *forecast, struct cox_bid *bid, struct cox_node *node, int64_t lanes)
{
    struct cox_resources resources = {0};
    cox_resources_add(&resources, cox_task_needs(bid->spec, node->offer.total), lanes);
    start(forecast, bid->job, node, resources, lanes);
    return lanes;
}

static bool give_parts(void *forecast, struct cox_bid *bid, const struct cox_share *shares,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        start(forecast, bid->job, cox_share_node(&shares[i]),
              cox_ranks_need(bid->spec, shares[i].ranks, shares[i].offer->total), i == 0);
    return true;
}

static void list_holds(const struct cox_node *node, struct cox_holds *holds)
{
    const struct lease *lease = NULL;
    LIST_FOREACH (lease, &((const struct host *)node)->leases, link)
        cox_holds_add(holds, lease->hold);
}

static struct area *copy_domain(struct cox_forecast *forecast, const struct cox_domain *domain)
{
    struct area *area = cox_map_get(&forecast->areas, (intptr_t)domain);
    if (area)
        return area;
    area = cox_alloc(1, sizeof(*area));
    struct cox_node **nodes = cox_alloc(domain->count, sizeof(struct cox_node *));
    for (size_t i = 0; i < domain->count; i++)
        nodes[i] = cox_map_get(&forecast->copies_of_nodes, (intptr_t)domain->members[i].node);
    cox_domain_fill(&area->domain, nodes, domain->count);
    free(nodes);
    area->domain.named = domain->named;
    area->domain.named_found = domain->named_found;
    area->domain.youngest_served = domain->youngest_served;
    cox_map_put(&forecast->areas, (intptr_t)domain, area);
    return area;
}

static struct cox_account *copy_account(struct cox_forecast *forecast,
                                        const struct cox_account *account)
{
    struct cox_queue *queue = cox_queue_named(&forecast->scheduler.queues, account->queue->name);
    struct cox_account *copy = cox_account_of(queue, account->user);
    if (!copy->jobs) {
        queue->rules = account->queue->rules;
        copy->shares = account->shares;
        copy->max_cpus = account->max_cpus;
        copy->youngest_served = account->youngest_served;
        copy->usage_cpu_ms = cox_account_usage(account, forecast->scheduler.now_ms);
    }
    return copy;
}

static struct job *copy_bid(struct cox_forecast *forecast, const struct cox_bid *bid)
{
    struct job *job = cox_map_get(&forecast->jobs, (intptr_t)bid);
    if (job)
        return job;
    job = cox_alloc(1, sizeof(*job));
    *job = (struct job){.bid = {.job = job, .id = bid->id, .spec = bid->spec},
                        .prospect = forecast->prospect_of(bid),
                        .start_ms = COX_NEVER};
    if (bid->domain)
        job->bid.domain = &copy_domain(forecast, bid->domain)->domain;
    cox_bid_assign(&job->bid, copy_account(forecast, bid->account), forecast->scheduler.now_ms);
    cox_map_put(&forecast->jobs, (intptr_t)bid, job);
    return job;
}

static void copy_holds(struct cox_forecast *forecast, const struct cox_scheduler *scheduler,
                       const struct cox_node *node, struct host *host, struct cox_holds *holds)
{
    holds->count = 0;
    scheduler->ops->list_holds(node, holds);
    for (size_t i = 0; i < holds->count; i++) {
        struct cox_hold hold = holds->items[i];
        hold.bid = &copy_bid(forecast, hold.bid)->bid;
        add_lease(forecast, host, hold);
        cox_bid_charge(hold.bid,
                       (struct cox_quota){hold.tasks, hold.resources.cpus, hold.resources.gpus},
                       forecast->scheduler.now_ms);
    }
}

/* How long each cohort has waited, and in which order. */
static void copy_waits(struct cox_forecast *forecast, const struct cox_line *line)
{
    const struct cox_cohort *cohort = NULL;
    TAILQ_FOREACH (cohort, &line->by_age, age_link) {
        const struct job *job = cox_map_get(&forecast->jobs, (intptr_t)TAILQ_FIRST(&cohort->bids));
        if (job && job->bid.cohort) {
            cox_cohort_renew(job->bid.cohort, cohort->since_ms);
            job->bid.cohort->line->rescued_ms = line->rescued_ms;
        }
    }
}

static enum cox_walk_step copy_waiting(void *arg, struct cox_bid *bid)
{
    struct cox_forecast *forecast = arg;
    if (++copy_domain(forecast, bid->domain)->bids > MOST_BIDS_IN_DOMAIN)
        return COX_WALK_PAST_COHORT;
    cox_bid_enter(&copy_bid(forecast, bid)->bid, forecast->scheduler.now_ms);
    return COX_WALK_ON;
}

static bool ends_sooner(const void *lease, const void *other)
{
    return ((const struct lease *)lease)->hold.likely_ms <
           ((const struct lease *)other)->hold.likely_ms;
}

struct cox_forecast *cox_forecast_create(const struct cox_scheduler *scheduler,
                                         struct cox_node *const *nodes, size_t count,
                                         cox_prospect_of *prospect_of, int64_t now_ms)
{
    static const struct cox_scheduler_ops ops = {wanted, welcome, give_lanes, give_parts,
                                                 list_holds};
    struct cox_forecast *forecast = cox_alloc(1, sizeof(*forecast));
    *forecast = (struct cox_forecast){.prospect_of = prospect_of,
                                      .hosts = cox_alloc(count, sizeof(struct host)),
                                      .leases = {.precedes = ends_sooner}};
    cox_scheduler_init(&forecast->scheduler, &ops, forecast);
    forecast->scheduler.now_ms = now_ms;
    for (size_t i = 0; i < count; i++) {
        const struct cox_node *node = nodes[i];
        forecast->hosts[i].node = (struct cox_node){
            .offer = node->offer, .used = node->used, .open = node->open, .ends_ms = node->ends_ms};
        cox_map_put(&forecast->copies_of_nodes, (intptr_t)node, &forecast->hosts[i].node);
    }
    struct cox_holds holds = {0};
    for (size_t i = 0; i < count; i++)
        copy_holds(forecast, scheduler, nodes[i], &forecast->hosts[i], &holds);
    free(holds.items);
    cox_backlog_walk(&scheduler->queues, now_ms, copy_waiting, forecast);
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &scheduler->queues, link) {
        const struct cox_line *line = NULL;
        LIST_FOREACH (line, &queue->lines, link)
            copy_waits(forecast, line);
    }
    return forecast;
}

void cox_forecast_destroy(struct cox_forecast *forecast)
{
    cox_scheduler_free(&forecast->scheduler);
    size_t cursor = 0;
    for (struct area *area; (area = cox_map_next(&forecast->areas, &cursor));) {
        cox_domain_clear(&area->domain);
        free(area);
    }
    cursor = 0;
    for (struct job *job; (job = cox_map_next(&forecast->jobs, &cursor));)
        free(job);
    for (size_t i = 0; i < forecast->leases.count; i++)
        free(forecast->leases.items[i]);
    cox_heap_free(&forecast->leases);
    cox_map_free(&forecast->copies_of_nodes);
    cox_map_free(&forecast->areas);
    cox_map_free(&forecast->jobs);
    free(forecast->hosts);
    free(forecast);
}

void cox_forecast_suppose(struct cox_forecast *forecast, const struct cox_bid *bid)
{
    copy_waiting(forecast, (struct cox_bid *)bid);
}

/* On to the next end of a task. False if none is to be expected. */
static bool advance(struct cox_forecast *forecast)
{
    struct lease *lease = cox_heap_first(&forecast->leases);
    if (!lease || lease->hold.likely_ms == COX_NEVER)
        return false;
    int64_t now_ms = COX_MAX(forecast->scheduler.now_ms, lease->hold.likely_ms);
    forecast->scheduler.now_ms = now_ms;
    while ((lease = cox_heap_first(&forecast->leases)) && lease->hold.likely_ms <= now_ms) {
        struct cox_bid *bid = lease->hold.bid;
        charge(forecast, lease, -1);
        if (bid->domain && wanted(forecast, bid) > 0)
            cox_bid_enter(bid, now_ms);
        LIST_REMOVE(lease, link);
        free(cox_heap_take(&forecast->leases));
    }
    return true;
}

int64_t cox_forecast_start_ms(struct cox_forecast *forecast, const struct cox_bid *bid)
{
    struct cox_scheduler *scheduler = &forecast->scheduler;
    const struct job *job = cox_map_get(&forecast->jobs, (intptr_t)bid);
    if (!job || !job->bid.domain)
        return COX_NEVER;
    while (job->start_ms == COX_NEVER && scheduler->effort < MOST_EFFORT &&
           (!forecast->settled || advance(forecast)))
        forecast->settled = cox_scheduler_pass(scheduler, scheduler->now_ms);
    return job->start_ms;
}

/* cluster.h - hosts and jobs that exist only for the scheduler, on a clock that a test turns.
 * Every start is checked against the hosts' sizes and ends, and against the user's limits. */
#ifndef COX_TESTS_CLUSTER_H
#define COX_TESTS_CLUSTER_H

#include "unit.h"

#include "sched/forecast.h"
#include "sched/lifetime.h"

enum { MOST_NODES = 16, SECOND = 1000, MINUTE = 60 * SECOND, EPOCH = 1000 * MINUTE };

struct job {
    struct cox_bid bid;
    struct cox_spec spec;
    int64_t waiting, duration_ms;
    int64_t start_ms; /* of its first task, or 0 */
    struct job *older;
};

struct machine {
    struct cox_node node; /* first, so that either pointer leads to the other */
    struct cox_holds holds;
};

struct cluster {
    struct cox_scheduler scheduler;
    struct machine machines[MOST_NODES];
    struct cox_node *nodes[MOST_NODES];
    size_t count;
    struct cox_domain all, first_half;
    struct job *newest;
    int64_t now_ms;
};

static inline void charge(struct cluster *cluster, struct machine *machine, struct cox_hold hold,
                          int64_t times)
{
    struct cox_quota amount = {0};
    cox_quota_add(&amount, (struct cox_quota){hold.tasks, hold.resources.cpus, hold.resources.gpus},
                  times);
    cox_bid_charge(hold.bid, amount, cluster->now_ms);
    cox_resources_add(&machine->node.used, hold.resources, times);
    cox_node_recount(&machine->node);
}

static inline void start(struct cluster *cluster, struct job *job, struct cox_node *node,
                         uint32_t ranks, int64_t tasks)
{
    int64_t now_ms = cluster->now_ms;
    int64_t limit_ms = job->spec.time_limit_ms;
    struct cox_hold hold = {&job->bid, cox_ranks_need(&job->spec, ranks, node->offer.total), tasks,
                            limit_ms ? now_ms + limit_ms : COX_NEVER,
                            job->duration_ms == COX_NEVER ? COX_NEVER : now_ms + job->duration_ms};
    cox_holds_add(&((struct machine *)node)->holds, hold);
    charge(cluster, (struct machine *)node, hold, 1);
    job->waiting -= tasks;
    job->start_ms = job->start_ms ? job->start_ms : now_ms;
    assert_true(node->open && job->waiting >= 0);
    assert_non_null(cox_node_membership(node, job->bid.domain));
    assert_int_equal(cox_shortage_of(node->used, node->offer.total), COX_ENOUGH);
    assert_true(cox_spec_fits_in(&job->spec, node->ends_ms - now_ms));
    assert_false(cox_account_exceeded(job->bid.account));
}

static inline int64_t wanted(void *cluster, struct cox_bid *bid)
{
    (void)cluster;
    return ((struct job *)bid->job)->waiting;
}

static inline enum cox_welcome welcome(void *cluster, struct cox_bid *bid, struct cox_node *node,
                                       bool spanning)
{
    (void)cluster;
    (void)bid;
    (void)node;
    (void)spanning;
    return COX_WELCOME;
}

static inline int64_t give_lanes(void *cluster, struct cox_bid *bid, struct cox_node *node,
                                 int64_t lanes)
{
    for (int64_t i = 0; i < lanes; i++)
        start(cluster, bid->job, node, bid->spec->ranks, 1);
    return lanes;
}

static inline bool give_parts(void *cluster, struct cox_bid *bid, const struct cox_share *shares,
                              size_t count)
{
    uint32_t ranks = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(shares[i].offer->side, shares->offer->side);
        start(cluster, bid->job, cox_share_node(&shares[i]), shares[i].ranks, i == 0);
        ranks += shares[i].ranks;
    }
    assert_int_equal(ranks, bid->spec->ranks);
    return true;
}

static inline void list_holds(const struct cox_node *node, struct cox_holds *holds)
{
    const struct cox_holds *own = &((const struct machine *)node)->holds;
    for (size_t i = 0; i < own->count; i++)
        cox_holds_add(holds, own->items[i]);
}

static inline void cluster_open(struct cluster *cluster, size_t count, struct cox_resources each)
{
    static const struct cox_scheduler_ops ops = {wanted, welcome, give_lanes, give_parts,
                                                 list_holds};
    *cluster = (struct cluster){.count = count, .now_ms = EPOCH};
    cox_scheduler_init(&cluster->scheduler, &ops, cluster);
    for (size_t i = 0; i < count; i++) {
        cluster->nodes[i] = &cluster->machines[i].node;
        *cluster->nodes[i] =
            (struct cox_node){.offer.total = each, .open = true, .ends_ms = COX_NEVER};
        cox_node_recount(cluster->nodes[i]);
    }
    cox_domain_fill(&cluster->all, cluster->nodes, count);
    cox_domain_fill(&cluster->first_half, cluster->nodes, (count + 1) / 2);
}

static inline void cluster_close(struct cluster *cluster)
{
    cox_scheduler_free(&cluster->scheduler);
    cox_domain_clear(&cluster->all);
    cox_domain_clear(&cluster->first_half);
    for (size_t i = 0; i < cluster->count; i++)
        free(cluster->machines[i].holds.items);
    for (struct job *job; (job = cluster->newest);) {
        cluster->newest = job->older;
        free(job);
    }
}

static inline struct cox_rules *rules_of(struct cluster *cluster, const char *queue)
{
    return &cox_queue_named(&cluster->scheduler.queues, queue)->rules;
}

/* What is left out is one task of one rank with one CPU, of ada's, in the queue "q". It lasts as
 * long as its limit, or for ever. */
struct request {
    struct cox_spec spec;
    const char *user, *queue;
    int64_t tasks, duration_ms;
    bool in_first_half;
};

static inline struct job *submit(struct cluster *cluster, struct request request)
{
    struct job *job = cox_alloc(1, sizeof(*job));
    int64_t usual_ms = request.spec.time_limit_ms ? request.spec.time_limit_ms : COX_NEVER;
    *job = (struct job){
        .bid = {.job = job,
                .id = cluster->newest ? cluster->newest->bid.id + 1 : 1,
                .spec = &job->spec,
                .domain = request.in_first_half ? &cluster->first_half : &cluster->all},
        .spec = request.spec,
        .waiting = COX_MAX(request.tasks, 1),
        .duration_ms = request.duration_ms ? request.duration_ms : usual_ms,
        .older = cluster->newest};
    job->spec.ranks = COX_MAX(job->spec.ranks, 1);
    job->spec.cpus_per_rank = COX_MAX(job->spec.cpus_per_rank, 1);
    cluster->newest = job;
    struct cox_queue *queue =
        cox_queue_named(&cluster->scheduler.queues, request.queue ? request.queue : "q");
    cox_bid_assign(&job->bid, cox_account_of(queue, request.user ? request.user : "ada"),
                   cluster->now_ms);
    cox_bid_enter(&job->bid, cluster->now_ms);
    return job;
}

static inline void pass(struct cluster *cluster)
{
    assert_true(cox_scheduler_pass(&cluster->scheduler, cluster->now_ms));
}

/* On to the next end of a task, and a pass. False if no task will end. */
static inline bool step(struct cluster *cluster)
{
    struct machine *machines = cluster->machines;
    int64_t next_ms = COX_NEVER;
    for (struct machine *machine = machines; machine < machines + cluster->count; machine++) {
        for (size_t i = 0; i < machine->holds.count; i++)
            next_ms = COX_MIN(next_ms, machine->holds.items[i].likely_ms);
    }
    if (next_ms == COX_NEVER)
        return false;
    cluster->now_ms = next_ms;
    for (struct machine *machine = machines; machine < machines + cluster->count; machine++) {
        struct cox_holds *holds = &machine->holds;
        for (size_t i = holds->count; i-- > 0;) {
            if (holds->items[i].likely_ms == next_ms) {
                charge(cluster, machine, holds->items[i], -1);
                holds->items[i] = holds->items[--holds->count];
            }
        }
    }
    pass(cluster);
    return true;
}

static inline void run_out(struct cluster *cluster)
{
    for (pass(cluster); step(cluster);)
        continue;
}

#endif

#include "sched/scheduler.h"

#include "base/mem.h"
#include "sched/fit.h"

#include <stdlib.h>

enum {
    MOST_PASSED_OVER = 100, /* cohorts, in one domain or account */
    MOST_RESERVING = 10,    /* of those; more would mostly keep hosts idle */
    MOST_GIVEN = 20000,     /* tasks in one pass; the next goes on from there */
    MOST_DOUBLINGS = 10
};

struct pointers {
    void **items;
    size_t count, capacity;
};

struct pass {
    struct cox_scheduler *scheduler;
    struct pointers passed_over; /* cohorts, which are out of their lines' order meanwhile */
    struct pointers set_aside;   /* bids that have room kept for them and cannot fill it yet */
    struct cox_map halted;       /* under FCFS, the pairs of queue and domain in which one waits */
    int64_t given;
};

static void append(struct pointers *list, void *item)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 8;
        list->items = cox_realloc(list->items, list->capacity, sizeof(void *));
    }
    list->items[list->count++] = item;
}

void cox_holds_add(struct cox_holds *holds, struct cox_hold hold)
{
    if (holds->count == holds->capacity) {
        holds->capacity = holds->capacity * 2 + 8;
        holds->items = cox_realloc(holds->items, holds->capacity, sizeof(hold));
    }
    holds->items[holds->count++] = hold;
}

void cox_scheduler_init(struct cox_scheduler *scheduler, const struct cox_scheduler_ops *ops,
                        void *arg)
{
    *scheduler = (struct cox_scheduler){.ops = ops, .arg = arg};
    TAILQ_INIT(&scheduler->queues);
}

void cox_scheduler_free(struct cox_scheduler *scheduler)
{
    cox_queues_free(&scheduler->queues);
    free(scheduler->kept);
}

static struct cox_bid *first_of(const struct cox_line *line)
{
    return TAILQ_FIRST(&((const struct cox_cohort *)cox_heap_first(&line->order))->bids);
}

static bool line_precedes(const void *line, const void *other)
{
    return cox_bid_precedence(first_of(line), first_of(other)) != COX_COMES_AFTER;
}

static void begin_line(struct cox_scheduler *scheduler, struct cox_line *line)
{
    struct cox_domain *domain = line->domain;
    struct cox_account *account = line->account;
    if (domain->pass != scheduler->pass) {
        domain->foremost_id = domain->pass + 1 == scheduler->pass ? domain->foremost_id : 0;
        domain->pass = scheduler->pass;
        domain->passed_over = 0;
        domain->foremost = NULL;
    }
    if (account->pass != scheduler->pass) {
        account->foremost_id = account->pass + 1 == scheduler->pass ? account->foremost_id : 0;
        account->pass = scheduler->pass;
        account->passed_over = 0;
        account->foremost = NULL;
        account->kept = (struct cox_quota){0};
        account->due_cpus = account->due_id = 0;
        account->order.precedes = line_precedes;
        account->order.count = 0;
        if (account->queue->rules.policy == COX_FAIRSHARE)
            cox_account_weigh(account, scheduler->now_ms);
    }
}

static void end_line(struct cox_line *line)
{
    if (!line->domain->foremost)
        line->domain->foremost_id = 0;
    if (!line->account->foremost)
        line->account->foremost_id = 0;
}

static void note_foremost(struct cox_scheduler *scheduler, const struct cox_bid *bid,
                          const struct cox_bid **foremost, int64_t *id)
{
    if (*foremost)
        return;
    scheduler->foremost_changed |= *id != bid->id || bid->cohort->due_ms;
    *foremost = bid;
    *id = bid->id;
}

static int64_t halt_key(const struct cox_line *line)
{
    return (int64_t)((uintptr_t)line->account->queue * UINT64_C(0x9e3779b97f4a7c15) +
                     (uintptr_t)line->domain);
}

/* What this pass keeps of the user's quota for jobs of other queues, which it does once they are
 * due. */
static int64_t cpus_due_elsewhere(const struct cox_scheduler *scheduler,
                                  const struct cox_account *account)
{
    int64_t cpus = 0;
    const struct cox_queue *queue = account->max_cpus ? TAILQ_FIRST(&scheduler->queues) : NULL;
    for (; queue; queue = TAILQ_NEXT(queue, link)) {
        const struct cox_account *other = cox_account_find(queue, account->user);
        if (other && other != account && other->pass == scheduler->pass)
            cpus += other->due_cpus;
    }
    return cpus;
}

static int64_t allowance(const struct cox_scheduler *scheduler, const struct cox_account *account,
                         struct cox_quota each)
{
    int64_t allowed = cox_account_allowance(account, account->kept, each);
    int64_t elsewhere = cpus_due_elsewhere(scheduler, account);
    if (!elsewhere || !each.cpus)
        return allowed;
    int64_t left =
        account->max_cpus - cox_account_all_cpus(account) - account->kept.cpus - elsewhere;
    return COX_MIN(allowed, COX_MAX(left, 0) / each.cpus);
}

/* Whether anything behind the jobs that have been left waiting could still start. */
static bool is_worth_serving(const struct pass *pass, const struct cox_line *line)
{
    const struct cox_domain *domain = line->domain;
    const struct cox_account *account = line->account;
    if (!line->order.count || cox_map_get(&pass->halted, halt_key(line)))
        return false;
    if (account->foremost && (account->passed_over >= MOST_PASSED_OVER ||
                              !allowance(pass->scheduler, account, (struct cox_quota){1, 1, 0})))
        return false;
    return !domain->foremost ||
           (domain->passed_over < MOST_PASSED_OVER && cox_fit_is_thinkable(pass->scheduler, line));
}

/* A task that never ends may sit on a reserved host, so a long wait reserves more and more. */
static size_t reservations_for(const struct cox_cohort *cohort, int64_t now_ms)
{
    int64_t patience_ms = cohort->line->account->queue->rules.patience_ms;
    int64_t doublings = cohort->due_ms ? (now_ms - cohort->due_ms) / patience_ms : 0;
    return (size_t)1 << COX_MIN(COX_MAX(doublings, 0), MOST_DOUBLINGS);
}

static void leave_waiting(struct pass *pass, struct cox_bid *bid, bool for_limits)
{
    struct cox_scheduler *scheduler = pass->scheduler;
    struct cox_cohort *cohort = bid->cohort;
    struct cox_line *line = cohort->line;
    struct cox_account *account = bid->account;
    struct cox_domain *domain = bid->domain;
    cox_heap_remove(&line->order, cohort->index);
    append(&pass->passed_over, cohort);
    if (!cox_fit_is_possible(scheduler, bid)) {
        cox_cohort_renew(cohort, scheduler->now_ms);
        return;
    }
    struct cox_quota each = cox_task_quota(bid->spec);
    cox_quota_add(&account->kept, each, 1);
    if (cohort->due_ms) {
        account->due_cpus += each.cpus;
        account->due_id = account->due_id ? account->due_id : bid->id;
    }
    if (for_limits) {
        note_foremost(scheduler, bid, &account->foremost, &account->foremost_id);
        account->passed_over++;
        return;
    }
    note_foremost(scheduler, bid, &domain->foremost, &domain->foremost_id);
    domain->passed_over++;
    if (account->queue->rules.policy == COX_FCFS)
        cox_map_put(&pass->halted, halt_key(line), line);
    if ((domain->passed_over <= MOST_RESERVING || cohort->due_ms) &&
        (cox_domain_has_free_cpu(domain) || scheduler->lent_until_ms))
        cox_fit_reserve(scheduler, bid, reservations_for(cohort, scheduler->now_ms));
}

/* One at a time where each task may change whose turn it is, or takes more than it asks for. */
static bool takes_turns(const struct cox_bid *bid)
{
    const struct cox_queue *queue = bid->account->queue;
    return bid->cohort->due_ms ||
           (bid->spec->exclusive && (queue->rules.user_running.cpus || bid->account->max_cpus)) ||
           (bid->spec->gpus && bid->spec->ranks > 1 && queue->rules.user_running.gpus) ||
           (queue->rules.policy == COX_FAIRSHARE && LIST_NEXT(LIST_FIRST(&queue->lines), link));
}

static void note_served(struct cox_scheduler *scheduler, struct cox_bid *bid)
{
    struct cox_account *account = bid->account;
    account->youngest_served = COX_MAX(account->youngest_served, bid->id);
    const struct cox_queue *queue = account->max_cpus ? TAILQ_FIRST(&scheduler->queues) : NULL;
    for (; queue; queue = TAILQ_NEXT(queue, link)) { /* whose jobs wait for the same quota */
        struct cox_account *other = cox_account_find(queue, account->user);
        if (other)
            other->youngest_served = COX_MAX(other->youngest_served, bid->id);
    }
    if (bid->cohort->due_ms)
        bid->cohort->line->rescued_ms = scheduler->now_ms;
    cox_cohort_renew(bid->cohort, scheduler->now_ms);
    if (account->queue->rules.policy == COX_FAIRSHARE)
        cox_account_weigh(account, scheduler->now_ms);
}

/* The bid gets something, or it is out of the rest of this pass. */
static void serve(struct pass *pass, struct cox_bid *bid)
{
    struct cox_scheduler *scheduler = pass->scheduler;
    scheduler->effort += 10;
    int64_t wanted = scheduler->ops->wanted(scheduler->arg, bid);
    if (wanted <= 0) {
        cox_bid_leave(bid);
        return;
    }
    int64_t allowed = allowance(scheduler, bid->account, cox_task_quota(bid->spec));
    int64_t turn = COX_MIN(COX_MIN(wanted, allowed), takes_turns(bid) ? 1 : MOST_GIVEN);
    struct cox_given given = turn ? cox_fit_give(scheduler, bid, turn) : (struct cox_given){0};
    pass->given += given.filled;
    if (given.filled)
        note_served(scheduler, bid);
    if (given.unfilled) {
        cox_bid_leave(bid);
        append(&pass->set_aside, bid);
    } else if (!given.filled) {
        leave_waiting(pass, bid, !allowed);
    }
}

/* In each line, only the cohort that has waited longest can be due, and one in each `patience`. */
static struct cox_cohort *find_due(struct cox_line *line, int64_t now_ms)
{
    struct cox_cohort *cohort = TAILQ_FIRST(&line->by_age);
    int64_t due_ms =
        COX_MAX(cohort->since_ms, line->rescued_ms) + line->account->queue->rules.patience_ms;
    int64_t youngest = COX_MAX(line->domain->youngest_served, line->account->youngest_served);
    cohort->due_ms = 0;
    if (now_ms >= due_ms && youngest > cohort->first_id)
        cohort->due_ms = due_ms;
    else if (now_ms >= due_ms)
        cox_cohort_renew(cohort, now_ms);
    return cohort->due_ms ? cohort : NULL;
}

static bool is_due_sooner(const void *item, const void *other)
{
    const struct cox_cohort *a = item;
    const struct cox_cohort *b = other;
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->first_id < b->first_id;
}

static void serve_due(struct pass *pass)
{
    struct cox_scheduler *scheduler = pass->scheduler;
    struct cox_heap due = {.precedes = is_due_sooner};
    struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &scheduler->queues, link) {
        cox_queue_drop_lines(queue);
        struct cox_line *line = NULL;
        LIST_FOREACH (line, &queue->lines, link) {
            begin_line(scheduler, line);
            struct cox_cohort *cohort = find_due(line, scheduler->now_ms);
            if (cohort)
                cox_heap_add(&due, cohort);
            scheduler->effort += 4;
        }
    }
    for (struct cox_cohort *cohort; (cohort = cox_heap_take(&due));)
        serve(pass, TAILQ_FIRST(&cohort->bids));
    cox_heap_free(&due);
}

static bool account_precedes(const void *account, const void *other)
{
    return line_precedes(cox_heap_first(&((const struct cox_account *)account)->order),
                         cox_heap_first(&((const struct cox_account *)other)->order));
}

static struct cox_heap order_accounts(const struct cox_queue *queue)
{
    struct cox_heap accounts = {.precedes = account_precedes};
    struct cox_line *line = NULL;
    LIST_FOREACH (line, &queue->lines, link) {
        if (line->order.count)
            cox_heap_add(&line->account->order, line);
    }
    LIST_FOREACH (line, &queue->lines, link) {
        if (line == cox_heap_first(&line->account->order))
            cox_heap_add(&accounts, line->account);
    }
    return accounts;
}

static void settle_first(struct cox_heap *heap, bool stays)
{
    if (stays)
        cox_heap_reorder(heap, 0);
    else
        cox_heap_remove(heap, 0);
}

static bool serve_in_order(struct pass *pass)
{
    struct cox_heap *heaps = NULL; /* of accounts, for each queue */
    size_t count = 0;
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &pass->scheduler->queues, link) {
        if (queue->waiting) {
            heaps = cox_realloc(heaps, count + 1, sizeof(*heaps));
            heaps[count++] = order_accounts(queue);
        }
    }
    struct cox_heap *heap = NULL;
    while ((heap = cox_heap_of_foremost(heaps, count)) && pass->given < MOST_GIVEN) {
        struct cox_account *account = cox_heap_first(heap);
        struct cox_line *line = cox_heap_first(&account->order);
        if (is_worth_serving(pass, line))
            serve(pass, first_of(line));
        settle_first(&account->order, is_worth_serving(pass, line));
        settle_first(heap, account->order.count);
    }
    bool whole = !heap;
    for (size_t i = 0; i < count; i++)
        cox_heap_free(&heaps[i]);
    free(heaps);
    return whole;
}

static void end_pass(struct pass *pass)
{
    struct cox_scheduler *scheduler = pass->scheduler;
    for (size_t i = 0; i < pass->passed_over.count; i++) {
        struct cox_cohort *cohort = pass->passed_over.items[i];
        cox_heap_add(&cohort->line->order, cohort);
    }
    for (size_t i = 0; i < pass->set_aside.count; i++)
        cox_bid_enter(pass->set_aside.items[i], scheduler->now_ms);
    struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &scheduler->queues, link) {
        struct cox_line *line = NULL;
        LIST_FOREACH (line, &queue->lines, link)
            end_line(line);
        cox_queue_drop_lines(queue);
    }
    cox_fit_release(scheduler);
    free(pass->passed_over.items);
    free(pass->set_aside.items);
    cox_map_free(&pass->halted);
}

bool cox_scheduler_pass(struct cox_scheduler *scheduler, int64_t now_ms)
{
    struct pass pass = {.scheduler = scheduler};
    scheduler->now_ms = now_ms;
    scheduler->pass++;
    serve_due(&pass);
    bool whole = serve_in_order(&pass);
    end_pass(&pass);
    return whole;
}

static bool is_behind(const struct cox_bid *bid, const struct cox_bid *foremost)
{
    return foremost && foremost != bid && cox_bid_precedence(foremost, bid) != COX_COMES_AFTER;
}

bool cox_scheduler_may_feed(struct cox_scheduler *scheduler, const struct cox_bid *bid,
                            const struct cox_node *node)
{
    struct cox_account *account = bid->account;
    if (account->queue->rules.policy == COX_FAIRSHARE)
        cox_account_weigh(account, scheduler->now_ms);
    if (!node->open || cox_shortage_of(node->used, node->offer.total) != COX_ENOUGH ||
        cox_account_exceeded(account) || cpus_due_elsewhere(scheduler, account) ||
        (account->pass == scheduler->pass && is_behind(bid, account->foremost)))
        return false;
    const struct cox_membership *member = NULL;
    LIST_FOREACH (member, &node->memberships, link) {
        if (member->domain->pass == scheduler->pass && is_behind(bid, member->domain->foremost))
            return false;
    }
    return true;
}

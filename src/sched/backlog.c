#include "sched/backlog.h"

#include "base/mem.h"
#include "base/text.h"
#include "sched/lifetime.h"

#include <math.h>
#include <stdlib.h>

/* A CPU weighs this much from the moment that it is held, so users who are level take turns. */
enum { HELD_WEIGHT_MS = 60000, NEGLIGIBLE_CPU_MS = 1000 };

struct cox_queue *cox_queue_find(const struct cox_queues *queues, const char *name)
{
    struct cox_queue *queue = TAILQ_FIRST(queues);
    while (queue && !cox_streq(queue->name, name))
        queue = TAILQ_NEXT(queue, link);
    return queue;
}

struct cox_queue *cox_queue_named(struct cox_queues *queues, const char *name)
{
    struct cox_queue *queue = cox_queue_find(queues, name);
    if (queue)
        return queue;
    queue = cox_alloc(1, sizeof(*queue));
    *queue =
        (struct cox_queue){.all = queues, .name = cox_strdup(name), .rules = cox_default_rules};
    TAILQ_INSERT_TAIL(queues, queue, link);
    return queue;
}

struct cox_account *cox_account_find(const struct cox_queue *queue, const char *user)
{
    return cox_map_get(&queue->accounts, (int64_t)cox_text_hash(user));
}

struct cox_account *cox_account_of(struct cox_queue *queue, const char *user)
{
    struct cox_account *account = cox_account_find(queue, user);
    if (account)
        return account;
    account = cox_alloc(1, sizeof(*account));
    *account = (struct cox_account){.queue = queue, .user = cox_strdup(user), .shares = 1};
    cox_map_put(&queue->accounts, (int64_t)cox_text_hash(user), account);
    return account;
}

int64_t cox_account_all_cpus(const struct cox_account *account)
{
    int64_t cpus = 0;
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, account->queue->all, link) {
        const struct cox_account *other = cox_account_find(queue, account->user);
        cpus += other ? other->held.cpus : 0;
    }
    return cpus;
}

int64_t cox_account_allowance(const struct cox_account *account, struct cox_quota promised,
                              struct cox_quota each)
{
    int64_t by_user = INT32_MAX;
    if (account->max_cpus && each.cpus)
        by_user = (account->max_cpus - cox_account_all_cpus(account) - promised.cpus) / each.cpus;
    cox_quota_add(&promised, account->held, 1);
    int64_t by_queue = cox_rules_allowance(&account->queue->rules, promised, each);
    return COX_MIN(by_queue, COX_MAX(by_user, 0));
}

bool cox_account_exceeded(const struct cox_account *account)
{
    return cox_rules_exceeded(&account->queue->rules, account->held) ||
           (account->max_cpus && cox_account_all_cpus(account) > account->max_cpus);
}

double cox_account_usage(const struct cox_account *account, int64_t now_ms)
{
    if (!account->usage_at_ms || now_ms <= account->usage_at_ms)
        return account->usage_cpu_ms;
    double mean_life_ms = (double)account->queue->rules.half_life_ms / M_LN2;
    double faded = -expm1((double)(account->usage_at_ms - now_ms) / mean_life_ms);
    return account->usage_cpu_ms +
           ((double)account->held.cpus * mean_life_ms - account->usage_cpu_ms) * faded;
}

void cox_account_weigh(struct cox_account *account, int64_t now_ms)
{
    account->usage_cpu_ms = cox_account_usage(account, now_ms);
    account->usage_at_ms = now_ms;
    account->weight = (account->usage_cpu_ms + (double)account->held.cpus * HELD_WEIGHT_MS) /
                      (double)account->shares;
}

static void charge_account(struct cox_account *account, struct cox_quota amount, int64_t times,
                           int64_t now_ms)
{
    if (!account)
        return;
    cox_account_weigh(account, now_ms);
    cox_quota_add(&account->held, amount, times);
}

void cox_bid_assign(struct cox_bid *bid, struct cox_account *account, int64_t now_ms)
{
    charge_account(bid->account, bid->held, -1, now_ms);
    charge_account(account, bid->held, 1, now_ms);
    if (bid->account) {
        bid->account->jobs--;
        bid->account->spawned -= bid->spawned;
    }
    if (account) {
        account->jobs++;
        account->spawned += bid->spawned;
    }
    bid->account = account;
}

void cox_bid_charge(struct cox_bid *bid, struct cox_quota more, int64_t now_ms)
{
    cox_quota_add(&bid->held, more, 1);
    charge_account(bid->account, more, 1, now_ms);
}

static bool cohort_precedes(const void *item, const void *other)
{
    const struct cox_cohort *a = item;
    const struct cox_cohort *b = other;
    return a->priority != b->priority ? a->priority > b->priority : a->first_id < b->first_id;
}

static void cohort_moved(void *cohort, size_t index)
{
    ((struct cox_cohort *)cohort)->index = index;
}

static struct cox_line *line_of(struct cox_account *account, struct cox_domain *domain)
{
    struct cox_line *line = cox_map_get(&account->lines, (intptr_t)domain);
    if (line)
        return line;
    line = cox_alloc(1, sizeof(*line));
    *line = (struct cox_line){.account = account,
                              .domain = domain,
                              .order = {.precedes = cohort_precedes, .moved = cohort_moved}};
    TAILQ_INIT(&line->by_age);
    cox_map_put(&account->lines, (intptr_t)domain, line);
    LIST_INSERT_HEAD(&account->queue->lines, line, link);
    return line;
}

static int priority_of(const struct cox_bid *bid)
{
    return bid->account->queue->rules.policy == COX_FCFS ? 0 : bid->spec->priority;
}

/* Of all that placement looks at. */
static int64_t cohort_key(const struct cox_bid *bid)
{
    const struct cox_spec *spec = bid->spec;
    const int64_t traits[] = {priority_of(bid),
                              spec->ranks,
                              spec->cpus_per_rank,
                              spec->nodes,
                              spec->max_nodes,
                              spec->mem_bytes,
                              spec->ranks_per_node,
                              spec->gpus,
                              spec->mem_divided,
                              spec->gpus_divided,
                              spec->oversubscribe,
                              spec->exclusive,
                              spec->time_limit_ms,
                              cox_spec_least_time_ms(spec),
                              spec->hosts && spec->kind == COX_PLAIN};
    uint64_t key = 0;
    for (size_t i = 0; i < COX_COUNT(traits); i++) {
        key = (key ^ (uint64_t)traits[i]) * UINT64_C(0x9e3779b97f4a7c15) + 1;
        key ^= key >> 29;
    }
    return (int64_t)key;
}

/* From both ends, so that neither a new job nor an old one that comes back walks the cohort. */
static void insert_by_id(struct cox_bids *bids, struct cox_bid *bid)
{
    struct cox_bid *front = TAILQ_FIRST(bids);
    struct cox_bid *back = TAILQ_LAST(bids, cox_bids);
    while (front->id < bid->id && back->id > bid->id) {
        front = TAILQ_NEXT(front, link);
        back = TAILQ_PREV(back, cox_bids, link);
    }
    if (front->id > bid->id)
        TAILQ_INSERT_BEFORE(front, bid, link);
    else
        TAILQ_INSERT_AFTER(bids, back, bid, link);
}

static void note_first(struct cox_cohort *cohort)
{
    int64_t id = TAILQ_FIRST(&cohort->bids)->id;
    if (id == cohort->first_id)
        return;
    cohort->first_id = id;
    cox_heap_reorder(&cohort->line->order, cohort->index);
}

static void insert_by_age(struct cox_line *line, struct cox_cohort *cohort)
{
    struct cox_cohort *older = TAILQ_LAST(&line->by_age, cox_cohorts);
    while (older && older->since_ms > cohort->since_ms)
        older = TAILQ_PREV(older, cox_cohorts, age_link);
    if (older)
        TAILQ_INSERT_AFTER(&line->by_age, older, cohort, age_link);
    else
        TAILQ_INSERT_HEAD(&line->by_age, cohort, age_link);
}

void cox_bid_enter(struct cox_bid *bid, int64_t now_ms)
{
    if (bid->cohort)
        return;
    int64_t since_ms = bid->since_ms ? bid->since_ms : now_ms;
    bid->since_ms = 0;
    struct cox_line *line = line_of(bid->account, bid->domain);
    int64_t key = cohort_key(bid);
    bid->account->queue->waiting++;
    bid->cohort = cox_map_get(&line->cohorts, key);
    if (bid->cohort) {
        insert_by_id(&bid->cohort->bids, bid);
        note_first(bid->cohort);
        return;
    }
    struct cox_cohort *cohort = bid->cohort = cox_alloc(1, sizeof(*cohort));
    *cohort = (struct cox_cohort){.line = line,
                                  .key = key,
                                  .first_id = bid->id,
                                  .priority = priority_of(bid),
                                  .since_ms = since_ms};
    TAILQ_INIT(&cohort->bids);
    TAILQ_INSERT_TAIL(&cohort->bids, bid, link);
    insert_by_age(line, cohort);
    cox_map_put(&line->cohorts, key, cohort);
    cox_heap_add(&line->order, cohort);
}

static void free_cohort(struct cox_cohort *cohort)
{
    free(cohort->memo.reserved);
    free(cohort);
}

void cox_bid_leave(struct cox_bid *bid)
{
    struct cox_cohort *cohort = bid->cohort;
    if (!cohort)
        return;
    struct cox_line *line = cohort->line;
    bid->cohort = NULL;
    bid->account->queue->waiting--;
    TAILQ_REMOVE(&cohort->bids, bid, link);
    if (!TAILQ_EMPTY(&cohort->bids)) {
        note_first(cohort);
        return;
    }
    cox_heap_remove(&line->order, cohort->index);
    cox_map_remove(&line->cohorts, cohort->key);
    TAILQ_REMOVE(&line->by_age, cohort, age_link);
    free_cohort(cohort);
}

void cox_bid_step_out(struct cox_bid *bid)
{
    if (bid->cohort)
        bid->since_ms = bid->cohort->since_ms;
    cox_bid_leave(bid);
}

void cox_cohort_renew(struct cox_cohort *cohort, int64_t now_ms)
{
    cohort->since_ms = now_ms;
    cohort->due_ms = 0;
    TAILQ_REMOVE(&cohort->line->by_age, cohort, age_link);
    TAILQ_INSERT_TAIL(&cohort->line->by_age, cohort, age_link);
}

static void free_line(struct cox_line *line)
{
    size_t cursor = 0;
    for (struct cox_cohort *cohort; (cohort = cox_map_next(&line->cohorts, &cursor));)
        free_cohort(cohort);
    cox_map_remove(&line->account->lines, (intptr_t)line->domain);
    LIST_REMOVE(line, link);
    cox_map_free(&line->cohorts);
    cox_heap_free(&line->order);
    free(line);
}

static void drop_lines(struct cox_queue *queue, bool all)
{
    struct cox_line *next = LIST_FIRST(&queue->lines);
    for (struct cox_line *line; (line = next);) {
        next = LIST_NEXT(line, link);
        if (all || !line->cohorts.count)
            free_line(line);
    }
}

void cox_queue_drop_lines(struct cox_queue *queue)
{
    drop_lines(queue, false);
}

static void free_account(struct cox_account *account)
{
    cox_map_free(&account->lines);
    cox_heap_free(&account->order);
    free(account->user);
    free(account);
}

void cox_queue_drop_accounts(struct cox_queue *queue, int64_t now_ms)
{
    cox_queue_drop_lines(queue);
    struct cox_map all = queue->accounts;
    queue->accounts = (struct cox_map){0};
    size_t cursor = 0;
    for (struct cox_account *account; (account = cox_map_next(&all, &cursor));) {
        cox_account_weigh(account, now_ms);
        if (account->jobs || account->usage_cpu_ms >= NEGLIGIBLE_CPU_MS)
            cox_map_put(&queue->accounts, (int64_t)cox_text_hash(account->user), account);
        else
            free_account(account);
    }
    cox_map_free(&all);
}

void cox_queues_free(struct cox_queues *queues)
{
    struct cox_queue *next = TAILQ_FIRST(queues);
    for (struct cox_queue *queue; (queue = next);) {
        next = TAILQ_NEXT(queue, link);
        drop_lines(queue, true);
        size_t cursor = 0;
        for (struct cox_account *account; (account = cox_map_next(&queue->accounts, &cursor));)
            free_account(account);
        cox_map_free(&queue->accounts);
        free(queue->name);
        free(queue);
    }
    TAILQ_INIT(queues);
}

static int64_t due_ms_of(const struct cox_bid *bid)
{
    const struct cox_cohort *cohort = bid->cohort;
    return cohort && cohort->due_ms && cohort->first_id == bid->id ? cohort->due_ms : COX_NEVER;
}

enum cox_precedence cox_bid_precedence(const struct cox_bid *bid, const struct cox_bid *other)
{
    const struct cox_queue *queue = bid->account->queue;
    const struct cox_queue *other_queue = other->account->queue;
    if (due_ms_of(bid) != due_ms_of(other))
        return due_ms_of(bid) < due_ms_of(other) ? COX_IS_OVERDUE : COX_COMES_AFTER;
    if (queue->rules.priority != other_queue->rules.priority)
        return queue->rules.priority > other_queue->rules.priority ? COX_HAS_HIGHER_QUEUE
                                                                   : COX_COMES_AFTER;
    if (queue == other_queue && queue->rules.policy == COX_FAIRSHARE &&
        bid->account->weight != other->account->weight)
        return bid->account->weight < other->account->weight ? COX_HAS_USED_LESS : COX_COMES_AFTER;
    if (queue == other_queue && priority_of(bid) != priority_of(other))
        return priority_of(bid) > priority_of(other) ? COX_HAS_HIGHER_PRIORITY : COX_COMES_AFTER;
    return bid->id < other->id ? COX_CAME_FIRST : COX_COMES_AFTER;
}

static bool bid_precedes(const void *bid, const void *other)
{
    return cox_bid_precedence(bid, other) != COX_COMES_AFTER;
}

static void add_firsts(const struct cox_queue *queue, int64_t now_ms, struct cox_heap *firsts)
{
    const struct cox_line *line = NULL;
    LIST_FOREACH (line, &queue->lines, link)
        cox_account_weigh(line->account, now_ms);
    LIST_FOREACH (line, &queue->lines, link) {
        const struct cox_cohort *cohort = NULL;
        TAILQ_FOREACH (cohort, &line->by_age, age_link)
            cox_heap_add(firsts, TAILQ_FIRST(&cohort->bids));
    }
}

void cox_backlog_walk(const struct cox_queues *queues, int64_t now_ms, cox_bid_visitor *visit,
                      void *arg)
{
    struct cox_heap *heaps = NULL;
    size_t count = 0;
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, queues, link) {
        heaps = cox_realloc(heaps, count + 1, sizeof(*heaps));
        heaps[count] = (struct cox_heap){.precedes = bid_precedes};
        add_firsts(queue, now_ms, &heaps[count++]);
    }
    enum cox_walk_step step = COX_WALK_ON;
    for (struct cox_heap *heap;
         step != COX_WALK_NO_FURTHER && (heap = cox_heap_of_foremost(heaps, count));) {
        struct cox_bid *bid = cox_heap_take(heap);
        step = visit(arg, bid);
        if (step == COX_WALK_ON && TAILQ_NEXT(bid, link))
            cox_heap_add(heap, TAILQ_NEXT(bid, link));
    }
    for (size_t i = 0; i < count; i++)
        cox_heap_free(&heaps[i]);
    free(heaps);
}

/* At each interval one host of each switch is asked for the sums of them all. The tree is laid anew
 * every time, over the hosts that are connected. Those that an answer leaves out are then asked one
 * by one, so a relay that fails costs a round some time, and only its own readings. */
#include "server/monitor/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/pool.h"

#include <stdlib.h>
#include <string.h>

enum {
    RELAY_PATIENCE_MS = 1600,
    PATIENCE_MS = 2400,
    BYPASS_MS = 60000,
    MOST_UNSENT_BYTES = 1 << 20
};

/* The hosts of one switch in one pool. */
struct group {
    char *pool, *name;
    struct cox_sums sums;
};

struct question {
    struct group *group;
    struct cox_members members;
};

struct cox_rounds {
    struct cox_monitor *monitor;
    struct cox_timer *next, *deadline;
    int64_t id, began_ms, last_began_ms;
    bool again;            /* the missing are being asked */
    struct cox_strv names; /* of the members */
    struct group *groups;
    size_t group_count;
    struct cox_map questions; /* that await answers, by the index of the host */
};

static bool may_relay(const struct cox_host *host)
{
    return host->pool->kind->trusted && host->pool != host->server->local && !host->removing &&
           !cox_streq(cox_json_word(host->pool->settings, "gather_tree"), "flat") &&
           host->dials->bypassed_until_ms <= cox_boot_ms();
}

struct candidate {
    const struct cox_host *host;
    const char *group;
    bool relays;
};

static int compare_groups(const struct candidate *a, const struct candidate *b)
{
    int order = strcmp(a->host->record.pool, b->host->record.pool);
    return order ? order : strcmp(a->group, b->group);
}

static int by_place(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    int order = compare_groups(a, b);
    order = order ? order : b->relays - a->relays;
    return order ? order : strcmp(a->host->record.name, b->host->record.name);
}

static void ask(struct cox_rounds *rounds, struct group *group, struct cox_members members)
{
    struct cox_host *host =
        cox_host_find(rounds->monitor->server, rounds->names.items[members.first]);
    if (!host || !host->conn || cox_conn_unsent(host->conn) > MOST_UNSENT_BYTES) {
        if (members.count > 1)
            cox_sums_miss(&group->sums, members);
        return;
    }
    struct cox_round round = {RELAY_PATIENCE_MS,
                              rounds->monitor->collection.folds.specs,
                              {rounds->names.items + members.first + 1, members.count - 1, 0}};
    struct cox_buf order = {0};
    cox_round_encode(&round, &order);
    cox_host_send(host, COX_MSG_ROUND, rounds->id, order.data, order.size);
    cox_buf_free(&order);
    struct question *question = cox_alloc(1, sizeof(*question));
    *question = (struct question){group, members};
    cox_map_put(&rounds->questions, host->index, question);
}

static void ask_groups(struct cox_rounds *rounds, const struct candidate *all, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        cox_strv_add(&rounds->names, all[i].host->record.name);
        rounds->group_count += !i || compare_groups(&all[i - 1], &all[i]);
    }
    rounds->groups = cox_alloc(rounds->group_count, sizeof(*rounds->groups));
    for (uint32_t first = 0, groups = 0, end = 0; first < count; first = end) {
        if (!first || compare_groups(&all[first - 1], &all[first]))
            rounds->groups[groups++] =
                (struct group){.pool = cox_strdup(all[first].host->record.pool),
                               .name = cox_strdup(all[first].group)};
        for (end = first + 1;
             end < count && all[end].relays && !compare_groups(&all[first], &all[end]);)
            end++;
        ask(rounds, &rounds->groups[groups - 1], (struct cox_members){first, end - first});
    }
}

static void bypass(const struct cox_rounds *rounds, uint32_t member)
{
    struct cox_host *host = cox_host_find(rounds->monitor->server, rounds->names.items[member]);
    if (host && host->dials)
        host->dials->bypassed_until_ms = cox_boot_ms() + BYPASS_MS;
}

/* Takes the question. */
static void give_up(const struct cox_rounds *rounds, struct question *question)
{
    bypass(rounds, question->members.first);
    if (question->members.count > 1)
        cox_sums_miss(&question->group->sums, (struct cox_members){question->members.first + 1,
                                                                   question->members.count - 1});
    free(question);
}

static void give_up_all(struct cox_rounds *rounds)
{
    size_t cursor = 0;
    for (struct question *question; (question = cox_map_next(&rounds->questions, &cursor));)
        give_up(rounds, question);
    cox_map_free(&rounds->questions);
}

static void ask_missing(struct cox_rounds *rounds)
{
    rounds->again = true;
    rounds->id++;
    for (size_t i = 0; i < rounds->group_count; i++) {
        struct group *group = &rounds->groups[i];
        const struct cox_members *missing = (const void *)group->sums.missing.data;
        for (size_t at = 0; at < group->sums.missing.size / sizeof(*missing); at++) {
            for (uint32_t member = 0; member < missing[at].count; member++)
                ask(rounds, group, (struct cox_members){missing[at].first + member, 1});
        }
    }
}

/* Its one variable, if the formula is just that. */
static const char *plain_operand(const struct cox_aggregate *aggregate)
{
    static const double trials[] = {-3, 0.5, 1e12};
    bool plain =
        aggregate->operand_count == 1 && aggregate->fold != COX_FOLD_COUNT && !aggregate->condition;
    for (size_t i = 0; plain && i < COX_COUNT(trials); i++)
        plain = cox_aggregate_member(aggregate, &trials[i]).number == trials[i];
    return plain ? aggregate->operands[0].type : NULL;
}

static const char *unit_of(const struct cox_collection *collection, const char *variable)
{
    for (size_t i = 0; variable && i < COX_HOST_METRIC_COUNT; i++) {
        if (cox_streq(cox_metrics[i].name, variable))
            return cox_metrics[i].unit;
    }
    const char *name = NULL;
    const json_t *probe = NULL;
    json_object_foreach (collection->probes, name, probe) {
        if (variable && cox_metric_is_under(variable, name) && cox_json_word(probe, "unit"))
            return cox_json_word(probe, "unit");
    }
    return "";
}

static void add_total(struct cox_rounds *rounds, struct cox_total total, struct cox_partial partial)
{
    struct cox_monitor *monitor = rounds->monitor;
    const char *operand = plain_operand(total.aggregate);
    int64_t span_ms = rounds->began_ms - rounds->last_began_ms;
    total.summed = total.aggregate->fold == COX_FOLD_SUM ? operand : NULL;
    total.hosts = partial.count;
    total.dial =
        (struct cox_dial){{COX_NAMED_METRIC, 0, cox_partial_result(total.aggregate->fold, partial),
                           total.aggregate->name, unit_of(&monitor->collection, operand)},
                          rounds->began_ms,
                          COX_MIN(span_ms, monitor->collection.interval_ms + 2 * PATIENCE_MS)};
    total.pool = cox_strdup(total.pool);
    total.group = cox_strdup(total.group);
    monitor->totals[monitor->total_count++] = total;
    struct cox_buf reading = {0};
    cox_reading_encode(&total.dial.reading, &reading);
    if (cox_monitor_room(monitor) && span_ms > 0)
        cox_notes_add(&monitor->notes,
                      (struct cox_note){.kind = COX_NOTE_SUM,
                                        .start_ms = rounds->began_ms - total.dial.span_ms,
                                        .time_ms = rounds->began_ms,
                                        .pool = total.pool,
                                        .group = total.group,
                                        .readings = reading.data,
                                        .readings_size = reading.size});
    cox_buf_free(&reading);
}

static void add_totals(struct cox_rounds *rounds, size_t index)
{
    const struct cox_aggregate *aggregate = rounds->monitor->collection.folds.aggregates[index];
    bool by_switch = cox_streq(aggregate->by, "switch");
    bool by_pool = by_switch || cox_streq(aggregate->by, "pool");
    struct cox_partial partial = {0};
    for (size_t i = 0; i < rounds->group_count; i++) {
        const struct group *group = &rounds->groups[i];
        partial = cox_partial_merge(aggregate->fold, partial, group->sums.partials[index]);
        if (i + 1 < rounds->group_count && !by_switch &&
            (!by_pool || cox_streq(group[1].pool, group->pool)))
            continue;
        if (partial.count)
            add_total(rounds,
                      (struct cox_total){.aggregate = aggregate,
                                         .pool = by_pool ? group->pool : NULL,
                                         .group = by_switch ? group->name : NULL},
                      partial);
        partial = (struct cox_partial){0};
    }
}

static void drop_totals(struct cox_monitor *monitor)
{
    for (size_t i = 0; i < monitor->total_count; i++) {
        free(monitor->totals[i].pool);
        free(monitor->totals[i].group);
    }
    free(monitor->totals);
    monitor->totals = NULL;
    monitor->total_count = 0;
}

static void clear(struct cox_rounds *rounds)
{
    size_t cursor = 0;
    for (struct question *question; (question = cox_map_next(&rounds->questions, &cursor));)
        free(question);
    cox_map_free(&rounds->questions);
    for (size_t i = 0; i < rounds->group_count; i++) {
        free(rounds->groups[i].pool);
        free(rounds->groups[i].name);
        cox_buf_free(&rounds->groups[i].sums.missing);
    }
    free(rounds->groups);
    rounds->groups = NULL;
    rounds->group_count = 0;
    cox_strv_free(&rounds->names);
    cox_timer_stop(rounds->deadline);
    rounds->again = false;
}

/* The first round only tells hosts what to keep for the next. */
static void conclude(struct cox_rounds *rounds)
{
    struct cox_monitor *monitor = rounds->monitor;
    size_t fold_count = monitor->collection.folds.specs.count;
    drop_totals(monitor);
    monitor->totals = cox_alloc(rounds->group_count * fold_count, sizeof(*monitor->totals));
    for (size_t i = 0; rounds->last_began_ms && i < fold_count; i++)
        add_totals(rounds, i);
    clear(rounds);
    rounds->last_began_ms = rounds->began_ms;
    int64_t left_ms = rounds->began_ms + monitor->collection.interval_ms - cox_wall_us() / 1000;
    cox_timer_set(rounds->next, COX_MIN(COX_MAX(left_ms, 1), monitor->collection.interval_ms));
}

static void on_deadline(void *arg)
{
    struct cox_rounds *rounds = arg;
    give_up_all(rounds);
    if (!rounds->again)
        ask_missing(rounds);
    if (rounds->questions.count)
        cox_timer_set(rounds->deadline, PATIENCE_MS);
    else
        conclude(rounds);
}

static void begin(void *arg)
{
    struct cox_rounds *rounds = arg;
    struct cox_server *server = rounds->monitor->server;
    struct candidate *all = cox_alloc(server->hosts_by_name.count, sizeof(*all));
    uint32_t count = 0;
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (cox_host_is_present(host))
            all[count++] = (struct candidate){host, cox_monitor_switch_of(host), may_relay(host)};
    }
    qsort(all, count, sizeof(*all), by_place);
    rounds->id++;
    rounds->began_ms = cox_wall_us() / 1000;
    ask_groups(rounds, all, count);
    free(all);
    cox_timer_set(rounds->deadline, rounds->questions.count ? PATIENCE_MS : 0);
}

void cox_rounds_take(struct cox_monitor *monitor, struct cox_host *host,
                     const struct cox_frame *frame)
{
    struct cox_rounds *rounds = monitor->rounds;
    struct question *question = rounds && (!frame || frame->id == rounds->id)
                                    ? cox_map_remove(&rounds->questions, host->index)
                                    : NULL;
    if (!question)
        return;
    struct cox_sums *sums = &question->group->sums;
    size_t known = sums->missing.size / sizeof(struct cox_members);
    if (frame && cox_sums_take(sums, &monitor->collection.folds, question->members, frame)) {
        const struct cox_members *missing = (const void *)sums->missing.data;
        for (; known < sums->missing.size / sizeof(*missing); known++)
            bypass(rounds, missing[known].first);
        free(question);
    } else {
        give_up(rounds, question);
    }
    if (!rounds->questions.count)
        cox_timer_set(rounds->deadline, 0);
}

void cox_rounds_start(struct cox_monitor *monitor)
{
    if (!monitor->collection.folds.specs.count)
        return;
    struct cox_rounds *rounds = monitor->rounds = cox_alloc(1, sizeof(*rounds));
    rounds->monitor = monitor;
    rounds->id = cox_wall_us(); /* above those of earlier filters and servers */
    rounds->next = cox_timer_create(monitor->server->base, begin, rounds);
    rounds->deadline = cox_timer_create(monitor->server->base, on_deadline, rounds);
    cox_timer_set(rounds->next, 0);
}

void cox_rounds_stop(struct cox_monitor *monitor)
{
    struct cox_rounds *rounds = monitor->rounds;
    drop_totals(monitor);
    if (!rounds)
        return;
    clear(rounds);
    cox_timer_destroy(rounds->next);
    cox_timer_destroy(rounds->deadline);
    free(rounds);
    monitor->rounds = NULL;
}

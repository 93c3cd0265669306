/* Sends and receives of one channel pair first in, first out, whichever comes first. A message is
 * pending at its receiver in between. Since hosts report in turns, those changes are gathered, and
 * recorded in order once every host has been heard. */
#include "keeper/trace/assembly_core.h"

#include "base/mem.h"

#include <stdlib.h>

enum { MOST_CHANGES = 1 << 18 }; /* that one rank gathers */

static const double least_flight_s = 2e-6; /* from a call on one host to its end on another */

struct half {
    TAILQ_ENTRY(half) link;
    int64_t time_ns; /* by its host's clock */
    double time;
    uint32_t thread; /* 0 for those whose records were lost */
    uint32_t count;
    uint64_t size_bytes;
};

/* It is there only while halves wait in it, which are all of one side. */
struct channel {
    TAILQ_HEAD(halves, half) halves;
    struct cox_traced_rank *from, *to;
    bool of_sends;
};

static int by_time(const void *left, const void *right)
{
    const struct cox_pending_change *a = left;
    const struct cox_pending_change *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->amount < b->amount) - (a->amount > b->amount);
}

/* Those of a rank that talks to one other are often in order already. */
static void sort_changes(struct cox_traced_rank *rank)
{
    size_t sorted = 1;
    while (sorted < rank->change_count &&
           by_time(&rank->changes[sorted - 1], &rank->changes[sorted]) <= 0)
        sorted++;
    if (sorted < rank->change_count)
        qsort(rank->changes, rank->change_count, sizeof(*rank->changes), by_time);
}

void cox_traffic_settle(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time)
{
    struct cox_pending_change *changes = rank->changes;
    sort_changes(rank);
    size_t count = 0;
    while (count < rank->change_count && changes[count].time <= time)
        count++;
    for (size_t i = 0; i < count && !assembly->failed; i++) {
        rank->pending += changes[i].amount;
        if (!rank->host || (assembly->thin && i + 1 < count))
            continue;
        double at = rank->ended ? COX_MIN(changes[i].time, rank->latest) : changes[i].time;
        rank->pending_time = COX_MAX(rank->pending_time, at);
        struct cox_moment moment = {rank->pending_time, rank->container, assembly->legend.pending};
        cox_assembly_check(assembly,
                           cox_record_set(assembly->recorder, moment, (double)rank->pending, NULL,
                                          &assembly->failure));
    }
    rank->change_count -= count;
    for (size_t i = 0; i < rank->change_count; i++)
        changes[i] = changes[i + count];
}

static void change_pending(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                           int64_t amount)
{
    if (rank->closed || rank->lost_count)
        return;
    if (!rank->host && rank->change_count) { /* it has not begun, and needs only the sum */
        rank->changes->amount += amount;
        return;
    }
    if (rank->change_count == MOST_CHANGES) {
        sort_changes(rank);
        cox_traffic_settle(assembly, rank, rank->changes[MOST_CHANGES / 2].time);
    }
    if (rank->change_count == rank->change_capacity) {
        rank->change_capacity = COX_MAX(rank->change_capacity * 2, 4);
        rank->changes = cox_realloc(rank->changes, rank->change_capacity, sizeof(*rank->changes));
    }
    rank->changes[rank->change_count++] = (struct cox_pending_change){time, amount};
}

void cox_traffic_lose_count(struct cox_assembly *assembly, struct cox_traced_rank *rank)
{
    if (rank->lost_count)
        return;
    cox_traffic_settle(assembly, rank, assembly->now);
    rank->lost_count = assembly->totals.lost_links = true;
    struct cox_moment at = {COX_MAX(rank->latest, rank->pending_time), rank->container,
                            assembly->legend.pending};
    cox_assembly_check(assembly, cox_record_reset(assembly->recorder, at, &assembly->failure));
}

/* Returns whether a clock has moved. */
static bool correct_clocks(const struct channel *channel, const struct half *send,
                           const struct half *receive)
{
    struct cox_traced_host *from = channel->from->host;
    struct cox_traced_host *to = channel->to->host;
    if (from == to)
        return false;
    double early = cox_host_clock_convert(&from->clock, cox_traced_seconds(from, send->time_ns)) -
                   cox_host_clock_convert(&to->clock, cox_traced_seconds(to, receive->time_ns));
    if (early > 0)
        cox_host_clock_nudge(&from->clock,
                             -cox_host_clock_nudge(&to->clock, early + least_flight_s));
    return early > 0;
}

/* `own` has just come. The other's time has been given to its state already, and stays. */
static void pair(struct cox_assembly *assembly, const struct channel *channel, struct half *own,
                 struct half *other, uint64_t tag)
{
    const struct half *send = channel->of_sends ? other : own;
    const struct half *receive = channel->of_sends ? own : other;
    bool is_whole = send->thread && receive->thread;
    if (is_whole && correct_clocks(channel, send, receive) && own == receive)
        own->time = cox_assembly_time(assembly, channel->to, own->time_ns);
    double end = COX_MAX(send->time, receive->time);
    uint32_t count = COX_MIN(own->count, other->count);
    own->count -= count;
    other->count -= count;
    change_pending(assembly, channel->to, end, -(int64_t)count);
    if (!is_whole || assembly->thin)
        return;
    cox_buf_truncate(&assembly->details, 0);
    cox_assembly_detail(assembly, COX_FIELD_INT, "bytes", send->size_bytes);
    cox_assembly_detail(assembly, COX_FIELD_INT, "tag", tag);
    struct cox_entity link = {.end = end,
                              .from = send->thread,
                              .to = receive->thread,
                              .value = assembly->legend.message,
                              .details = assembly->details.data};
    struct cox_moment at = {send->time, 0, assembly->legend.link};
    cox_assembly_check(assembly,
                       cox_record_link(assembly->recorder, at, &link, &assembly->failure));
}

static void remove_half(struct cox_assembly *assembly, struct channel *channel, struct half *half)
{
    TAILQ_REMOVE(&channel->halves, half, link);
    assembly->unpaired--;
    free(half);
}

static void meet(struct cox_assembly *assembly, struct channel *channel, struct half own,
                 bool is_send, uint64_t tag)
{
    for (struct half *other = TAILQ_FIRST(&channel->halves), *next = NULL;
         other && own.count && channel->of_sends != is_send; other = next) {
        next = TAILQ_NEXT(other, link);
        pair(assembly, channel, &own, other, tag);
        if (!other->count)
            remove_half(assembly, channel, other);
    }
    if (!own.count)
        return;
    if (assembly->unpaired == COX_TRACE_MOST_UNPAIRED) {
        cox_traffic_lose_count(assembly, is_send ? channel->from : channel->to);
        return;
    }
    struct half *kept = cox_realloc(NULL, 1, sizeof(*kept));
    *kept = own;
    channel->of_sends = is_send;
    TAILQ_INSERT_TAIL(&channel->halves, kept, link);
    assembly->unpaired++;
}

static void withdraw(struct cox_assembly *assembly, struct channel *channel, double time)
{
    struct half *last = TAILQ_LAST(&channel->halves, halves);
    if (!last || !channel->of_sends || !last->thread)
        return;
    change_pending(assembly, channel->to, COX_MAX(time, last->time), -1);
    channel->from->sent--;
    remove_half(assembly, channel, last);
}

static struct half make_half(struct cox_assembly *assembly, struct cox_traced_rank *rank,
                             double time, const struct cox_trace_record *record)
{
    struct half half = {.time_ns = record->time_ns, .time = time};
    if (record->kind == COX_TRACE_LOST_SENDS || record->kind == COX_TRACE_LOST_RECEIVES) {
        half.count = (uint32_t)COX_MIN(record->amount, UINT32_MAX);
        return half;
    }
    const struct cox_traced_thread *thread = cox_assembly_thread(assembly, rank, record->thread);
    half.thread = thread ? thread->container : 0;
    half.count = 1;
    half.size_bytes = record->amount;
    return half;
}

void cox_traffic_take(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                      const struct cox_trace_record *record)
{
    struct cox_traced_rank *peer = cox_assembly_rank(assembly, rank->launch, record->number);
    if (!peer || peer->lost_count || rank->lost_count)
        return;
    bool is_send = record->kind != COX_TRACE_RECEIVE && record->kind != COX_TRACE_LOST_RECEIVES;
    struct cox_traced_rank *from = is_send ? rank : peer;
    struct cox_traced_rank *to = is_send ? peer : rank;
    int64_t key =
        (int64_t)cox_trace_mix(cox_trace_mix(0, (uint64_t)from->id << 32 | to->id), record->key);
    struct channel *channel = cox_map_get(&assembly->channels, key);
    if (!channel) {
        channel = cox_realloc(NULL, 1, sizeof(*channel));
        *channel = (struct channel){.from = from, .to = to};
        TAILQ_INIT(&channel->halves);
        cox_map_put(&assembly->channels, key, channel);
    } else if (channel->from != from || channel->to != to) {
        return;
    }
    struct half half = make_half(assembly, rank, time, record);
    if (record->kind == COX_TRACE_UNSEND) {
        withdraw(assembly, channel, half.time);
    } else {
        *(is_send ? &rank->sent : &rank->received) += half.count;
        if (is_send)
            change_pending(assembly, to, half.time, half.count);
        meet(assembly, channel, half, is_send, (uint32_t)record->key);
    }
    if (TAILQ_EMPTY(&channel->halves))
        free(cox_map_remove(&assembly->channels, key));
}

void cox_traffic_free(struct cox_assembly *assembly)
{
    size_t cursor = 0;
    for (struct channel *channel; (channel = cox_map_next(&assembly->channels, &cursor));) {
        for (struct half *half = TAILQ_FIRST(&channel->halves), *next; half; half = next) {
            next = TAILQ_NEXT(half, link);
            free(half);
        }
        free(channel);
    }
    cox_map_free(&assembly->channels);
}

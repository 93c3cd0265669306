/* A round names all the hosts below its receiver, so nothing is kept from one to the next but the
 * connections. A child that does not answer in time is named as missing, with those below it. */
#include "agent/sample/core.h"

#include "agent/peers.h"
#include "agent/sampling.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/filter/round.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLACK_MS = 5000, MOST_PARENTS = 64 };

struct neighbour {
    struct cox_folding *folding;
    struct cox_conn *conn;
    char *name;                 /* of a child; NULL for a parent */
    struct cox_members awaited; /* none, once it has answered */
    int64_t used_ms;
    LIST_ENTRY(neighbour) link;
};

/* The latest value of an operand. */
struct kept {
    double value;
    int64_t good_until_ms;
    bool is_new;
};

struct cox_folding {
    struct cox_sampling *sampling;
    LIST_HEAD(, neighbour) neighbours;
    size_t parent_count;
    struct cox_folds folds;
    struct kept kept[COX_MOST_FOLDS][COX_MOST_OPERANDS];
    int64_t asked_ms;

    bool answering; /* and the rest is for the round under way */
    int64_t round;
    struct neighbour *asker; /* NULL for the server */
    struct cox_sums sums;
    size_t awaited;
    struct cox_timer *deadline;
};

static int64_t patience_ms(const struct cox_sampling *sampling)
{
    return sampling->interval_ms * 3 / 2 + SLACK_MS;
}

bool cox_folding_is_active(const struct cox_sampling *sampling)
{
    const struct cox_folding *folding = sampling->folding;
    return folding && folding->folds.specs.count && sampling->folds && sampling->planned &&
           cox_boot_ms() - folding->asked_ms < patience_ms(sampling);
}

bool cox_folding_keep(struct cox_sampling *sampling, const struct cox_reading *reading)
{
    bool named = reading->metric == COX_NAMED_METRIC;
    if ((!named && reading->metric >= COX_HOST_METRIC_COUNT) || !cox_folding_is_active(sampling))
        return false;
    struct cox_folding *folding = sampling->folding;
    const char *name = named ? reading->name : cox_metrics[reading->metric].name;
    bool folded = false;
    for (size_t i = 0; i < folding->folds.specs.count; i++) {
        const struct cox_aggregate *aggregate = folding->folds.aggregates[i];
        for (size_t at = 0; at < aggregate->operand_count; at++) {
            if (cox_streq(aggregate->operands[at].type, name)) {
                folding->kept[i][at].value = reading->value;
                folded = folding->kept[i][at].is_new = true;
            }
        }
    }
    return folded;
}

void cox_folding_set_span(struct cox_sampling *sampling, int64_t span_ms)
{
    struct cox_folding *folding = sampling->folding;
    int64_t until_ms = cox_boot_ms() + span_ms + sampling->interval_ms + SLACK_MS;
    for (size_t i = 0; folding && i < folding->folds.specs.count; i++) {
        for (struct kept *kept = folding->kept[i]; kept < folding->kept[i] + COX_MOST_OPERANDS;
             kept++) {
            kept->good_until_ms = kept->is_new ? until_ms : kept->good_until_ms;
            kept->is_new = false;
        }
    }
}

static void conclude(struct cox_folding *folding)
{
    struct neighbour *neighbour = NULL;
    LIST_FOREACH (neighbour, &folding->neighbours, link) {
        if (neighbour->awaited.count)
            cox_sums_miss(&folding->sums, neighbour->awaited);
        neighbour->awaited.count = 0;
    }
    struct cox_buf answer = {0};
    cox_sums_encode(&folding->sums, &folding->folds, &answer);
    if (folding->answering && folding->asker)
        cox_conn_send(folding->asker->conn, COX_MSG_SUMS, folding->round, answer.data, answer.size);
    else if (folding->answering)
        cox_uplink_send(folding->sampling->agent, COX_MSG_SUMS, folding->round, answer.data,
                        answer.size);
    cox_buf_free(&answer);
    cox_buf_free(&folding->sums.missing);
    cox_timer_stop(folding->deadline);
    folding->sums = (struct cox_sums){0};
    folding->answering = false;
    folding->asker = NULL;
    folding->awaited = 0;
}

static void on_deadline(void *folding)
{
    conclude(folding);
}

static void settle(struct neighbour *child, const struct cox_frame *answer)
{
    struct cox_folding *folding = child->folding;
    if (!child->awaited.count)
        return;
    if (!answer || !cox_sums_take(&folding->sums, &folding->folds, child->awaited, answer))
        cox_sums_miss(&folding->sums, child->awaited);
    child->awaited.count = 0;
    if (!--folding->awaited)
        conclude(folding);
}

static void drop(void *arg)
{
    struct neighbour *neighbour = arg;
    struct cox_folding *folding = neighbour->folding;
    if (folding->asker == neighbour) {
        folding->answering = false;
        conclude(folding);
    }
    settle(neighbour, NULL);
    folding->parent_count -= !neighbour->name;
    LIST_REMOVE(neighbour, link);
    cox_conn_destroy(neighbour->conn);
    free(neighbour->name);
    free(neighbour);
}

static void on_frame(void *arg, const struct cox_frame *frame);

static struct neighbour *meet(struct cox_folding *folding, int fd, const char *name)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = drop};
    struct neighbour *neighbour = cox_alloc(1, sizeof(*neighbour));
    *neighbour = (struct neighbour){
        .folding = folding,
        .conn = cox_conn_create(folding->sampling->agent->base, fd, &ops, neighbour),
        .name = cox_strdup(name),
        .used_ms = cox_boot_ms()};
    folding->parent_count += !name;
    LIST_INSERT_HEAD(&folding->neighbours, neighbour, link);
    return neighbour;
}

static struct neighbour *reach(struct cox_folding *folding, const char *name)
{
    struct neighbour *neighbour = NULL;
    LIST_FOREACH (neighbour, &folding->neighbours, link) {
        if (cox_streq(neighbour->name, name))
            return neighbour->awaited.count ? NULL : neighbour;
    }
    int fd = cox_peers_dial(folding->sampling->agent, name, "fold", 0, &(struct cox_error){0});
    return fd < 0 ? NULL : meet(folding, fd, name);
}

static void ask_children(struct cox_folding *folding, const struct cox_round *round)
{
    struct cox_members children[COX_FOLD_ARITY];
    size_t count = cox_round_split(round->below.count, children);
    cox_timer_set(folding->deadline, round->patience_ms);
    for (const struct cox_members *members = children; members < children + count; members++) {
        struct neighbour *child = reach(folding, round->below.items[members->first - 1]);
        if (!child || cox_conn_unsent(child->conn) > COX_MAX_GREETING_BYTES) {
            cox_sums_miss(&folding->sums, *members);
            continue;
        }
        struct cox_buf order = {0};
        struct cox_strv below = {round->below.items + members->first, members->count - 1, 0};
        cox_round_encode(&(struct cox_round){round->patience_ms / 2, round->specs, below}, &order);
        cox_conn_send(child->conn, COX_MSG_ROUND, folding->round, order.data, order.size);
        cox_buf_free(&order);
        child->awaited = *members;
        child->used_ms = folding->asked_ms;
        folding->awaited++;
    }
}

static bool learn_specs(struct cox_folding *folding, const struct cox_strv *specs)
{
    bool known = specs->count == folding->folds.specs.count;
    for (size_t i = 0; known && i < specs->count; i++)
        known = cox_streq(specs->items[i], folding->folds.specs.items[i]);
    if (known)
        return true;
    cox_folds_free(&folding->folds);
    memset(folding->kept, 0, sizeof(folding->kept));
    for (size_t i = 0; i < specs->count; i++) {
        if (cox_folds_add(&folding->folds, specs->items[i], &(struct cox_error){0}) < 0) {
            cox_folds_free(&folding->folds);
            return false;
        }
    }
    return true;
}

static struct cox_partial own_part(const struct cox_folding *folding, size_t index)
{
    double operands[COX_MOST_OPERANDS];
    for (size_t at = 0; at < COX_MOST_OPERANDS; at++) {
        const struct kept *kept = &folding->kept[index][at];
        operands[at] = kept->good_until_ms >= folding->asked_ms ? kept->value : NAN;
    }
    struct cox_partial part = cox_aggregate_member(folding->folds.aggregates[index], operands);
    return fabs(part.number) <= COX_MOST_READING ? part : (struct cox_partial){0};
}

static void begin_round(struct cox_folding *folding, struct neighbour *asker,
                        const struct cox_frame *frame)
{
    struct cox_round round;
    if (!cox_round_decode(frame, &round))
        return;
    conclude(folding);
    if (learn_specs(folding, &round.specs)) {
        folding->answering = true;
        folding->round = frame->id;
        folding->asker = asker;
        folding->asked_ms = cox_boot_ms();
        ask_children(folding, &round);
        cox_sampling_look(folding->sampling);
        for (size_t i = 0; i < round.specs.count; i++)
            folding->sums.partials[i] = own_part(folding, i);
    }
    cox_round_free(&round);
    if (!folding->awaited)
        conclude(folding);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct neighbour *neighbour = arg;
    neighbour->used_ms = cox_boot_ms();
    if (frame->type == COX_MSG_ROUND && !neighbour->name)
        begin_round(neighbour->folding, neighbour, frame);
    else if (frame->type == COX_MSG_SUMS && frame->id == neighbour->folding->round)
        settle(neighbour, frame);
}

static struct cox_folding *folding_of(struct cox_sampling *sampling)
{
    if (!sampling->folding) {
        struct cox_folding *folding = sampling->folding = cox_alloc(1, sizeof(*folding));
        folding->sampling = sampling;
        folding->deadline = cox_timer_create(sampling->agent->base, on_deadline, folding);
    }
    return sampling->folding;
}

void cox_folding_on_round(struct cox_sampling *sampling, const struct cox_frame *frame)
{
    begin_round(folding_of(sampling), NULL, frame);
}

void cox_sampling_accept(struct cox_agent *agent, int fd)
{
    struct cox_folding *folding = folding_of(agent->sampling);
    if (folding->parent_count < MOST_PARENTS)
        meet(folding, fd, NULL);
    else
        close(fd);
}

static void drop_unused(struct cox_folding *folding, int64_t since_ms)
{
    struct neighbour *next = LIST_FIRST(&folding->neighbours);
    for (struct neighbour *neighbour; (neighbour = next);) {
        next = LIST_NEXT(neighbour, link);
        if (neighbour->used_ms < since_ms)
            drop(neighbour);
    }
}

void cox_folding_tend(struct cox_sampling *sampling)
{
    if (sampling->folding)
        drop_unused(sampling->folding, cox_boot_ms() - 2 * patience_ms(sampling));
}

void cox_folding_stop(struct cox_sampling *sampling)
{
    struct cox_folding *folding = sampling->folding;
    if (!folding)
        return;
    folding->answering = false;
    conclude(folding);
    drop_unused(folding, INT64_MAX);
    cox_timer_destroy(folding->deadline);
    cox_folds_free(&folding->folds);
    free(folding);
    sampling->folding = NULL;
}

/* A move is final only when the new owner has unpacked the object, is still there, and the journal
 * has it. Until the RESULT says so the old owner keeps the object, so no failure loses one. */
#include "keeper/balance/shift.h"

#include "base/mem.h"
#include "keeper/balance/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ALL_WINDOWS_BYTES = 16 << 20, MOST_WINDOW_BYTES = 2 << 20 };

struct hand {
    bool listed, takes; /* its last STOCK has come; it can be given objects */
    bool owes_receipt;
    uint32_t expected;
};

struct move {
    struct cox_movable object;
    enum cox_fate fate;
};

struct cox_shift {
    struct cox_deck *deck;
    const struct cox_cast *cast;
    int64_t number;
    json_t *entry;
    uint32_t ranks;
    struct hand *hands;  /* by rank */
    uint32_t awaited;    /* no rank below this one is waited for */
    bool moving, halted; /* the orders are out; so is STOP */

    struct cox_movable *objects;
    size_t count, capacity;
    bool too_many;
    struct move *moves; /* by old owner, new owner and id */
    size_t move_count;
    int64_t bytes;

    struct cox_error trouble; /* the first */
    size_t troubles;
};

static const char *const strategies[] = {
    [COX_STRATEGY_GENTLE] = "gentle", [COX_STRATEGY_GREEDY] = "greedy"};

const char *cox_strategy_name(enum cox_strategy strategy)
{
    return strategies[strategy];
}

int cox_strategy_find(const char *name)
{
    for (size_t i = 0; name && i < COX_COUNT(strategies); i++)
        if (strcmp(name, strategies[i]) == 0)
            return (int)i;
    return -1;
}

struct cox_shift *cox_shift_create(struct cox_deck *deck, int64_t number, const json_t *entry)
{
    struct cox_shift *shift = cox_alloc(1, sizeof(*shift));
    shift->deck = deck;
    shift->cast = cox_helm_cast(deck->helm);
    shift->number = number;
    shift->entry = json_incref((json_t *)entry);
    shift->ranks = shift->cast->ranks;
    shift->hands = cox_alloc(shift->ranks, sizeof(*shift->hands));
    return shift;
}

void cox_shift_destroy(struct cox_shift *shift)
{
    if (!shift)
        return;
    json_decref(shift->entry);
    free(shift->hands);
    free(shift->objects);
    free(shift->moves);
    free(shift);
}

int64_t cox_shift_number(const struct cox_shift *shift)
{
    return shift->number;
}

/* Where to word a trouble. Only the first is kept. */
static struct cox_error *next_trouble(struct cox_shift *shift, struct cox_error *spare)
{
    return shift->troubles++ ? spare : &shift->trouble;
}

static bool is_here(const struct cox_shift *shift, uint32_t rank)
{
    return cox_player_steps(&shift->cast->players[rank]);
}

static bool can_take(const struct cox_shift *shift, int64_t rank)
{
    return rank >= 0 && rank < shift->ranks && shift->hands[rank].takes &&
           is_here(shift, (uint32_t)rank);
}

static void hear_stock(struct cox_shift *shift, uint32_t rank, struct cox_reader reader)
{
    uint32_t flags = cox_get_u32(&reader);
    shift->hands[rank].listed = flags & COX_STOCK_IS_LAST;
    shift->hands[rank].takes = flags & COX_STOCK_TAKES_OBJECTS;
    size_t added = reader.size / (2 * sizeof(int64_t));
    shift->too_many |= shift->count + added > COX_MAX_OBJECTS;
    if (shift->too_many)
        return;
    if (shift->count + added > shift->capacity) {
        shift->capacity = COX_MIN(2 * (shift->count + added), COX_MAX_OBJECTS);
        shift->objects = cox_realloc(shift->objects, shift->capacity, sizeof(*shift->objects));
    }
    for (size_t i = 0; i < added; i++) {
        int64_t id = cox_get_i64(&reader), cost = cox_get_i64(&reader);
        cost = COX_MIN(COX_MAX(cost, 0), COX_MAX_OBJECT_NS);
        if (id >= 0 && id <= COX_LAST_OBJECT_ID)
            shift->objects[shift->count++] = (struct cox_movable){id, cost, rank, rank};
    }
}

static int compare_ids(const void *left, const void *right)
{
    const struct cox_movable *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static int compare_moves(const void *left, const void *right)
{
    const struct cox_movable *a = left, *b = right;
    if (a->from != b->from)
        return a->from < b->from ? -1 : 1;
    if (a->to != b->to)
        return a->to < b->to ? -1 : 1;
    return compare_ids(a, b);
}

static void hear_receipt(struct cox_shift *shift, uint32_t rank, struct cox_reader reader)
{
    int64_t bytes = cox_get_i64(&reader);
    shift->bytes += COX_MIN(COX_MAX(bytes, 0), INT64_MAX / shift->ranks);
    shift->hands[rank].owes_receipt = false;
    while (reader.size && !reader.failed) {
        struct cox_movable object = {.id = cox_get_i64(&reader), .to = rank};
        object.from = cox_get_u32(&reader);
        uint32_t fate = cox_get_u32(&reader);
        struct move *move =
            bsearch(&object, shift->moves, shift->move_count, sizeof(*move), compare_moves);
        if (move && fate <= COX_FATE_NO_MEMORY)
            move->fate = fate;
    }
}

void cox_shift_hear(struct cox_shift *shift, uint32_t rank, const struct cox_frame *frame)
{
    if (frame->type == COX_BALANCE_STOCK && !shift->moving && !shift->hands[rank].listed)
        hear_stock(shift, rank, cox_frame_reader(frame));
    else if (frame->type == COX_BALANCE_RECEIPT && shift->hands[rank].owes_receipt)
        hear_receipt(shift, rank, cox_frame_reader(frame));
}

/* Planning */

static double imbalance_of(const struct cox_shift *shift, const int64_t *loads)
{
    double highest = 0, total = 0;
    uint32_t takers = 0;
    for (uint32_t rank = 0; rank < shift->ranks; rank++) {
        if (can_take(shift, rank)) {
            highest = COX_MAX(highest, (double)loads[rank]);
            total += (double)loads[rank];
            takers++;
        }
    }
    return cox_imbalance(highest, total, takers);
}

/* The caller frees them. */
static int64_t *weigh(const struct cox_shift *shift)
{
    int64_t *loads = cox_alloc(shift->ranks, sizeof(*loads));
    for (size_t i = 0; i < shift->count; i++)
        loads[shift->objects[i].from] += shift->objects[i].cost;
    return loads;
}

/* The planner numbers only the ranks that take objects. */
static void plan_afresh(struct cox_shift *shift, const json_t *wish)
{
    int64_t *loads = weigh(shift);
    bool is_due = imbalance_of(shift, loads) > cox_json_real(wish, "threshold", -1);
    free(loads);
    if (!is_due || cox_json_real(wish, "threshold", -1) == 0)
        return;
    uint32_t *places = cox_alloc(shift->ranks, sizeof(*places));
    uint32_t *takers = cox_alloc(shift->ranks, sizeof(*takers)), count = 0;
    for (uint32_t rank = 0; rank < shift->ranks; rank++) {
        places[rank] = count;
        if (can_take(shift, rank))
            takers[count++] = rank;
    }
    for (size_t i = 0; i < shift->count; i++)
        shift->objects[i].from = places[shift->objects[i].from];
    int strategy = cox_strategy_find(cox_json_word(wish, "strategy"));
    cox_balance_plan(shift->objects, shift->count, count, (enum cox_strategy)COX_MAX(strategy, 0),
                     COX_MAX_MOVES);
    for (size_t i = 0; i < shift->count; i++) {
        shift->objects[i].from = takers[shift->objects[i].from];
        shift->objects[i].to = takers[shift->objects[i].to];
    }
    free(places);
    free(takers);
}

static void plan_as_before(struct cox_shift *shift, const json_t *moves)
{
    size_t left = COX_MAX_MOVES;
    for (size_t i = 0; i < json_array_size(moves); i++) {
        const json_t *group = json_array_get(moves, i), *ids = json_object_get(group, "objects");
        int64_t from = cox_json_int(group, "from", -1), to = cox_json_int(group, "to", -1);
        for (size_t k = 0; k < json_array_size(ids) && left; k++, left--) {
            struct cox_movable key = {.id = json_integer_value(json_array_get(ids, k))};
            struct cox_movable *object =
                shift->count ? bsearch(&key, shift->objects, shift->count, sizeof(key), compare_ids)
                             : NULL;
            if (object && object->from == from && can_take(shift, to))
                object->to = (uint32_t)to;
            else
                cox_fail(next_trouble(shift, &(struct cox_error){0}), 0,
                         "object %" PRId64 " cannot go from rank %" PRId64 " to rank %" PRId64
                         " as it did before, because %s",
                         key.id, from, to,
                         can_take(shift, to) ? "it is not there" : "that takes no objects");
        }
    }
}

/* Drop the objects of ranks that have left. With no times to go by, all objects weigh the same. */
static void tidy_stock(struct cox_shift *shift)
{
    size_t kept = 0;
    bool is_measured = false;
    for (size_t i = 0; i < shift->count; i++) {
        if (can_take(shift, shift->objects[i].from)) {
            is_measured |= shift->objects[i].cost > 0;
            shift->objects[kept++] = shift->objects[i];
        }
    }
    shift->count = kept;
    for (size_t i = 0; i < kept && !is_measured; i++)
        shift->objects[i].cost = 1;
}

static void plan(struct cox_shift *shift)
{
    tidy_stock(shift);
    const struct cox_movable *twin = cox_balance_find_twin(shift->objects, shift->count);
    if (shift->too_many)
        cox_fail(next_trouble(shift, NULL), 0,
                 "nothing was moved: the program has over %d objects, so make them larger",
                 COX_MAX_OBJECTS);
    else if (twin)
        cox_fail(next_trouble(shift, NULL), 0,
                 "nothing was moved: ranks %u and %u both have an object %" PRId64
                 ", and each needs an id of its own",
                 COX_MIN(twin[-1].from, twin->from), COX_MAX(twin[-1].from, twin->from), twin->id);
    else if (cox_json_bool(shift->entry, "replayed"))
        plan_as_before(shift, json_object_get(shift->entry, "moves"));
    else
        plan_afresh(shift, json_object_get(shift->entry, "balance"));

    shift->moves = cox_alloc(COX_MIN(shift->count, COX_MAX_MOVES) + 1, sizeof(*shift->moves));
    for (size_t i = 0; i < shift->count; i++)
        if (shift->objects[i].to != shift->objects[i].from)
            shift->moves[shift->move_count++].object = shift->objects[i];
    qsort(shift->moves, shift->move_count, sizeof(*shift->moves), compare_moves);
}

/* Moving */

static void send_orders(struct cox_shift *shift)
{
    uint32_t senders = 0;
    for (size_t i = 0; i < shift->move_count; i++) {
        shift->hands[shift->moves[i].object.to].expected++;
        senders += i == 0 || shift->moves[i].object.from != shift->moves[i - 1].object.from;
    }
    uint32_t window = COX_MIN(ALL_WINDOWS_BYTES / COX_MAX(senders, 1), MOST_WINDOW_BYTES);
    struct cox_buf out = {0};
    const struct move *move = shift->moves, *end = move + shift->move_count;
    for (uint32_t rank = 0; rank < shift->ranks; rank++) {
        struct hand *hand = &shift->hands[rank];
        hand->owes_receipt = hand->expected || (move < end && move->object.from == rank);
        cox_buf_truncate(&out, 0);
        cox_put_u32(&out, hand->expected);
        cox_put_u32(&out, COX_MAX(window, 1));
        for (; move < end && move->object.from == rank; move++) {
            cox_put_i64(&out, move->object.id);
            cox_put_u32(&out, move->object.to);
        }
        struct cox_frame orders = {COX_BALANCE_ORDERS, shift->number, out.data, out.size};
        if (hand->owes_receipt)
            cox_deck_post(shift->deck, rank, &orders);
    }
    cox_buf_free(&out);
}

/* The others would wait for ever for the parcels and the credit of a rank that has left. */
void cox_shift_recast(struct cox_shift *shift, uint32_t rank)
{
    const struct hand *hand = &shift->hands[rank];
    if (is_here(shift, rank) || shift->halted || !(hand->owes_receipt || hand->expected))
        return;
    shift->halted = true;
    cox_fail(next_trouble(shift, &(struct cox_error){0}), 0, "rank %u left while objects moved",
             rank);
    cox_deck_post_all(shift->deck, &(struct cox_frame){COX_BALANCE_STOP, shift->number, "", 0});
}

/* Ending */

static void keep_final_moves(struct cox_shift *shift)
{
    static const char *const causes[] = {
        [COX_FATE_UNDER_WAY] = "it did not arrive",
        [COX_FATE_WHOLE] = "its new owner has left",
        [COX_FATE_PACK_FAILED] = "the program failed to pack it",
        [COX_FATE_UNPACK_FAILED] = "the program failed to unpack it",
        [COX_FATE_NO_MEMORY] = "there was no memory for it",
    };
    size_t kept = 0;
    for (size_t i = 0; i < shift->move_count; i++) {
        const struct move *move = &shift->moves[i];
        if (move->fate == COX_FATE_WHOLE && is_here(shift, move->object.to))
            shift->moves[kept++] = *move;
        else if (!shift->troubles++)
            cox_fail(&shift->trouble, 0,
                     "object %" PRId64 " stays on rank %u, and does not go to rank %u: %s",
                     move->object.id, move->object.from, move->object.to, causes[move->fate]);
    }
    shift->move_count = kept;
}

static json_t *describe_moves(const struct cox_shift *shift)
{
    json_t *groups = json_array(), *ids = NULL;
    for (size_t i = 0; i < shift->move_count; i++) {
        const struct cox_movable *object = &shift->moves[i].object;
        const struct cox_movable *before = i ? &shift->moves[i - 1].object : NULL;
        if (!before || before->from != object->from || before->to != object->to) {
            ids = json_array();
            json_array_append_new(groups,
                                  json_pack("{s:I,s:I,s:o}", "from", (json_int_t)object->from, "to",
                                            (json_int_t)object->to, "objects", ids));
        }
        json_array_append_new(ids, json_integer(object->id));
    }
    return groups;
}

static json_t *summarise(const struct cox_shift *shift)
{
    json_t *summary = json_object();
    int64_t *loads = weigh(shift);
    cox_json_set_int(summary, "moved", (int64_t)shift->move_count);
    cox_json_set_real(summary, "imbalance_before", imbalance_of(shift, loads));
    for (size_t i = 0; i < shift->move_count; i++) {
        loads[shift->moves[i].object.from] -= shift->moves[i].object.cost;
        loads[shift->moves[i].object.to] += shift->moves[i].object.cost;
    }
    cox_json_set_real(summary, "imbalance_after", imbalance_of(shift, loads));
    free(loads);
    return summary;
}

static void journal(struct cox_shift *shift)
{
    json_t *fields = summarise(shift);
    cox_json_set_int(fields, "objects", (int64_t)shift->count);
    cox_json_set_int(fields, "bytes", shift->bytes);
    json_object_set_new(fields, "moves", describe_moves(shift));
    struct cox_error err;
    if (cox_helm_amend(shift->deck->helm, shift->number, fields, &err) < 0) {
        cox_fail(&shift->trouble, 0, "nothing was moved: %s", err.message);
        shift->troubles = 1;
        shift->move_count = 0;
    }
}

/* One rank passes the trouble on as its answer, so that it is told once. */
static void send_result(const struct cox_shift *shift)
{
    uint32_t teller = 0;
    while (teller < shift->ranks && !is_here(shift, teller))
        teller++;
    struct cox_buf trouble = {0}, out = {0};
    cox_buf_add_str(&trouble, shift->trouble.message);
    if (shift->troubles > 1)
        cox_buf_addf(&trouble, "; %zu more could not move", shift->troubles - 1);
    cox_put_u32(&out, teller);
    cox_put_bytes(&out, trouble.data, trouble.size);
    for (size_t i = 0; i < shift->move_count; i++) {
        cox_put_i64(&out, shift->moves[i].object.id);
        cox_put_u32(&out, shift->moves[i].object.from);
        cox_put_u32(&out, shift->moves[i].object.to);
    }
    cox_deck_post_all(shift->deck,
                      &(struct cox_frame){COX_BALANCE_RESULT, shift->number, out.data, out.size});
    cox_buf_free(&trouble);
    cox_buf_free(&out);
}

void cox_shift_dismiss(struct cox_deck *deck, uint32_t rank, int64_t number)
{
    static const char trouble[] = "the ranks do not agree on which balance is due";
    struct cox_buf out = {0};
    cox_put_u32(&out, rank);
    cox_put_bytes(&out, trouble, strlen(trouble));
    cox_deck_post(deck, rank, &(struct cox_frame){COX_BALANCE_RESULT, number, out.data, out.size});
    cox_buf_free(&out);
}

/* In a replay, one rank may be at its balance before another has joined. */
static bool has_heard_all(struct cox_shift *shift)
{
    for (; shift->awaited < shift->ranks; shift->awaited++) {
        const struct cox_player *player = &shift->cast->players[shift->awaited];
        const struct hand *hand = &shift->hands[shift->awaited];
        bool owes = shift->moving ? hand->owes_receipt : !hand->listed;
        if (owes && !player->passive && !player->left)
            return false;
    }
    return true;
}

bool cox_shift_advance(struct cox_shift *shift, json_t **report)
{
    if (!shift->moving && has_heard_all(shift)) {
        plan(shift);
        send_orders(shift);
        shift->moving = true;
        shift->awaited = 0;
    }
    if (!has_heard_all(shift))
        return false;
    keep_final_moves(shift);
    journal(shift);
    *report = summarise(shift);
    cox_json_set_int(*report, "number", shift->number);
    cox_json_set_int(*report, "step", cox_json_int(shift->entry, "step", 0));
    send_result(shift);
    return true;
}

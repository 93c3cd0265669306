/* Every keeper passes on what its ranks say, and reports their loads. The lead also shows those in
 * the offer, decides when to balance unasked, and conducts one balance at a time. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "keeper/balance/message.h"
#include "keeper/balance/shift.h"
#include "keeper/site.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { REPORT_MS = 500 };

struct load {
    bool enlisted, fresh; /* it takes objects; it has been measured since the trigger last read */
    uint32_t objects, samples;
    int64_t step_ns;
};

struct mate {
    struct cox_deck *deck;
    struct cox_timer *timer; /* NULL until a rank has objects */
    struct cox_buf reported;

    /* At the lead. */
    uint32_t launch, ranks;
    struct load *loads; /* by rank; NULL until one has enlisted */
    bool has_news;
    struct cox_shift *shift;
    int64_t shift_began_ms;
    json_t *last;
    struct cox_trigger trigger;
    enum cox_strategy strategy;
    bool overruled; /* a user has set the threshold */
};

static void *create(struct cox_deck *deck)
{
    struct mate *mate = cox_alloc(1, sizeof(*mate));
    mate->deck = deck;
    return mate;
}

static void forget_launch(struct mate *mate)
{
    cox_shift_destroy(mate->shift);
    json_decref(mate->last);
    free(mate->loads);
    mate->shift = NULL;
    mate->last = NULL;
    mate->loads = NULL;
    mate->trigger =
        (struct cox_trigger){.threshold = mate->overruled ? mate->trigger.threshold : 0};
}

static void destroy(void *state)
{
    struct mate *mate = state;
    forget_launch(mate);
    cox_timer_destroy(mate->timer);
    cox_buf_free(&mate->reported);
    free(mate);
}

static bool is_replay(const struct mate *mate)
{
    return mate->deck->task->spec->replay != NULL;
}

/* Loads */

static const struct load *counted_load(const struct mate *mate, uint32_t rank)
{
    const struct cox_cast *cast = cox_helm_cast(mate->deck->helm);
    bool counts = mate->loads && mate->launch == cast->launch && mate->loads[rank].enlisted &&
                  cox_player_steps(&cast->players[rank]);
    return counts ? &mate->loads[rank] : NULL;
}

static uint32_t count_takers(const struct mate *mate, double *imbalance)
{
    double highest = 0, total = 0;
    uint32_t takers = 0;
    for (uint32_t rank = 0; rank < mate->ranks; rank++) {
        const struct load *load = counted_load(mate, rank);
        if (load) {
            highest = COX_MAX(highest, (double)load->step_ns);
            total += (double)load->step_ns;
            takers++;
        }
    }
    *imbalance = cox_imbalance(highest, total, takers);
    return takers;
}

static void take_load(struct mate *mate, uint32_t rank, struct cox_reader *reader)
{
    int64_t step_ns = cox_get_i64(reader);
    uint32_t objects = cox_get_u32(reader), samples = cox_get_u32(reader);
    if (reader->failed || !mate->loads || rank >= mate->ranks)
        return;
    struct load *load = &mate->loads[rank];
    step_ns = COX_MAX(step_ns, 0);
    mate->has_news |= step_ns != load->step_ns || objects != load->objects;
    *load = (struct load){load->enlisted, load->fresh || samples != load->samples, objects, samples,
                          step_ns};
}

static void hear_loads(struct mate *mate, struct cox_reader reader)
{
    while (reader.size && !reader.failed) {
        uint32_t launch = cox_get_u32(&reader), rank = cox_get_u32(&reader);
        take_load(mate, launch == mate->launch ? rank : UINT32_MAX, &reader);
    }
}

static void put_load(struct cox_buf *out, const struct cox_seat *seat)
{
    struct cox_load *load = &seat->shared->load;
    cox_put_i64(out, atomic_load(&load->step_ns));
    cox_put_u32(out, atomic_load(&load->objects));
    cox_put_u32(out, atomic_load(&load->samples));
}

/* Whether every rank that measures has done so again. One slow step is then not read twice. */
static bool take_fresh_loads(struct mate *mate)
{
    for (uint32_t rank = 0; rank < mate->ranks; rank++) {
        const struct load *load = counted_load(mate, rank);
        if (load && load->objects && load->samples && !load->fresh)
            return false;
    }
    for (uint32_t rank = 0; rank < mate->ranks; rank++)
        mate->loads[rank].fresh = false;
    return true;
}

static void consider_balancing(struct mate *mate)
{
    double imbalance;
    if (mate->trigger.threshold == 0 || mate->shift || cox_helm_is_busy(mate->deck->helm) ||
        count_takers(mate, &imbalance) < 2 || !take_fresh_loads(mate) ||
        !cox_trigger_read(&mate->trigger, imbalance, cox_monotonic_ms()))
        return;
    cox_helm_steer(mate->deck->helm, json_pack("{s:s,s:{s:s}}", "who", "automatic", "balance",
                                               "strategy", cox_strategy_name(mate->strategy)));
}

static void on_tick(void *arg)
{
    struct mate *mate = arg;
    struct cox_deck *deck = mate->deck;
    struct cox_buf out = {0};
    struct cox_seat *seat;
    LIST_FOREACH (seat, &deck->seats, link) {
        cox_put_u32(&out, seat->launch);
        cox_put_u32(&out, seat->rank);
        put_load(&out, seat);
    }
    if (deck->helm)
        hear_loads(mate, (struct cox_reader){.data = out.data, .size = out.size});
    else if (out.size && (out.size != mate->reported.size ||
                          memcmp(out.data, mate->reported.data, out.size) != 0))
        cox_deck_send(deck, 0, COX_BALANCE_LOADS, out.data, out.size);
    cox_buf_free(&mate->reported);
    mate->reported = out;

    double imbalance;
    if (mate->has_news)
        cox_helm_touch(deck->helm);
    mate->has_news = false;
    if (!LIST_EMPTY(&deck->seats) || (deck->helm && count_takers(mate, &imbalance)))
        cox_timer_set(mate->timer, REPORT_MS);
    if (deck->helm)
        consider_balancing(mate);
}

static void start_ticking(struct mate *mate)
{
    if (!mate->timer)
        mate->timer = cox_timer_create(mate->deck->site->base, on_tick, mate);
    cox_timer_ensure(mate->timer, REPORT_MS);
}

static void describe(void *state, json_t *offer)
{
    const struct mate *mate = state;
    double imbalance;
    if (!count_takers(mate, &imbalance))
        return;
    json_t *loads = json_array(), *objects = json_array();
    for (uint32_t rank = 0; rank < mate->ranks; rank++) {
        const struct load *load = counted_load(mate, rank);
        json_array_append_new(loads, load ? json_real((double)load->step_ns / 1e9) : json_null());
        json_array_append_new(objects, load ? json_integer(load->objects) : json_null());
    }
    json_object_set_new(offer, "balance",
                        json_pack("{s:o,s:o,s:f,s:f,s:s,s:b,s:O*}", "loads", loads, "objects",
                                  objects, "imbalance", imbalance, "threshold",
                                  mate->trigger.threshold, "strategy",
                                  cox_strategy_name(mate->strategy), "balancing",
                                  mate->shift != NULL, "last", mate->last));
}

/* Balances */

static bool is_threshold(double value)
{
    return value == 0 || (value >= COX_LEAST_THRESHOLD && value <= COX_MOST_THRESHOLD);
}

static int check_wish(const struct mate *mate, const json_t *wish, struct cox_error *err)
{
    const json_t *strategy = json_object_get(wish, "strategy");
    const json_t *threshold = json_object_get(wish, "threshold");
    double imbalance;
    if (!json_is_object(wish) ||
        json_object_size(wish) != (strategy ? 1U : 0) + (threshold ? 1U : 0))
        return cox_fail(err, EINVAL,
                        "'balance' is an object, with 'strategy' or 'threshold' if any");
    if (strategy && cox_strategy_find(json_string_value(strategy)) < 0)
        return cox_fail(err, EINVAL, "the strategy must be gentle or greedy");
    if (threshold && !(json_is_number(threshold) && is_threshold(json_number_value(threshold))))
        return cox_fail(err, EINVAL, "the threshold must be from %g%% to %g%%, or 0 for none",
                        100 * COX_LEAST_THRESHOLD, 100 * COX_MOST_THRESHOLD);
    if (json_number_value(threshold) > 0 && is_replay(mate))
        return cox_fail(err, EINVAL,
                        "a replay makes the moves of its journal, and no automatic ones");
    if (count_takers(mate, &imbalance))
        return 0;
    cox_fail(err, EINVAL, "the program has no objects that can move");
    return cox_error_hint(err, "it registers them with cox_objects(): see balancing.md");
}

json_t *cox_balancing_check(struct cox_deck *deck, const json_t *wish, struct cox_error *err)
{
    if (check_wish(cox_deck_mate(deck, &cox_balancing_mate), wish, err) < 0)
        return NULL;
    json_t *value = json_deep_copy(wish);
    /* Objects seem cheaper on a busy rank than on an idle one. Dealing afresh spreads that error
     * over all ranks, while automatic balancing can mend it the next time. */
    enum cox_strategy usual =
        json_object_get(wish, "threshold") ? COX_STRATEGY_GENTLE : COX_STRATEGY_GREEDY;
    if (!json_object_get(value, "strategy"))
        cox_json_set_str(value, "strategy", cox_strategy_name(usual));
    return value;
}

static void begin_shift(struct mate *mate, int64_t number)
{
    const json_t *entry = cox_helm_entry(mate->deck->helm, number);
    const json_t *wish = json_object_get(entry, "balance");
    if (!wish || json_integer_value(json_object_get(mate->last, "number")) == number)
        return;
    if (json_object_get(wish, "threshold") && !is_replay(mate)) {
        mate->overruled = true;
        mate->trigger = (struct cox_trigger){.threshold = cox_json_real(wish, "threshold", 0)};
        mate->strategy = (enum cox_strategy)cox_strategy_find(cox_json_word(wish, "strategy"));
    }
    mate->shift = cox_shift_create(mate->deck, number, entry);
    mate->shift_began_ms = cox_monotonic_ms();
    mate->has_news = true;
}

static void advance_shift(struct mate *mate)
{
    json_t *report;
    if (!cox_shift_advance(mate->shift, &report))
        return;
    struct cox_balance_forecast done = {.moves = (size_t)cox_json_int(report, "moved", 0),
                                        .after = cox_json_real(report, "imbalance_after", 0)};
    int64_t now_ms = cox_monotonic_ms();
    cox_trigger_rest(&mate->trigger, done, now_ms - mate->shift_began_ms, now_ms);
    cox_shift_destroy(mate->shift);
    json_decref(mate->last);
    mate->shift = NULL;
    mate->last = report;
    mate->has_news = true;
}

static void hear_for_shift(struct mate *mate, uint32_t rank, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    bool is_stock = frame->type == COX_BALANCE_STOCK;
    if (!mate->shift && is_stock)
        begin_shift(mate, frame->id);
    if (mate->shift && cox_shift_number(mate->shift) == frame->id) {
        cox_shift_hear(mate->shift, rank, frame);
        advance_shift(mate);
    } else if (is_stock && cox_get_u32(&reader) & COX_STOCK_IS_LAST) {
        cox_shift_dismiss(mate->deck, rank, frame->id);
    }
}

static void follow_launch(struct mate *mate)
{
    const struct cox_cast *cast = cox_helm_cast(mate->deck->helm);
    if (mate->launch != cast->launch)
        forget_launch(mate);
    mate->launch = cast->launch;
    mate->ranks = cast->ranks;
}

static void cast_changed(void *state, uint32_t rank)
{
    struct mate *mate = state;
    follow_launch(mate);
    if (mate->shift) {
        cox_shift_recast(mate->shift, rank);
        advance_shift(mate);
    }
}

/* Messages */

static void enlist(struct mate *mate, uint32_t rank, struct cox_reader reader)
{
    if (!mate->loads)
        mate->loads = cox_alloc(mate->ranks, sizeof(*mate->loads));
    mate->loads[rank].enlisted = mate->has_news = true;
    take_load(mate, rank, &reader);
    start_ticking(mate);
}

static void take_threshold(struct mate *mate, const struct cox_frame *frame)
{
    double threshold;
    if (frame->size < sizeof(threshold) || mate->overruled || is_replay(mate))
        return;
    memcpy(&threshold, frame->data, sizeof(threshold));
    if (is_threshold(threshold))
        mate->trigger.threshold = threshold;
    mate->has_news = true;
}

static bool is_between_ranks(const struct cox_frame *frame)
{
    return (frame->type == COX_BALANCE_PARCEL || frame->type == COX_BALANCE_CREDIT) &&
           frame->size >= sizeof(uint32_t) && frame->size <= sizeof(uint32_t) + COX_PARCEL_BYTES;
}

/* It starts with its receiver, who gets it with the sender in that place. False if the receiver is
 * for the lead to find. */
static bool pass_on(struct cox_deck *deck, uint32_t from, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    uint32_t to = cox_get_u32(&reader);
    struct cox_seat *seat = cox_deck_seat(deck, to);
    if (!seat && !deck->helm)
        return false;
    struct cox_buf out = {0};
    cox_put_u32(&out, from);
    cox_buf_add(&out, reader.data, reader.size);
    struct cox_frame turned = {frame->type, frame->id, out.data, out.size};
    if (seat && !seat->passive)
        cox_seat_post(seat, &turned);
    else if (!seat && to < cox_helm_cast(deck->helm)->ranks)
        cox_deck_post(deck, to, &turned);
    cox_buf_free(&out);
    return true;
}

static void hear_rank(struct mate *mate, uint32_t launch, uint32_t rank,
                      const struct cox_frame *frame)
{
    follow_launch(mate);
    if (launch != mate->launch || rank >= mate->ranks)
        return;
    if (is_between_ranks(frame))
        pass_on(mate->deck, rank, frame);
    else if (frame->type == COX_BALANCE_ENLIST)
        enlist(mate, rank, cox_frame_reader(frame));
    else if (frame->type == COX_BALANCE_THRESHOLD)
        take_threshold(mate, frame);
    else if (frame->type == COX_BALANCE_STOCK || frame->type == COX_BALANCE_RECEIPT)
        hear_for_shift(mate, rank, frame);
}

static void from_part(void *state, size_t part, const struct cox_frame *frame)
{
    (void)part;
    struct mate *mate = state;
    struct cox_reader reader = cox_frame_reader(frame);
    if (!mate->deck->helm)
        return;
    if (frame->type == COX_BALANCE_LOADS) {
        hear_loads(mate, reader);
        return;
    }
    uint32_t launch = cox_get_u32(&reader), rank = cox_get_u32(&reader);
    int64_t id = cox_get_i64(&reader);
    if (!reader.failed)
        hear_rank(mate, launch, rank,
                  &(struct cox_frame){frame->type, id, reader.data, reader.size});
}

static void from_seat(void *state, struct cox_seat *seat, const struct cox_frame *frame)
{
    struct mate *mate = state;
    if (frame->type > COX_BALANCE_CREDIT ||
        (is_between_ranks(frame) && pass_on(mate->deck, seat->rank, frame)))
        return;
    struct cox_buf out = {0};
    cox_put_u32(&out, seat->launch);
    cox_put_u32(&out, seat->rank);
    cox_put_i64(&out, frame->id);
    if (frame->type == COX_BALANCE_ENLIST) {
        put_load(&out, seat);
        start_ticking(mate);
    } else {
        cox_buf_add(&out, frame->data, frame->size);
    }
    if (mate->deck->helm)
        from_part(mate, 0, &(struct cox_frame){frame->type, 0, out.data, out.size});
    else
        cox_deck_send(mate->deck, 0, frame->type, out.data, out.size);
    cox_buf_free(&out);
}

const struct cox_mate cox_balancing_mate = {
    .first_type = COX_STEER_FIRST_OF_BALANCING,
    .end_type = COX_STEER_FIRST_OF_PANEL,
    .create = create,
    .destroy = destroy,
    .from_seat = from_seat,
    .from_part = from_part,
    .cast_changed = cast_changed,
    .describe = describe,
};

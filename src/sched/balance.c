/* Both strategies go through the objects once, the dearest first. The greedy one also tells the
 * gentle one what can be reached. That then takes off each rank just what lies above this limit,
 * and finds it a place; a rank that has no room for a dear object makes some by shedding cheaper
 * ones, whose turn is still to come. */
#include "sched/balance.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLACK_PARTS = 50,    /* the gentle strategy aims within a 50th of the greedy one */
    GIVE_UP_PARTS = 20,  /* and yields to it if it misses that by a 20th */
    MOST_TRIES = 25,     /* to come within the limit on moves */
    DIGIT_BITS = 11,     /* of the radix sort */
    READINGS_TO_ACT = 3, /* so that one slow moment moves nothing */
    FIRST_REST_MS = 2000,
    LONGEST_REST_MS = 600000,
    REST_PER_MS_TAKEN = 20 /* automatic balancing takes at most a 20th of the time */
};

#define LOOSE UINT32_MAX /* the `to` of an object that has been shed */

static uint64_t key_of(const struct cox_movable *object, bool by_cost)
{
    return by_cost ? ~(uint64_t)object->cost : (uint64_t)object->id;
}

/* Stable: by rising id, or by falling cost. */
static void sort(struct cox_movable *objects, size_t count, bool by_cost)
{
    uint64_t varying = 0, mask = (1U << DIGIT_BITS) - 1;
    for (size_t i = 1; i < count; i++)
        varying |= key_of(&objects[i], by_cost) ^ key_of(objects, by_cost);
    if (!varying)
        return;
    struct cox_movable *spare = cox_alloc(count, sizeof(*spare)), *from = objects, *to = spare;
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!(varying >> shift & mask))
            continue;
        size_t starts[(1 << DIGIT_BITS) + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(key_of(&from[i], by_cost) >> shift & mask) + 1]++;
        for (size_t digit = 0; digit < mask; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++)
            to[starts[key_of(&from[i], by_cost) >> shift & mask]++] = from[i];
        struct cox_movable *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != objects)
        memcpy(objects, from, count * sizeof(*objects));
    free(spare);
}

const struct cox_movable *cox_balance_find_twin(struct cox_movable *objects, size_t count)
{
    sort(objects, count, false);
    for (size_t i = 1; i < count; i++)
        if (objects[i].id == objects[i - 1].id)
            return &objects[i];
    return NULL;
}

/* The ranks' loads, and a knockout tournament that knows the lowest. */
struct scales {
    uint32_t ranks;
    int64_t *loads;
    uint32_t *winners; /* of matches 1 to ranks - 1; then come the ranks themselves */
};

static void play(struct scales *scales, size_t match)
{
    uint32_t a = scales->winners[2 * match], b = scales->winners[2 * match + 1];
    scales->winners[match] = scales->loads[b] < scales->loads[a] ? b : a;
}

static struct scales scales_make(uint32_t ranks, const int64_t *loads)
{
    struct scales scales = {ranks, cox_alloc(ranks, sizeof(int64_t)),
                            cox_alloc(2 * (size_t)ranks, sizeof(uint32_t))};
    for (uint32_t rank = 0; rank < ranks; rank++) {
        scales.loads[rank] = loads ? loads[rank] : 0;
        scales.winners[(size_t)ranks + rank] = rank;
    }
    for (size_t match = ranks - 1; match > 0; match--)
        play(&scales, match);
    return scales;
}

static void scales_add(struct scales *scales, uint32_t rank, int64_t cost)
{
    scales->loads[rank] += cost;
    for (size_t match = ((size_t)scales->ranks + rank) / 2; match > 0; match /= 2)
        play(scales, match);
}

static uint32_t idlest(const struct scales *scales)
{
    return scales->winners[1];
}

static int64_t highest_of(const int64_t *loads, uint32_t ranks)
{
    int64_t highest = 0;
    for (uint32_t rank = 0; rank < ranks; rank++)
        highest = COX_MAX(highest, loads[rank]);
    return highest;
}

/* Returns the highest load. */
static int64_t scales_free(struct scales *scales)
{
    int64_t highest = highest_of(scales->loads, scales->ranks);
    free(scales->loads);
    free(scales->winners);
    return highest;
}

struct problem {
    struct cox_movable *objects; /* the dearest first, and none that costs nothing */
    size_t count;
    uint32_t ranks;
    int64_t *loads; /* as they are now */
};

/* This and deal_gently return the highest load of their plan. */
static int64_t deal_greedily(const struct problem *problem)
{
    struct scales scales = scales_make(problem->ranks, NULL);
    for (size_t i = 0; i < problem->count; i++) {
        struct cox_movable *object = &problem->objects[i];
        bool tied = scales.loads[object->from] == scales.loads[idlest(&scales)];
        object->to = tied ? object->from : idlest(&scales);
        scales_add(&scales, object->to, object->cost);
    }
    return scales_free(&scales);
}

/* Each rank's objects stand on a shelf, the dearest first, between two places that stay empty. */
struct shelves {
    struct cox_movable *objects;
    int64_t limit;
    struct scales all, settled; /* the second counts only objects that have had their turn */
    size_t *ends;               /* by rank: the empty place after its shelf */
    size_t *turns;              /* by rank: its first place whose object has not had its turn */
    size_t *items;              /* by place: the object */
    size_t *cheaper, *dearer;   /* by place: itself, or the way on if its object has been shed */
};

static size_t follow(size_t *ways, size_t place)
{
    for (; ways[place] != place; place = ways[place])
        ways[place] = ways[ways[place]];
    return place;
}

static int64_t cost_at(const struct shelves *shelves, size_t place)
{
    return shelves->objects[shelves->items[place]].cost;
}

/* The rank's first place, of those still to have their turn, that costs no more than `cost`. */
static size_t place_of(const struct shelves *shelves, uint32_t rank, int64_t cost)
{
    size_t low = shelves->turns[rank], high = shelves->ends[rank];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cost_at(shelves, middle) > cost)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Of the objects that fit on the idlest rank, the cheapest that is enough, or else the dearest. If
 * none fits, the cheapest of all. Returns 0 if the rank has nothing left to shed. */
static size_t choose(struct shelves *shelves, uint32_t rank)
{
    int64_t excess = shelves->all.loads[rank] - shelves->limit;
    int64_t room = shelves->limit - shelves->all.loads[idlest(&shelves->all)];
    size_t first = shelves->turns[rank], end = shelves->ends[rank];
    size_t place = follow(shelves->dearer, place_of(shelves, rank, excess - 1) - 1);
    if (place >= first && cost_at(shelves, place) <= room)
        return place;
    place = follow(shelves->cheaper, place_of(shelves, rank, room));
    if (place < end)
        return place;
    place = follow(shelves->dearer, end - 1);
    return place >= first ? place : 0;
}

static void shed(struct shelves *shelves, uint32_t rank)
{
    size_t place;
    while (shelves->all.loads[rank] > shelves->limit && (place = choose(shelves, rank))) {
        shelves->cheaper[place] = place + 1;
        shelves->dearer[place] = place - 1;
        shelves->objects[shelves->items[place]].to = LOOSE;
        scales_add(&shelves->all, rank, -cost_at(shelves, place));
    }
}

static void stock(struct shelves *shelves, const struct problem *problem)
{
    size_t places = problem->count + problem->ranks + 1;
    shelves->ends = cox_alloc(problem->ranks, sizeof(size_t));
    shelves->turns = cox_alloc(problem->ranks, sizeof(size_t));
    shelves->items = cox_alloc(places, sizeof(size_t));
    shelves->cheaper = cox_alloc(places, sizeof(size_t));
    shelves->dearer = cox_alloc(places, sizeof(size_t));
    for (size_t place = 0; place < places; place++)
        shelves->cheaper[place] = shelves->dearer[place] = place;
    for (size_t i = 0; i < problem->count; i++)
        shelves->ends[problem->objects[i].from]++;
    size_t next = 1;
    for (uint32_t rank = 0; rank < problem->ranks; rank++) {
        size_t size = shelves->ends[rank];
        shelves->turns[rank] = shelves->ends[rank] = next;
        next += size + 1;
    }
    for (size_t i = 0; i < problem->count; i++) {
        struct cox_movable *object = &problem->objects[i];
        object->to = object->from;
        shelves->items[shelves->ends[object->from]++] = i;
    }
}

static uint32_t find_room(const struct shelves *shelves, const struct cox_movable *object)
{
    int64_t most = shelves->limit - object->cost;
    if (shelves->all.loads[object->from] <= most)
        return object->from;
    uint32_t rank = idlest(&shelves->all);
    return shelves->settled.loads[rank] <= most ? rank : idlest(&shelves->settled);
}

static int64_t deal_gently(const struct problem *problem, int64_t limit)
{
    struct shelves shelves = {.objects = problem->objects,
                              .limit = limit,
                              .all = scales_make(problem->ranks, problem->loads),
                              .settled = scales_make(problem->ranks, NULL)};
    stock(&shelves, problem);
    for (uint32_t rank = 0; rank < problem->ranks; rank++)
        shed(&shelves, rank);
    for (size_t i = 0; i < problem->count; i++) {
        struct cox_movable *object = &problem->objects[i];
        shelves.turns[object->from]++;
        if (object->to == LOOSE) {
            object->to = find_room(&shelves, object);
            scales_add(&shelves.all, object->to, object->cost);
            shed(&shelves, object->to);
        }
        scales_add(&shelves.settled, object->to, object->cost);
    }
    free(shelves.ends);
    free(shelves.turns);
    free(shelves.items);
    free(shelves.cheaper);
    free(shelves.dearer);
    scales_free(&shelves.settled);
    return scales_free(&shelves.all);
}

static size_t count_moves(const struct problem *problem)
{
    size_t moves = 0;
    for (size_t i = 0; i < problem->count; i++)
        moves += problem->objects[i].to != problem->objects[i].from;
    return moves;
}

static int64_t solve(const struct problem *problem, enum cox_strategy strategy, size_t most_moves)
{
    int64_t now = highest_of(problem->loads, problem->ranks), best = deal_greedily(problem);
    bool may_be_greedy = best < now && count_moves(problem) <= most_moves;
    if (strategy == COX_STRATEGY_GREEDY && may_be_greedy)
        return best;
    int64_t limit = best + best / SLACK_PARTS, highest = deal_gently(problem, limit);
    if (highest > limit + limit / GIVE_UP_PARTS && may_be_greedy)
        return deal_greedily(problem);
    for (size_t moves, tries = 1; (moves = count_moves(problem)) > most_moves; tries++) {
        double share = (double)most_moves / (double)moves * (1 - (double)tries / MOST_TRIES);
        limit = now - (int64_t)((double)(now - limit) * share); /* as if moves grew in step */
        highest = deal_gently(problem, limit);
    }
    return highest < now ? highest : deal_gently(problem, now); /* which moves nothing */
}

struct cox_balance_forecast cox_balance_plan(struct cox_movable *objects, size_t count,
                                             uint32_t ranks, enum cox_strategy strategy,
                                             size_t most_moves)
{
    if (ranks == 0)
        return (struct cox_balance_forecast){0};
    sort(objects, count, true);
    struct problem problem = {objects, 0, ranks, cox_alloc(ranks, sizeof(int64_t))};
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        objects[i].to = objects[i].from;
        problem.loads[objects[i].from] += objects[i].cost;
        problem.count += objects[i].cost > 0;
        total += (double)objects[i].cost;
    }
    struct cox_balance_forecast forecast = {
        .before = cox_imbalance((double)highest_of(problem.loads, ranks), total, ranks),
        .after = cox_imbalance((double)solve(&problem, strategy, most_moves), total, ranks),
    };
    forecast.moves = count_moves(&problem);
    free(problem.loads);
    return forecast;
}

double cox_imbalance(double highest, double total, uint32_t ranks)
{
    return total > 0 ? COX_MAX(highest * ranks / total - 1, 0) : 0;
}

bool cox_trigger_read(struct cox_trigger *trigger, double imbalance, int64_t now_ms)
{
    if (trigger->threshold <= 0 || imbalance <= trigger->threshold) {
        trigger->readings = 0;
        trigger->futile = 0;
        if (now_ms >= trigger->quiet_ms)
            trigger->rest_ms /= 2;
        return false;
    }
    /* What could not be mended is tried again if it has grown, or after the longest rest. */
    bool known = trigger->futile > 0 && imbalance <= trigger->futile + trigger->threshold;
    if (now_ms < trigger->quiet_ms + (known ? LONGEST_REST_MS : 0) ||
        ++trigger->readings < READINGS_TO_ACT)
        return false;
    trigger->readings = 0;
    return true;
}

void cox_trigger_rest(struct cox_trigger *trigger, struct cox_balance_forecast done,
                      int64_t took_ms, int64_t now_ms)
{
    trigger->readings = 0;
    trigger->futile = done.moves == 0 && done.after > trigger->threshold ? done.after : 0;
    trigger->rest_ms = COX_MIN(COX_MAX(2 * trigger->rest_ms, FIRST_REST_MS), LONGEST_REST_MS);
    trigger->quiet_ms = now_ms + COX_MAX(trigger->rest_ms, REST_PER_MS_TAKEN * took_ms);
}

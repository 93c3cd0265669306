/* balance.h - which of a program's objects should move, and when. */
#ifndef COX_SCHED_BALANCE_H
#define COX_SCHED_BALANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cox_strategy {
    COX_STRATEGY_GENTLE, /* as even as the next, give or take a little, with few moves */
    COX_STRATEGY_GREEDY  /* deal them all afresh, the dearest first, each to the idlest rank */
};

struct cox_movable {
    int64_t id, cost; /* neither is negative, and the costs have a sum that fits */
    uint32_t from, to;
};

/* Sort by id. Returns the first object that has the id of the one before it, or NULL. */
const struct cox_movable *cox_balance_find_twin(struct cox_movable *objects, size_t count);

struct cox_balance_forecast {
    size_t moves;
    double before, after; /* imbalance */
};

/* Reorder the objects, and set the `to` of each. Every `from` is below `ranks`. Nothing moves
 * unless that relieves the busiest rank. A plan of over `most_moves` gives way to a gentle one that
 * does less. */
struct cox_balance_forecast cox_balance_plan(struct cox_movable *objects, size_t count,
                                             uint32_t ranks, enum cox_strategy strategy,
                                             size_t most_moves);

/* How far the highest load is above the mean, as a share of it; 0 if there is no load. */
double cox_imbalance(double highest, double total, uint32_t ranks);

/* When to balance unasked. A zeroed one never does. */
struct cox_trigger {
    double threshold;
    int readings;     /* in a row that were above it */
    int64_t quiet_ms; /* the time before which it does not fire */
    int64_t rest_ms;  /* how long it was quiet last; this doubles while balancing does not help */
    double futile;    /* an imbalance for which nothing could be moved, or 0 */
};

/* Give it each fresh measure of the imbalance. True if it is time to balance. */
bool cox_trigger_read(struct cox_trigger *trigger, double imbalance, int64_t now_ms);
/* A balance of any origin has ended, having held the program for `took_ms`. */
void cox_trigger_rest(struct cox_trigger *trigger, struct cox_balance_forecast done,
                      int64_t took_ms, int64_t now_ms);

#endif

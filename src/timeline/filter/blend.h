/* blend.h - many series of one kind as one, a grain at a time and in no order of time.
 *
 * States give the share of each depth and value, variables their sum or mean, and events their
 * count. The cost is that of the entities plus that of the grains. */
#ifndef COX_FILTER_BLEND_H
#define COX_FILTER_BLEND_H

#include "timeline/filter/aggregate.h"

/* Grains are counted from time 0, and the first and last are cut to [from, to]. */
struct cox_grid {
    double from, to, base, grain;
    size_t count;
    size_t pages; /* in use by all its blends */
};

/* The grain is made coarser if there would be too many. */
struct cox_grid cox_grid_make(double from, double to, double grain);
int cox_grid_check(const struct cox_grid *grid, struct cox_error *err); /* that all fitted */

struct cox_blend;

struct cox_blend *cox_blend_create(struct cox_grid *grid, enum cox_type_kind kind);
void cox_blend_destroy(struct cox_blend *blend); /* accepts NULL */

void cox_blend_add(struct cox_blend *blend, const struct cox_slice *slice,
                   const struct cox_series *series);
/* A state's share is of the time of the members that live. */
void cox_blend_add_life(struct cox_blend *blend, double start, double end);
/* Add its entities to the latest series of `draft`, which has none yet. */
void cox_blend_write(struct cox_blend *blend, enum cox_fold fold, struct cox_slice_draft *draft);

#endif

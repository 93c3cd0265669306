/* tally.h - the merge of many partials, of which one changes at a time.
 *
 * They are the leaves of a tree, so a sum depends only on their places and present values: taking
 * out and adding would let rounding errors pile up. Zeroed, it is empty. */
#ifndef COX_FILTER_TALLY_H
#define COX_FILTER_TALLY_H

#include "timeline/filter/aggregate.h"

struct cox_tally {
    struct cox_partial *nodes; /* the root is 1; release them by free() */
    size_t leaves;
};

void cox_tally_set(struct cox_tally *tally, enum cox_fold fold, uint32_t place,
                   struct cox_partial partial);
double cox_tally_result(const struct cox_tally *tally, enum cox_fold fold);

#endif

/* aggregate.h - `sum`, `mean`, `min`, `max` and `count` as parsed, for whoever works them out away
 * from a timeline, as the agents' tree does.
 *
 * Each member container gives a partial. Partials merge in any order and grouping, and the result
 * is the value of `name` in the members' nearest container of the type `by`. */
#ifndef COX_FILTER_AGGREGATE_H
#define COX_FILTER_AGGREGATE_H

#include "timeline/filter/filter.h"

enum { COX_MOST_OPERANDS = 16 };

/* The numbers may be sent. */
enum cox_fold { COX_FOLD_SUM, COX_FOLD_MEAN, COX_FOLD_MIN, COX_FOLD_MAX, COX_FOLD_COUNT };

/* Zeroed, it stands for no member. */
struct cox_partial {
    double number; /* the sum; for min and max, the least and the greatest */
    uint32_t count;
};

struct cox_operand {
    char *type;                  /* the name of a variable, or of a state */
    struct cox_patterns *values; /* that a state is compared with; NULL for a variable */
    bool differs;                /* the comparison is != */
    bool is_rate;                /* `type` is "rate(NAME)", which a filter before makes */
};

struct cox_aggregate {
    enum cox_fold fold;
    char *by;   /* the name of a type of container; NULL for the root */
    char *name; /* of the variable that it makes */
    struct cox_operand operands[COX_MOST_OPERANDS];
    size_t operand_count;
    struct cox_formula *value, *condition; /* either may be NULL */
};

/* The chain's aggregate, if it is just one and has no rate(); otherwise NULL. It is borrowed. */
const struct cox_aggregate *cox_filters_aggregate(const struct cox_filters *filters);

/* What to put in `operands` for a state whose innermost value is `value`, or NULL for none. */
double cox_operand_of_state(const struct cox_operand *operand, const char *value);
/* One member's part, from a number for each operand: NAN for a variable that has no value. */
struct cox_partial cox_aggregate_member(const struct cox_aggregate *aggregate,
                                        const double *operands);
struct cox_partial cox_partial_merge(enum cox_fold fold, struct cox_partial a,
                                     struct cox_partial b);
double cox_partial_result(enum cox_fold fold, struct cox_partial partial); /* NAN for no member */

#endif

/* round.h - aggregates that are worked out on the way up a tree of hosts; docs/protocol/monitor.md.
 */
#ifndef COX_FILTER_ROUND_H
#define COX_FILTER_ROUND_H

#include "link/sample.h"
#include "timeline/filter/aggregate.h"

enum { COX_MOST_FOLDS = 16, COX_FOLD_ARITY = 16, COX_MOST_FOLD_SPEC_BYTES = 1024 };

/* Zeroed, there are none. */
struct cox_folds {
    struct cox_strv specs;
    struct cox_filters *chains[COX_MOST_FOLDS];
    const struct cox_aggregate *aggregates[COX_MOST_FOLDS];
};

/* The SPEC must be one aggregate of variables. After a failure nothing has changed. */
int cox_folds_add(struct cox_folds *folds, const char *spec, struct cox_error *err);
void cox_folds_free(struct cox_folds *folds); /* which are left usable */

/* ROUND. Members are numbered from the receiver, which is 0; `below` names the others. */
struct cox_round {
    uint32_t patience_ms;
    struct cox_strv specs, below;
};
void cox_round_encode(const struct cox_round *round, struct cox_buf *out);
bool cox_round_decode(const struct cox_frame *frame, struct cox_round *round);
void cox_round_free(struct cox_round *round);

/* Members that are one host and all below it. */
struct cox_members {
    uint32_t first, count;
};
/* Share the `below` members after the receiver among its children. Returns how many those are. */
size_t cox_round_split(size_t below, struct cox_members children[COX_FOLD_ARITY]);

/* SUMS. Zeroed, they are of no member. */
struct cox_sums {
    struct cox_partial partials[COX_MOST_FOLDS];
    struct cox_buf missing; /* of struct cox_members, which the partials leave out */
};
void cox_sums_miss(struct cox_sums *sums, struct cox_members members);
void cox_sums_encode(struct cox_sums *sums, const struct cox_folds *folds, struct cox_buf *out);
/* Add the answer of the first of `members`. False, with nothing changed, if it is malformed or
 * speaks for more than those. */
bool cox_sums_take(struct cox_sums *sums, const struct cox_folds *folds, struct cox_members members,
                   const struct cox_frame *frame);

#endif

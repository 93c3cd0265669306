/* spec.h - filters as parsed. */
#ifndef COX_FILTER_SPEC_H
#define COX_FILTER_SPEC_H

#include "timeline/filter/aggregate.h"
#include "timeline/filter/pattern.h"

enum cox_filter_verb {
    COX_FILTER_SELECT,
    COX_FILTER_WINDOW,
    COX_FILTER_GROUP,
    COX_FILTER_AGGREGATE,
    COX_FILTER_DERIVE,
    COX_FILTER_RATE,
    COX_FILTER_PIPE
};

/* Each verb uses some of it, and the rest is zero. */
struct cox_filter {
    enum cox_filter_verb verb;
    char *text; /* as it was written, for messages; or NULL */

    enum cox_pattern_subject subject;   /* of select */
    bool hides;                         /* select does */
    struct cox_patterns *patterns, *of; /* of select and group; either may be NULL */
    bool fold_is_given;                 /* to group */
    struct cox_when from, to;           /* of window */
    struct cox_strv words;              /* of pipe */
    bool is_interim;                    /* the rate is only for the next filter */

    /* Derive has no `by`; rate has one operand and a name; group has a fold and may have a name. */
    struct cox_aggregate made;
};

struct cox_filters {
    struct cox_filter **items;
    size_t count;
};

bool cox_filters_have(const struct cox_filters *filters, enum cox_filter_verb verb);

#endif

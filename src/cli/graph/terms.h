/* terms.h - what a graph is run under, and the options with which it then asks the queue. */
#ifndef COX_GRAPH_TERMS_H
#define COX_GRAPH_TERMS_H

#include "base/json.h"
#include "sched/course.h"
#include "sched/plan.h"

#define COX_DEFAULT_PI "0.1"

struct cox_terms {
    struct cox_prices prices;
    int scenario;    /* 1 to 5, or 0 if it is still to be chosen */
    json_t *options; /* borrowed; those of model/graph_job.h */
};

int cox_terms_read(json_t *options, struct cox_terms *terms, struct cox_error *err);

/* A new object of job options for a move that spawns or allocates. */
json_t *cox_terms_options(const struct cox_terms *terms, const struct cox_move *move);

#endif

/* forecast.h - when waiting jobs will start, found by running the scheduler ahead on a copy.
 *
 * It takes every task to last as long as is expected of it, and nothing else to be submitted. */
#ifndef COX_FORECAST_H
#define COX_FORECAST_H

#include "sched/scheduler.h"

struct cox_forecast;

struct cox_prospect {
    int64_t waiting;     /* tasks that have no lane, and could have */
    int64_t duration_ms; /* of each, or COX_NEVER if nobody knows */
};

typedef struct cox_prospect cox_prospect_of(const struct cox_bid *bid);

/* `nodes` are all that there are. Nothing that it is given may change until it is destroyed. */
struct cox_forecast *cox_forecast_create(const struct cox_scheduler *scheduler,
                                         struct cox_node *const *nodes, size_t count,
                                         cox_prospect_of *prospect_of, int64_t now_ms);
void cox_forecast_destroy(struct cox_forecast *forecast);

/* Before any question: add a bid that does not wait, as if it began to now. */
void cox_forecast_suppose(struct cox_forecast *forecast, const struct cox_bid *bid);
/* When the next of the bid's tasks starts. COX_NEVER if that depends on a task of unknown length,
 * or lies beyond what can be worked out in a moment. */
int64_t cox_forecast_start_ms(struct cox_forecast *forecast, const struct cox_bid *bid);

#endif

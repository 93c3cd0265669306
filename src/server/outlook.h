/* outlook.h - when running tasks will end, and waiting ones start. */
#ifndef COX_OUTLOOK_H
#define COX_OUTLOOK_H

#include "sched/forecast.h"
#include "server/job.h"

void cox_outlook_list_holds(const struct cox_node *node, struct cox_holds *holds);

/* When the next task of the job should start, by the queue's policy or by a batch engine's word;
 * 0 if it has none that could, or nobody can tell. It may be a job that is only imagined. */
int64_t cox_outlook_start_us(struct cox_job *job);

/* The same for many jobs: destroy the forecast before the loop turns. */
struct cox_forecast *cox_outlook_forecast(struct cox_server *server);
int64_t cox_outlook_start_by(struct cox_forecast *forecast, const struct cox_job *job);

#endif

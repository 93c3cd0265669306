/* picture.h - a plan's schedules, with time from left to right and CPUs upwards. No I/O.
 *
 * Where subtasks are too many to be told apart, a picture shows the mean CPUs at each time. */
#ifndef COX_PLAN_PICTURE_H
#define COX_PLAN_PICTURE_H

#include "sched/plan.h"

#include <stdbool.h>

/* Append lines of at most `columns`, which is at least COX_NARROWEST_PLAN. */
enum { COX_NARROWEST_PLAN = 40 };
void cox_plan_draw_text(const struct cox_plan *plan, size_t columns, bool colour,
                        struct cox_buf *out);
void cox_plan_draw_svg(const struct cox_plan *plan, struct cox_buf *out);

/* Pictures share a scale, unless the largest is over so many times the smallest. */
enum { COX_MOST_SQUEEZE = 5 };
/* The time that the whole width stands for; at least 1. */
int64_t cox_picture_span_ms(const struct cox_plan *plan, enum cox_scenario scenario);

#endif

/* report.h - a plan on standard output. */
#ifndef COX_PLAN_REPORT_H
#define COX_PLAN_REPORT_H

#include "cli/plan/theta.h"
#include "sched/plan.h"

#include <stdbool.h>

void cox_plan_print(const struct cox_plan *plan, const struct cox_theta *theta, bool pictures);
void cox_plan_print_json(const struct cox_plan *plan, const struct cox_theta *theta);

#endif

/* plan.h - what a graph costs in each scenario, C = tau(T) + pi * xi, and which one to choose. */
#ifndef COX_PLAN_H
#define COX_PLAN_H

#include "base/units.h"
#include "sched/schedule.h"
#include "sched/tau.h"

struct cox_prices {
    struct cox_tau tau;
    double pi;        /* of one CPU for one second */
    int64_t theta_ms; /* how long the queue takes to start something */
};

/* From the values of --pi, --tau and --theta. Without the last two, tau is linear and theta stays.
 */
int cox_prices_parse(const char *pi, const char *tau, const char *theta, struct cox_prices *prices,
                     struct cox_error *err);
double cox_prices_cost(const struct cox_prices *prices, int64_t time_ms, double cpu_seconds);
/* Append "theta = 2 s, pi = 0.5, tau(T) = T". */
void cox_prices_describe(const struct cox_prices *prices, struct cox_buf *out);

struct cox_estimate {
    int64_t time_ms, peak_cpus;
    double cpu_seconds, idle_cpu_seconds; /* xi, and the part of it that no subtask uses */
    double waiting_cost, cost;            /* both infinite past a deadline that must be met */
};

struct cox_plan {
    const struct cox_graph *graph; /* borrowed, like the next */
    const struct cox_prices *prices;
    struct cox_estimate estimates[COX_SCENARIO_COUNT];
    /* The cheapest; of equals the quickest, and then the first. The fifth competes by its best
     * case, which assumes no more than the second and the fourth do: that a whole layer fits. */
    enum cox_scenario best;
};

struct cox_plan cox_plan_make(const struct cox_graph *graph, const struct cox_prices *prices);
/* Let the fifth's best case be that of a queue with only so many CPUs, where a wider layer runs in
 * turns. It is then no better than before, and no worse than the worst case. */
void cox_plan_narrow(struct cox_plan *plan, int64_t cpus);
/* Bit N of `scenarios` stands for the one of value N. `best` is chosen among the contenders. */
enum { COX_CONTENDERS = (1 << COX_DYNAMIC_WORST) - 1 };
enum cox_scenario cox_plan_best_among(const struct cox_plan *plan, unsigned scenarios);
/* Append a few sentences on why `best` is. */
void cox_plan_explain(const struct cox_plan *plan, struct cox_buf *out);

struct cox_label cox_figure_label(double figure);        /* "235", "0.125", "12346", "1.2e+18" */
struct cox_label cox_cost_label(double cost);            /* the same, or "too late" */
struct cox_label cox_time_figure_label(int64_t time_ms); /* the same of its seconds */

#endif

#include "sched/plan.h"

#include "base/mem.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>

/* Costs that are equal on paper may have been rounded differently. */
static bool is_cheaper(double cost, double other)
{
    return cost < other * (1 - 1e-12);
}

static bool is_better(const struct cox_estimate *one, const struct cox_estimate *other)
{
    return is_cheaper(one->cost, other->cost) ||
           (!is_cheaper(other->cost, one->cost) && one->time_ms < other->time_ms);
}

enum cox_scenario cox_plan_best_among(const struct cox_plan *plan, unsigned scenarios)
{
    enum cox_scenario best = COX_SCENARIO_COUNT;
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++) {
        if (scenarios >> scenario & 1 &&
            (best == COX_SCENARIO_COUNT ||
             is_better(&plan->estimates[scenario], &plan->estimates[best])))
            best = scenario;
    }
    return best;
}

int cox_prices_parse(const char *pi, const char *tau, const char *theta, struct cox_prices *prices,
                     struct cox_error *err)
{
    if (cox_price_parse(pi, &prices->pi, err) < 0)
        return cox_error_prefix(err, "--pi");
    if (cox_tau_parse(tau ? tau : "linear", &prices->tau, err) < 0)
        return cox_error_prefix(err, "--tau");
    if (theta && cox_graph_time_parse(theta, &prices->theta_ms, err) < 0)
        return cox_error_prefix(err, "--theta");
    return 0;
}

double cox_prices_cost(const struct cox_prices *prices, int64_t time_ms, double cpu_seconds)
{
    return cox_tau_at(&prices->tau, time_ms) + prices->pi * cpu_seconds;
}

void cox_prices_describe(const struct cox_prices *prices, struct cox_buf *out)
{
    cox_buf_addf(out, "theta = %s s, pi = %.12g, tau(T) = ",
                 cox_time_figure_label(prices->theta_ms).text, prices->pi);
    cox_tau_describe(&prices->tau, out);
}

struct cox_plan cox_plan_make(const struct cox_graph *graph, const struct cox_prices *prices)
{
    struct cox_plan plan = {.graph = graph, .prices = prices};
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++) {
        struct cox_schedule *schedule = cox_schedule_create(graph, scenario, prices->theta_ms);
        struct cox_estimate *estimate = &plan.estimates[scenario];
        *estimate = (struct cox_estimate){
            .time_ms = schedule->time_ms,
            .peak_cpus = schedule->peak_cpus,
            .cpu_seconds = schedule->held_cpu_ms / 1000,
            .idle_cpu_seconds = fmax(schedule->held_cpu_ms - schedule->busy_cpu_ms, 0) / 1000,
            .waiting_cost = cox_tau_at(&prices->tau, schedule->time_ms),
        };
        estimate->cost = cox_prices_cost(prices, estimate->time_ms, estimate->cpu_seconds);
        cox_schedule_destroy(schedule);
    }
    plan.best = cox_plan_best_among(&plan, COX_CONTENDERS);
    return plan;
}

void cox_plan_narrow(struct cox_plan *plan, int64_t cpus)
{
    const struct cox_graph *graph = plan->graph;
    struct cox_estimate *estimate = &plan->estimates[COX_DYNAMIC_BEST];
    estimate->time_ms = -plan->prices->theta_ms;
    estimate->peak_cpus = 0;
    for (size_t next = 0; next < graph->count;) {
        size_t end = graph->layer_starts[graph->subtasks[graph->order[next]].layer + 1];
        int64_t taken = 0;
        int64_t longest_ms = 0;
        for (; next < end && (!taken || taken + graph->subtasks[graph->order[next]].cpus <= cpus);
             next++) {
            taken += graph->subtasks[graph->order[next]].cpus;
            longest_ms = COX_MAX(longest_ms, graph->subtasks[graph->order[next]].time_ms);
        }
        estimate->time_ms += plan->prices->theta_ms + longest_ms;
        estimate->peak_cpus = COX_MAX(estimate->peak_cpus, taken);
    }
    estimate->waiting_cost = cox_tau_at(&plan->prices->tau, estimate->time_ms);
    estimate->cost = cox_prices_cost(plan->prices, estimate->time_ms, estimate->cpu_seconds);
}

struct cox_label cox_figure_label(double figure)
{
    struct cox_label label;
    bool whole = figure >= 1e5 && figure < 1e12;
    snprintf(label.text, sizeof(label.text), whole ? "%.0f" : "%.6g", figure);
    return label;
}

struct cox_label cox_cost_label(double cost)
{
    return isinf(cost) ? (struct cox_label){"too late"} : cox_figure_label(cost);
}

struct cox_label cox_time_figure_label(int64_t time_ms)
{
    return cox_figure_label((double)time_ms / 1000);
}

/* What `best`, which is cheaper, gains on `next`, and what it gives up for that. */
static void explain_trade(const struct cox_estimate *best, const struct cox_estimate *next,
                          struct cox_buf *out)
{
    int64_t sooner_ms = next->time_ms - best->time_ms;
    double saved = next->cpu_seconds - best->cpu_seconds;
    if (saved <= 0) {
        cox_buf_addf(out, "it ends %s s sooner", cox_time_figure_label(sooner_ms).text);
        if (saved < 0)
            cox_buf_addf(out, ", which is worth the %s more CPU-seconds that it holds",
                         cox_figure_label(-saved).text);
        return;
    }
    cox_buf_addf(out, "it holds %s fewer CPU-seconds", cox_figure_label(saved).text);
    if (sooner_ms > 0)
        cox_buf_addf(out, " and ends %s s sooner", cox_time_figure_label(sooner_ms).text);
    else if (sooner_ms < 0)
        cox_buf_addf(out, ", which is worth ending %s s later",
                     cox_time_figure_label(-sooner_ms).text);
}

static void explain_worst_case(const struct cox_plan *plan, enum cox_scenario next,
                               struct cox_buf *out)
{
    double worst = plan->estimates[COX_DYNAMIC_WORST].cost;
    cox_buf_add_str(out, " If the queue is so busy that subtasks run one at a time, it ");
    if (isinf(worst))
        cox_buf_add_str(out, "misses the deadline");
    else
        cox_buf_addf(out, "costs %s", cox_figure_label(worst).text);
    if (is_cheaper(plan->estimates[next].cost, worst))
        cox_buf_addf(out, "; scenario %d is then better, if its CPUs can be had.",
                     cox_scenario_number(next));
    else
        cox_buf_add_str(out, isinf(worst) ? "." : ", which no other scenario beats.");
}

void cox_plan_explain(const struct cox_plan *plan, struct cox_buf *out)
{
    enum cox_scenario runner_up = cox_plan_best_among(plan, COX_CONTENDERS & ~(1U << plan->best));
    const struct cox_estimate *best = &plan->estimates[plan->best];
    const struct cox_estimate *next = &plan->estimates[runner_up];
    int number = cox_scenario_number(runner_up);
    if (isinf(best->cost)) {
        cox_buf_addf(out, "No scenario meets the deadline. This one comes nearest, at %s s.",
                     cox_time_figure_label(best->time_ms).text);
        return;
    }
    cox_buf_addf(out, "It costs %s", cox_figure_label(best->cost).text);
    if (isinf(next->cost)) {
        cox_buf_add_str(out, ", and no other meets the deadline");
    } else if (is_cheaper(best->cost, next->cost)) {
        cox_buf_addf(out, " against %s for scenario %d, the next best: ",
                     cox_figure_label(next->cost).text, number);
        explain_trade(best, next, out);
    } else if (best->time_ms < next->time_ms) {
        cox_buf_addf(out, ", as scenario %d does, but ends %s s sooner", number,
                     cox_time_figure_label(next->time_ms - best->time_ms).text);
    } else {
        cox_buf_addf(out, ", as scenario %d does in the same time, and is simpler", number);
    }
    cox_buf_add_char(out, '.');
    if (plan->best == COX_DYNAMIC_BEST)
        explain_worst_case(plan, runner_up, out);
}

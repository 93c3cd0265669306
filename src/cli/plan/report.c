#include "cli/plan/report.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/plan/picture.h"
#include "cli/table.h"
#include "cli/terminal.h"

#include <unistd.h>

enum { WIDEST = 200, NARROWEST_FULL_TABLE = 80 };

static double seconds(int64_t time_ms)
{
    return (double)time_ms / 1000;
}

/* It empties `text`. */
static void print_paragraph(struct cox_buf *text)
{
    struct cox_buf escaped = {0};
    cox_text_escape(&escaped, text->data);
    cox_help_paragraph(escaped.data);
    cox_buf_free(&escaped);
    cox_buf_free(text);
}

static void print_premises(const struct cox_plan *plan, const struct cox_theta *theta)
{
    const struct cox_graph *graph = plan->graph;
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%zu subtask%s in %zu layer%s; ", graph->count, cox_plural(graph->count),
                 graph->layer_count, cox_plural(graph->layer_count));
    cox_prices_describe(plan->prices, &text);
    print_paragraph(&text);
    if (!theta->jobs)
        return;
    if (theta->jobs == 1)
        cox_buf_addf(&text,
                     "Theta is the wait of the only job of one task in the queue '%s', at %s.",
                     theta->queue, cox_time_label(theta->since).text);
    else
        cox_buf_addf(&text,
                     "Theta is the median wait of the last %zu jobs of one task in the queue '%s', "
                     "since %s. They waited from %s to %s s.",
                     theta->jobs, theta->queue, cox_time_label(theta->since).text,
                     cox_figure_label(seconds(theta->shortest_ms)).text,
                     cox_figure_label(seconds(theta->longest_ms)).text);
    print_paragraph(&text);
}

static void print_table(const struct cox_plan *plan, bool narrow)
{
    static const struct cox_column columns[] = {
        {.title = "SCENARIO"},
        {.title = "", .cut = true, .optional = true},
        {.title = "CPUS", .right = true, .optional = true},
        {.title = "TIME (S)", .right = true},
        {.title = "CPU-S", .right = true},
        {.title = "IDLE", .right = true, .optional = true},
        {.title = "COST", .right = true},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++) {
        const struct cox_estimate *estimate = &plan->estimates[scenario];
        enum cox_colour colour = scenario == plan->best ? COX_GREEN : COX_PLAIN_TEXT;
        cox_table_add(table, colour, "%s", cox_scenario_name(scenario));
        cox_table_add(table, colour, "%s", narrow ? "" : cox_scenario_summary(scenario));
        cox_table_add(table, colour, "%s",
                      narrow ? "" : cox_figure_label((double)estimate->peak_cpus).text);
        cox_table_add(table, colour, "%s", cox_figure_label(seconds(estimate->time_ms)).text);
        cox_table_add(table, colour, "%s", cox_figure_label(estimate->cpu_seconds).text);
        cox_table_add(table, colour, "%s",
                      narrow ? "" : cox_figure_label(estimate->idle_cpu_seconds).text);
        cox_table_add(table, colour, "%s", cox_cost_label(estimate->cost).text);
    }
    cox_table_finish(table);
}

static void explain(const struct cox_plan *plan, const struct cox_theta *theta, struct cox_buf *out)
{
    cox_plan_explain(plan, out);
    int64_t needed = plan->estimates[plan->best].peak_cpus;
    if (theta->queue_cpus && theta->queue_cpus < needed)
        cox_buf_addf(out, " That takes %lld CPUs at once, and the queue '%s' has only %lld up now.",
                     (long long)needed, theta->queue, (long long)theta->queue_cpus);
}

/* The pictures come first, so that the answer is what stays on the screen. */
void cox_plan_print(const struct cox_plan *plan, const struct cox_theta *theta, bool pictures)
{
    struct cox_terminal_size size;
    cox_terminal_size(STDOUT_FILENO, &size);
    struct cox_buf text = {0};
    if (pictures) {
        cox_plan_draw_text(plan, COX_MIN(COX_MAX(size.columns, COX_NARROWEST_PLAN), WIDEST),
                           cox_colour_enabled(stdout), &text);
        puts(text.data);
        cox_buf_free(&text);
    }
    print_premises(plan, theta);
    putchar('\n');
    print_table(plan, size.columns < NARROWEST_FULL_TABLE);
    cox_buf_addf(&text, "Recommended: scenario %d. ", cox_scenario_number(plan->best));
    explain(plan, theta, &text);
    putchar('\n');
    print_paragraph(&text);
}

static json_t *view_scenario(const struct cox_plan *plan, enum cox_scenario scenario)
{
    const struct cox_estimate *estimate = &plan->estimates[scenario];
    json_t *view = json_pack("{s:s,s:s}", "name", cox_scenario_name(scenario), "summary",
                             cox_scenario_summary(scenario));
    cox_json_set_int(view, "cpus", estimate->peak_cpus);
    cox_json_set_real(view, "time", seconds(estimate->time_ms));
    cox_json_set_real(view, "cpu_time", estimate->cpu_seconds);
    cox_json_set_real(view, "idle_cpu_time", estimate->idle_cpu_seconds);
    cox_json_set_real(view, "waiting_cost", estimate->waiting_cost);
    cox_json_set_real(view, "cost", estimate->cost);
    return view;
}

static json_t *view_source(const struct cox_theta *theta)
{
    if (!theta->jobs)
        return json_null();
    return json_pack("{s:o,s:I,s:f,s:f,s:f}", "queue", cox_json_str(theta->queue), "jobs",
                     (json_int_t)theta->jobs, "since", theta->since, "shortest",
                     seconds(theta->shortest_ms), "longest", seconds(theta->longest_ms));
}

static json_t *view_layers(const struct cox_graph *graph)
{
    json_t *layers = json_array();
    for (size_t layer = 0; layer < graph->layer_count; layer++) {
        json_t *names = json_array();
        for (size_t i = graph->layer_starts[layer]; i < graph->layer_starts[layer + 1]; i++)
            json_array_append_new(names, cox_json_str(graph->subtasks[graph->order[i]].name));
        json_array_append_new(layers, names);
    }
    return layers;
}

void cox_plan_print_json(const struct cox_plan *plan, const struct cox_theta *theta)
{
    json_t *scenarios = json_array();
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++)
        json_array_append_new(scenarios, view_scenario(plan, scenario));
    struct cox_buf reason = {0};
    struct cox_buf tau = {0};
    explain(plan, theta, &reason);
    cox_tau_describe(&plan->prices->tau, &tau);
    json_t *view = json_pack(
        "{s:o,s:o,s:o,s:f,s:o,s:f,s:s,s:o}", "scenarios", scenarios, "recommended",
        json_sprintf("%d", cox_scenario_number(plan->best)), "reason", cox_json_str(reason.data),
        "theta", seconds(plan->prices->theta_ms), "theta_source", view_source(theta), "pi",
        plan->prices->pi, "tau", tau.data, "layers", view_layers(plan->graph));
    cox_print_json(view);
    json_decref(view);
    cox_buf_free(&reason);
    cox_buf_free(&tau);
}

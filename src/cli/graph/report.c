#include "cli/graph/report.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/route.h"
#include "cli/table.h"

#include <math.h>

enum { REPORT_VERSION = 1 };

static const char *const figures[] = {"time", "cpu_time", "cost"};

static json_t *view_figures(int64_t time_ms, double cpu_seconds, double cost)
{
    json_t *view = json_object();
    cox_json_set_real(view, "time", (double)time_ms / 1000);
    cox_json_set_real(view, "cpu_time", cpu_seconds);
    cox_json_set_real(view, "cost", cost);
    return view;
}

static json_t *view_estimate(const struct cox_estimate *estimate)
{
    return view_figures(estimate->time_ms, estimate->cpu_seconds, estimate->cost);
}

json_t *cox_graph_report_create(const struct cox_graph *graph, const struct cox_terms *terms)
{
    struct cox_plan plan = cox_plan_make(graph, &terms->prices);
    enum cox_scenario scenario = terms->scenario - 1;
    struct cox_buf tau = {0};
    cox_tau_describe(&terms->prices.tau, &tau);
    json_t *report =
        json_pack("{s:i,s:s,s:f,s:f,s:s,s:o,s:o,s:n,s:n,s:{s:I},s:[]}", "version", REPORT_VERSION,
                  "scenario", cox_json_word(terms->options, "scenario"), "theta",
                  (double)terms->prices.theta_ms / 1000, "pi", terms->prices.pi, "tau", tau.data,
                  "predicted", view_estimate(&plan.estimates[scenario]), "predicted_at_worst",
                  scenario == COX_DYNAMIC_BEST ? view_estimate(&plan.estimates[COX_DYNAMIC_WORST])
                                               : json_null(),
                  "measured", "earlier_cpu_time", "subtasks", "planned", (json_int_t)graph->count,
                  "failures");
    cox_buf_free(&tau);
    return report;
}

void cox_graph_report_count(json_t *report, const struct cox_graph_progress *progress)
{
    json_t *counts = json_object_get(report, "subtasks");
    cox_json_set_int(counts, "total", cox_json_int(counts, "planned", 0) + progress->earlier);
    cox_json_set_int(counts, "done", progress->earlier + progress->done);
    cox_json_set_int(counts, "failed", progress->failed);
    cox_json_set_int(counts, "stopped", progress->stopped);
}

static double to_milliseconds(double seconds)
{
    return round(seconds * 1000) / 1000;
}

void cox_graph_report_measure(json_t *report, const struct cox_terms *terms,
                              const struct cox_graph_progress *progress, double cpu_seconds,
                              double earlier_cpu_seconds)
{
    int64_t time_ms = COX_MAX(progress->last_end_us - progress->first_start_us + 500, 0) / 1000;
    cpu_seconds = to_milliseconds(cpu_seconds);
    json_object_set_new(
        report, "measured",
        view_figures(time_ms, cpu_seconds, cox_prices_cost(&terms->prices, time_ms, cpu_seconds)));
    cox_json_set_real(report, "earlier_cpu_time", to_milliseconds(earlier_cpu_seconds));
}

void cox_graph_report_sum_up(const json_t *report, struct cox_buf *out)
{
    const json_t *counts = json_object_get(report, "subtasks");
    long long total = cox_json_int(counts, "total", 0);
    cox_buf_addf(out, "%lld of %lld subtask%s done", (long long)cox_json_int(counts, "done", 0),
                 total, cox_plural((uint64_t)total));
    if (cox_json_int(counts, "failed", 0))
        cox_buf_addf(out, ", %lld failed", (long long)cox_json_int(counts, "failed", 0));
    if (cox_json_int(counts, "stopped", 0))
        cox_buf_addf(out, ", %lld not started", (long long)cox_json_int(counts, "stopped", 0));
}

/* A cost is null past a deadline, and also if the CPU time is. */
static void add_figures(struct cox_table *table, const char *title, const json_t *view)
{
    bool known = json_is_number(json_object_get(view, "cpu_time"));
    cox_table_add(table, COX_PLAIN_TEXT, "%s", title);
    for (size_t i = 0; i < COX_COUNT(figures); i++) {
        double figure = cox_json_real(view, figures[i], INFINITY);
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      isinf(figure) && !known ? "unknown" : cox_cost_label(figure).text);
    }
}

static void add_difference(struct cox_table *table, const json_t *predicted, const json_t *measured)
{
    cox_table_add(table, COX_DIM, "difference");
    for (size_t i = 0; i < COX_COUNT(figures); i++) {
        double ratio =
            cox_json_real(measured, figures[i], NAN) / cox_json_real(predicted, figures[i], NAN);
        if (isfinite(ratio))
            cox_table_add(table, COX_DIM, "%+.1f%%", (ratio - 1) * 100);
        else
            cox_table_add(table, COX_DIM, "-");
    }
}

void cox_graph_report_print(const json_t *report, const struct cox_terms *terms)
{
    static const struct cox_column columns[] = {{.title = ""},
                                                {.title = "TIME (S)", .right = true},
                                                {.title = "CPU-S", .right = true},
                                                {.title = "COST", .right = true}};
    const json_t *counts = json_object_get(report, "subtasks");
    const json_t *worst = json_object_get(report, "predicted_at_worst");
    long long planned = cox_json_int(counts, "planned", 0);
    struct cox_buf text = {0};
    cox_buf_addf(&text, "Scenario %d: ", terms->scenario);
    cox_graph_report_sum_up(report, &text);
    cox_buf_add_str(&text, "; ");
    cox_prices_describe(&terms->prices, &text);
    puts(text.data);
    cox_buf_free(&text);
    if (cox_json_real(report, "earlier_cpu_time", 0) > 0)
        printf(
            "The figures are for the %lld that w%s left. Earlier attempts held %s CPU-seconds.\n",
            planned, planned == 1 ? "as" : "ere",
            cox_figure_label(cox_json_real(report, "earlier_cpu_time", 0)).text);

    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    add_figures(table, "predicted", json_object_get(report, "predicted"));
    if (json_is_object(worst))
        add_figures(table, "  at worst", worst);
    add_figures(table, "measured", json_object_get(report, "measured"));
    if (!cox_json_int(counts, "failed", 0))
        add_difference(table, json_object_get(report, "predicted"),
                       json_object_get(report, "measured"));
    cox_table_finish(table);
}

int cox_graph_report_fetch(struct cox_client *client, const char *job, struct cox_error *err)
{
    json_t *attribute =
        cox_job_call(client, "GET", job, "attribute?name=" COX_GRAPH_ATTRIBUTE, NULL, err);
    struct cox_buf text = {0};
    cox_json_to_buf(json_object_get(attribute, "value"), &text);
    json_t *report = attribute ? cox_json_parse(cox_buf_str(&text), text.size, err) : NULL;
    cox_buf_free(&text);
    json_decref(attribute);
    if (!report)
        return cox_error_prefix(err, "cannot read the report of job %s", job);
    cox_print_json(report);
    json_decref(report);
    return 0;
}

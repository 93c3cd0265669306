/* A graph's file, and --tau. What is accepted has sound layers, and a cost that never falls. */
#include "fuzz.h"
#include "sched/plan.h"

#include <math.h>

static void check_layers(const struct cox_graph *graph)
{
    assert(graph->count && graph->layer_starts[graph->layer_count] == graph->count);
    for (size_t i = 0; i < graph->count; i++) {
        const struct cox_subtask *subtask = &graph->subtasks[i];
        uint32_t layer = 0;
        for (size_t k = 0; k < subtask->edge_count; k++)
            layer =
                COX_MAX(layer, graph->subtasks[graph->edges[subtask->first_edge + k]].layer + 1);
        assert(subtask->layer == layer);
        assert(*subtask->name && *subtask->run && subtask->cpus > 0 && subtask->time_ms >= 0);
    }
}

static void try_graph(struct cox_buf *text)
{
    struct cox_error err;
    struct cox_graph *graph = cox_graph_parse("g.ini", text, &err);
    if (!graph) {
        assert(strstr(err.message, "g.ini") == err.message);
        return;
    }
    check_layers(graph);
    struct cox_prices prices = {.tau = {.rate = 1, .exponent = 10}, .pi = 1, .theta_ms = 1};
    struct cox_plan plan = cox_plan_make(graph, &prices);
    assert(isfinite(plan.estimates[plan.best].cost));
    cox_plan_explain(&plan, text);
    cox_graph_destroy(graph);
}

static void try_tau(const char *spec)
{
    struct cox_error err;
    struct cox_tau tau;
    if (cox_tau_parse(spec, &tau, &err) < 0)
        return;
    double last = 0;
    for (int64_t time_ms = 0; time_ms < INT64_MAX / 4; time_ms = 3 * time_ms + 1) {
        double cost = cox_tau_at(&tau, time_ms);
        assert(cost >= last * (1 - 1e-12) && (isfinite(cost) || tau.kind == COX_TAU_DEADLINE));
        last = cost;
    }
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_buf text = {0};
    cox_buf_add(&text, data, size);
    try_tau(cox_buf_str(&text));
    try_graph(&text);
    cox_buf_free(&text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("version = 1\n[a]\nrun = x\n  y\ncpus = 4\ntime = 10s\n"
                   "[b]\nrun = z\ncpus = '2' ; why\ntime = 1:30\nafter = a,\n  c\n"
                   "[c]\r\nrun: w\r\ncpus: 1\r\ntime: 0.5\r\nafter: a\r\n");
    fuzz_seed_text("[a]\nrun=x\ncpus=1\ntime=1\nafter=b\n[b]\nrun=x\ncpus=1\ntime=1\nafter=a\n");
    fuzz_seed_text("linear:2");
    fuzz_seed_text("power:1.5:1e-3");
    fuzz_seed_text("deadline:2h=500");
    fuzz_seed_text("table:0=1,90s=10,1h=10,2d=1e6");
}

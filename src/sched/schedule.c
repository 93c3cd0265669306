/* Every scenario is a row of stages, of which each is one subtask or one whole layer. They differ
 * in that, and in how long CPUs are held. */
#include "sched/schedule.h"

#include "base/mem.h"

#include <stdlib.h>

static const struct {
    const char *name, *summary;
    struct cox_manner manner;
} scenarios[COX_SCENARIO_COUNT] = {
    {"1", "one job, a subtask at a time", {false, COX_HOLD_FOR_THE_GRAPH}},
    {"2", "one job, a layer at a time", {true, COX_HOLD_FOR_THE_GRAPH}},
    {"3", "a job for each subtask", {false, COX_HOLD_FOR_A_STAGE}},
    {"4", "a job for each layer", {true, COX_HOLD_FOR_A_STAGE}},
    {"5min", "CPUs as needed, idle queue", {true, COX_HOLD_FOR_A_SUBTASK}},
    {"5max", "CPUs as needed, busy queue", {false, COX_HOLD_FOR_A_SUBTASK}},
};

const char *cox_scenario_name(enum cox_scenario scenario)
{
    return scenarios[scenario].name;
}

int cox_scenario_number(enum cox_scenario scenario)
{
    return *scenarios[scenario].name - '0';
}

const char *cox_scenario_summary(enum cox_scenario scenario)
{
    return scenarios[scenario].summary;
}

struct cox_manner cox_scenario_manner(enum cox_scenario scenario)
{
    return scenarios[scenario].manner;
}

static double area(const struct cox_block *block)
{
    return (double)block->cpus * (double)(block->end_ms - block->start_ms);
}

static void hold(struct cox_schedule *schedule, struct cox_block block)
{
    schedule->holds[schedule->hold_count++] = block;
    schedule->held_cpu_ms += area(&block);
}

struct cox_schedule *cox_schedule_create(const struct cox_graph *graph, enum cox_scenario scenario,
                                         int64_t theta_ms)
{
    bool whole_layers = scenarios[scenario].manner.whole_layers;
    enum cox_holding holding = scenarios[scenario].manner.holding;
    size_t stage_count = whole_layers ? graph->layer_count : graph->count;
    size_t hold_counts[] = {1, stage_count, graph->count};
    struct cox_schedule *schedule = cox_alloc(1, sizeof(*schedule));
    schedule->runs = cox_alloc(graph->count, sizeof(*schedule->runs));
    schedule->run_count = graph->count;
    schedule->holds = cox_alloc(hold_counts[holding], sizeof(*schedule->holds));

    for (size_t i = 0, next = 0; i < stage_count; i++) {
        int64_t start_ms =
            schedule->time_ms + (i && holding != COX_HOLD_FOR_THE_GRAPH ? theta_ms : 0);
        struct cox_block stage = {.start_ms = start_ms, .end_ms = start_ms};
        for (size_t end = whole_layers ? graph->layer_starts[i + 1] : i + 1; next < end; next++) {
            const struct cox_subtask *subtask = &graph->subtasks[graph->order[next]];
            struct cox_block run = {start_ms, start_ms + subtask->time_ms, stage.cpus,
                                    subtask->cpus};
            schedule->runs[graph->order[next]] = run;
            schedule->busy_cpu_ms += area(&run);
            stage.cpus += run.cpus;
            stage.end_ms = COX_MAX(stage.end_ms, run.end_ms);
            if (holding == COX_HOLD_FOR_A_SUBTASK)
                hold(schedule, run);
        }
        if (holding == COX_HOLD_FOR_A_STAGE)
            hold(schedule, stage);
        schedule->time_ms = stage.end_ms;
        schedule->peak_cpus = COX_MAX(schedule->peak_cpus, stage.cpus);
    }
    if (holding == COX_HOLD_FOR_THE_GRAPH)
        hold(schedule, (struct cox_block){0, schedule->time_ms, 0, schedule->peak_cpus});
    return schedule;
}

void cox_schedule_destroy(struct cox_schedule *schedule)
{
    if (!schedule)
        return;
    free(schedule->runs);
    free(schedule->holds);
    free(schedule);
}

/* A block's two ends go straight into their slices. The whole slices between them are counted as
 * a rise and a fall, so a long block costs no more than a short one. */
double *cox_blocks_profile(const struct cox_block *blocks, size_t count, int64_t span_ms,
                           size_t slices)
{
    double *means = cox_alloc(slices, sizeof(*means));
    int64_t *rises = cox_alloc(slices, sizeof(*rises));
    double scale = (double)slices / (double)COX_MAX(span_ms, 1);
    for (const struct cox_block *block = blocks; block < blocks + count; block++) {
        double from = (double)block->start_ms * scale;
        double to = (double)block->end_ms * scale;
        size_t first = COX_MIN((size_t)from, slices - 1);
        size_t last = COX_MIN((size_t)to, slices - 1);
        if (first == last) {
            means[first] += (double)block->cpus * (to - from);
            continue;
        }
        means[first] += (double)block->cpus * ((double)first + 1 - from);
        means[last] += (double)block->cpus * (to - (double)last);
        rises[first + 1] += block->cpus;
        rises[last] -= block->cpus;
    }
    int64_t level = 0;
    for (size_t i = 0; i < slices; i++) {
        level += rises[i];
        means[i] += (double)level;
    }
    free(rises);
    return means;
}

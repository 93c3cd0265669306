/* schedule.h - when each subtask of a graph runs, and which CPUs are held meanwhile.
 *
 * The five scenarios are those of Grigoryan and Sahakyan, "Dynamic Process Management System
 * Architecture for Computational Clusters". The fifth depends on the load, so it is here as its
 * best and its worst case. */
#ifndef COX_SCHEDULE_H
#define COX_SCHEDULE_H

#include "model/graph.h"

#include <stdbool.h>

enum cox_scenario {
    COX_RESERVED_SERIAL,
    COX_RESERVED_PARALLEL,
    COX_JOB_PER_SUBTASK,
    COX_JOB_PER_LAYER,
    COX_DYNAMIC_BEST,
    COX_DYNAMIC_WORST,
    COX_SCENARIO_COUNT
};

const char *cox_scenario_name(enum cox_scenario scenario);    /* "1" to "4", "5min" and "5max" */
int cox_scenario_number(enum cox_scenario scenario);          /* 1 to 5 */
const char *cox_scenario_summary(enum cox_scenario scenario); /* a few words */

/* A stage is what runs at once: a whole layer, or one subtask. */
struct cox_manner {
    bool whole_layers;
    enum cox_holding {
        COX_HOLD_FOR_THE_GRAPH,
        COX_HOLD_FOR_A_STAGE,
        COX_HOLD_FOR_A_SUBTASK
    } holding;
};

struct cox_manner cox_scenario_manner(enum cox_scenario scenario);

/* Some CPUs for some time. They are numbered from 0, so that blocks can be seen not to overlap. */
struct cox_block {
    int64_t start_ms, end_ms;
    int64_t first_cpu, cpus;
};

struct cox_schedule {
    struct cox_block *runs; /* one for each subtask, by its index */
    size_t run_count;
    struct cox_block *holds; /* what is asked of the queue and paid for; each run lies in one */
    size_t hold_count;
    int64_t time_ms, peak_cpus;
    double held_cpu_ms, busy_cpu_ms;
};

/* `theta_ms` passes between one job or layer and the next, but not before the first. */
struct cox_schedule *cox_schedule_create(const struct cox_graph *graph, enum cox_scenario scenario,
                                         int64_t theta_ms);
void cox_schedule_destroy(struct cox_schedule *schedule); /* accepts NULL */

/* Cut the time from 0 to `span_ms`, in which all `blocks` lie, into equal slices. Returns a new
 * array of the mean CPUs that they cover in each. */
double *cox_blocks_profile(const struct cox_block *blocks, size_t count, int64_t span_ms,
                           size_t slices);

#endif

/* pilots.h - which batch jobs to ask for, to hold the work that waits. No I/O and no clock. */
#ifndef COX_SCHED_PILOTS_H
#define COX_SCHED_PILOTS_H

#include "sched/place.h"

/* The size of a batch job, or a bound on it. A zero is "not said". */
struct cox_batch_size {
    int64_t nodes;
    struct cox_resources each; /* on each node */
    int64_t time_ms;
};

struct cox_pilot_terms {
    struct cox_batch_size fixed; /* by the user's options; -1 for all that a node has */
    struct cox_batch_size most;  /* that the engine can give; -1 GPUs if it has none */
    int64_t max_hosts;           /* of all pilots together */
    bool narrow; /* a pilot is the size of one task, unless the user has fixed its CPUs */
};

/* The pilot that holds as many as it can of `tasks` tasks at once. Returns how many that is, or 0
 * with why it could not hold one. */
int64_t cox_pilot_size_for(const struct cox_spec *spec, int64_t tasks,
                           const struct cox_pilot_terms *terms, struct cox_batch_size *size,
                           struct cox_error *err);

/* A pilot that has been asked for, and has not ended. */
struct cox_pilot_supply {
    int64_t nodes;
    struct cox_resources total, free; /* of its poorest node; no `total` for one that is leaving */
    int64_t left_ms;                  /* for tasks; INT64_MAX if no end is known */
    int64_t busy_cpus;
    bool anchored; /* a task there waits for others, so closing it would not empty it */

    bool needed;    /* out: waiting work will go there */
    bool makes_way; /* out: it is to take no more work, so that another can be asked for */
};

/* How many tasks of `spec` it could hold at once if it were idle. */
int64_t cox_pilot_could_hold(const struct cox_pilot_supply *supply, const struct cox_spec *spec);

/* Waiting jobs are added to a plan in the order in which they would be served. What the supplies
 * cannot hold makes up the next pilot; the one after that comes from the next plan. */
struct cox_pilot_plan {
    const struct cox_pilot_terms *terms;
    struct cox_pilot_supply *supplies;
    size_t supply_count;

    struct cox_batch_size ask; /* out; no nodes if there is none */
    bool full;                 /* out: work waits, and `max_hosts` allows no pilot for it */

    struct cox_batch_size wish; /* what would be asked for, were it not full */
    const struct cox_spec *wished_for;
    struct cox_resources ask_used;
    size_t jobs_seen;
};

void cox_pilot_plan_add(struct cox_pilot_plan *plan, const struct cox_spec *spec, int64_t tasks);
/* After the last job. If the plan is full, have the smallest pilot make way for one that waiting
 * work would fill and that has at least twice its CPUs. The only pilot is never given up. */
void cox_pilot_plan_trade(struct cox_pilot_plan *plan);

#endif

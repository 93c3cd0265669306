/* run.h - one attempt at one task, from LAUNCH to its result. */
#ifndef COX_KEEPER_RUN_H
#define COX_KEEPER_RUN_H

#include "keeper/confine.h"
#include "keeper/errand.h"
#include "keeper/input.h"
#include "keeper/job.h"
#include "keeper/part.h"
#include "keeper/steer/deck.h"
#include "keeper/steps.h"
#include "keeper/terminal.h"
#include "keeper/trace/trace.h"
#include "keeper/usage.h"
#include "keeper/yield.h"

enum cox_run_phase {
    COX_RUN_STAGING_IN,
    COX_RUN_STARTING, /* it may wait for a writer of its input, other hosts, and MPI */
    COX_RUN_RUNNING,
    COX_RUN_DRAINING, /* no process is left, but there may be output to write */
    COX_RUN_STAGING_OUT
};

/* The fields are for run.c, calls.c and the door. */
struct cox_keeper_run {
    struct cox_site *site;
    struct cox_keeper_job *job;
    struct cox_launch launch;
    void (*ended)(void *arg);
    void *arg;

    struct cox_task task;
    char *dir;
    struct cox_strv env;
    struct cox_group_plan plan;
    enum cox_run_phase phase;
    struct cox_errand errand;
    bool staged;

    struct cox_part *part;          /* NULL unless the task has several hosts */
    struct cox_group *group;        /* NULL before and after its processes */
    struct cox_steps *steps;        /* NULL until the first step */
    struct cox_keeper_trace *trace; /* with --trace, until no process is left */
    struct cox_deck *deck;          /* from when it is needed until no process is left */
    struct cox_cgroup *cgroup;
    struct cox_terminal *terminal;
    int input_fd; /* for rank 0, until that starts */
    struct cox_input *input;
    struct cox_ticket input_ticket;

    struct cox_timer *sample_timer, *limit_timer, *drain_timer, *end_timer;
    struct event *input_has_writer;
    struct cox_usage usage;
    int64_t usage_due_ms, mem_limit_bytes;
    struct cox_yield yield;
    int64_t limit_ms; /* how long it may run, or 0 */
    bool cut_short;   /* that limit is the end of its host's allocation */
    bool lasted, warned, cancelled;

    /* The first cause of its end. A reason may be there before the exit code is known. */
    struct cox_outcome outcome;
    bool decided;
    struct cox_result result;
};

/* Takes what `launch` holds; `job` must outlive the run. `ended` is called from the loop after the
 * result has gone to the site's report, and destroys the run. */
struct cox_keeper_run *cox_keeper_run_start(struct cox_keeper_job *job, struct cox_launch *launch,
                                            void (*ended)(void *arg), void *arg);
void cox_keeper_run_destroy(struct cox_keeper_run *run);

void cox_keeper_run_cancel(struct cox_keeper_run *run, const char *reason);
void cox_keeper_run_evict(struct cox_keeper_run *run, const char *reason); /* it ends as lost */
/* End a run whose ranks have not started, as signal `number` would have ended them. */
void cox_keeper_run_interrupt(struct cox_keeper_run *run, int number);
void cox_keeper_run_check(struct cox_keeper_run *run); /* after children have been reaped */
void cox_keeper_run_set_status(struct cox_keeper_run *run, const char *text);
void cox_keeper_run_announce(struct cox_keeper_run *run); /* report its start now, however brief */
/* The run's deck, or NULL once no process is left. */
struct cox_deck *cox_keeper_run_deck(struct cox_keeper_run *run);
/* The run's steps, or NULL if it can start none now. */
struct cox_steps *cox_keeper_run_steps(struct cox_keeper_run *run);

#endif

/* course.h - running a graph under one scenario: what to ask of the queue next.
 *
 * It knows only how subtasks have ended. To go on after an interruption, drop from the graph what
 * has succeeded and begin a new course. */
#ifndef COX_COURSE_H
#define COX_COURSE_H

#include "sched/schedule.h"

#include <stdbool.h>

/* CPUs as the queue is asked for them: -n and -c. Each rank's are on one host. */
struct cox_bundle {
    int64_t ranks, cpus_per_rank;
};

int64_t cox_bundle_cpus(struct cox_bundle bundle);
/* One that starts mpirun or its like gets ranks, on any hosts. Any other may be a single process
 * with threads, so it gets CPUs of one host. */
struct cox_bundle cox_subtask_bundle(const struct cox_subtask *subtask);

enum cox_move_kind {
    COX_MOVE_ALLOCATE, /* and keep it for the spawns that follow */
    COX_MOVE_SPAWN,    /* in the allocation, if there is one */
    COX_MOVE_WAIT,     /* for any subtask; then call cox_course_ended */
    COX_MOVE_RELEASE,
    COX_MOVE_FINISH
};

struct cox_move {
    enum cox_move_kind kind;
    uint32_t subtask;         /* to spawn */
    struct cox_bundle bundle; /* to allocate, or the subtask's */
    /* Subtasks of different widths may not pack into equal ranks without gaps. An allocation's
     * bundle is then one wide rank, and this is for a queue that has no such host. */
    struct cox_bundle with_gaps;
    int64_t stages, time_ms; /* that follow one another in an allocation, and for how long */
};

enum cox_fate { COX_FATE_OPEN, COX_FATE_RUNNING, COX_FATE_DONE, COX_FATE_FAILED, COX_FATE_STOPPED };

struct cox_course;

/* `graph` is borrowed. */
struct cox_course *cox_course_create(const struct cox_graph *graph, enum cox_scenario scenario);
void cox_course_destroy(struct cox_course *course); /* accepts NULL */

/* The move is taken to have been made. */
struct cox_move cox_course_next(struct cox_course *course);
void cox_course_ended(struct cox_course *course, uint32_t subtask, bool succeeded);
/* A subtask is stopped once its turn has come, if a predecessor has failed or been stopped. */
enum cox_fate cox_course_fate(const struct cox_course *course, uint32_t subtask);

/* What must fit in the queue for a course to get through: a new array of its moves of this `kind`,
 * but for those that fit wherever another of them does. Each has the time of the longest. */
struct cox_move *cox_course_demands(const struct cox_graph *graph, enum cox_scenario scenario,
                                    bool with_gaps, enum cox_move_kind kind, size_t *count);

#endif

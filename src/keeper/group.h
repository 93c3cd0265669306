/* group.h - ranks that start together and fail together: a task's own, or those of a step.
 *
 * A group on several hosts has a piece on each, and a span joins those. Ranks go by their numbers
 * in the whole group. */
#ifndef COX_GROUP_H
#define COX_GROUP_H

#include "keeper/cgroup.h"
#include "keeper/outcome.h"
#include "keeper/output.h"
#include "keeper/site.h"
#include "keeper/span.h"
#include "keeper/spawn.h"

struct cox_group_program {
    struct cox_strv argv;
    uint32_t ranks;
    struct cox_strv env; /* overrides the plan's */
    char *dir;           /* NULL for the plan's */
    struct cox_lookup *lookup;
    bool may_spawn, spawns; /* by Open MPI's MPI_Comm_spawn, as far as its files show */
};

void cox_group_programs_free(struct cox_group_program *programs, size_t count);

struct cox_group_plan {
    const struct cox_spec *spec;
    uint32_t step; /* 0 for the task's own group, which answers for every process of the run */
    bool script;   /* one process that holds all the job's slots */
    struct cox_group_program *programs;
    size_t program_count;
    uint32_t ranks;
    struct cox_span *span; /* NULL if all of them are here */
    const char *dir;
    const struct cox_strv *env, *more_env; /* with no name in common; the second may be NULL */
    const struct cox_heritage *heritage;
    const struct cox_cgroup *cgroup; /* may be NULL */
    struct cox_cpus cpus;
    uint32_t cpus_per_rank; /* 0 if each rank may use all of `cpus` */
    bool oversubscribed;

    /* Descriptors stay the owner's, and are -1 where there is none. */
    int input_fd;                   /* rank 0's */
    int terminal_fd;                /* rank 0's terminal, which takes its output too */
    struct cox_output_relay *relay; /* if NULL, ranks write straight to `output_fds` */
    int output_fds[2];
};

struct cox_group_ops {
    void (*started)(void *arg); /* every rank that will start has; the descriptors are free */
    /* No process is left, and at the head no guest either. Called from the loop, and may destroy
     * the group. */
    void (*finished)(void *arg, const struct cox_outcome *outcome);
    /* Improve on a guest's failure before the head is told of it. May be NULL. */
    void (*explain)(void *arg, struct cox_outcome *outcome);
};

struct cox_group;

/* `plan` and all that it points to must outlive the group. */
struct cox_group *cox_group_create(struct cox_site *site, const struct cox_group_plan *plan,
                                   const struct cox_group_ops *ops, void *arg);
void cox_group_start(struct cox_group *group);   /* may call `started` before it returns */
void cox_group_destroy(struct cox_group *group); /* once it has finished; accepts NULL */

/* Send SIGTERM to all its processes, and SIGKILL after `grace_ms`. The head has its guests
 * do so too. */
void cox_group_end(struct cox_group *group, int64_t grace_ms);
void cox_group_check(struct cox_group *group); /* tell it that some process has been reaped */

bool cox_group_running(const struct cox_group *group); /* a rank lives, and none has failed */
bool cox_group_failed(const struct cox_group *group);
bool cox_group_has_process(const struct cox_group *group, pid_t pid);

enum { COX_EVERY_RANK = -1 };

/* Signals that a terminal or a shell sends go to a rank's process group, and others to the rank
 * alone. Returns how many ranks of this host got it. */
size_t cox_group_signal(const struct cox_group *group, int number, int64_t rank);
/* Signal every rank on every host, for the head. False if none has started, or none is left. */
bool cox_group_pass_signal(struct cox_group *group, int number);
/* Whether we head the group and that rank, or with COX_EVERY_RANK any, may live on another host. */
bool cox_group_runs_elsewhere(const struct cox_group *group, int64_t rank);
bool cox_signal_is_for_groups(int number);
bool cox_signal_is_fatal(int number); /* one of those that ask a program to end */
pid_t cox_group_pid(const struct cox_group *group, uint32_t rank); /* 0 unless it lives here */

/* Append an object for each living rank, as the `inspect` call gives them. */
void cox_group_inspect(const struct cox_group *group, struct cox_proc_list family, json_t *ranks);

#endif

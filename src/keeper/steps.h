/* steps.h - further groups of ranks that a task starts on its own slots, as srun does. */
#ifndef COX_STEPS_H
#define COX_STEPS_H

#include "keeper/group.h"
#include "keeper/part.h"

struct cox_steps;
struct cox_step;

/* The process that asked for a step, and waits for it. */
struct cox_step_client {
    pid_t pid;
    int fds[3];                                           /* its standard streams */
    void (*send)(void *arg, uint32_t type, json_t *json); /* takes `json`; STEP_ENDED is the last */
    void *arg;
};

/* `task` is the plan of the task's own group, which was granted `granted_cpus`. `part` is NULL
 * unless it has other hosts. */
struct cox_steps *cox_steps_create(struct cox_site *site, const struct cox_group_plan *task,
                                   struct cox_part *part, uint32_t granted_cpus);
/* End every step. `closed` is called from the loop when none is left, and destroys `steps`. */
void cox_steps_close(struct cox_steps *steps, void (*closed)(void *arg), void *arg);
void cox_steps_destroy(struct cox_steps *steps); /* accepts NULL */

/* Start a step as soon as there is room. On success it takes the client's descriptors, and is the
 * client's to use until STEP_ENDED, which comes from the loop. */
struct cox_step *cox_step_submit(struct cox_steps *steps, const json_t *request,
                                 const struct cox_step_client *client, struct cox_error *err);
void cox_step_signal(struct cox_step *step, int number); /* one that the client passes on */
void cox_step_abandon(struct cox_step *step);            /* the client has gone */

/* Start our share of a step that another part heads. A failure is the caller's to tell it. */
int cox_step_join(struct cox_steps *steps, size_t head, const json_t *order, struct cox_error *err);

/* Signal this host's ranks of every step, as cox_group_signal does. Other hosts are asked to do the
 * same, so the count includes a step that runs on those. */
size_t cox_steps_signal(struct cox_steps *steps, int number, int64_t rank);
/* Ranks and clients alike are about to get this signal, so a client's copy is not passed on. */
void cox_steps_expect_signal(struct cox_steps *steps, int number);
bool cox_steps_run(const struct cox_steps *steps); /* whether any does; accepts NULL */
void cox_steps_inspect(const struct cox_steps *steps, struct cox_proc_list family, json_t *ranks);

#endif

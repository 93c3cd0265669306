/* confine.h - what a confined task may reach on this host, and the private places that it gets.
 *
 * The site holds the present run's, so that its ranks, steps and PMIx helper all start in the one
 * cell. Every function but the first two accepts NULL, for a run that is not confined. */
#ifndef COX_KEEPER_CONFINE_H
#define COX_KEEPER_CONFINE_H

#include "keeper/group.h"
#include "model/task.h"

/* Fails if the host cannot confine, unless the owner has `waived` that: the task then gets its
 * private places and no cell. `task` is borrowed. */
struct cox_confinement *cox_confinement_create(struct cox_site *site, const struct cox_task *task,
                                               bool waived, struct cox_error *err);
/* Once the task's directory is filled: make the places and the cell, and add to `env`. `gang` is
 * NULL on one host. */
int cox_confinement_open(struct cox_confinement *confinement, const struct cox_group_plan *plan,
                         const struct cox_gang *gang, struct cox_strv *env, struct cox_error *err);
/* These three in order, once no process is left. The second blocks for long, and may be left out.
 */
void cox_confinement_close(struct cox_confinement *confinement);
void cox_confinement_remove_files(const struct cox_confinement *confinement);
void cox_confinement_destroy(struct cox_confinement *confinement);

struct cox_cell *cox_confinement_cell(const struct cox_confinement *confinement); /* or NULL */
void cox_confinement_take_helper(const struct cox_confinement *confinement,
                                 struct cox_mpi_host *host);
/* For `cox shell`: the cell's plan, false if it is waived, or null while there is no cell. */
json_t *cox_confinement_describe(const struct cox_confinement *confinement);

/* Take from a job's variables those that lead outside, or that each task has its own of. */
void cox_confinement_clean_env(struct cox_strv *env);

#endif

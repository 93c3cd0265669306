/* job.h - what all of a job's runs on this keeper have in common, worked out once. */
#ifndef COX_KEEPER_JOB_H
#define COX_KEEPER_JOB_H

#include "keeper/group.h"

struct cox_keeper_job {
    struct cox_site *site;
    struct cox_job_order order;
    struct cox_strv env;
    struct cox_heritage heritage;
    struct cox_lookup *lookups; /* one for each program */
    struct cox_output_relay *relay;
    char *cgroup_parent; /* NULL unless it has a memory limit and we have a cgroup for that */
    char *scratch_dir;   /* that the latest run's terms gave, or NULL */
    bool prepared;
};

/* Takes what `order` holds. */
struct cox_keeper_job *cox_keeper_job_create(struct cox_site *site, struct cox_job_order *order);
void cox_keeper_job_destroy(struct cox_keeper_job *job); /* accepts NULL */

/* What the order means here. The task points into it. */
struct cox_task cox_keeper_job_task(struct cox_keeper_job *job, const struct cox_run_order *order);

/* Make the environment and the files that it names, unless that is done. */
int cox_keeper_job_prepare(struct cox_keeper_job *job, struct cox_error *err);
/* Fill the plan's programs and ranks for one task. The caller frees them, even on failure. */
int cox_keeper_job_programs(struct cox_keeper_job *job, const struct cox_task *task,
                            struct cox_group_plan *plan, struct cox_error *err);

/* Make the programs that get `env` write their standard output at once, or be traced. */
int cox_env_preload(const struct cox_site *site, bool unbuffered, bool traced, struct cox_strv *env,
                    struct cox_error *err);

#endif

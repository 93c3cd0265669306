/* slurm.h - the parts of the Slurm engine. slurm.c has the table and the commands. */
#ifndef COX_BATCH_SLURM_H
#define COX_BATCH_SLURM_H

#include "pool/batch/engine.h"

extern const struct cox_engine cox_slurm_engine;

/* slurm_options.c */
int cox_slurm_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                           struct cox_error *err);
/* The last value of one of sbatch's options, by its long name; "" for a flag, NULL if not given. */
const char *cox_slurm_option(const struct cox_strv *options, const char *name);
/* The count in a list such as "gpu:a100:4(S:0-1),mps:2", or 0. */
int64_t cox_slurm_gres_gpus(const char *gres);

/* slurm_job.c: from inside a job. */
int cox_slurm_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                              struct cox_error *err);
void cox_slurm_inquire(const struct cox_allocation *allocation, struct cox_errand *errand);
int cox_slurm_read_inquiry(const struct cox_answer *answer, struct cox_allocation *allocation,
                           struct cox_error *err);
bool cox_slurm_spread(const struct cox_job_view *view, const struct cox_allocation *allocation,
                      const json_t *facts, const struct cox_strv *argv, size_t index,
                      struct cox_strv *command);

/* slurm.c */
/* Begin a command that lists the user's jobs, with times in seconds, whatever SQUEUE_* is set. */
void cox_slurm_squeue(struct cox_errand *errand);
int64_t cox_slurm_time_us(const char *seconds); /* 0 for N/A and its like */

#endif

/* step.h - commands that talk to the keeper of the job that they run in. */
#ifndef COX_STEP_H
#define COX_STEP_H

#include "base/json.h"

/* Whether this process belongs to a task whose keeper can be reached. */
bool cox_inside_job(void);

/* `cox run` inside a job: start a submission from cox_options_parse as a step on the job's own
 * slots, and wait. Returns the exit code, having printed any error. */
int cox_step_run(const json_t *submission);

/* If argv[0] is srun, mpirun or another name that jobs find first on PATH, act as that program,
 * set `*exit_code` and return true. */
bool cox_step_as_launcher(int argc, char **argv, int *exit_code);

/* `cox status TEXT` */
int cox_step_set_status(const char *text, struct cox_error *err);

#endif

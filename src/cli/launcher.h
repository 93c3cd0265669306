/* launcher.h - the command lines of srun and mpirun, read as requests for a step.
 *
 * `argv[0]` is the name by which we were called. On success the request has either programs or an
 * answer. */
#ifndef COX_LAUNCHER_H
#define COX_LAUNCHER_H

#include "cli/step_request.h"

int cox_srun_parse(int argc, char **argv, struct cox_step_request *request, struct cox_error *err);

/* Both Open MPI's options and those of Hydra, MPICH's launcher, under any of their names. */
int cox_mpirun_parse(int argc, char **argv, struct cox_step_request *request,
                     struct cox_error *err);

/* Add the programs of srun's --multi-prog file, whose text this is, for `ranks` ranks. `extra`, up
 * to its NULL, goes after each one's arguments. */
int cox_multi_prog_parse(const char *text, uint32_t ranks, char *const *extra,
                         struct cox_step_request *request, struct cox_error *err);

#endif

/* inputs.h - what goes into a task's scratch directory, and under which names. */
#ifndef COX_STAGE_INPUTS_H
#define COX_STAGE_INPUTS_H

#include "base/walk.h"
#include "model/task.h"

struct cox_input_file {
    const char *name;   /* in scratch */
    const char *source; /* absolute, with no link in it */
    const char *target; /* if it is to be a link */
    struct stat status;
};

/* Zeroed at first, apart from the first five. */
struct cox_inputs {
    const struct cox_task *task;
    /* Sees a directory before its contents. Returns 0 or -1. */
    int (*visit)(void *arg, const struct cox_input_file *file, struct cox_error *err);
    void *arg;
    const char *avoided; /* a directory to stay out of, or NULL */
    bool for_other_host; /* where a link to a file outside its tree would dangle */
    struct cox_strv names, sources;
};

/* Visit a file or a tree, unless that has been done. `path` is from the working directory. */
int cox_inputs_add(struct cox_inputs *inputs, const char *path, struct cox_error *err);
int cox_inputs_add_listed(struct cox_inputs *inputs, struct cox_error *err); /* those of --in */
void cox_inputs_free(struct cox_inputs *inputs);

bool cox_path_climbs(const char *path); /* it has a ".." */

#endif

/* fitness.h - whether this host can run a program, found out without running it. */
#ifndef COX_STAGE_FITNESS_H
#define COX_STAGE_FITNESS_H

#include "base/error.h"

#include <stdbool.h>

struct cox_fitness_case {
    const char *path;         /* absolute, or from `dir` */
    const char *shown, *host; /* for the error */
    const char *dir;          /* where it would start */
    const char *library_path; /* its LD_LIBRARY_PATH, or NULL */
};

/* Fails with ENOEXEC for another architecture, or a loader, library or version of one that is
 * missing. What is in doubt passes. */
int cox_fitness_check(const struct cox_fitness_case *program, struct cox_error *err);

/* The part of that which reads what `ld.so --list` has printed. */
int cox_fitness_judge(const struct cox_fitness_case *program, const char *listing,
                      struct cox_error *err);

#endif

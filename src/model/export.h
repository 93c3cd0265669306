/* export.h - which of the submitter's variables a job gets: Slurm's --export. */
#ifndef COX_EXPORT_H
#define COX_EXPORT_H

#include "base/error.h"
#include "base/strv.h"

/* Fill the empty `env` from the submitter's as `list` says: ALL, NONE, or names and NAME=VALUE
 * joined by commas, with or without ALL. Quotes around a value protect its commas. NULL means ALL.
 * Whatever the list, the job keeps what it needs to find cox, and has a PATH. */
int cox_export_apply(const char *list, const struct cox_strv *submitters, struct cox_strv *env,
                     struct cox_error *err);

/* Append the names of the variables that a valid `list` spells out. ALL names none. */
void cox_export_names(const char *list, struct cox_strv *names);

#endif

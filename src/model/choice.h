/* choice.h - which hosts a job asks for: by name with -w and -x, and by label with -C. */
#ifndef COX_CHOICE_H
#define COX_CHOICE_H

#include "model/spec.h"

/* The names of a host list, sorted and without repeats. NULL, or a bad list, gives none. */
void cox_names_of(const char *list, struct cox_strv *names);
bool cox_names_include(const struct cox_strv *sorted, const char *name);
/* The same for -w less -x. */
void cox_spec_named_hosts(const struct cox_spec *spec, struct cox_strv *names);

/* A constraint is alternatives joined by '|', each of terms joined by '&' or ','. A term is NAME,
 * !NAME, NAME=VALUE or NAME!=VALUE. */
int cox_constraint_check(const char *constraint, struct cox_error *err);
/* `label` gives the value of a host's label, or NULL if it has none of that name. */
bool cox_constraint_holds(const char *constraint,
                          const char *(*label)(const void *host, const char *name),
                          const void *host);

#endif

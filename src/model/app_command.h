/* app_command.h - where a {field} may stand in an entry's command, and what it becomes there. */
#ifndef COX_APP_COMMAND_H
#define COX_APP_COMMAND_H

#include "model/app.h"

/* Refuse a command in which a member's value could be a program, code or an option. A number that
 * begins an argument and has no lower bound is given that of 0. */
int cox_app_check_command(struct cox_app *app, struct cox_error *err);
/* The same for one variable. */
int cox_app_check_variable(const struct cox_app *app, const char *name, const char *value,
                           struct cox_error *err);

/* A word or a variable with `values` put in, as a new string. A value is never looked into again.
 * NULL if it is to be left out: it names an absent input, or is only a boolean that has no word. */
char *cox_app_expand(const struct cox_app *app, const char *text, const json_t *values);

#endif

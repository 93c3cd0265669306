/* apps_run.h - `cox app run`, and what the catalogue's other commands share with it. */
#ifndef COX_APPS_RUN_H
#define COX_APPS_RUN_H

#include "cli/command.h"

int cox_app_run(struct cox_client *client, const struct cox_args *args, struct cox_error *err);

char *cox_app_route(const char *name, const char *suffix); /* /apps/NAME, as a new string */
void cox_app_print_warnings(const json_t *reply);

#endif

/* commands.h - the commands of `cox trace`. */
#ifndef COX_TRACE_COMMANDS_H
#define COX_TRACE_COMMANDS_H

#include "cli/command.h"

int cox_command_trace_dump(struct cox_client *client, const struct cox_args *args,
                           struct cox_error *err);
int cox_command_trace_stats(struct cox_client *client, const struct cox_args *args,
                            struct cox_error *err);
int cox_command_trace_export(struct cox_client *client, const struct cox_args *args,
                             struct cox_error *err);
int cox_command_trace_import(struct cox_client *client, const struct cox_args *args,
                             struct cox_error *err);

#endif

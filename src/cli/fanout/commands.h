/* commands.h - the commands that act on many hosts at once. */
#ifndef COX_CLI_FANOUT_COMMANDS_H
#define COX_CLI_FANOUT_COMMANDS_H

#include "cli/command.h"

int cox_command_exec(struct cox_client *client, const struct cox_args *args, struct cox_error *err);
int cox_command_copy(struct cox_client *client, const struct cox_args *args, struct cox_error *err);

#endif

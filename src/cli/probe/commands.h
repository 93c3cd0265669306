/* commands.h - the `run` functions of cox_probe_commands. */
#ifndef COX_PROBE_COMMANDS_H
#define COX_PROBE_COMMANDS_H

#include "cli/command.h"

typedef int cox_probe_command(struct cox_client *client, const struct cox_args *args,
                              struct cox_error *err);

cox_probe_command cox_command_ls, cox_command_stat, cox_command_get, cox_command_put,
    cox_command_rm, cox_command_archive, cox_command_probe, cox_command_plot, cox_command_shell,
    cox_command_stack;

/* Returns 0 if `word` has the form JOB:PATH, or COX_EXIT_USAGE having said that it should. */
int cox_expect_job_path(const struct cox_args *args, const char *word);

#endif

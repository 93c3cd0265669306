/* report.h - what the commands that report on a stretch of the past have in common. */
#ifndef COX_CLI_REPORT_H
#define COX_CLI_REPORT_H

#include "cli/command.h"

/* An option such as --since, in seconds since 1970; they stay as they are if it was not given. A
 * span such as 7d means so long ago. */
int cox_args_moment(const struct cox_args *args, const char *name, double *seconds,
                    struct cox_error *err);
/* GET `path`, and copy the reply to standard output. */
int cox_report_print_as_is(struct cox_client *client, const char *path, struct cox_error *err);

#endif

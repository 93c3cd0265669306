/* step_client.h - the connection from a process of a task to the task's keeper. */
#ifndef COX_STEP_CLIENT_H
#define COX_STEP_CLIENT_H

#include "cli/step_request.h"

/* Run the step, passing our signals on to it, and say on standard error why it waits or failed.
 * Returns its exit code, or -1 if it could not be run. */
int cox_step_execute(struct cox_step_request *request, struct cox_error *err);

#endif

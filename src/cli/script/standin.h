/* standin.h - a process that holds a script's seat between its commands. The first request starts
 * it, and it ends with the rank's own process. */
#ifndef COX_SCRIPT_STANDIN_H
#define COX_SCRIPT_STANDIN_H

#include "base/json.h"

bool cox_standin_is_in_job(void);
bool cox_standin_runs(void);

/* Takes `request`, which is as in seat.h, and returns the reply. */
json_t *cox_standin_ask(json_t *request, struct cox_error *err);

#endif

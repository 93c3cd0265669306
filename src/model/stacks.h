/* stacks.h - the stacks of a task's ranks from several hosts, with equal ones folded. */
#ifndef COX_STACKS_H
#define COX_STACKS_H

#include "base/json.h"

/* `groups` is every host's groups in one array, each with `step`, `frames`, `error` and `ranks`,
 * such as "0-2,5"; what is malformed is left out. The result has the same form, by step and then by
 * rank. While a script has steps going, their ranks are the task's, and the script is left out. */
json_t *cox_stacks_fold(const json_t *groups);

#endif

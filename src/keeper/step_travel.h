/* step_travel.h - a step's request, made fit for another of the task's hosts.
 *
 * Variables travel as changes to the task's own, so that those which describe a host stay true of
 * each. Paths under the task's working directory or the keeper's own places are moved to where
 * those are on the other host. */
#ifndef COX_STEP_TRAVEL_H
#define COX_STEP_TRAVEL_H

#include "keeper/group.h"

/* Each returns a new STEP request. `task` is the plan of the task's own group on this host. */
json_t *cox_step_pack(const json_t *request, const struct cox_site *site,
                      const struct cox_group_plan *task);
json_t *cox_step_unpack(const json_t *packed, const struct cox_site *site,
                        const struct cox_group_plan *task);

#endif

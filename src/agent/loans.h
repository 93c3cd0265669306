/* loans.h - the agent's part in lending: the server names slots that it has been told of. */
#ifndef COX_AGENT_LOANS_H
#define COX_AGENT_LOANS_H

#include "agent/core.h"

/* As cox_slots_choose, beginning with the slots that the run's terms lend it. */
bool cox_loans_choose(const struct cox_agent *agent, const struct cox_agent_run *run,
                      struct cox_resources needs, struct cox_claim *claim);
/* Say which slots a run that goes has, unless this server knows. */
void cox_loans_tell_slots(struct cox_agent *agent, struct cox_agent_run *run);
void cox_loans_on_name_slots(struct cox_agent *agent, int64_t run);

#endif

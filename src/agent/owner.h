/* owner.h - with --when-idle, watches for the host's owner and has the tasks make way. */
#ifndef COX_OWNER_H
#define COX_OWNER_H

#include "link/message.h"

struct cox_agent;

void cox_owner_start(struct cox_agent *agent);
void cox_owner_stop(struct cox_agent *agent);

/* The pool's `when_idle`, or NULL. The host's own, in the agent's settings, comes before it. */
void cox_owner_set_terms(struct cox_agent *agent, json_t *when_idle);

/* Look, unless that was done a moment ago. An agent with no task looks only when it is asked. */
void cox_owner_look(struct cox_agent *agent);
/* Why nothing may start, or NULL. */
const char *cox_owner_presence(const struct cox_agent *agent);
/* Just before a launch. False if the run must not start; otherwise its terms are completed. */
bool cox_owner_admit(struct cox_agent *agent, struct cox_run_order *order);

#endif

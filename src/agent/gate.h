/* gate.h - where an agent that was started over ssh is reached by bridges. */
#ifndef COX_AGENT_GATE_H
#define COX_AGENT_GATE_H

#include "agent/core.h"

/* Listen on AGENT_DIR/link, and take on the environment of the last login. */
struct cox_gate *cox_gate_create(struct cox_agent *agent, struct cox_error *err);
void cox_gate_destroy(struct cox_gate *gate); /* accepts NULL */

/* The link has closed, so its bridge may leave. Accepts NULL. */
void cox_gate_release_bridge(struct cox_gate *gate);

#endif

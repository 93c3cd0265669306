/* asks.h - passing asks up and answers down. The agent keeps none: keepers repeat what is lost. */
#ifndef COX_AGENT_ASKS_H
#define COX_AGENT_ASKS_H

#include "agent/core.h"
#include "link/ask.h"

/* ASK, WITHDRAW or ASK_AGAIN, from the keeper of `run`, which may be NULL. */
void cox_agent_pass_ask(struct cox_agent *agent, struct cox_agent_run *run,
                        const struct cox_frame *frame);
void cox_agent_pass_answer(const struct cox_agent *agent, const struct cox_frame *frame);
void cox_agent_ask_again(const struct cox_agent *agent); /* a new link has been welcomed */

#endif

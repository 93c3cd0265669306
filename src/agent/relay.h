/* relay.h - starting other hosts' agents for the server, and carrying their links in streams. */
#ifndef COX_AGENT_RELAY_H
#define COX_AGENT_RELAY_H

#include "agent/core.h"

struct cox_relays *cox_relays_create(struct cox_agent *agent);
void cox_relays_destroy(struct cox_relays *relays); /* after cox_relays_close_all */

/* A frame of any stream. False if the stream is not a relay's. */
bool cox_relays_on_frame(struct cox_relays *relays, const struct cox_frame *frame);
void cox_relays_close_all(struct cox_relays *relays);

/* For an agent about to leave: true while hosts behind it may still be hearing their own QUIT.
 * cox_agent_leave_if_done is called once that is over. */
bool cox_relays_hold_back(struct cox_relays *relays);

#endif

/* volunteer.h - an agent that its host's owner has started with `cox join`. It dials the server by
 * TLS for ever, and answers to that owner. */
#ifndef COX_AGENT_VOLUNTEER_H
#define COX_AGENT_VOLUNTEER_H

#include "agent/core.h"

struct cox_volunteer *cox_volunteer_create(struct cox_agent *agent); /* NULL for any other agent */

/* These two accept NULL. */
void cox_volunteer_destroy(struct cox_volunteer *volunteer); /* after the link has been closed */
void cox_volunteer_welcomed(struct cox_volunteer *volunteer);

/* Try for a link, unless a try is under way. After a failure it sets the agent's `redial`. */
void cox_volunteer_dial(struct cox_volunteer *volunteer);
void cox_volunteer_on_addresses(struct cox_volunteer *volunteer, const struct cox_frame *frame);
void cox_volunteer_removed(struct cox_volunteer *volunteer); /* from the pool, for good */

/* Takes a connection from the owner, who has proved the agent's key with a STANDING or a LEAVE. */
void cox_volunteer_attend(struct cox_volunteer *volunteer, int fd, uint32_t type,
                          const json_t *request);

#endif

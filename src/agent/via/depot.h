/* depot.h - what an agent does as the relay of a --via pool. It takes no tasks. It keeps a book and
 * a proxy for each pilot host, and the port that their agents dial. See docs/protocol/relay.md. */
#ifndef COX_VIA_DEPOT_H
#define COX_VIA_DEPOT_H

#include "agent/core.h"

/* Sees each frame from the server first, and returns true if that was all. SETUP makes the depot.
 */
bool cox_depot_on_frame(struct cox_agent *agent, const struct cox_frame *frame);

/* The rest accept NULL. */
void cox_depot_uplink_lost(struct cox_depot *depot); /* before the link is destroyed */
/* For an agent that has long been without a server: whether a pilot runs or may yet start. */
bool cox_depot_is_needed(struct cox_depot *depot);
/* Its files go too if the agent is clearing up, or is forsaken and holds nothing of any task. */
void cox_depot_destroy(struct cox_depot *depot);

#endif

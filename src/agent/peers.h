/* peers.h - connections to other hosts' agents, direct where they can be and through the server
 * where not. */
#ifndef COX_AGENT_PEERS_H
#define COX_AGENT_PEERS_H

#include "agent/core.h"

void cox_peers_start(struct cox_agent *agent);
void cox_peers_stop(struct cox_agent *agent);

/* Returns a descriptor at once. It is a byte pipe to `service` on `host`, or just closes if that
 * cannot be had. The service is "tree", "fold", or "keeper" with the far run as `id`. There is no
 * half close: when one end closes, what it wrote is delivered and then the other end is closed. */
int cox_peers_dial(struct cox_agent *agent, const char *host, const char *service, int64_t id,
                   struct cox_error *err);

/* A socket connected to the `service` and `id` that `request` names, for the host `from`. */
int cox_peers_answer(struct cox_agent *agent, const json_t *request, struct cox_error *err);
/* The server's frames in the range of link/peer.h. */
void cox_peers_on_frame(struct cox_agent *agent, const struct cox_frame *frame);
void cox_peers_welcomed(struct cox_agent *agent);
void cox_peers_on_heartbeat(struct cox_agent *agent);
/* After a handshake, which brings in much code that an idle agent has no use for. */
void cox_peers_shrink_soon(struct cox_agent *agent);

#endif

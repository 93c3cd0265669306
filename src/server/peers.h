/* peers.h - the server's part in connections between agents: it decides who may dial whom, and
 * carries the bytes where the two cannot reach each other. */
#ifndef COX_SERVER_PEERS_H
#define COX_SERVER_PEERS_H

#include "server/host.h"

/* An agent's frames in the range of link/peer.h. */
void cox_relay_on_frame(struct cox_host *host, const struct cox_frame *frame);
/* It has fallen silent: tell those that have direct connections to it. */
void cox_relay_host_down(struct cox_host *host);

#endif

/* sampling.h - measuring this host, as the server's plan says; docs/protocol/monitor.md. */
#ifndef COX_AGENT_SAMPLING_H
#define COX_AGENT_SAMPLING_H

#include "agent/core.h"

void cox_sampling_start(struct cox_agent *agent);
void cox_sampling_stop(struct cox_agent *agent);

void cox_sampling_on_heartbeat(struct cox_agent *agent);
/* The server's frames in the range of link/sample.h. */
void cox_sampling_on_frame(struct cox_agent *agent, const struct cox_frame *frame);
void cox_sampling_uplink_lost(struct cox_agent *agent);
void cox_sampling_reaped(struct cox_agent *agent, pid_t pid, int status);
/* Takes a connection from a host that is to be this one's parent in rounds. */
void cox_sampling_accept(struct cox_agent *agent, int fd);

#endif

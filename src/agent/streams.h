/* streams.h - the streams that the agent opens itself. The rest of streams.c is in core.h. */
#ifndef COX_AGENT_STREAMS_H
#define COX_AGENT_STREAMS_H

#include "agent/core.h"

/* Carry `fd` through the server to the peer that `request` names, or close it if there is no
 * server. Takes both. */
void cox_streams_dial(struct cox_agent *agent, json_t *request, int fd);

#endif

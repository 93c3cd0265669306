/* peers_direct.h - peer connections that do not pass through the server. */
#ifndef COX_AGENT_PEERS_DIRECT_H
#define COX_AGENT_PEERS_DIRECT_H

#include "agent/core.h"

struct cox_direct;

struct cox_direct *cox_direct_create(struct cox_agent *agent);
void cox_direct_destroy(struct cox_direct *direct);

/* Carry `fd` to the `service` and `id` on `host` that `request` names, and through the server if
 * there is no direct way. Takes both. */
void cox_direct_dial(struct cox_direct *direct, json_t *request, int fd);

void cox_direct_on_frame(struct cox_direct *direct, const struct cox_frame *frame);
void cox_direct_welcomed(struct cox_direct *direct);

#endif

/* bridge.h - how an agent is reached over ssh; docs/protocol/ssh.md explains it. */
#ifndef COX_LINK_BRIDGE_H
#define COX_LINK_BRIDGE_H

enum { COX_MSG_BRIDGE = 60 }; /* between a bridge and its agent */

/* The `op` of an OPEN that asks an agent to start another. */
#define COX_RELAY_OP "relay"

#endif

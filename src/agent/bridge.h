/* bridge.h - `cox --bridge`, which ssh runs on a host. */
#ifndef COX_AGENT_BRIDGE_H
#define COX_AGENT_BRIDGE_H

/* Start the agent unless it runs, give it our input and output as its link, and stay until it has
 * done with them. Each line for the launcher begins with `mark`. */
int cox_bridge_main(const char *mark);

#endif

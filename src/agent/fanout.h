/* fanout.h - this host's part in `cox exec` and `cox copy`: its own process, and relaying. */
#ifndef COX_AGENT_FANOUT_H
#define COX_AGENT_FANOUT_H

#include "link/fanout.h"

#include <sys/types.h>

struct cox_agent;

/* Both end whatever commands are running; at the start, those of an agent that was killed. */
void cox_fanout_start(struct cox_agent *agent);
void cox_fanout_stop(struct cox_agent *agent);

/* Takes `fd`, a pipe from the agent of `from_host`, which is our parent in some trees. */
void cox_fanout_accept(struct cox_agent *agent, const char *from_host, int fd);

/* A frame of the server's, for which cox_is_fanout_message holds. */
void cox_fanout_on_order(struct cox_agent *agent, const struct cox_frame *frame);
/* Before the uplink is destroyed. */
void cox_fanout_uplink_lost(struct cox_agent *agent);
/* Some child of the agent has been waited for. */
void cox_fanout_reaped(struct cox_agent *agent, pid_t pid, int status);

/* Whether a process descends from a command of `cox exec`. */
bool cox_fanout_started(pid_t pid);

#endif

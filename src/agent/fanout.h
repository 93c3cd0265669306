/* fanout.h - this host's part in `cox exec` and `cox copy`. */
#ifndef COX_AGENT_FANOUT_H
#define COX_AGENT_FANOUT_H

struct cox_agent;

/* Takes `fd`, a pipe from the agent of `from_host`, which is our parent in some trees. */
void cox_fanout_accept(struct cox_agent *agent, const char *from_host, int fd);

#endif

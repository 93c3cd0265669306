/* agent.h - the process that stands for one host. */
#ifndef COX_AGENT_H
#define COX_AGENT_H

/* `cox agent AGENT_DIR`. That directory holds its settings and all its state. */
int cox_agent_main(const char *dir);

#endif

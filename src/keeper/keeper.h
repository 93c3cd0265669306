/* keeper.h - the process that owns a task's ranks on one host. */
#ifndef COX_KEEPER_H
#define COX_KEEPER_H

/* `cox keeper AGENT_DIR`, with its connection to the agent as descriptor 3. */
int cox_keeper_main(const char *agent_dir);

#endif

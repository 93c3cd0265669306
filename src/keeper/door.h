/* door.h - the keeper's socket, by which come a restarted agent and the task's own processes. */
#ifndef COX_DOOR_H
#define COX_DOOR_H

#include "keeper/run.h"

struct cox_door_ops {
    /* Someone has sent HELLO, perhaps the agent that started us. Return true to make it the agent.
     */
    bool (*hello)(void *arg, const json_t *hello, struct cox_conn *conn, bool is_agent);
    void (*order)(void *arg, const struct cox_frame *frame); /* from the agent */
    void (*agent_lost)(void *arg);                           /* its connection is no more */
    struct cox_keeper_run *(*current_run)(void *arg);        /* may return NULL */
};

struct cox_door;

/* Listen at the site's socket path. Takes `agent_fd`, on which the first HELLO will come. */
struct cox_door *cox_door_create(struct cox_site *site, int agent_fd,
                                 const struct cox_door_ops *ops, void *arg, struct cox_error *err);
void cox_door_destroy(struct cox_door *door); /* removes the socket; accepts NULL */

/* False once the socket has been removed, after which no agent can ever adopt us. */
bool cox_door_reachable(const struct cox_door *door);

#endif

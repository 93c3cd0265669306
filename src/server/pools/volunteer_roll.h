/* volunteer_roll.h - what JOIN and LEAVE do to a pool's hosts. */
#ifndef COX_SERVER_VOLUNTEER_ROLL_H
#define COX_SERVER_VOLUNTEER_ROLL_H

#include "link/join.h"
#include "server/pool.h"

struct cox_roll_caller {
    enum cox_join_purpose purpose;
    const char *fingerprint; /* of the key that it has proved */
    const char *address;
    struct cox_host *host; /* whose key that is, or NULL; set if a host is made */
};

/* Carry out a request. Returns the reply, which is to be sent once the open batch is stored. */
json_t *cox_roll_answer(struct cox_pool *pool, struct cox_roll_caller *caller,
                        const struct cox_frame *frame);

#endif

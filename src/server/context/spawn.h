/* spawn.h - from a task's request to an admitted submission, and from that to its child. */
#ifndef COX_SERVER_SPAWN_H
#define COX_SERVER_SPAWN_H

#include "server/context/ask.h"

extern const struct cox_ask_op cox_spawn_ops[];

struct cox_spawn;

/* Reads. Begin to prepare what `request` describes, which has the fields of the op `spawn`. The ask
 * is woken when that is done. NULL if it is refused at once. */
struct cox_spawn *cox_spawn_begin(struct cox_ask *ask, const json_t *request,
                                  struct cox_error *err);
bool cox_spawn_is_prepared(const struct cox_spawn *spawn);
/* Reads. Then check it against the queue, the hosts and the quotas. The submission stays the
 * spawn's, and is good for this turn of the loop. */
struct cox_submission *cox_spawn_admit(struct cox_spawn *spawn, struct cox_error *err);
void cox_spawn_destroy(struct cox_spawn *spawn); /* at any time; accepts NULL */

#endif

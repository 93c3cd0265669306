/* warden.h - the process that an engine runs on each node of a pilot. It keeps an agent there, and
 * is the subreaper of all that follows, so that the engine can find it all and none outlives it. */
#ifndef COX_PILOT_WARDEN_H
#define COX_PILOT_WARDEN_H

#include "pool/batch/engine.h"

/* What one node knows of its pilot. */
struct cox_posting {
    json_t *ticket;
    const struct cox_engine *engine;
    struct cox_allocation allocation;
    int64_t started_us;
};

/* Returns when the agent has left: 0, 1 if it never found its server, or -1. */
int cox_warden_run(const struct cox_posting *posting, struct cox_error *err);

#endif

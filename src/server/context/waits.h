/* waits.h - what a blocked task waits for. */
#ifndef COX_WAITS_H
#define COX_WAITS_H

#include "server/context/ask.h"

struct cox_ask_cursor {
    const struct cox_run *part;
    size_t place;
};

/* The next of a task's asks that are blocked, or NULL. The cursor starts zeroed. */
struct cox_ask *cox_next_blocked_ask(const struct cox_run *lead, struct cox_ask_cursor *cursor);
/* Whether it cannot be answered before this child or allocation of its task has started. */
bool cox_ask_hangs_on(const struct cox_ask *ask, const struct cox_job *child);

#endif

#include "pool/ssh/retry.h"

#include "base/mem.h"

#include <errno.h>

enum {
    SHORTEST_MS = 1000,
    LONGEST_WITH_TASKS_MS = 10000,
    LONGEST_MS = 60000,
    /* Repeated refusals get accounts locked and addresses banned. */
    SHORTEST_AFTER_REFUSAL_MS = 10000,
    LONGEST_AFTER_REFUSAL_MS = 15 * 60 * 1000
};

int64_t cox_ssh_retry_delay_ms(int code, int64_t failing_ms, bool has_tasks, uint32_t chance)
{
    bool refused = code == EACCES || code == ENOEXEC;
    int64_t shortest = refused ? SHORTEST_AFTER_REFUSAL_MS : SHORTEST_MS;
    int64_t longest = has_tasks ? LONGEST_WITH_TASKS_MS : LONGEST_MS;
    if (refused)
        longest = LONGEST_AFTER_REFUSAL_MS;
    int64_t delay = COX_MIN(COX_MAX(refused ? failing_ms : failing_ms / 2, shortest), longest);
    return delay - chance % (delay / 4);
}

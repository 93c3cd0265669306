#include "model/state.h"

#include "base/text.h"

static const char *const names[COX_STATE_COUNT] = {
    "held", "queued", "starting", "running", "done", "failed", "cancelled", "timeout", "lost"};

const char *cox_state_name(enum cox_state state)
{
    return state < COX_STATE_COUNT ? names[state] : "unknown";
}

bool cox_state_parse(const char *name, enum cox_state *state)
{
    for (enum cox_state candidate = 0; candidate < COX_STATE_COUNT; candidate++) {
        if (cox_streq(name, names[candidate])) {
            *state = candidate;
            return true;
        }
    }
    return false;
}

bool cox_state_ended(enum cox_state state)
{
    return state >= COX_DONE;
}

bool cox_state_is_failure(enum cox_state state)
{
    return state == COX_FAILED || state == COX_TIMEOUT || state == COX_LOST;
}

enum cox_state cox_state_of_job(const int64_t counts[COX_STATE_COUNT])
{
    int64_t ended = counts[COX_DONE] + counts[COX_FAILED] + counts[COX_TIMEOUT] + counts[COX_LOST];
    /* A sweep stays running in the instant between two of its tasks. */
    if (counts[COX_RUNNING] || (counts[COX_STARTING] && ended))
        return COX_RUNNING;
    static const enum cox_state by_weight[] = {COX_STARTING, COX_QUEUED, COX_HELD,     COX_FAILED,
                                               COX_TIMEOUT,  COX_LOST,   COX_CANCELLED};
    for (unsigned i = 0; i < sizeof(by_weight) / sizeof(by_weight[0]); i++) {
        if (counts[by_weight[i]])
            return by_weight[i];
    }
    return COX_DONE;
}

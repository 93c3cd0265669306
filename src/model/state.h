/* state.h - the states of jobs and tasks. The numbers are stored and sent: only ever add. */
#ifndef COX_STATE_H
#define COX_STATE_H

#include <stdbool.h>
#include <stdint.h>

enum cox_state {
    COX_HELD,
    COX_QUEUED,
    COX_STARTING,
    COX_RUNNING,
    COX_DONE,
    COX_FAILED,
    COX_CANCELLED,
    COX_TIMEOUT,
    COX_LOST,
    COX_STATE_COUNT
};

/* Exit codes that are ours, not the program's. */
enum {
    COX_EXIT_TIMEOUT = 124,
    COX_EXIT_REFUSED = 125,
    COX_EXIT_CANNOT_EXECUTE = 126,
    COX_EXIT_NOT_FOUND = 127,
    COX_EXIT_SIGNAL_BASE = 128,
    COX_EXIT_CANCELLED = 143
};

const char *cox_state_name(enum cox_state state);
bool cox_state_parse(const char *name, enum cox_state *state);
bool cox_state_ended(enum cox_state state);
bool cox_state_is_failure(enum cox_state state); /* failed, timeout or lost */

/* The state of a job whose tasks are in each state so many times. */
enum cox_state cox_state_of_job(const int64_t counts[COX_STATE_COUNT]);

#endif

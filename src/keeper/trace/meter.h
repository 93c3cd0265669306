/* meter.h - what the tracer counts for a program that uses libcox, with or without --trace. */
#ifndef COX_TRACE_METER_H
#define COX_TRACE_METER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* With this variable at 1, the tracer only counts. */
#define COX_METER_VARIABLE "COX_COUNT_MPI"

enum { COX_METER_PEERS = 4096 };

struct cox_meter {
    _Atomic bool running;   /* MPI has been called */
    _Atomic int64_t inside; /* a stopwatch */
    /* Receives that have been posted, and sends by their receivers. They wrap around. */
    _Atomic uint32_t received, sent[COX_METER_PEERS];
};

/* The tracer's: go on counting in `next`, or with NULL in memory of its own. The time starts at 0.
 */
void cox_tracer_meter(struct cox_meter *next);

/* A *stopwatch* is twice the time that it has run. While it runs it is 1 more than twice that time
 * less the present one, so that a single load tells all. */
static inline int64_t cox_stopwatch_read(int64_t watch, int64_t now_ns)
{
    return watch & 1 ? (int64_t)((uint64_t)(watch >> 1) + (uint64_t)now_ns) : watch / 2;
}

static inline int64_t cox_stopwatch_set(int64_t watch, bool running, int64_t now_ns)
{
    int64_t run_ns = cox_stopwatch_read(watch, now_ns);
    return running ? (run_ns - now_ns) * 2 + 1 : run_ns * 2;
}

#endif

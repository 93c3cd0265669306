/* theta.h - how long a queue takes to start something, by its accounts. */
#ifndef COX_PLAN_THETA_H
#define COX_PLAN_THETA_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct cox_theta {
    int64_t median_ms, shortest_ms, longest_ms;
    size_t jobs;  /* whose waits those are; 0 if theta was given */
    double since; /* when the first of them started, in seconds since 1970 */
    char *queue;  /* the caller frees it, also after a failure */
    int64_t queue_cpus;
};

/* Ask the server, which is started if need be. A NULL `queue` is the default one. */
int cox_theta_measure(const char *queue, struct cox_theta *theta, struct cox_error *err);

#endif

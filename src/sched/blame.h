/* blame.h - telling a bad host from a bad job. No I/O and no clock.
 *
 * A host is blamed for a run of failures that is too long to be chance, given how often the same
 * work fails on hosts that are known to be able to do it. Work that has not succeeded elsewhere
 * since the host began to fail it is no evidence, nor is a task that has failed on another host
 * too. */
#ifndef COX_BLAME_H
#define COX_BLAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cox_blame;

struct cox_attempt {
    int64_t work; /* the same for all tasks of one command */
    int64_t job;
    uint32_t task;
    int64_t host; /* any number that stands for it */
    bool failed;
};

/* `failures` is how many count against the host, or 0 if new evidence has cleared it. It must not
 * call the functions below. */
typedef void cox_blame_verdict(void *arg, int64_t host, size_t failures);

struct cox_blame *cox_blame_create(cox_blame_verdict *verdict, void *arg);
void cox_blame_destroy(struct cox_blame *blame); /* accepts NULL */

/* Takes constant time. The verdicts may be on other hosts than the attempt's. */
void cox_blame_record(struct cox_blame *blame, const struct cox_attempt *attempt);
void cox_blame_forgive(struct cox_blame *blame, int64_t host); /* its failures so far */

#endif

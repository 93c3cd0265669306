/* usage.h - what a run's processes use, and the watch over its memory limit. */
#ifndef COX_USAGE_H
#define COX_USAGE_H

#include "keeper/family.h"

struct cox_usage {
    int64_t limit_bytes; /* 0 for none */
    int64_t cpu_us, mem_bytes, peak_bytes;
    bool exceeded;

    /* The sampler's own; zero at first. */
    int64_t interval_ms;
    int64_t shared_bytes; /* by how much the sum of resident sizes was too high... */
    int64_t shared_at_bytes, shared_at_ms; /* ...when it was this, at this time */
    bool suspected;
    int64_t host_kills;
};

/* Measure `procs`, which is the whole family. */
void cox_usage_measure(struct cox_usage *usage, const struct cox_family *family,
                       struct cox_proc_list procs);
/* Look now. Returns how long to wait before the next look. */
int64_t cox_usage_sample(struct cox_usage *usage, const struct cox_family *family);
/* Take the exact figures, once every process has been reaped. */
void cox_usage_settle(struct cox_usage *usage, const struct cox_family *family);
/* Whether the kernel has killed anything on this host for want of memory since the last sample. */
bool cox_usage_host_ran_out(const struct cox_usage *usage);

#endif

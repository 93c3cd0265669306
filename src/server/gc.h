/* gc.h - removing old jobs with their stored output, on request and to keep the home bounded. */
#ifndef COX_GC_H
#define COX_GC_H

#include "server/core.h"

struct cox_collector *cox_gc_create(struct cox_server *server);
void cox_gc_destroy(struct cox_collector *collector); /* accepts NULL */
void cox_gc_note_job_ended(struct cox_collector *collector);

struct cox_gc_sweep {
    int64_t ended_before_us;
    int64_t keep; /* so many of the last jobs to end stay in any case */
    bool dry_run;
    int64_t before; /* the id that it has come down to; start at INT64_MAX */
    int64_t removed;
};

/* Reads. Remove one batch. Returns false when there are no more. */
bool cox_gc_step(struct cox_server *server, struct cox_gc_sweep *sweep);
/* Whether directories are still being removed. Watchers of job 0 are woken as each batch goes. */
bool cox_gc_busy(const struct cox_collector *collector);
/* Until it is, a job that has been removed can still be read. */
bool cox_gc_is_stored(const struct cox_collector *collector);

#endif

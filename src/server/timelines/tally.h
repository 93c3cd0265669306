/* tally.h - how many processors a context held, used and left idle, from its runs and their waits.
 */
#ifndef COX_TALLY_H
#define COX_TALLY_H

#include "sched/slots.h"
#include "timeline/recorder.h"

/* Starts zeroed. */
struct cox_tally {
    struct cox_tally_step *steps;
    size_t count, capacity;
};

/* A stretch of time, whose end is INT64_MAX if it has none yet. */
struct cox_stretch {
    int64_t from_us, until_us;
};

/* A run holds `cpus` of a host, among them `slots`, which other runs may hold too. */
void cox_tally_hold(struct cox_tally *tally, struct cox_stretch stretch, uint32_t host,
                    int64_t cpus, const struct cox_claim *slots);
void cox_tally_use(struct cox_tally *tally, struct cox_stretch stretch, int64_t cpus); /* or < 0 */

/* Add the container `processors`, with its three variables. */
int cox_tally_record(struct cox_tally *tally, struct cox_recorder *recorder, int64_t origin_us,
                     struct cox_error *err);
void cox_tally_free(struct cox_tally *tally);

#endif

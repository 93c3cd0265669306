/* place.h - which waiting tasks get which hosts. No I/O and no clock.
 *
 * A pass offers the hosts to each job in the queue's order. A job that cannot have all it wants
 * reserves what one more of its tasks needs. Later jobs fill in around that reservation and never
 * into it, so small jobs use what would lie idle and a wide job is never starved. */
#ifndef COX_PLACE_H
#define COX_PLACE_H

#include "model/spec.h"

struct cox_resources {
    int64_t cpus, mem_bytes, gpus;
};

enum cox_shortage { COX_ENOUGH, COX_SHORT_OF_CPUS, COX_SHORT_OF_MEMORY, COX_SHORT_OF_GPUS };

/* What one task takes of a host that has `total`. */
struct cox_resources cox_task_needs(const struct cox_spec *spec, struct cox_resources total);
enum cox_shortage cox_shortage_of(struct cox_resources needs, struct cox_resources available);
void cox_resources_add(struct cox_resources *sum, struct cox_resources each, int64_t times);

struct cox_offer {
    struct cox_resources total, free;
    bool allowed;    /* in: whether this job may use the host */
    int64_t granted; /* out: how many of its tasks go there */
};

/* Place up to `wanted` tasks, taking from `free`. Returns how many are left waiting for slots that
 * will come free; a job that no host could ever run waits for none and reserves nothing. */
int64_t cox_place(const struct cox_spec *spec, int64_t wanted, struct cox_offer *offers,
                  size_t count);

/* How many tasks to keep waiting at an agent behind `width` running ones, so that it does not idle
 * while the server commits. `typical_us` is how long one takes, or 0 if none has ended yet. */
int64_t cox_prefetch_depth(int64_t width, int64_t typical_us);

#endif

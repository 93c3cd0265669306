/* place.h - which waiting tasks get which hosts. No I/O and no clock.
 *
 * This file places tasks that one host holds, and spread.h those that take several. */
#ifndef COX_PLACE_H
#define COX_PLACE_H

#include "model/spec.h"

struct cox_resources {
    int64_t cpus, mem_bytes, gpus;
};

enum cox_shortage { COX_ENOUGH, COX_SHORT_OF_CPUS, COX_SHORT_OF_MEMORY, COX_SHORT_OF_GPUS };

/* What `ranks` of a task's ranks take of a host that has `total`, and what all of them do. */
struct cox_resources cox_ranks_need(const struct cox_spec *spec, uint32_t ranks,
                                    struct cox_resources total);
struct cox_resources cox_task_needs(const struct cox_spec *spec, struct cox_resources total);
enum cox_shortage cox_shortage_of(struct cox_resources needs, struct cox_resources available);
void cox_resources_add(struct cox_resources *sum, struct cox_resources each, int64_t times);

struct cox_offer {
    struct cox_resources total, free;
    uint64_t group; /* equal for the hosts of one switch; 0 if that is not known */
    uintptr_t side; /* equal for hosts that may share a task, whose parts trust one another */
    void *host;     /* the caller's */

    /* For the job that is being served. */
    bool required;   /* each task is to have a part here */
    bool avoided;    /* a task has just failed here, so it is the last resort */
    int64_t granted; /* out: how many tasks cox_place sends here */
};

/* Place up to `wanted` tasks, the emptiest hosts first, taking from `free`. Returns how many are
 * left. */
int64_t cox_place(const struct cox_spec *spec, int64_t wanted, struct cox_offer *const *offers,
                  size_t count);

/* How many tasks to keep waiting at an agent behind `width` running ones, so that it does not idle
 * while the server commits. `typical_us` is how long one takes, or 0 if none has ended yet.
 *
 * Nobody can tell which of those an agent has started once its link is cut, so a host that is `far`
 * gets them only if they are known to be brief. */
int64_t cox_prefetch_depth(int64_t width, int64_t typical_us, bool far);

#endif

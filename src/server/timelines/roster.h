/* roster.h - the timeline that every job has: its runs, as states on the slots of its hosts.
 *
 * The database does not know slots, so each run is given the first of its host that is free. A
 * job that has spawned has all its context's runs, and a tally of its processors. */
#ifndef COX_ROSTER_H
#define COX_ROSTER_H

#include "base/strv.h"
#include "server/job.h"
#include "server/timelines/tally.h"
#include "store/tenures.h"
#include "timeline/names.h"

/* Filled a page at a time on the loop, and then written on a thread. Starts zeroed. */
struct cox_roster {
    struct cox_stint *stints;
    size_t count, capacity;
    struct cox_strv hosts;
    struct cox_names host_numbers;
    int64_t next_task, job_id;
    int64_t hidden_id; /* of the spawned task or allocation that is being added, or 0 */
    bool is_context;   /* it has some, and so a tally */
    struct cox_tally tally;
    struct cox_wait *waits; /* of the stints */
    size_t wait_count;
    int64_t submitted_us, now_us; /* the second is 0 if the job has ended */
};

/* Reads. Add a page of the runs of the job, or of its `task` unless that is -1. True at the end. */
bool cox_roster_fill(struct cox_roster *roster, struct cox_job *job, int64_t task);
/* Blocks. Put a store in the place of `name` in the directory `dir_path`, which is made. */
int cox_roster_write(struct cox_roster *roster, const char *dir_path, const char *name,
                     struct cox_error *err);
void cox_roster_free(struct cox_roster *roster); /* it is left zeroed */

#endif

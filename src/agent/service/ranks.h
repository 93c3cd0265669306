/* ranks.h - the processes behind the ranks in a keeper's `inspect` answer. */
#ifndef COX_SERVICE_RANKS_H
#define COX_SERVICE_RANKS_H

#include "base/json.h"

#include <sys/types.h>

struct cox_live_rank {
    int64_t step, rank;
    pid_t pid;     /* the process that was started */
    pid_t program; /* the one that does the work: that, or what its wrapper script started */
};

struct cox_live_ranks {
    struct cox_live_rank *items; /* by step, then rank; the caller frees it */
    size_t count;
};

/* While a job script has steps going, their ranks are the job's, and the script is left out. */
struct cox_live_ranks cox_live_ranks_of(const json_t *request);

/* In the child of a service, before exec: undo what the agent and the service did to signals, and
 * close all but the standard descriptors. */
void cox_service_child_reset(void);

/* Replace this process by argv[0], found on the PATH of `env`. Returns on failure. */
void cox_service_exec(char *const argv[], const struct cox_strv *env);

#endif

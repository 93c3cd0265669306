/* runs.h - stored runs: one row for each attempt at a task. */
#ifndef COX_STORE_RUNS_H
#define COX_STORE_RUNS_H

#include "link/message.h"
#include "store/store.h"

enum { COX_HOST_NAME_SIZE = 65 };

struct cox_run_record {
    int64_t id, job;
    uint32_t task;
    uint32_t attempt;              /* from 1 */
    uint32_t tries;                /* since the task was submitted or retried by hand, from 1 */
    char host[COX_HOST_NAME_SIZE]; /* empty if it was cancelled before it had one */
    bool superseded;               /* the task has gone back to the queue since */
    bool cancelling;
    /* For a task that may span hosts: which of its parts this is, how many there are, and this
     * one's ranks. All 0 otherwise. The parts' ids are consecutive, and only part 0 is scanned. */
    uint32_t part, parts, ranks;
    struct cox_result result; /* until it ends, its state is starting or running */
};

void cox_store_add_run(struct cox_store *store, const struct cox_run_record *run);
void cox_store_update_run(struct cox_store *store, const struct cox_run_record *run);
void cox_store_remove_run(struct cox_store *store, int64_t id); /* one that never started */
/* Supersede a task's runs, and give it all its automatic retries again. */
void cox_store_requeue_task(struct cox_store *store, int64_t job, uint32_t task);

bool cox_store_load_run(struct cox_store *store, int64_t id, struct cox_run_record *run);

/* Append the hosts of the members of the task's attempt that started nearest to a time. */
void cox_store_list_member_hosts(struct cox_store *store, int64_t job, int64_t task,
                                 int64_t started_us, struct cox_strv *hosts);

/* `visit` returns false to stop. It must not start the same kind of scan. */
typedef bool cox_run_visitor(void *arg, const struct cox_run_record *run);

/* A job's runs by task and then by attempt, from task `first`. `states` has bit N for state N. */
void cox_store_scan_runs(struct cox_store *store, int64_t job, int64_t first, unsigned states,
                         cox_run_visitor *visit, void *arg);
/* The id of the job's first run after `after` that wrote anything, or 0. `task` may be -1 for all.
 */
int64_t cox_store_next_output(struct cox_store *store, int64_t job, int64_t task, int64_t after);
/* The same among the tasks that the job has spawned. */
int64_t cox_store_next_spawned_output(struct cox_store *store, int64_t job, int64_t after);

#endif

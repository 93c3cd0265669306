/* context.h - a job together with the tasks that it has spawned.
 *
 * Each spawned task is a hidden job (model/job_id.h) of one task, which has its number. So for any
 * run, cox_id_context(run->record.job) and run->record.task are the 7 and the 3 that users see. The
 * job that was submitted is the *root*, and its own tasks are *first tasks*. A root stays active
 * for as long as any task of its context is unfinished. */
#ifndef COX_SERVER_CONTEXT_H
#define COX_SERVER_CONTEXT_H

#include "model/job_id.h"
#include "server/job.h"
#include "store/spawned.h"

enum { COX_MAX_DEPTH = 256, COX_MAX_SPAWNED = 100000, COX_MAX_SPAWNED_UNFINISHED = 10000 };

/* What is kept in memory of every spawned task, ended or not. */
struct cox_kin {
    struct cox_spawned_record record;
    uint32_t next_sibling, next_unwaited; /* their numbers, or 0 */
};

struct cox_context {
    uint32_t first; /* the number of kin[0] */
    struct cox_kin *kin;
    size_t count, capacity;
    int64_t counts[COX_STATE_COUNT];
    struct cox_map broods;  /* by parent */
    struct cox_jobs active; /* the hidden jobs that are */
};

/* The job itself, or for a hidden one its root if that is active, as it is while the job has not
 * ended. Otherwise NULL. */
struct cox_job *cox_job_root(const struct cox_job *job);

/* These take an active root, and do not read. */

int64_t cox_context_size(const struct cox_job *root);       /* first tasks and spawned ones */
int64_t cox_context_unfinished(const struct cox_job *root); /* of the spawned ones */
uint32_t cox_context_next_number(const struct cox_job *root);
/* NULL for a first task, or a number that no task has. It moves at the next spawn. */
struct cox_kin *cox_context_kin(const struct cox_job *root, int64_t number);
/* A task's children in order: the first with `after` NULL, and NULL after the last. */
struct cox_kin *cox_context_next_child(const struct cox_job *root, uint32_t parent,
                                       const struct cox_kin *after);
/* Likewise those that have not been waited for, at no cost for the others. */
struct cox_kin *cox_context_next_unwaited(const struct cox_job *root, uint32_t parent,
                                          struct cox_kin *after);
void cox_context_set_waited(const struct cox_job *root, struct cox_kin *kin, bool waited);
bool cox_context_has_task(const struct cox_job *root, int64_t number);
/* Whether a task that it has is over, with no retry to come. That may not be stored yet. */
bool cox_context_task_ended(const struct cox_job *root, uint32_t number);
/* The job that has the task: the root, a hidden job that is active, or NULL. */
struct cox_job *cox_context_job_of(struct cox_job *root, uint32_t number);

/* The root and then its active hidden jobs: the first with `after` NULL, and NULL after the last.
 */
struct cox_job *cox_context_next_job(const struct cox_job *root, const struct cox_job *after);
/* Likewise the job's runs, and with `spawned` those of its hidden jobs after them. */
struct cox_run *cox_context_next_run(const struct cox_job *job, bool spawned,
                                     const struct cox_run *after);
/* Whether a task that descends from this one is unfinished, or its end is not stored yet. */
bool cox_context_is_busy_below(const struct cox_job *root, uint32_t task);

/* Reads. As cox_context_job_of for any root, and for tasks that have ended. Give it back with
 * cox_job_put. */
struct cox_job *cox_context_get_job(struct cox_job *root, int64_t number);
/* Reads. Add the root's spawned tasks in each state to `counts`. */
void cox_context_count(const struct cox_job *root, int64_t counts[COX_STATE_COUNT]);
/* Reads. Give root->context, which goes when the root does, to one that has spawned. */
void cox_context_load(struct cox_job *root);
void cox_context_destroy(struct cox_context *context); /* accepts NULL */

/* Make an admitted submission the next task of the context of `parent`, which has ended no attempt
 * since `attempt` began. Takes the spec. spawn.h has the checks that come first. */
struct cox_job *cox_context_add(struct cox_job *parent, uint32_t task, uint32_t attempt,
                                struct cox_submission *submission);

/* Cancel all that descends from a task, or with -1 from any. It is done just before the next
 * commit, so it may be asked for at any time. `job` need not be active. */
void cox_context_cancel_below(const struct cox_job *job, int64_t task, const char *reason);
void cox_contexts_settle(struct cox_server *server);
void cox_contexts_unload(struct cox_server *server);

/* For job.c and run.c: a hidden job's state has changed; and an attempt at any task has ended. */
void cox_context_note_activity(struct cox_job *job, bool active);
void cox_context_note_state(const struct cox_job *job);
void cox_context_note_end(const struct cox_job *job, const struct cox_run_record *run);

#endif

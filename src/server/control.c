#include "server/control.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/admit.h"
#include "server/context/context.h"
#include "server/run.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PINNED = 100000 }; /* each gets a row and an event, in one turn of the loop */

static void set_pending_state(struct cox_job *job, enum cox_state state, const char *reason)
{
    job->record.pending_state = state;
    cox_str_replace(&job->record.stop_reason, reason);
    if (state != COX_QUEUED)
        cox_job_recall(job);
    cox_job_touch(job);
    cox_job_refresh(job, 0);
    cox_store_commit_now(job->server->store);
}

void cox_job_stop(struct cox_job *job, const char *reason)
{
    set_pending_state(job, COX_CANCELLED, reason);
}

void cox_job_check_failures(struct cox_job *job)
{
    int64_t failures = job->ended[COX_FAILED] + job->ended[COX_TIMEOUT] + job->ended[COX_LOST];
    if (!job->spec->max_failures || failures < job->spec->max_failures ||
        job->record.pending_state == COX_CANCELLED)
        return;
    char reason[96];
    snprintf(reason, sizeof(reason), "not started, since the job reached --max-failures %u",
             job->spec->max_failures);
    cox_job_stop(job, reason);
}

static bool is_over(const struct cox_job *job)
{
    return !job->active || cox_state_ended(job->record.state);
}

static void cancel_runs(struct cox_job *job, int64_t task, const char *reason)
{
    struct cox_run *next = TAILQ_FIRST(&job->runs);
    for (struct cox_run *run; (run = next);) {
        next = TAILQ_NEXT(run, job_link);
        if (task < 0 || run->record.task == task)
            cox_run_cancel(run, reason);
    }
}

void cox_job_cancel_alone(struct cox_job *job, int64_t task, const char *reason)
{
    if (is_over(job))
        return;
    uint32_t position = 0;
    if (job->spec->kind == COX_PLAIN)
        task = -1;
    if (task < 0) {
        job->record.cancelled = true;
        cox_job_stop(job, reason);
    } else if (cox_array_position(&job->spec->array, (uint32_t)task, &position) &&
               job->tasks[position] == COX_TASK_PENDING &&
               job->record.pending_state != COX_CANCELLED) {
        cox_task_cancel_pending(job, position, "cancelled before it started");
    }
    cancel_runs(job, task, reason);
    cox_job_refresh(job, 0);
}

void cox_job_cancel(struct cox_job *job, int64_t task, const char *reason)
{
    if (job->spec->kind == COX_PLAIN)
        task = -1;
    cox_context_cancel_below(job, job->spec->depth ? cox_id_number(job->record.id) : task, reason);
    if (!is_over(job))
        cox_job_event(job, "action", task, "cancel");
    cox_job_cancel_alone(job, task, reason);
}

void cox_job_interrupt(struct cox_job *job)
{
    if (is_over(job) || job->record.cancelled)
        return;
    job->record.cancelled = true;
    cox_job_stop(job, "interrupted");
    for (struct cox_job *child = job; (child = cox_context_next_job(job, child));)
        cox_job_interrupt(child);
}

static int refuse_state(const struct cox_job *job, const char *what, struct cox_error *err)
{
    return cox_fail(err, EALREADY, "%s %s %s: it is %s", job->spec->depth ? "task" : "job",
                    cox_id_label(job->record.id).text, what, cox_state_name(job->record.state));
}

static void change_pending_states(struct cox_job *root, enum cox_state from, enum cox_state to)
{
    for (struct cox_job *job = NULL; (job = cox_context_next_job(root, job));) {
        if (!is_over(job) && job->record.pending_state == from)
            set_pending_state(job, to, NULL);
    }
}

int cox_job_hold(struct cox_job *job, struct cox_error *err)
{
    if (!is_over(job) && job->record.pending_state == COX_HELD)
        return 0;
    if (is_over(job) || (!job->line && !job->record.spawned)) {
        refuse_state(job, "has no waiting task to hold", err);
        return is_over(job)
                   ? -1
                   : cox_error_hint(err, "`cox signal %s STOP` pauses it, and CONT resumes it",
                                    cox_id_label(job->record.id).text);
    }
    cox_job_event(job, "action", -1, "hold");
    change_pending_states(job, COX_QUEUED, COX_HELD);
    return 0;
}

int cox_job_release(struct cox_job *job, struct cox_error *err)
{
    bool held = false;
    for (const struct cox_job *each = NULL; (each = cox_context_next_job(job, each));)
        held |= !is_over(each) && each->record.pending_state == COX_HELD;
    if (!held)
        return refuse_state(job, "is not held", err);
    cox_job_event(job, "action", -1, "release");
    change_pending_states(job, COX_HELD, COX_QUEUED);
    return 0;
}

static bool ended_badly(const struct cox_job *job, uint32_t position)
{
    uint8_t state = job->tasks[position];
    if (state == COX_TASK_PENDING)
        return job->record.pending_state == COX_CANCELLED;
    return cox_state_ended(state) && state != COX_DONE;
}

static int amend(struct cox_job *job, const json_t *options, struct cox_error *err)
{
    /* Tried on a copy, so that a refusal changes nothing. */
    json_t *json = cox_spec_to_json(job->spec);
    struct cox_spec *trial = cox_spec_from_json(json, err);
    json_decref(json);
    bool changes = json_object_size(options) > 0;
    int result = trial && (!changes || cox_spec_amend(trial, options, err) == 0)
                     ? cox_admit(job->server, trial, NULL, err)
                     : -1;
    if (result == 0 && changes)
        result = cox_spec_amend(job->spec, options, err);
    if (result == 0) {
        cox_str_replace(&job->spec->pools, trial->pools);
        cox_str_replace(&job->spec->admitted_to, trial->admitted_to);
        job->spec->time_limit_ms = trial->time_limit_ms;
    }
    cox_spec_destroy(trial);
    if (result < 0)
        return -1;
    job->spec->stdin_attached = false; /* whoever fed it has gone */
    cox_job_save_spec(job);
    if (changes) {
        cox_job_recall(job);
        cox_grants_resize(job);
    }
    return 0;
}

static void requeue(struct cox_job *job, uint32_t position)
{
    struct cox_history history = cox_job_take_history(job, position);
    if (history.attempts)
        cox_store_requeue_task(job->server->store, job->record.id,
                               cox_array_number(&job->spec->array, position));
    cox_job_set_pending(job, position, (struct cox_history){history.attempts, 0, ""});
}

static bool reconsider(void *arg, const struct cox_run_record *run)
{
    struct cox_job *job = arg;
    uint32_t position = 0;
    if (!run->superseded && cox_array_position(&job->spec->array, run->task, &position) &&
        job->tasks[position] == run->result.state)
        cox_job_consider_worst(job, run);
    return true;
}

static void find_worst(struct cox_job *job)
{
    job->record.worst.state = COX_DONE;
    cox_store_scan_runs(job->server->store, job->record.id, 0, ~0U << COX_FAILED, reconsider, job);
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &job->runs, job_link) {
        if (!run->grant)
            reconsider(job, &run->record);
    }
}

/* Pending tasks share one state, so those that are to stay cancelled need rows of their own. */
static void pin_cancelled(struct cox_job *job, uint32_t except)
{
    for (uint32_t position = 0; position < job->spec->array.count; position++) {
        if (position != except && job->tasks[position] == COX_TASK_PENDING)
            cox_task_cancel_pending(job, position, job->record.stop_reason);
    }
}

static bool is_being_cancelled(const struct cox_job *job)
{
    return job->record.pending_state == COX_CANCELLED && job->record.cancelled && !is_over(job);
}

static int check_retry(const struct cox_job *job, int64_t task, int64_t count,
                       struct cox_error *err)
{
    long long id = cox_id_context(job->record.id);
    if (!count && task >= 0)
        return cox_fail(err, EALREADY, "task %lld.%lld has not failed", id, (long long)task);
    if (!count && job->record.spawned) {
        refuse_state(job, "has no failed first task to retry", err);
        return cox_error_hint(err, "a spawned task is retried by its id, which `cox show %lld` has",
                              id);
    }
    if (!count)
        return refuse_state(job, "has no failed task to retry", err);
    const struct cox_job *root = cox_job_root(job);
    if (root != job && root->record.cancelled && root->ended[COX_DONE] < root->spec->array.count) {
        cox_fail(err, EINVAL, "job %lld was cancelled, so its spawned tasks cannot run again", id);
        return cox_error_hint(err, "`cox retry %lld` starts it afresh", id);
    }
    if (is_being_cancelled(job) || is_being_cancelled(root))
        return cox_fail(err, EBUSY, "job %lld is still being cancelled", id);
    if (task >= 0 && job->record.pending_state == COX_CANCELLED && job->pending > MOST_PINNED) {
        cox_fail(err, E2BIG, "one task cannot be retried alone when over %d never started",
                 MOST_PINNED);
        return cox_error_hint(
            err, "`cox retry %lld` queues them all, or submit it anew with --array %lld", id,
            (long long)task);
    }
    if (job->record.stdin_bytes) {
        cox_fail(err, EINVAL, "job %lld read standard input, which was not kept", id);
        return cox_error_hint(err,
                              "run it again, or use --input FILE for a job that can be retried");
    }
    return 0;
}

int64_t cox_job_retry(struct cox_job *job, int64_t task, const json_t *options,
                      struct cox_error *err)
{
    cox_job_activate(job);
    uint32_t first = 0;
    uint32_t end = job->spec->array.count;
    if (task >= 0 && cox_array_position(&job->spec->array, (uint32_t)task, &first))
        end = first + 1;
    int64_t count = 0;
    for (uint32_t position = first; position < end; position++)
        count += ended_badly(job, position);
    if (check_retry(job, task, count, err) < 0 || amend(job, options, err) < 0)
        return -1;

    bool stopped = is_over(job) || job->record.pending_state == COX_CANCELLED;
    for (uint32_t position = first; position < end; position++) {
        if (ended_badly(job, position))
            requeue(job, position);
    }
    find_worst(job); /* first, since it cannot see the rows that are written next */
    if (task >= 0 && job->record.pending_state == COX_CANCELLED)
        pin_cancelled(job, first);
    job->record.cancelled = cox_job_root(job)->record.cancelled = false;
    char *text = cox_strdupf("retry %lld task%s", (long long)count, cox_plural((uint64_t)count));
    cox_job_event(job, "action", task, text);
    free(text);
    if (stopped)
        set_pending_state(job, COX_QUEUED, NULL);
    cox_job_refresh(job, 0);
    return count;
}

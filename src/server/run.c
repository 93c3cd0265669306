/* A run is written before its host hears of it, and its result is written before the host may
 * forget it; the outbox holds it over each of those two commits. */
#include "server/run.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/absence.h"
#include "server/accounts.h"
#include "server/cargo.h"
#include "server/confinement.h"
#include "server/context/booth.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/control.h"
#include "server/host.h"
#include "server/notify/notifier.h"
#include "server/parts.h"
#include "server/quarantine.h"
#include "server/remarks.h"
#include "server/remote.h"
#include "server/run_steps.h"
#include "server/watch.h"
#include "store/events.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PASSED_OVER = 1024 };

/* Hosts may say anything, and what they say is added up over many runs. */
#define MAX_SAMPLE (INT64_C(1) << 48)
#define MAX_TOTAL (INT64_C(1) << 60)

static int64_t within(int64_t value, int64_t low, int64_t high)
{
    return COX_MAX(COX_MIN(value, high), low);
}

static void add_to(int64_t *total, int64_t amount)
{
    *total = within(*total + amount, 0, MAX_TOTAL);
}

static struct cox_runs *list_of(const struct cox_run *run)
{
    return run->record.part ? &run->job->members : &run->job->runs;
}

static void leave_outbox(struct cox_run *run)
{
    if (run->in_outbox)
        TAILQ_REMOVE(&run->job->server->outbox, run, outbox_link);
    run->in_outbox = false;
}

static void enter_outbox(struct cox_run *run)
{
    struct cox_server *server = run->job->server;
    leave_outbox(run);
    run->in_outbox = true;
    run->batch = cox_store_open_batch(server->store);
    TAILQ_INSERT_TAIL(&server->outbox, run, outbox_link);
    cox_store_commit_now(server->store);
}

static struct cox_run *make(struct cox_grant *grant, uint32_t position,
                            const struct cox_run_record *record)
{
    struct cox_job *job = grant->job;
    struct cox_run *run = cox_alloc(1, sizeof(*run));
    run->record = *record;
    run->job = job;
    run->position = position;
    run->host = grant->host;
    run->grant = grant;
    grant->assigned++;
    TAILQ_INSERT_TAIL(&grant->runs, run, grant_link);
    job->assigned += !record->part;
    job->members_assigned += record->part > 0;
    cox_job_set_assigned(job, position);
    TAILQ_INSERT_TAIL(list_of(run), run, job_link);
    cox_map_put(&job->server->runs, record->id, run);
    cox_lending_add_run(run);
    return run;
}

static void leave_grant(struct cox_run *run)
{
    struct cox_grant *grant = run->grant;
    if (!grant)
        return;
    cox_booth_close(run, false);
    cox_cargo_drop(run);
    cox_lending_drop_run(run);
    if (run->parts)
        cox_parts_leave(run);
    bool running = run->record.result.state == COX_RUNNING;
    run->grant = NULL;
    TAILQ_REMOVE(&grant->runs, run, grant_link);
    grant->assigned--;
    grant->running -= running && !run->collecting;
    run->job->assigned -= !run->record.part;
    run->job->members_assigned -= run->record.part > 0;
    run->job->running -= running && !run->record.part;
    cox_grant_balance(grant);
    cox_remote_run_gone(run->host, run->record.id);
}

static void destroy(struct cox_run *run)
{
    leave_grant(run);
    leave_outbox(run);
    TAILQ_REMOVE(list_of(run), run, job_link);
    cox_map_remove(&run->job->server->runs, run->record.id);
    free(run->trouble);
    free(run->run_dir);
    free(run);
}

static void discard(struct cox_runs *runs)
{
    struct cox_run *next = TAILQ_FIRST(runs);
    for (struct cox_run *run; (run = next);) {
        next = TAILQ_NEXT(run, job_link);
        destroy(run);
    }
}

void cox_runs_discard(struct cox_job *job)
{
    discard(&job->members);
    discard(&job->runs);
}

struct cox_run *cox_run_adopt(struct cox_grant *grant, uint32_t position,
                              const struct cox_run_record *record)
{
    struct cox_run *run = make(grant, position, record);
    bool running = record->result.state == COX_RUNNING;
    run->sent = run->restored = true;
    cox_lending_restore_run(run);
    grant->running += running;
    grant->job->running += running && !record->part;
    cox_grant_balance(grant);
    if (!grant->host->conn)
        cox_grant_await_host(grant);
    return run;
}

void cox_run_restore(struct cox_job *job, uint32_t position, const struct cox_run_record *record)
{
    cox_run_adopt(cox_grant_for(job, cox_host_named(job->server, record->host)), position, record);
}

struct cox_history cox_history_after(const struct cox_run_record *run, const char *host)
{
    struct cox_history history = {run->attempt, run->tries, ""};
    snprintf(history.avoided, sizeof(history.avoided), "%s", host);
    return history;
}

static void number_attempt(struct cox_job *job, uint32_t position,
                           const struct cox_history *history, struct cox_run_record *attempt)
{
    attempt->id = cox_store_next_id(job->server->store, COX_NEXT_RUN);
    attempt->job = job->record.id;
    attempt->task = cox_array_number(&job->spec->array, position);
    attempt->attempt = history->attempts + 1;
    attempt->tries = history->tries + 1;
    attempt->result.state = COX_STARTING;
}

struct cox_run *cox_run_add(struct cox_grant *grant, uint32_t position,
                            const struct cox_history *history, struct cox_run_record *attempt)
{
    number_attempt(grant->job, position, history, attempt);
    snprintf(attempt->host, sizeof(attempt->host), "%s", grant->host->record.name);
    cox_store_add_run(grant->job->server->store, attempt);
    struct cox_run *run = make(grant, position, attempt);
    memcpy(run->avoided, history->avoided, sizeof(run->avoided));
    enter_outbox(run);
    return run;
}

/* Tasks that have just failed on this host are left for others: all of them if `choosy`. */
static void fill(struct cox_grant *grant, int64_t assigned, bool choosy)
{
    struct cox_job *job = grant->job;
    int passed_over = 0;
    for (uint32_t position = 0; grant->assigned < assigned && passed_over < MOST_PASSED_OVER &&
                                cox_job_next_pending(job, &position);
         position++) {
        if (choosy ? cox_streq(cox_job_avoided_host(job, position), grant->host->record.name)
                   : cox_job_shuns_host(job, position, grant->host)) {
            passed_over++;
        } else {
            struct cox_history history = cox_job_take_history(job, position);
            cox_run_add(grant, position, &history, &(struct cox_run_record){0});
        }
    }
}

void cox_grant_fill(struct cox_grant *grant, int64_t assigned)
{
    struct cox_job *job = grant->job;
    int64_t pending = job->pending;
    fill(grant, assigned, job->spec->pools != NULL);
    fill(grant, COX_MIN(assigned, grant->width), false);
    if (job->pending < pending)
        cox_job_touch(job);
}

int64_t cox_grant_widen(struct cox_job *job, struct cox_host *host, int64_t lanes)
{
    if (!job->pending && !cox_grant_find(job, host))
        return 0;
    struct cox_grant *grant = cox_grant_for(job, host);
    int64_t width = grant->width;
    grant->outdated = false;
    cox_grant_set_width(grant, width + lanes);
    cox_grant_fill(grant, grant->width);
    int64_t filled = COX_MIN(grant->width, grant->assigned) - width;
    cox_grant_balance(grant);
    if (filled) {
        cox_job_note_host(job, host->record.name);
        cox_job_touch(job);
    }
    return filled;
}

enum cox_state cox_run_state(const struct cox_run *run)
{
    if (!run->grant || run->record.result.state != COX_STARTING)
        return run->record.result.state;
    int64_t lanes = run->host->promised ? 0 : run->grant->width - run->grant->running;
    for (const struct cox_run *other = TAILQ_FIRST(&run->grant->runs); other != run && lanes;
         other = TAILQ_NEXT(other, grant_link))
        lanes -= other->record.result.state == COX_STARTING;
    if (lanes)
        return COX_STARTING;
    return run->job->record.pending_state == COX_HELD ? COX_HELD : COX_QUEUED;
}

static void task_event(struct cox_job *job, const struct cox_run_record *run, int64_t time_us,
                       enum cox_state state, const char *text)
{
    cox_store_add_event(job->server->store, &(struct cox_event){.time_us = time_us,
                                                                .kind = "task",
                                                                .job = run->job,
                                                                .task = run->task,
                                                                .state = state,
                                                                .host = run->host,
                                                                .text = text});
}

static void mark_started(struct cox_run *run, int64_t time_us)
{
    struct cox_job *job = run->job;
    run->record.result.state = COX_RUNNING;
    run->record.result.started_us = time_us;
    run->grant->running++;
    cox_grant_balance(run->grant);
    if (run->record.part)
        return;
    job->running++;
    bool is_first = !job->record.started_us;
    if (is_first)
        job->record.started_us = time_us;
    cox_job_refresh(job, time_us);
    if (is_first && !job->spec->depth)
        cox_notifier_announce(job, COX_RUNNING, NULL);
    task_event(job, &run->record, time_us, COX_RUNNING, NULL);
    cox_job_touch(job);
    if (job->spec->provisional) /* its holder waits for this commit, with the CPUs idle */
        cox_store_commit_now(job->server->store);
}

static void add_to_totals(struct cox_job *job, const struct cox_run *run)
{
    const struct cox_result *result = &run->record.result;
    struct cox_job_record *totals = &job->record;
    int64_t bytes = cox_extents_size(result->output);
    int64_t took_us = result->started_us ? COX_MAX(result->ended_us - result->started_us, 1) : 0;
    add_to(&totals->cpu_us, result->cpu_us);
    totals->peak_bytes = COX_MAX(totals->peak_bytes, result->peak_bytes);
    add_to(&totals->busy_us, took_us);
    add_to(&totals->output_bytes, bytes);
    add_to(&totals->stdin_bytes, result->stdin_bytes);
    if (bytes)
        totals->output_us =
            COX_MAX(totals->output_us, run->output_us ? run->output_us : result->ended_us);
    if (result->status[0])
        cox_str_replace(&totals->status, result->status);
    /* A broken host fails tasks at once, which does not make them brief. */
    if (result->state == COX_DONE || !job->spec->pools)
        job->typical_us = job->typical_us ? (job->typical_us * 7 + took_us) / 8 : took_us;
}

static void add_to_root(const struct cox_job *job, const struct cox_run *run)
{
    const struct cox_result *result = &run->record.result;
    struct cox_job *root = cox_job_root(job);
    if (!root || root == job)
        return;
    int64_t bytes = cox_extents_size(result->output);
    add_to(&root->record.cpu_us, result->cpu_us);
    add_to(&root->record.output_bytes, bytes);
    root->record.peak_bytes = COX_MAX(root->record.peak_bytes, result->peak_bytes);
    if (bytes)
        root->record.output_us = COX_MAX(root->record.output_us, job->record.output_us);
    cox_job_touch(root);
}

/* Input that the last attempt has read cannot be given to another. */
static bool deserves_retry(const struct cox_run *run)
{
    const struct cox_job *job = run->job;
    return cox_state_is_failure(run->record.result.state) && !run->record.cancelling &&
           run->record.tries <= job->spec->retries && job->record.pending_state != COX_CANCELLED &&
           !run->record.result.stdin_bytes;
}

static void finish_member(struct cox_run *run, const struct cox_result *result)
{
    leave_grant(run);
    run->record.result = *result;
    memset(run->record.result.output, 0, sizeof(result->output)); /* only a lead writes any */
    cox_store_update_run(run->job->server->store, &run->record);
    enter_outbox(run);
    cox_job_touch(run->job);
}

void cox_run_finish(struct cox_run *run, const struct cox_result *result)
{
    struct cox_job *job = run->job;
    struct cox_run_record *record = &run->record;
    cox_booth_close(run, true);
    cox_accounts_add_run(run, result);
    cox_lending_end_run(run);
    if (record->part) {
        finish_member(run, result);
        return;
    }
    if (record->result.state == COX_STARTING && result->started_us) {
        /* It is over, so it is no evidence that the host runs more at once than we have counted. */
        int64_t width = run->grant->width;
        mark_started(run, result->started_us);
        cox_grant_set_width(run->grant, width);
    }
    leave_grant(run);
    record->result = *result;
    add_to_totals(job, run);
    add_to_root(job, run);
    cox_context_note_end(job, record);
    task_event(job, record, result->ended_us, result->state, result->reason);
    if (record->parts < 2)
        cox_quarantine_record(run->host, job, record);

    record->superseded = deserves_retry(run);
    if (record->superseded) {
        char text[64];
        snprintf(text, sizeof(text), "retry %u of %u", record->tries, job->spec->retries);
        task_event(job, record, 0, job->record.pending_state, text);
        cox_job_set_pending(job, run->position,
                            cox_history_after(record, *run->blamed ? run->blamed : record->host));
    } else {
        cox_job_set_ended(job, run->position, record);
    }
    cox_store_update_run(job->server->store, record);
    enter_outbox(run);
    cox_job_touch(job);
    if (!job->line && LIST_EMPTY(&job->grants))
        cox_job_refresh(job, result->ended_us);
}

static void finish(struct cox_run *run, const struct cox_result *result)
{
    if (run->parts)
        cox_parts_note_end(run, result);
    else
        cox_run_finish(run, result);
}

/* For a run that no keeper will speak for: what is known of it, and this verdict. */
static struct cox_result verdict(const struct cox_run *run, enum cox_state state,
                                 const char *reason)
{
    struct cox_result result = run->record.result;
    result.state = state;
    result.exit_code = state == COX_CANCELLED ? COX_EXIT_CANCELLED : COX_EXIT_REFUSED;
    result.ended_us = cox_wall_us();
    snprintf(result.reason, sizeof(result.reason), "%s", reason);
    return result;
}

void cox_run_lose(struct cox_run *run, const char *reason)
{
    struct cox_result result =
        verdict(run, run->record.cancelling ? COX_CANCELLED : COX_LOST, reason);
    finish(run, &result);
}

void cox_run_return(struct cox_run *run)
{
    if (run->parts)
        cox_parts_note_end(run, &(struct cox_result){.state = COX_QUEUED});
    else
        cox_run_requeue(run);
}

void cox_run_requeue(struct cox_run *run)
{
    struct cox_job *job = run->job;
    const struct cox_run_record *record = &run->record;
    if (record->cancelling && job->record.pending_state != COX_CANCELLED) {
        struct cox_result result = verdict(run, COX_CANCELLED, "cancelled before it started");
        cox_run_finish(run, &result);
        return;
    }
    struct cox_history history = cox_history_after(record, run->avoided);
    history.attempts--;
    history.tries--;
    cox_job_set_pending(job, run->position, history);
    job->server->pass_unfinished = true; /* it may be a pass that has taken the run back */
    cox_store_remove_run(job->server->store, record->id);
    destroy(run);
    cox_job_touch(job);
    if (!job->line && LIST_EMPTY(&job->grants))
        cox_job_refresh(job, 0);
    cox_store_commit_now(job->server->store);
}

/* Returning a part may end its task's parts on other hosts, but no other run on this one. */
void cox_grant_recall(struct cox_grant *grant)
{
    struct cox_job *job = grant->job;
    struct cox_host *host = grant->host;
    struct cox_run *next = TAILQ_FIRST(&grant->runs);
    for (struct cox_run *run; (run = next);) {
        next = TAILQ_NEXT(run, grant_link);
        if (!run->sent)
            cox_run_return(run);
    }
    grant = cox_grant_find(job, host);
    if (grant) {
        grant->recalled = grant->assigned > grant->width;
        cox_host_send(host, COX_MSG_RECALL, job->record.id, NULL, 0);
    }
}

void cox_job_recall(struct cox_job *job)
{
    struct cox_run *next = TAILQ_FIRST(&job->runs);
    for (struct cox_run *run; (run = next);) {
        next = TAILQ_NEXT(run, job_link);
        if (run->grant && !run->sent)
            cox_run_return(run);
    }
    struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &job->grants, job_link) {
        grant->recalled = grant->assigned > grant->width;
        cox_host_send(grant->host, COX_MSG_RECALL, job->record.id, NULL, 0);
    }
}

void cox_run_send_cancel(const struct cox_run *run, const char *reason)
{
    cox_host_send(run->host, COX_MSG_CANCEL, run->record.id, reason, strlen(reason));
}

/* Nobody will ever speak for a part on a host that this server does not serve. */
static void lose_abandoned_parts(struct cox_server *server, int64_t lead, uint32_t parts)
{
    for (int64_t id = lead; id < lead + COX_MAX(parts, 1); id++) {
        struct cox_run *run = cox_map_get(&server->runs, id);
        if (run && run->grant && run->host->abandoned)
            cox_run_lose(run, "cancelled while its host was out of reach");
    }
}

void cox_run_cancel(struct cox_run *run, const char *reason)
{
    struct cox_server *server = run->job->server;
    int64_t id = run->record.id;
    uint32_t parts = run->record.parts;
    if (!run->grant || run->record.cancelling)
        return;
    run->record.cancelling = true;
    if (!run->sent) {
        cox_run_return(run);
        return;
    }
    snprintf(run->record.result.reason, sizeof(run->record.result.reason), "%s", reason);
    cox_store_update_run(server->store, &run->record);
    /* At once: a full disk must not keep a job from being stopped. */
    if (run->parts)
        cox_parts_cancel(run, reason);
    else
        cox_run_send_cancel(run, reason);
    lose_abandoned_parts(server, id, parts);
}

void cox_task_cancel_pending(struct cox_job *job, uint32_t position, const char *reason)
{
    struct cox_history history = cox_job_take_history(job, position);
    struct cox_run_record record = {0};
    number_attempt(job, position, &history, &record);
    record.result = (struct cox_result){
        .state = COX_CANCELLED, .exit_code = COX_EXIT_CANCELLED, .ended_us = cox_wall_us()};
    snprintf(record.result.reason, sizeof(record.result.reason), "%s", reason);
    cox_store_add_run(job->server->store, &record);
    cox_store_update_run(job->server->store, &record);
    task_event(job, &record, 0, COX_CANCELLED, reason);
    cox_job_set_ended(job, position, &record);
    cox_job_touch(job);
}

void cox_run_collected(struct cox_run *run, const struct cox_result *collected)
{
    struct cox_job *job = run->job;
    struct cox_result result = *collected;
    if (result.state == COX_LOST && !result.started_us) {
        cox_run_lose(run, result.reason); /* its keeper is gone, so we know more than its agent */
    } else {
        if (job->record.cancelled && result.exit_code == COX_EXIT_SIGNAL_BASE + SIGINT) {
            result.state = COX_CANCELLED;
            snprintf(result.reason, sizeof(result.reason), "interrupted");
        }
        finish(run, &result);
    }
    cox_job_check_failures(job);
}

void cox_run_refuse(struct cox_run *run, int exit_code, const char *reason)
{
    struct cox_result result = {
        .state = COX_FAILED, .exit_code = exit_code, .ended_us = cox_wall_us()};
    snprintf(result.reason, sizeof(result.reason), "%s", reason);
    cox_run_collected(run, &result);
}

/* The agent has given its lane to the next run, so this one no longer counts as running there. */
static void await_collection(struct cox_run *run, const struct cox_result *result)
{
    int64_t width = run->grant->width;
    if (run->record.result.state == COX_STARTING)
        mark_started(run, result->started_us ? result->started_us : result->ended_us);
    run->collecting = true;
    run->grant->running--;
    cox_grant_set_width(run->grant, width);
}

void cox_result_name_host(struct cox_result *result, const char *host)
{
    if (strstr(result->reason, host))
        return;
    size_t size = sizeof(result->reason);
    size_t length = strnlen(result->reason, size - COX_HOST_NAME_SIZE - sizeof(" (on )"));
    snprintf(result->reason + length, size - length, " (on %s)", host);
}

/* Another host's clock may be wrong, but the run began after it was sent and before now. */
static int64_t start_by_our_clock(const struct cox_run *run, int64_t started_us, int64_t took_us)
{
    if (run->host->pool == run->job->server->local)
        return started_us;
    int64_t sent_us = COX_MAX(run->sent_us, run->job->record.submitted_us);
    return within(started_us, sent_us, cox_wall_us() - took_us);
}

static void set_clock_right(const struct cox_run *run, struct cox_result *result)
{
    if (run->host->pool == run->job->server->local)
        return;
    int64_t now_us = cox_wall_us();
    int64_t took_us = within(result->ended_us - result->started_us, 0, now_us);
    if (result->started_us && run->record.result.started_us)
        result->started_us = run->record.result.started_us;
    else if (result->started_us)
        result->started_us = start_by_our_clock(run, result->started_us, took_us);
    result->ended_us = result->started_us ? COX_MIN(result->started_us + took_us, now_us) : now_us;
}

static void note_live(const struct cox_run *run, bool live)
{
    if (!live || run->job->record.live)
        return;
    run->job->record.live = true;
    cox_job_event(run->job, "action", run->record.task, "can be watched and steered");
}

static void on_ended(struct cox_run *run, const struct cox_frame *frame)
{
    struct cox_result result;
    if (!cox_result_decode(frame, &result)) {
        result = (struct cox_result){.state = COX_LOST,
                                     .reason = "its host sent a result that cannot be read"};
    }
    note_live(run, result.live);
    set_clock_right(run, &result);
    if (result.state == COX_LOST && run->host->pool != run->job->server->local)
        cox_result_name_host(&result, run->record.host);
    if (cox_cargo_collect(run, &result))
        await_collection(run, &result);
    else
        cox_run_collected(run, &result);
}

static void take_text(const json_t *news, const char *key, char **slot)
{
    if (json_object_get(news, key)) {
        free(*slot);
        *slot = cox_json_dup(news, key);
        if (*slot)
            (*slot)[strnlen(*slot, PATH_MAX)] = '\0';
    }
}

void cox_run_take_sample(struct cox_run *run, const json_t *sample)
{
    struct cox_result *latest = &run->record.result;
    latest->cpu_us = within(cox_json_int(sample, "cpu_us", latest->cpu_us), 0, MAX_SAMPLE);
    latest->peak_bytes =
        within(cox_json_int(sample, "peak_bytes", latest->peak_bytes), 0, MAX_SAMPLE);
    run->mem_bytes = within(cox_json_int(sample, "mem_bytes", run->mem_bytes), 0, MAX_SAMPLE);
}

static void on_progress(struct cox_run *run, const struct cox_frame *frame)
{
    struct cox_job *job = run->job;
    struct cox_result *latest = &run->record.result;
    json_t *news = cox_frame_json(frame);
    cox_run_take_sample(run, news);
    note_live(run, cox_json_bool(news, "live"));
    cox_run_take_remarks(run, news);
    cox_lending_take_slots(run, json_object_get(news, "slots"));
    run->output_us = within(cox_json_int(news, "output_us", 0), run->output_us, cox_wall_us());
    run->sampled_ms = cox_monotonic_ms();
    take_text(news, "run_dir", &run->run_dir);

    bool was_troubled = run->trouble != NULL;
    take_text(news, "trouble", &run->trouble);
    if (was_troubled != (run->trouble != NULL))
        cox_job_event(job, "status", run->record.task,
                      run->trouble ? run->trouble : "going on again");

    char *status = cox_json_dup(news, "status");
    if (status && strncmp(status, latest->status, sizeof(latest->status) - 1) != 0) {
        snprintf(latest->status, sizeof(latest->status), "%s", status);
        cox_str_replace(&job->record.status, latest->status);
        cox_job_event(job, "status", run->record.task, latest->status);
    }
    free(status);
    json_decref(news);
    cox_watches_wake(job->server, 0);
}

void cox_runs_on_report(struct cox_host *host, const struct cox_frame *frame)
{
    struct cox_run *run = cox_map_get(&host->server->runs, frame->id);
    if (!run && frame->type == COX_MSG_ENDED)
        cox_host_send(host, COX_MSG_STORED, frame->id, NULL, 0);
    if (!run || run->host != host || !run->grant || !run->sent || run->over ||
        cox_cargo_takes_report(run, frame))
        return;
    struct cox_result *latest = &run->record.result;
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_extent extents[2];
    if (frame->type == COX_MSG_ENDED) {
        on_ended(run, frame);
    } else if (frame->type == COX_MSG_PROGRESS) {
        on_progress(run, frame);
    } else if (frame->type == COX_MSG_OUTPUT && cox_extents_decode(frame, extents)) {
        if (cox_extents_size(latest->output) || !run->restored)
            run->output_us = cox_wall_us();
        memcpy(latest->output, extents, sizeof(extents));
        cox_watches_wake(host->server, run->record.job);
    } else if (frame->type == COX_MSG_RETURNED && latest->state == COX_STARTING) {
        cox_run_return(run);
    } else if (frame->type == COX_MSG_STARTED && latest->state == COX_STARTING) {
        mark_started(run, start_by_our_clock(run, cox_get_i64(&reader), 0));
        cox_store_update_run(host->server->store, &run->record);
    }
}

bool cox_run_send(struct cox_run *run, json_t *terms)
{
    const struct cox_run_record *record = &run->record;
    const struct cox_spec *spec = run->job->spec;
    struct cox_run_order order = {
        .job = record->job, .task = record->task, .attempt = record->attempt, .terms = terms};
    uint32_t ranks = record->ranks ? record->ranks : spec->ranks;
    order.cpus = (uint32_t)cox_ranks_need(spec, ranks, run->host->total).cpus;
    bool allowed = cox_confinement_add_terms(run->host, spec, &order.terms);
    bool sent = allowed && cox_job_sweep_values(run->job, order.task, &order.values) &&
                cox_grant_tell(run->grant);
    if (sent) {
        struct cox_buf payload = {0};
        cox_cargo_add_terms(run, &order.terms);
        cox_lending_add_terms(run, &order.terms);
        cox_run_order_encode(&order, &payload);
        cox_host_send(run->host, COX_MSG_RUN, run->record.id, payload.data, payload.size);
        cox_buf_free(&payload);
        run->sent = true;
        run->sent_us = cox_wall_us();
    } else if (!allowed) {
        cox_run_lose(run, "its host's agent is of an older version of cox, and cannot confine it");
    } else {
        cox_run_lose(run, "its environment, script or sweep values were lost from the database");
    }
    cox_run_order_free(&order);
    return sent;
}

void cox_run_prepared(struct cox_run *run)
{
    enter_outbox(run);
}

/* The outbox is in the order of events, so a STORED comes before any RUN that it made room for. */
void cox_runs_flush(struct cox_server *server)
{
    for (struct cox_run *run; (run = TAILQ_FIRST(&server->outbox));) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that is freed has left the outbox */
        if (!cox_store_is_stored(server->store, run->batch))
            break;
        leave_outbox(run);
        if (!run->grant) {
            cox_host_send(run->host, COX_MSG_STORED, run->record.id, NULL, 0);
            destroy(run);
        } else if (run->host->conn && !run->sent && !run->over && cox_cargo_ready(run)) {
            if (run->parts)
                cox_parts_note_ready(run);
            else
                cox_run_send(run, NULL);
        }
    }
}

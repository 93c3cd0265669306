#include "server/job.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/context/board.h"
#include "server/context/context.h"
#include "server/context/mail.h"
#include "server/dependency.h"
#include "server/dispatch.h"
#include "server/explain.h"
#include "server/gc.h"
#include "server/host.h"
#include "server/notify/notifier.h"
#include "server/parts.h"
#include "server/portal/apps_uploads.h"
#include "server/portal/sight.h"
#include "server/watch.h"
#include "store/events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct cox_job *make(struct cox_server *server, const struct cox_job_record *record,
                            struct cox_spec *spec)
{
    struct cox_job *job = cox_alloc(1, sizeof(*job));
    job->server = server;
    job->record = *record;
    job->spec = spec;
    job->dir = cox_strdupf("%s/jobs/%lld", server->home.dir, (long long)cox_id_context(record->id));
    TAILQ_INIT(&job->runs);
    TAILQ_INIT(&job->members);
    return job;
}

static void destroy(struct cox_job *job)
{
    size_t cursor = 0;
    for (void *history; (history = cox_map_next(&job->history, &cursor));)
        free(history);
    cox_map_free(&job->history);
    cox_mail_destroy(job->mail);
    cox_board_destroy(job->board);
    cox_context_note_activity(job, false);
    cox_context_destroy(job->context);
    cox_map_free(&job->hosts_noted);
    cox_job_record_free(&job->record);
    cox_spec_destroy(job->spec);
    cox_buf_free(&job->page.values);
    free(job->tasks);
    free(job->endings);
    free(job->request_id);
    free(job->dir);
    free(job);
}

static void set_stage(struct cox_job *job, struct cox_jobs *stage)
{
    if (job->stage == stage)
        return;
    if (job->stage)
        TAILQ_REMOVE(job->stage, job, stage_link);
    job->stage = stage;
    if (stage)
        TAILQ_INSERT_TAIL(stage, job, stage_link);
}

static void set_line(struct cox_job *job, struct cox_jobs *line)
{
    if (job->line == line)
        return;
    if (job->line)
        TAILQ_REMOVE(job->line, job, line_link);
    job->line = line;
    if (!line)
        return;
    /* From both ends, so that old jobs that come back need not walk the whole line. */
    struct cox_job *front = TAILQ_FIRST(line);
    struct cox_job *back = TAILQ_LAST(line, cox_jobs);
    while (front && front->record.id < job->record.id && back->record.id > job->record.id) {
        front = TAILQ_NEXT(front, line_link);
        back = TAILQ_PREV(back, cox_jobs, line_link);
    }
    if (!front)
        TAILQ_INSERT_HEAD(line, job, line_link);
    else if (front->record.id > job->record.id)
        TAILQ_INSERT_BEFORE(front, job, line_link);
    else
        TAILQ_INSERT_AFTER(line, back, job, line_link);
}

void cox_job_touch(struct cox_job *job)
{
    struct cox_server *server = job->server;
    struct cox_jobs *line = NULL;
    if (job->record.pending_state == COX_QUEUED && (job->pending || cox_job_prefetched(job)))
        line = job->dependencies_met ? &server->queue : &server->blocked;
    if (line == &server->blocked && job->line != line)
        cox_dependencies_begin(job);
    set_line(job, line);
    cox_dispatch_note_job(job);
    set_stage(job, &server->changed);
    cox_store_commit_soon(server->store);
}

static void begin_activity(struct cox_job *job)
{
    const struct cox_dependencies *dependencies = &job->spec->dependencies;
    job->active = true;
    job->tasks = cox_alloc(job->spec->array.count, 1);
    job->pending = job->spec->array.count;
    job->dependencies_met =
        job->record.started_us || (!dependencies->count && !dependencies->singleton);
    cox_map_put(&job->server->jobs, job->record.id, job);
    cox_context_note_activity(job, true);
}

static void end_activity(struct cox_job *job)
{
    cox_notifier_unload_job(job);
    cox_runs_discard(job);
    cox_dispatch_forget_job(job);
    set_line(job, NULL);
    set_stage(job, NULL);
    cox_map_remove(&job->server->jobs, job->record.id);
    destroy(job);
}

/* To the log it is a task, whose runs speak for it once it has any. */
static void announce_hidden_state(struct cox_job *job, int64_t time_us, const char *text)
{
    cox_store_add_event(job->server->store, &(struct cox_event){.time_us = time_us,
                                                                .kind = "task",
                                                                .job = job->record.id,
                                                                .state = job->record.state,
                                                                .text = text});
}

static void announce_state(struct cox_job *job, int64_t time_us)
{
    if (cox_id_is_hidden(job->record.id)) {
        if (job->pending && job->record.state == COX_CANCELLED)
            announce_hidden_state(job, time_us, job->record.stop_reason);
        cox_context_note_state(job);
        return;
    }
    struct cox_buf reason = {0};
    if (cox_state_ended(job->record.state))
        cox_explain_job(job, &cox_any_reader, &reason, NULL);
    cox_store_add_event(job->server->store, &(struct cox_event){.time_us = time_us,
                                                                .kind = "job",
                                                                .job = job->record.id,
                                                                .task = -1,
                                                                .state = job->record.state,
                                                                .text = reason.data});
    if (cox_state_ended(job->record.state))
        cox_notifier_announce(job, job->record.state, reason.data);
    cox_buf_free(&reason);
}

void cox_job_event(struct cox_job *job, const char *kind, int64_t task, const char *text)
{
    cox_store_add_event(
        job->server->store,
        &(struct cox_event){
            .kind = kind, .job = job->record.id, .task = task, .state = -1, .text = text});
    if (job->active)
        cox_job_touch(job);
}

static struct cox_job *make_new(struct cox_server *server, struct cox_submission *submission,
                                int64_t id)
{
    enum cox_state state = submission->spec->hold ? COX_HELD : COX_QUEUED;
    struct cox_job_record record = {.id = id,
                                    .owner = submission->owner,
                                    .state = state,
                                    .pending_state = state,
                                    .submitted_us = cox_wall_us(),
                                    .worst.state = COX_DONE};
    record.counts[state] = submission->spec->array.count;
    struct cox_job *job = make(server, &record, submission->spec);
    submission->spec = NULL;
    job->has_launch_data = true;
    if (job->spec->app) { /* it comes from no directory of the owner's */
        free(job->spec->workdir);
        job->spec->workdir = job->spec->depth
                                 ? cox_strdupf("%s/files/task-%u", job->dir, cox_id_number(id))
                                 : cox_strdupf("%s/files", job->dir);
        cox_str_replace(&job->spec->submit_dir, job->spec->workdir);
    }
    return job;
}

struct cox_job *cox_job_imagine(struct cox_server *server, struct cox_submission *submission)
{
    return make_new(server, submission, 0);
}

struct cox_job *cox_job_create(struct cox_server *server, struct cox_submission *submission,
                               const char *request_id)
{
    struct cox_job *job =
        make_new(server, submission, cox_store_next_id(server->store, COX_NEXT_JOB));
    job->request_id = cox_strdup(request_id);
    cox_store_add_job(server->store, &job->record, job->spec, &submission->rows, request_id);
    announce_state(job, job->record.submitted_us);
    begin_activity(job);
    cox_notifier_grant_wishes(job, &submission->notices);
    cox_job_touch(job);
    return job;
}

struct cox_job *cox_job_create_hidden(struct cox_server *server, struct cox_submission *submission,
                                      int64_t id)
{
    struct cox_job *job = make_new(server, submission, id);
    char text[64];
    snprintf(text, sizeof(text), "spawned by %lld.%u", (long long)cox_id_context(id),
             job->spec->parent);
    cox_store_add_job(server->store, &job->record, job->spec, &submission->rows, NULL);
    announce_hidden_state(job, job->record.submitted_us, text);
    begin_activity(job);
    cox_job_touch(job);
    return job;
}

int64_t cox_job_of_request(struct cox_server *server, const char *request_id)
{
    const struct cox_jobs *unstored[] = {&server->changed, &server->saving};
    for (size_t i = 0; i < COX_COUNT(unstored); i++) {
        const struct cox_job *job = NULL;
        TAILQ_FOREACH (job, unstored[i], stage_link) {
            if (cox_streq(job->request_id, request_id))
                return job->record.id;
        }
    }
    return cox_store_job_of_request(server->store, request_id);
}

void cox_job_withdraw(struct cox_job *job)
{
    cox_store_remove_jobs(job->server->store, &job->record.id, 1);
    end_activity(job);
}

struct cox_job *cox_job_get(struct cox_server *server, int64_t id)
{
    struct cox_job *job = cox_map_get(&server->jobs, id);
    if (job)
        return job;
    struct cox_job_record record;
    struct cox_spec *spec = cox_store_load_job(server->store, id, &record);
    return spec ? make(server, &record, spec) : NULL;
}

void cox_job_put(struct cox_job *job)
{
    if (job && !job->active)
        destroy(job);
}

static void remember(struct cox_job *job, uint32_t position, struct cox_history history)
{
    struct cox_history *kept = cox_alloc(1, sizeof(*kept));
    *kept = history;
    free(cox_map_remove(&job->history, position));
    cox_map_put(&job->history, position, kept);
}

struct cox_history cox_job_take_history(struct cox_job *job, uint32_t position)
{
    struct cox_history *kept = cox_map_remove(&job->history, position);
    uint32_t implied = cox_state_ended(job->tasks[position]) ? 1 : 0;
    struct cox_history history = kept ? *kept : (struct cox_history){implied, implied, ""};
    free(kept);
    return history;
}

static void set_task(struct cox_job *job, uint32_t position, uint8_t state)
{
    uint8_t old = job->tasks[position];
    job->pending += (state == COX_TASK_PENDING) - (old == COX_TASK_PENDING);
    job->ended[old] -= cox_state_ended(old);
    job->ended[state] += cox_state_ended(state);
    job->tasks[position] = state;
}

void cox_job_set_pending(struct cox_job *job, uint32_t position, struct cox_history history)
{
    set_task(job, position, COX_TASK_PENDING);
    job->first_pending = COX_MIN(job->first_pending, position);
    if (history.attempts)
        remember(job, position, history);
}

bool cox_job_next_pending(struct cox_job *job, uint32_t *position)
{
    uint32_t from = COX_MAX(*position, job->first_pending);
    uint32_t count = job->spec->array.count;
    const uint8_t *task = job->pending && from < count
                              ? memchr(job->tasks + from, COX_TASK_PENDING, count - from)
                              : NULL;
    if (!task)
        return false;
    *position = (uint32_t)(task - job->tasks);
    if (from == job->first_pending)
        job->first_pending = *position;
    return true;
}

const char *cox_job_avoided_host(const struct cox_job *job, uint32_t position)
{
    const struct cox_history *history = cox_map_get(&job->history, position);
    return history && *history->avoided ? history->avoided : NULL;
}

bool cox_job_shuns_host(const struct cox_job *job, uint32_t position, const struct cox_host *host)
{
    const struct cox_history *history = cox_map_get(&job->history, position);
    if (!history || history->tries < job->spec->retries ||
        !cox_streq(history->avoided, host->record.name))
        return false;
    const struct cox_grant *grant = LIST_FIRST(&job->grants);
    while (grant && (grant->host == host || !cox_host_takes_work(grant->host)))
        grant = LIST_NEXT(grant, job_link);
    return grant != NULL;
}

static bool is_new_host(struct cox_job *job, const char *name)
{
    int64_t key = (int64_t)cox_text_hash(name);
    bool noted = cox_map_get(&job->hosts_noted, key);
    cox_map_put(&job->hosts_noted, key, job);
    return !noted;
}

void cox_job_note_host(struct cox_job *job, const char *name)
{
    struct cox_job *root = cox_job_root(job);
    if (root && root != job)
        cox_job_note_host(root, name);
    char *stored = job->hosts_noted.count ? NULL : cox_strdup(job->record.hosts);
    for (char *rest = stored; rest;)
        is_new_host(job, strsep(&rest, ","));
    free(stored);
    if (!is_new_host(job, name))
        return;
    size_t length = job->record.hosts ? strlen(job->record.hosts) : 0;
    size_t more = strlen(name) + 2;
    job->record.hosts = cox_realloc(job->record.hosts, length + more, 1);
    snprintf(job->record.hosts + length, more, "%s%s", length ? "," : "", name);
    job->hosts_changed = true;
}

void cox_job_set_assigned(struct cox_job *job, uint32_t position)
{
    set_task(job, position, COX_TASK_ASSIGNED);
}

void cox_job_consider_worst(struct cox_job *job, const struct cox_run_record *run)
{
    struct cox_job_record *record = &job->record;
    int weight = cox_state_is_failure(run->result.state) + (run->result.state != COX_DONE);
    int held = cox_state_is_failure(record->worst.state) + (record->worst.state != COX_DONE);
    if (!weight || weight < held || (weight == held && run->task > record->worst.task))
        return;
    record->worst.task = run->task;
    record->worst.state = run->result.state;
    record->worst.exit_code = run->result.exit_code;
    cox_str_replace(&record->worst.reason, run->result.reason);
}

void cox_job_set_ended(struct cox_job *job, uint32_t position, const struct cox_run_record *run)
{
    set_task(job, position, (uint8_t)run->result.state);
    if (run->attempt > 1 && run->result.state != COX_DONE)
        remember(job, position, (struct cox_history){run->attempt, run->tries, ""});
    cox_job_consider_worst(job, run);
}

static bool restore_run(void *arg, const struct cox_run_record *run)
{
    struct cox_job *job = arg;
    uint32_t position = 0;
    if (!cox_array_position(&job->spec->array, run->task, &position) ||
        job->tasks[position] == COX_TASK_ASSIGNED)
        return true;
    cox_job_take_history(job, position);
    if (run->superseded)
        cox_job_set_pending(job, position, cox_history_after(run, run->host));
    else if (cox_state_ended(run->result.state))
        cox_job_set_ended(job, position, run);
    else if (run->parts)
        cox_parts_restore(job, position, run);
    else
        cox_run_restore(job, position, run);
    return true;
}

void cox_job_activate(struct cox_job *job)
{
    if (job->active)
        return;
    if (cox_id_is_hidden(job->record.id)) {
        struct cox_job *root = cox_job_get(job->server, cox_id_context(job->record.id));
        if (root)
            cox_job_activate(root);
    }
    cox_context_load(job);
    cox_mail_load(job);
    begin_activity(job);
    cox_notifier_load_job(job);
    job->awaited = cox_state_ended(job->record.state); /* who waits for it was not kept */
    cox_store_scan_runs(job->server->store, job->record.id, 0, ~0U, restore_run, job);
    cox_job_touch(job);
}

static void load_one(struct cox_server *server, int64_t id, bool hold)
{
    struct cox_job *root = cox_id_is_hidden(id) ? cox_job_get(server, cox_id_context(id)) : NULL;
    struct cox_job *job = root || !cox_id_is_hidden(id) ? cox_job_get(server, id) : NULL;
    cox_job_put(root); /* without which a spawned task cannot go on */
    if (!job) {
        cox_strv_take(&server->problems,
                      cox_strdupf("the record of job %s cannot be read", cox_id_label(id).text));
        return;
    }
    cox_job_activate(job);
    if (hold && job->pending && job->record.pending_state == COX_QUEUED) {
        job->record.pending_state = COX_HELD;
        cox_str_replace(
            &job->record.stop_reason,
            "held because the database was damaged, so some tasks may have run already");
        cox_job_touch(job);
    }
}

void cox_jobs_load(struct cox_server *server, bool hold)
{
    cox_mail_start(server);
    int64_t ids[256];
    struct cox_job_filter filter = {
        .states = (1U << COX_DONE) - 1, .before = INT64_MAX, .owner = -1, .hidden_too = true};
    for (size_t count;
         (count = cox_store_list_jobs(server->store, &filter, 1, ids, COX_COUNT(ids)));) {
        for (size_t i = 0; i < count; i++)
            load_one(server, ids[i], hold);
        filter.before = ids[count - 1];
    }
}

void cox_jobs_unload(struct cox_server *server)
{
    cox_contexts_unload(server);
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        cox_runs_discard(job);
        cox_dispatch_forget_job(job);
        destroy(job);
    }
    cox_map_free(&server->jobs);
    cox_map_free(&server->runs);
}

static void count_tasks(const struct cox_job *job, int64_t counts[COX_STATE_COUNT])
{
    memcpy(counts, job->ended, sizeof(job->ended));
    counts[job->record.pending_state] += job->pending;
    /* One whose files are on their way back still counts as running, and has left its lane. */
    int64_t starting = COX_MAX(cox_job_width(job) - cox_job_booked(job) - job->running, 0);
    counts[COX_RUNNING] += job->running;
    counts[COX_STARTING] += starting;
    counts[job->record.pending_state == COX_HELD ? COX_HELD : COX_QUEUED] +=
        job->assigned - job->running - starting;
}

static enum cox_state present_state(const struct cox_job *job)
{
    const struct cox_job_record *record = &job->record;
    enum cox_state state = cox_state_of_job(record->counts);
    const int64_t *spawned = job->context ? job->context->counts : NULL;
    if (spawned && cox_context_unfinished(job) && (cox_state_ended(state) || spawned[COX_RUNNING]))
        return COX_RUNNING;
    bool cut_short =
        record->counts[COX_CANCELLED] || (spawned && state == COX_DONE && spawned[COX_CANCELLED]);
    return cox_state_ended(state) && record->cancelled && cut_short ? COX_CANCELLED : state;
}

void cox_job_refresh(struct cox_job *job, int64_t time_us)
{
    if (!job->active)
        return;
    struct cox_job_record *record = &job->record;
    count_tasks(job, record->counts);
    enum cox_state state = present_state(job);
    if (state == record->state)
        return;
    record->state = state;
    time_us = time_us ? time_us : cox_wall_us();
    record->ended_us = cox_state_ended(state) ? time_us : 0;
    announce_state(job, time_us);
    cox_job_touch(job);
    if (state >= COX_RUNNING)
        cox_dependents_notify(job);
}

int cox_job_exit_code(const struct cox_job *job)
{
    const struct cox_job_record *record = &job->record;
    if (record->state == COX_DONE)
        return 0;
    bool speaks = record->worst.state != COX_DONE &&
                  (record->state != COX_CANCELLED || record->worst.state == COX_CANCELLED);
    if (speaks && record->worst.exit_code)
        return record->worst.exit_code;
    return record->cancelled ? COX_EXIT_CANCELLED : COX_EXIT_REFUSED;
}

void cox_job_save_spec(struct cox_job *job)
{
    cox_store_update_spec(job->server->store, job->record.id, job->spec);
    job->choice = 0;
    cox_dispatch_note_job(job);
    for (struct cox_grant *grant = LIST_FIRST(&job->grants); grant;
         grant = LIST_NEXT(grant, job_link))
        grant->told_job = false;
}

void cox_jobs_save(struct cox_server *server)
{
    cox_mail_save(server);
    for (struct cox_job *job; (job = TAILQ_FIRST(&server->changed));) {
        cox_job_refresh(job, 0);
        struct cox_job_record record = job->record;
        record.hosts = job->hosts_changed ? record.hosts : NULL; /* a sweep's may be thousands */
        job->hosts_changed = false;
        cox_store_update_job(server->store, &record);
        job->batch = cox_store_open_batch(server->store);
        set_stage(job, &server->saving);
    }
}

/* A job that waits keeps its environment and script in the store only. */
static void shed_launch_data(struct cox_job *job)
{
    cox_strv_free(&job->spec->env);
    cox_buf_free(&job->spec->script);
    job->has_launch_data = false;
}

void cox_jobs_saved(struct cox_server *server)
{
    /* One that has changed again since has left `saving`, but its watchers are owed this commit. */
    struct cox_job *next = TAILQ_FIRST(&server->changed);
    for (; next; next = TAILQ_NEXT(next, stage_link))
        cox_watches_wake(server, next->record.id);

    next = TAILQ_FIRST(&server->saving);
    for (struct cox_job *job; (job = next);) {
        next = TAILQ_NEXT(job, stage_link);
        cox_watches_wake(server, job->record.id);
        if (!cox_store_is_stored(server->store, job->batch))
            continue;
        set_stage(job, NULL);
        if (job->spec->app && job->record.state == COX_DONE && !job->spec->depth)
            cox_uploads_release(server, &job->record.id, 1);
        if (cox_state_ended(job->record.state)) {
            if (!job->spec->depth)
                cox_gc_note_job_ended(server->collector);
            end_activity(job);
        } else if (TAILQ_EMPTY(&job->runs)) {
            shed_launch_data(job);
        }
    }
}

bool cox_job_load_launch_data(struct cox_job *job)
{
    if (!job->has_launch_data)
        job->has_launch_data =
            cox_store_load_launch_data(job->server->store, job->record.id, job->spec);
    if (!job->has_launch_data)
        shed_launch_data(job);
    return job->has_launch_data;
}

bool cox_job_sweep_values(struct cox_job *job, uint32_t number, struct cox_strv *values)
{
    size_t columns = job->spec->columns.count;
    if (!columns)
        return true;
    struct cox_sweep_page *page = &job->page;
    uint32_t position = 0; /* rows that --array left out are not stored */
    if (!cox_array_position(&job->spec->array, number, &position))
        return false;
    int64_t row = position;
    bool on_page = row >= page->first_row && row < page->first_row + page->row_count;
    if (!on_page || row < job->page_row) {
        job->page_row = INT64_MAX;
        if (!on_page && !cox_store_load_sweep_page(job->server->store, job->record.id, row, page))
            return false;
        job->page_row = page->first_row;
        job->page_offset = 0;
    }
    for (; job->page_row <= row; job->page_row++) {
        for (size_t i = 0; i < columns && job->page_offset < page->values.size; i++) {
            const char *value = page->values.data + job->page_offset;
            if (job->page_row == row)
                cox_strv_add(values, value);
            job->page_offset += strlen(value) + 1;
        }
    }
    return values->count == columns;
}

struct cox_task cox_job_task(struct cox_job *job, const struct cox_run_record *run,
                             struct cox_strv *values)
{
    cox_job_sweep_values(job, run->task, values);
    while (values->count < job->spec->columns.count)
        cox_strv_add(values, "");
    return (struct cox_task){.spec = job->spec,
                             .job = job->record.id,
                             .number = run->task,
                             .attempt = COX_MAX(run->attempt, 1),
                             .values = values,
                             .host = run->host,
                             .job_dir = job->dir};
}

char *cox_job_output_path(struct cox_job *job, const struct cox_run_record *run,
                          enum cox_output stream)
{
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(job, run, &values);
    struct cox_output_plan plan = cox_task_output(&task, stream);
    char *path = cox_strdup(plan.path);
    cox_output_plan_free(&plan);
    cox_strv_free(&values);
    return path;
}

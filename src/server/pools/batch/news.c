/* What the engine's answers mean for a pilot. */
#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/task.h"
#include "server/absence.h"
#include "server/grant.h"
#include "server/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_REFUSAL_MS = 5000,
    LONGEST_REFUSAL_MS = 300000,
    AFTER_FAILURE_MS = 2000,
    ORDERLY_END_MS = 3000
};

static void note_refusal(struct cox_batch *batch, const char *text)
{
    if (!cox_streq(batch->submits.trouble, text))
        cox_batch_event(batch, "%s", text);
    cox_backoff_note(&batch->submits, text, FIRST_REFUSAL_MS, LONGEST_REFUSAL_MS);
}

static void note_accepted(struct cox_pilot *pilot, const char *id)
{
    struct cox_batch *batch = pilot->pool->state;
    struct cox_pilot_record *record = &pilot->record;
    if (!record->engine_id) {
        record->engine_id = cox_strdup(id);
        cox_batch_event(batch, "asked for %s, of %lld node%s with %lld CPU%s",
                        cox_pilot_title(pilot).text, (long long)record->nodes,
                        cox_plural((uint64_t)record->nodes), (long long)record->each.cpus,
                        cox_plural((uint64_t)record->each.cpus));
        if (record->state != COX_PILOT_ENDED)
            cox_backoff_reset(&batch->submits);
    }
    if (record->state == COX_PILOT_ASKING) {
        record->state = COX_PILOT_WAITING;
        cox_str_replace(&record->reason, NULL);
    }
    pilot->seen_ms = batch->chore_ms;
}

/* Only a query can tell whether a submit that failed had an effect, unless it never ran. */
void cox_pilot_on_submitted(struct cox_pilot *pilot, const struct cox_answer *answer)
{
    struct cox_batch *batch = pilot->pool->state;
    struct cox_error err = answer->failure;
    char *id = NULL;
    batch->submit_ran = answer->started;
    if (!err.code && batch->engine->read_submit(answer, &id, &err) == 0) {
        note_accepted(pilot, id);
    } else if (pilot->record.state == COX_PILOT_ASKING) {
        note_refusal(batch, err.message);
        free(pilot->record.reason);
        pilot->record.reason = cox_strdupf("was not submitted: %s", err.message);
    }
    free(id);
    cox_pilot_save(pilot);
    cox_batch_query_soon(batch);
    if (!answer->started) {
        char *how = cox_strdup(pilot->record.reason);
        cox_pilot_end(pilot, how, 0);
        free(how);
    }
}

static void on_gone(struct cox_pilot *pilot, const struct cox_batch_job *job)
{
    struct cox_pilot_record *record = &pilot->record;
    bool absent = job->state == COX_BATCH_ABSENT;
    bool given_back = record->state == COX_PILOT_LEAVING;
    /* Its own agents are better witnesses than a list that lacks it. */
    if (absent && !given_back && cox_pilot_is_heard(pilot))
        return;
    cox_pilot_set_note(pilot, "doubted", absent && !(given_back && record->engine_id));
    bool crashed = job->reason && !job->interrupted && !cox_pilot_has_note(pilot, "worked");
    if (!given_back && record->engine_id && (crashed || !cox_pilot_has_note(pilot, "joined")))
        cox_pilot_set_note(pilot, "failed", true);
    if (!record->started_us && job->start_us && job->end_us > job->start_us)
        record->started_us = job->start_us;
    char *how = cox_strdup(job->reason);
    if (!how && absent)
        how = cox_strdup(record->engine_id ? "has left the queue"
                         : record->reason  ? record->reason
                                           : "was not submitted");
    cox_pilot_end(pilot, how, absent ? pilot->running_us : job->end_us);
    free(how);
}

/* A start that the engine has taken back is over, whatever becomes of the job. */
static void on_waiting(struct cox_pilot *pilot, const struct cox_batch_job *job, int64_t asked_ms)
{
    bool held = job->state == COX_BATCH_HELD;
    bool was_joined = cox_pilot_has_note(pilot, "joined");
    if (was_joined && (asked_ms <= pilot->joined_ms || cox_pilot_is_heard(pilot)))
        return;
    if (was_joined || (held && job->hopeless)) {
        char *how = cox_strdupf("%s%s%s", held ? "was held" : "was evicted",
                                job->reason ? ": " : "", job->reason ? job->reason : "");
        cox_pilot_set_note(pilot, "failed", !was_joined);
        cox_pilot_give_back(pilot, how);
        free(how);
        return;
    }
    bool new_reason = job->reason && !cox_streq(job->reason, pilot->record.reason);
    bool changed = new_reason || pilot->estimate_us != job->start_us;
    if (new_reason)
        cox_batch_event(pilot->pool->state, "%s waits: %s", cox_pilot_title(pilot).text,
                        job->reason);
    cox_str_replace(&pilot->record.reason, job->reason);
    pilot->estimate_us = job->start_us;
    pilot->hopeless = job->hopeless;
    pilot->held = held;
    if (changed)
        cox_pilot_save(pilot);
}

static void on_running(struct cox_pilot *pilot, const struct cox_batch_job *job)
{
    struct cox_pilot_record *record = &pilot->record;
    if (record->state == COX_PILOT_RUNNING)
        return;
    record->state = COX_PILOT_RUNNING;
    record->started_us = job->start_us ? COX_MIN(job->start_us, cox_wall_us()) : cox_wall_us();
    cox_str_replace(&record->reason, NULL);
    pilot->busy_ms = cox_monotonic_ms();
    cox_pilot_save(pilot);
}

void cox_pilot_on_status(struct cox_pilot *pilot, const struct cox_batch_job *job, int64_t asked_ms)
{
    enum cox_pilot_state state = pilot->record.state;
    bool gone = job->state == COX_BATCH_ABSENT || job->state == COX_BATCH_ENDED;
    if (job->state != COX_BATCH_ABSENT && job->id) {
        bool news = !pilot->record.engine_id;
        note_accepted(pilot, job->id);
        if (news)
            cox_pilot_save(pilot);
    }
    if (job->state == COX_BATCH_RUNNING)
        pilot->running_us = cox_wall_us();
    if (state == COX_PILOT_ENDED) {
        pilot->cancel_due = !gone;
        if (job->state == COX_BATCH_ENDED)
            cox_pilot_set_note(pilot, "doubted", false);
    } else if (gone) {
        on_gone(pilot, job);
    } else if (state == COX_PILOT_LEAVING) {
        pilot->cancel_due |=
            job->state != COX_BATCH_RUNNING || asked_ms - pilot->leaving_ms > ORDERLY_END_MS;
    } else if (job->state == COX_BATCH_RUNNING) {
        on_running(pilot, job);
    } else {
        on_waiting(pilot, job, asked_ms);
    }
}

static void replay(struct cox_host *host, uint32_t type, int64_t run, const struct cox_buf *payload)
{
    cox_runs_on_report(
        host,
        &(struct cox_frame){.type = type, .id = run, .data = payload->data, .size = payload->size});
}

/* It ends as any other, so that its output so far is fetched. */
static void replay_loss(struct cox_host *host, int64_t run)
{
    const struct cox_pilot *pilot = cox_pilot_of_host(host);
    struct cox_result result = {
        .state = COX_LOST, .exit_code = COX_EXIT_REFUSED, .ended_us = pilot->record.ended_us};
    char *reason = cox_pilot_loss_reason(pilot);
    snprintf(result.reason, sizeof(result.reason), "%s", reason);
    struct cox_buf payload = {0};
    cox_result_encode(&result, &payload);
    replay(host, COX_MSG_ENDED, run, &payload);
    cox_buf_free(&payload);
    free(reason);
}

/* As if its agent had connected once more. A run that it does not list never started. */
static void inherit(struct cox_host *host, const json_t *text)
{
    struct cox_buf payload = {0};
    cox_json_to_buf(text, &payload);
    json_t *legacy = cox_json_parse(payload.data, payload.size, &(struct cox_error){0});
    const json_t *runs = json_object_get(legacy, "runs");
    json_t *kept_dir = json_object_get(legacy, "kept_dir");
    json_object_set(host->record.notes, "kept_dir", kept_dir);
    struct cox_map started = {0};
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = json_array_get(runs, i);
        int64_t id = cox_json_int(run, "run", 0);
        cox_map_put(&started, id, run);
        cox_buf_truncate(&payload, 0);
        cox_buf_addf(&payload, "{\"manner\": %lld}", (long long)cox_json_int(run, "manner", 0));
        replay(host, COX_MSG_PROGRESS, id, &payload);
        cox_buf_truncate(&payload, 0);
        if (cox_json_to_buf(json_object_get(run, "result"), &payload))
            replay(host, COX_MSG_ENDED, id, &payload);
        else if (kept_dir && cox_json_int(run, "manner", 0) == COX_SPOOLED)
            replay_loss(host, id);
    }
    if (runs && cox_json_int(legacy, "version", 0) == COX_TICKET_VERSION)
        cox_runs_return_unstarted(host, &started);
    cox_map_free(&started);
    json_decref(legacy);
    cox_buf_free(&payload);
}

static bool is_being_fetched(const struct cox_host *host)
{
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        const struct cox_run *run = NULL;
        TAILQ_FOREACH (run, &grant->runs, grant_link) {
            if (run->collecting)
                return json_object_get(host->record.notes, "kept_dir") != NULL;
        }
    }
    return false;
}

/* Its last line, which is where a pilot says why it gives up. */
static char *last_line(const char *log)
{
    size_t end = strlen(log);
    while (end && strchr(" \t\r\n", log[end - 1]))
        end--;
    size_t start = end;
    while (start && log[start - 1] != '\n')
        start--;
    return cox_memdup(log + start, end - start);
}

static void count_failure(struct cox_pilot *pilot, const char *log)
{
    struct cox_batch *batch = pilot->pool->state;
    json_t *settings = pilot->pool->settings;
    int64_t count = cox_json_int(json_object_get(settings, "failures"), "count", 0) + 1;
    char *line = last_line(log);
    char *text =
        cox_strdupf("%s %s%s%s%.400s", cox_pilot_title(pilot).text, pilot->record.reason,
                    cox_pilot_has_note(pilot, "joined") ? "" : " before an agent had joined",
                    *line ? "; its log ends: " : ", and left no log", line);
    json_object_set_new(
        settings, "failures",
        json_pack("{s:I, s:o}", "count", (json_int_t)count, "last", cox_json_str(text)));
    cox_pool_save(pilot->pool);
    batch->submits.at_ms =
        COX_MAX(batch->submits.at_ms, cox_monotonic_ms() + AFTER_FAILURE_MS * count);
    cox_batch_event(batch, "%s", text);
    if (count == COX_MOST_FAILED_PILOTS)
        cox_batch_event(batch, "no more pilots are asked for, since %d in a row have failed",
                        COX_MOST_FAILED_PILOTS);
    free(text);
    free(line);
}

bool cox_pilot_on_remains(struct cox_pilot *pilot, const char *log, const json_t *legacies)
{
    if (cox_pilot_has_note(pilot, "cleared"))
        return true;
    bool fetching = false;
    size_t cursor = 0;
    for (struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        const json_t *legacy =
            json_array_get(legacies, (size_t)cox_json_int(host->record.notes, "index", 0));
        if (json_is_string(legacy) && !host->conn)
            inherit(host, legacy);
        fetching |= is_being_fetched(host);
    }
    if (fetching)
        return false;
    cox_pilot_drop_hosts(pilot);
    if (*log)
        cox_json_set_str(pilot->record.notes, "log", log);
    if (cox_pilot_has_note(pilot, "failed"))
        count_failure(pilot, log);
    cox_pilot_set_note(pilot, "cleared", true);
    cox_pilot_save(pilot);
    return true;
}

#include "server/explain.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/absence.h"
#include "server/admit.h"
#include "server/cargo.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/dependency.h"
#include "server/drivers.h"
#include "server/parts.h"
#include "server/via/via.h"
#include "server/waiting.h"

#include <stdio.h>
#include <string.h>

static void explain_queued(const struct cox_job *job, const struct cox_caller *reader,
                           struct cox_buf *reason, struct cox_buf *hint)
{
    struct cox_error err;
    uint32_t throttle = job->spec->array.throttle;
    if (!cox_caller_is_trusted(reader))
        hint = NULL; /* these ways out are the owner's */
    if (!job->dependencies_met) {
        cox_dependencies_explain(job, reader, reason);
    } else if (job->spec->graph) {
        cox_drivers_explain(job, reader, reason, hint);
    } else if (cox_admit_check(job->server, job->spec, &err) < 0) {
        cox_buf_addf(reason, "it can no longer run: %s", err.message);
        if (hint)
            cox_buf_addf(hint, "%s; or `cox cancel %s`, and then `cox retry %s` with other options",
                         job->beyond_limits ? "raise the limit in cox.ini"
                                            : "give it what it lacks with `cox pool`",
                         cox_id_label(job->record.id).text, cox_id_label(job->record.id).text);
    } else if (throttle && cox_job_width(job) >= throttle && !cox_job_booked(job)) {
        cox_buf_addf(reason, "waiting its turn: the job's limit is %u task%s at once", throttle,
                     cox_plural(throttle));
    } else if (!cox_lending_explain_pending(job, reason)) {
        cox_explain_waiting(job, reader, reason, hint);
        cox_lending_explain_loans(job, reason);
    }
}

void cox_explain_pending(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    if (record->pending_state == COX_QUEUED) {
        if (job->active)
            explain_queued(job, reader, reason, hint);
        return;
    }
    bool held = record->pending_state == COX_HELD;
    const char *usual = held ? "held by its user" : "cancelled";
    cox_buf_add_str(reason, record->stop_reason ? record->stop_reason : usual);
    if (hint)
        cox_buf_addf(hint,
                     held ? "`cox release %s` lets it start" : "`cox retry %s` queues it again",
                     cox_id_label(record->id).text);
}

/* Returns whether it is on a cluster that is out of reach. The cause may quote ssh. */
static bool explain_cut_off(const struct cox_run *run, const struct cox_caller *reader,
                            struct cox_buf *reason, struct cox_buf *hint)
{
    if (cox_caller_is_trusted(reader))
        return cox_via_explain_absence(run, reason, hint);
    struct cox_buf unwanted = {0};
    bool is_cut_off = cox_via_explain_absence(run, &unwanted, NULL);
    cox_buf_free(&unwanted);
    cox_buf_add_str(reason,
                    is_cut_off ? "its cluster is out of reach; it may be running there" : "");
    return is_cut_off;
}

/* Returns whether any of its hosts is down. */
static bool explain_unreachable(const struct cox_run *run, struct cox_buf *reason,
                                struct cox_buf *hint)
{
    struct cox_strv names = {0};
    int64_t patience_ms = INT64_MAX;
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(run, part));) {
        if (part->host->down) {
            cox_strv_add(&names, part->record.host);
            patience_ms = COX_MIN(patience_ms, cox_run_patience_ms(part));
        }
    }
    bool any = names.count > 0;
    if (any) {
        cox_buf_addf(reason, "its host%s ", cox_plural(names.count));
        cox_hostlist_fold(&names, reason);
        cox_buf_addf(reason, " %s unreachable; the task may still be running there",
                     names.count > 1 ? "are" : "is");
    }
    if (any && hint)
        cox_buf_addf(hint, "it counts as lost in %s (--lost-after), or once the host is removed",
                     cox_duration_label(patience_ms).text);
    cox_strv_free(&names);
    return any;
}

static void explain_part(const struct cox_run *part, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint)
{
    const char *trouble = part->sent ? part->trouble : cox_run_preparing(part);
    if (trouble) {
        cox_buf_add_str(reason, trouble);
        if (part->record.parts > 1 && !strstr(trouble, part->record.host))
            cox_buf_addf(reason, " (on %s)", part->record.host);
    } else if (part->record.result.state == COX_STARTING && part->host->conn) {
        cox_explain_hindrance(part->host, reader, reason, hint);
    }
}

void cox_explain_run(const struct cox_run *run, const struct cox_caller *reader,
                     struct cox_buf *reason, struct cox_buf *hint)
{
    size_t size = reason->size;
    if (explain_cut_off(run, reader, reason, hint) || explain_unreachable(run, reason, hint))
        return;
    if (run->record.cancelling) {
        cox_buf_addf(reason, "being cancelled: it has %s from SIGTERM until SIGKILL",
                     cox_duration_label(run->job->spec->grace_ms).text);
    } else if (cox_run_state(run) < COX_STARTING) {
        cox_explain_pending(run->job, reader, reason, hint);
    } else {
        for (const struct cox_run *part = NULL;
             reason->size == size && (part = cox_run_next_part(run, part));)
            explain_part(part, reader, reason, hint);
        if (reason->size == size && cox_parts_ending(run))
            cox_buf_addf(reason, "ending on its other hosts: %s", cox_parts_ending(run));
    }
}

void cox_explain_way_out(const struct cox_job *job, int64_t task, enum cox_state state,
                         const char *reason, struct cox_buf *hint)
{
    if (!hint || state == COX_DONE)
        return;
    char name[48];
    int length = snprintf(name, sizeof(name), "%s", cox_id_label(job->record.id).text);
    if (task >= 0 && job->spec->kind != COX_PLAIN)
        snprintf(name + length, sizeof(name) - (size_t)length, ".%lld", (long long)task);
    int64_t twice_mib = (job->spec->mem_bytes * 2 + (1 << 20) - 1) >> 20;
    bool lacked_memory = reason && cox_starts_with(reason, "out of memory") && twice_mib;
    if (job->spec->graph)
        cox_buf_addf(hint, "`cox retry %s` goes on from there, and keeps what has succeeded", name);
    else if (job->spec->confined &&
             (state == COX_TIMEOUT || lacked_memory)) /* a member cannot amend it */
        cox_buf_addf(hint, "start it again from the catalogue with more %s, if its limits allow",
                     lacked_memory ? "memory" : "time");
    else if (state == COX_TIMEOUT)
        cox_buf_addf(hint, "`cox retry %s -t %llds` gives it twice the time", name,
                     (long long)(job->spec->time_limit_ms * 2 + 999) / 1000);
    else if (lacked_memory)
        cox_buf_addf(hint, "`cox retry %s --mem %lld%c` gives it twice the memory", name,
                     (long long)(twice_mib % 1024 ? twice_mib : twice_mib / 1024),
                     twice_mib % 1024 ? 'M' : 'G');
    else if (state == COX_LOST && !job->spec->retries)
        cox_buf_addf(hint, "`cox retry %s` queues it again, and --retries does so by itself", name);
    else if (state == COX_FAILED && job->record.output_bytes)
        cox_buf_addf(hint, "`cox logs %s` shows its output, and `cox retry %s` runs %s again", name,
                     name, task < 0 && job->spec->kind != COX_PLAIN ? "the failed tasks" : "it");
    else
        cox_buf_addf(hint, "`cox retry %s` queues it again", name);
}

static void explain_failures(const struct cox_job *job, int64_t failures, struct cox_buf *reason)
{
    const struct cox_job_record *record = &job->record;
    cox_buf_addf(reason, "%lld of %u tasks failed", (long long)failures, job->spec->array.count);
    if (record->pending_state == COX_CANCELLED && !record->cancelled &&
        record->counts[COX_CANCELLED])
        cox_buf_addf(reason, ", and --max-failures kept %lld from starting",
                     (long long)record->counts[COX_CANCELLED]);
    cox_buf_addf(reason, "; %s%lld.%u: %s", failures > 1 ? "the first was " : "",
                 (long long)record->id, record->worst.task,
                 record->worst.reason ? record->worst.reason : "");
}

static void explain_ended(const struct cox_job *job, const struct cox_caller *reader,
                          int64_t failures, struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    bool plain = job->spec->kind == COX_PLAIN;
    if (job->spec->graph && record->status && record->worst.reason &&
        cox_starts_with(record->worst.reason, "exited with ")) {
        cox_buf_add_str(reason, record->status); /* where its driver has named what failed */
    } else if (plain && record->worst.state != COX_DONE) {
        cox_buf_add_str(reason, record->worst.reason ? record->worst.reason : "");
    } else if (failures && record->state != COX_CANCELLED) {
        explain_failures(job, failures, reason);
    } else if (record->pending_state == COX_CANCELLED) {
        cox_explain_pending(job, reader, reason, hint);
        return;
    } else {
        cox_buf_addf(reason, "%lld of %u tasks were cancelled",
                     (long long)record->counts[COX_CANCELLED], job->spec->array.count);
    }
    cox_explain_way_out(job, -1,
                        record->state == COX_CANCELLED ? COX_CANCELLED : record->worst.state,
                        record->worst.reason, hint);
}

void cox_explain_job(const struct cox_job *job, const struct cox_caller *reader,
                     struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    int64_t failures =
        record->counts[COX_FAILED] + record->counts[COX_TIMEOUT] + record->counts[COX_LOST];
    if (record->state == COX_DONE)
        return;
    if (cox_state_ended(record->state)) {
        explain_ended(job, reader, failures, reason, hint);
        return;
    }
    const struct cox_run *run = job->active ? TAILQ_FIRST(&job->runs) : NULL;
    if (run && run->grant && explain_cut_off(run, reader, reason, hint))
        return;
    if (record->state < COX_STARTING) {
        cox_explain_pending(job, reader, reason, hint);
        cox_via_explain_booking(job, cox_caller_is_trusted(reader) ? hint : NULL);
        return;
    }
    TAILQ_FOREACH (run, &job->runs, job_link) {
        if (run->grant && !reason->size &&
            (run->record.result.state == COX_RUNNING || record->state == COX_STARTING) &&
            cox_run_state(run) >= COX_STARTING)
            cox_explain_run(run, reader, reason, hint);
    }
    if (!reason->size && record->counts[COX_HELD])
        cox_explain_pending(job, reader, reason, hint);
    int64_t unfinished = cox_context_unfinished(job);
    if (!reason->size && unfinished && !job->pending && !job->assigned)
        cox_buf_addf(reason, "%lld spawned task%s not ended", (long long)unfinished,
                     unfinished > 1 ? "s have" : " has");
    if (!reason->size && failures)
        explain_failures(job, failures, reason);
}

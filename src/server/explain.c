#include "server/explain.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/admit.h"
#include "server/dependency.h"

#include <stdio.h>

enum { MOST_HOLDERS_NAMED = 4 };

static void add_holders(const struct cox_host *host, const struct cox_job *job,
                        enum cox_shortage shortage, struct cox_buf *out)
{
    size_t count = 0;
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        if ((shortage == COX_SHORT_OF_GPUS && !grant->each.gpus) ||
            (shortage == COX_SHORT_OF_MEMORY && !grant->each.mem_bytes) ||
            ++count > MOST_HOLDERS_NAMED)
            continue;
        cox_buf_add_str(out, count == 1 ? "; in use by " : ", ");
        if (grant->job == job)
            cox_buf_add_str(out, "its other tasks");
        else
            cox_buf_addf(out, "job %lld", (long long)grant->job->record.id);
    }
    if (count > MOST_HOLDERS_NAMED)
        cox_buf_addf(out, " and %zu more", count - MOST_HOLDERS_NAMED);
}

static void explain_slots(const struct cox_job *job, const struct cox_host *host,
                          struct cox_buf *out)
{
    struct cox_resources needs = cox_task_needs(job->spec, host->total);
    struct cox_resources free = host->total;
    cox_resources_add(&free, host->used, -1);
    enum cox_shortage shortage = cox_shortage_of(needs, free);
    const char *name = host->record.name;
    if (shortage == COX_ENOUGH) {
        const struct cox_job *ahead = TAILQ_FIRST(&job->server->queue);
        if (ahead && ahead != job)
            cox_buf_addf(out,
                         "waiting its turn: the free slots are kept for job %lld, which came first",
                         (long long)ahead->record.id);
        else
            cox_buf_add_str(out, "about to start");
        return;
    }
    bool gpus = shortage == COX_SHORT_OF_GPUS;
    int64_t wanted = gpus ? needs.gpus : needs.cpus;
    if (shortage == COX_SHORT_OF_MEMORY)
        cox_buf_addf(out, "waiting for %s of memory: %s has %s of %s free",
                     cox_size_label(needs.mem_bytes).text, name,
                     cox_size_label(COX_MAX(free.mem_bytes, 0)).text,
                     cox_size_label(host->total.mem_bytes).text);
    else
        cox_buf_addf(out, "waiting for %lld %s%s: %s has %lld of %lld free", (long long)wanted,
                     gpus ? "GPU" : "CPU", cox_plural((uint64_t)wanted), name,
                     (long long)COX_MAX(gpus ? free.gpus : free.cpus, 0),
                     (long long)(gpus ? host->total.gpus : host->total.cpus));
    add_holders(host, job, shortage, out);
}

static void add_hint(struct cox_buf *hint, const char *text)
{
    if (hint)
        cox_buf_add_str(hint, text);
}

/* Returns whether anything keeps the host from starting tasks. */
static bool explain_host(const struct cox_host *host, struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_error *trouble = cox_store_trouble(host->server->store);
    if (trouble) {
        cox_buf_addf(reason, "waiting for the server, which %s", trouble->message);
        add_hint(hint, trouble->hint);
    } else if (host->trouble) {
        cox_buf_addf(reason, "waiting for %s: %s", host->record.name, host->trouble);
    } else if (!host->conn) {
        cox_buf_addf(reason, "waiting for the agent of %s, which does not answer",
                     host->record.name);
        add_hint(hint, "`cox doctor` looks for the cause");
    }
    return trouble || host->trouble || !host->conn;
}

static void explain_queued(const struct cox_job *job, struct cox_buf *reason, struct cox_buf *hint)
{
    struct cox_error err;
    uint32_t throttle = job->spec->array.throttle;
    if (!job->dependencies_met) {
        cox_dependencies_explain(job, reason);
    } else if (cox_admit_check(job->server, job->spec, &err) < 0) {
        cox_buf_addf(reason, "it can no longer run: %s", err.message);
        add_hint(hint, "give the pool more with `cox pool set`, or cancel the job");
    } else if (throttle && cox_job_width(job) >= throttle) {
        cox_buf_addf(reason, "waiting its turn: the job's limit is %u task%s at once", throttle,
                     cox_plural(throttle));
    } else {
        struct cox_candidates found;
        cox_candidates_find(&found, job->server, job->spec, job->spec->pools);
        const struct cox_host *host = found.count ? found.offers[0]->host : NULL;
        cox_candidates_free(&found);
        if (host && !explain_host(host, reason, hint))
            explain_slots(job, host, reason);
    }
}

void cox_explain_pending(const struct cox_job *job, struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    if (record->pending_state == COX_QUEUED) {
        if (job->active)
            explain_queued(job, reason, hint);
        return;
    }
    bool held = record->pending_state == COX_HELD;
    const char *usual = held ? "held by its user" : "cancelled";
    cox_buf_add_str(reason, record->stop_reason ? record->stop_reason : usual);
    if (hint)
        cox_buf_addf(hint,
                     held ? "`cox release %lld` lets it start" : "`cox retry %lld` queues it again",
                     (long long)record->id);
}

void cox_explain_run(const struct cox_run *run, struct cox_buf *reason, struct cox_buf *hint)
{
    if (run->host->down) {
        cox_buf_addf(reason, "its host %s is unreachable; the task may still be running there",
                     run->host->record.name);
    } else if (run->record.cancelling) {
        cox_buf_addf(reason, "being cancelled: it has %s from SIGTERM until SIGKILL",
                     cox_duration_label(run->job->spec->grace_ms).text);
    } else if (run->trouble) {
        cox_buf_add_str(reason, run->trouble);
    } else if (run->record.result.state == COX_STARTING) {
        if (cox_run_state(run) != COX_STARTING)
            cox_explain_pending(run->job, reason, hint);
        else if (run->host->conn)
            explain_host(run->host, reason, hint);
    }
}

void cox_explain_way_out(const struct cox_job *job, int64_t task, enum cox_state state,
                         const char *reason, struct cox_buf *hint)
{
    if (!hint || state == COX_DONE)
        return;
    char name[48];
    int length = snprintf(name, sizeof(name), "%lld", (long long)job->record.id);
    if (task >= 0 && job->spec->kind != COX_PLAIN)
        snprintf(name + length, sizeof(name) - (size_t)length, ".%lld", (long long)task);
    int64_t twice_mib = (job->spec->mem_bytes * 2 + (1 << 20) - 1) >> 20;
    if (state == COX_TIMEOUT)
        cox_buf_addf(hint, "`cox retry %s -t %llds` gives it twice the time", name,
                     (long long)(job->spec->time_limit_ms * 2 + 999) / 1000);
    else if (reason && cox_starts_with(reason, "out of memory") && twice_mib)
        cox_buf_addf(hint, "`cox retry %s --mem %lld%c` gives it twice the memory", name,
                     (long long)(twice_mib % 1024 ? twice_mib : twice_mib / 1024),
                     twice_mib % 1024 ? 'M' : 'G');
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

static void explain_ended(const struct cox_job *job, int64_t failures, struct cox_buf *reason,
                          struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    bool plain = job->spec->kind == COX_PLAIN;
    if (plain && record->worst.state != COX_DONE) {
        cox_buf_add_str(reason, record->worst.reason ? record->worst.reason : "");
    } else if (failures && record->state != COX_CANCELLED) {
        explain_failures(job, failures, reason);
    } else if (record->pending_state == COX_CANCELLED) {
        cox_explain_pending(job, reason, hint);
        return;
    } else {
        cox_buf_addf(reason, "%lld of %u tasks were cancelled",
                     (long long)record->counts[COX_CANCELLED], job->spec->array.count);
    }
    cox_explain_way_out(job, -1,
                        record->state == COX_CANCELLED ? COX_CANCELLED : record->worst.state,
                        record->worst.reason, hint);
}

void cox_explain_job(const struct cox_job *job, struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_job_record *record = &job->record;
    int64_t failures =
        record->counts[COX_FAILED] + record->counts[COX_TIMEOUT] + record->counts[COX_LOST];
    if (record->state == COX_DONE)
        return;
    if (cox_state_ended(record->state)) {
        explain_ended(job, failures, reason, hint);
        return;
    }
    if (record->state < COX_STARTING) {
        cox_explain_pending(job, reason, hint);
        return;
    }
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &job->runs, job_link) {
        if (run->grant && !reason->size &&
            (run->record.result.state == COX_RUNNING || record->state == COX_STARTING) &&
            cox_run_state(run) >= COX_STARTING)
            cox_explain_run(run, reason, hint);
    }
    if (!reason->size && record->counts[COX_HELD])
        cox_explain_pending(job, reason, hint);
    if (!reason->size && failures)
        explain_failures(job, failures, reason);
}

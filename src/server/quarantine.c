/* sched/blame.h decides. The evidence is in memory only, and the sentence in the host's record. */
#include "server/quarantine.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "model/job_id.h"
#include "sched/blame.h"
#include "server/pool.h"

#include <stdlib.h>

enum { DEFAULT_TERM_MS = 10 * 60 * 1000, MOST_DOUBLINGS = 5 };

int64_t cox_quarantine_end_us(const struct cox_host *host)
{
    return cox_json_int(json_object_get(host->record.notes, "quarantine"), "until_us", 0);
}

static void release(struct cox_host *host, const char *why)
{
    cox_timer_destroy(host->quarantine);
    host->quarantine = NULL;
    json_object_del(host->record.notes, "quarantine");
    cox_host_event(host, "out of quarantine: %s", why);
    cox_host_changed(host);
}

static void forgive(struct cox_host *host)
{
    if (host->server->blame)
        cox_blame_forgive(host->server->blame, host->index);
}

static void on_term_ended(void *host)
{
    forgive(host);
    release(host, "its time is up");
}

void cox_quarantine_restore(struct cox_host *host)
{
    int64_t end_us = cox_quarantine_end_us(host);
    if (!end_us)
        return;
    host->quarantine = cox_timer_create(host->server->base, on_term_ended, host);
    cox_timer_set(host->quarantine, COX_MAX(end_us - cox_wall_us(), 0) / 1000);
}

void cox_quarantine_lift(struct cox_host *host)
{
    forgive(host);
    json_object_del(host->record.notes, "quarantines");
    if (host->quarantine)
        release(host, "lifted by hand");
}

static bool has_stand_in(const struct cox_host *host)
{
    const struct cox_host *other = TAILQ_FIRST(&host->pool->hosts);
    while (other && (other == host || !cox_host_takes_work(other)))
        other = TAILQ_NEXT(other, pool_link);
    return other != NULL;
}

static void confine(struct cox_host *host, size_t failures)
{
    json_t *notes = host->record.notes;
    int64_t earlier = cox_json_int(notes, "quarantines", 0);
    int64_t term_ms = cox_json_int(host->pool->settings, "quarantine_ms", DEFAULT_TERM_MS) *
                      (1 << COX_MIN(COX_MAX(earlier, 0), MOST_DOUBLINGS));
    if (!term_ms || !has_stand_in(host))
        return;
    char *reason = cox_strdupf("it failed %zu tasks in a row of work that other hosts can run; the "
                               "last was %s",
                               failures, host->last_failure);
    json_t *sentence = json_object();
    cox_json_set_int(sentence, "until_us", cox_wall_us() + term_ms * 1000);
    cox_json_set_str(sentence, "reason", reason);
    json_object_set_new(notes, "quarantine", sentence);
    cox_json_set_int(notes, "quarantines", earlier + 1);
    cox_quarantine_restore(host);
    cox_host_event(host, "quarantined for %s: %s", cox_duration_label(term_ms).text, reason);
    cox_host_changed(host);
    free(reason);
}

static void on_verdict(void *arg, int64_t index, size_t failures)
{
    struct cox_server *server = arg;
    struct cox_host *host = cox_map_get(&server->hosts_by_name, index);
    if (host && failures && !host->quarantine) {
        confine(host, failures);
    } else if (host && !failures && host->quarantine) {
        json_object_del(host->record.notes, "quarantines");
        release(host, "the same work fails on other hosts too");
    }
}

/* FNV-1a */
static uint64_t mix(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    while (*text++);
    return hash;
}

/* One command in one directory is the same work, however often it is submitted. */
static int64_t work_of(const struct cox_spec *spec)
{
    uint64_t hash = mix(0xcbf29ce484222325U, spec->workdir);
    for (size_t i = 0; i < spec->program_count; i++) {
        for (size_t j = 0; j < spec->programs[i].argv.count; j++)
            hash = mix(hash, spec->programs[i].argv.items[j]);
    }
    return (int64_t)hash;
}

void cox_quarantine_record(struct cox_host *host, const struct cox_job *job,
                           const struct cox_run_record *run)
{
    struct cox_server *server = host->server;
    enum cox_state state = run->result.state;
    bool failed = state == COX_FAILED || state == COX_TIMEOUT;
    if (server->hosts_by_name.count < 2 || run->cancelling || (!failed && state != COX_DONE))
        return;
    if (failed) {
        free(host->last_failure);
        host->last_failure = cox_strdupf("%lld.%u: %s", (long long)cox_id_context(run->job),
                                         run->task, run->result.reason);
    } else if (!host->quarantine && json_object_del(host->record.notes, "quarantines") == 0) {
        cox_host_save(host);
    }
    if (!server->blame)
        server->blame = cox_blame_create(on_verdict, server);
    cox_blame_record(server->blame,
                     &(struct cox_attempt){work_of(job->spec), cox_id_context(run->job), run->task,
                                           host->index, failed});
}

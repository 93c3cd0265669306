/* Preparing a host. One round at a time takes all the runs of a job that wait for it there, and
 * where every task needs the same, the first round's answer serves those that follow. */
#include "server/berth.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/admit.h"
#include "server/via/via.h"

#include <errno.h>
#include <stdlib.h>

bool cox_cargo_ready(struct cox_run *run)
{
    struct cox_berth *berth = cox_berth_of(run);
    if (!berth)
        return true;
    struct cox_cargo *cargo = cox_cargo_of(run);
    if (!cargo->terms && berth->agent_pid == run->host->agent_pid &&
        cox_streq(berth->instance, run->host->record.instance))
        cargo->terms = json_incref(berth->common_terms);
    cargo->waiting = !cargo->terms;
    if (cargo->waiting)
        cox_trip_ask(&berth->supply.trip, 0);
    return !cargo->waiting;
}

void cox_cargo_add_terms(const struct cox_run *run, json_t **terms)
{
    if (!run->cargo)
        return;
    if (!*terms)
        *terms = json_object();
    json_object_set(*terms, "cargo", run->cargo->terms);
}

const char *cox_run_preparing(const struct cox_run *run)
{
    return run->cargo && run->cargo->waiting ? "its program and input files are being checked, and "
                                               "copied if the host lacks them"
                                             : NULL;
}

static void pin(json_t *pinned, const json_t *terms)
{
    const char *manifest = cox_json_word(terms, "manifest");
    if (manifest)
        json_array_append(pinned, json_object_get(terms, "manifest"));
}

/* What a scratch directory must keep. */
struct in_use {
    json_t *pinned;
    int64_t earliest_ms, oldest_run;
};

static void note_use(const struct cox_host *host, struct in_use *use)
{
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        const struct cox_berth *berth = grant->berth;
        const json_t *common = berth ? berth->common_terms : NULL;
        const struct cox_run *run = NULL;
        pin(use->pinned, common);
        TAILQ_FOREACH (run, &grant->runs, grant_link) {
            use->oldest_run = COX_MIN(use->oldest_run, run->record.id);
            if (run->cargo && run->cargo->terms != common)
                pin(use->pinned, run->cargo->terms);
        }
        if (berth && berth->supply.trip.state == COX_TRIP_GOING)
            use->earliest_ms = COX_MIN(use->earliest_ms, berth->supply.trip.time_ms);
    }
}

json_t *cox_cargo_stock_request(const struct cox_host *host, bool tidy)
{
    int64_t now_ms = cox_monotonic_ms();
    struct in_use use = {json_array(), now_ms, INT64_MAX};
    note_use(host, &use);
    /* Those of a relay have one between them. */
    const struct cox_host *other =
        cox_pool_is_via(host->pool) ? TAILQ_FIRST(&host->pool->hosts) : NULL;
    for (; other; other = TAILQ_NEXT(other, pool_link)) {
        if (other != host)
            note_use(other, &use);
    }
    json_t *request = json_pack("{s:s, s:o}", "op", "stock", "pinned", use.pinned);
    cox_json_set_str(request, "host", host->record.name);
    cox_json_set_int(request, "spare_s", (now_ms - use.earliest_ms + 999) / 1000);
    cox_json_set_int(request, "oldest_run", tidy ? use.oldest_run : 0);
    json_object_set(request, "cache_bytes", json_object_get(host->pool->settings, "cache_bytes"));
    return request;
}

static bool load(void *arg, json_t **ours, json_t **theirs)
{
    struct cox_round *round = arg;
    struct cox_berth *berth = round->berth;
    struct cox_job *job = berth->grant->job;
    cox_job_load_launch_data(job); /* if that is lost, sending the run says so */
    struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &berth->grant->runs, grant_link) {
        if (run->cargo && run->cargo->waiting && (!round->runs || round->count < COX_RUNS_IN_TRIP))
            cox_round_add(round, run, "supply", ours);
    }
    if (!round->runs)
        return false;
    json_object_set_new(*ours, "env", cox_json_strv(&job->spec->env));
    cox_json_set_int(*ours, "manner", berth->manner);
    *theirs = cox_cargo_stock_request(berth->grant->host, !berth->instance);
    return true;
}

/* Keep the job off the run's host, unless it cannot do without that. Otherwise one such host would
 * fail all the tasks of a sweep while the others are busy with their first. */
static bool avoid_host(struct cox_run *run, const struct cox_error *why)
{
    struct cox_job *job = run->job;
    struct cox_spec spec = *job->spec;
    const char *name = run->record.host;
    if (spec.unfit && cox_pools_include(spec.unfit, name))
        return true;
    spec.unfit = spec.unfit ? cox_strdupf("%s,%s", spec.unfit, name) : cox_strdup(name);
    struct cox_candidates others;
    cox_candidates_find(&others, job->server, &spec, spec.pools);
    cox_candidates_keep_working(&others);
    bool can = others.count >= COX_MAX(run->record.parts, 1) &&
               (!spec.hosts || run->record.parts <= 1) &&
               cox_admit_check(job->server, &spec, &(struct cox_error){0}) == 0;
    cox_candidates_free(&others);
    if (can) {
        char *text = cox_strdupf("%s; the job goes to other hosts", why->message);
        cox_job_event(job, "status", run->record.task, text);
        cox_str_replace(&job->spec->unfit, spec.unfit);
        job->choice = 0;
        run->grant->outdated = true;
        free(text);
    }
    free(spec.unfit);
    return can;
}

/* `of_host` if the cause lies with the host, and would meet every task there. */
static void refuse(struct cox_run *run, const struct cox_error *err, int exit_code, bool of_host)
{
    if (of_host && avoid_host(run, err)) {
        cox_run_return(run);
        return;
    }
    struct cox_result result = {0};
    cox_reason_add(&result, err->message, err->hint);
    cox_run_refuse(run, exit_code, result.reason);
}

static void tell_of_scratch(const struct cox_run *run)
{
    const struct cox_spec *spec = run->job->spec;
    const struct cox_berth *berth = run->grant->berth;
    if (berth->manner != COX_STAGED || spec->scratch || !cox_berth_is_trusted(berth) ||
        run->position || run->record.part)
        return;
    char *text =
        cox_strdupf("%s does not share '%s', so the task runs in a scratch directory there",
                    run->record.host, spec->workdir);
    cox_job_event(run->job, "status", run->record.task, text);
    free(text);
}

static void settle(struct cox_run *run, const json_t *verdict)
{
    struct cox_error err;
    if (cox_json_to_error(verdict, &err) < 0) {
        int exit_code = err.code == ENOEXEC ? COX_EXIT_CANNOT_EXECUTE : COX_EXIT_REFUSED;
        exit_code = err.code == ENOENT ? COX_EXIT_NOT_FOUND : exit_code;
        refuse(run, &err, exit_code,
               exit_code != COX_EXIT_REFUSED && !cox_task_programs_vary(run->job->spec));
        return;
    }
    run->cargo->terms = json_incref((json_t *)verdict);
    run->cargo->waiting = false;
    tell_of_scratch(run);
    cox_run_prepared(run);
}

/* False if the host has meanwhile reported another manner, for runs from before a restart. */
static bool learn(struct cox_berth *berth, const json_t *answer)
{
    enum cox_manner manner = (enum cox_manner)cox_json_int(answer, "manner", 0);
    const json_t *first = json_array_get(json_object_get(answer, "runs"), 0);
    if (berth->manner && berth->manner != manner)
        return false;
    berth->manner = manner;
    berth->supply_failures = 0;
    cox_str_replace(&berth->instance, berth->grant->host->record.instance);
    berth->agent_pid = berth->grant->host->agent_pid;
    cox_strv_free(&berth->lacking);
    cox_json_to_strv(json_object_get(answer, "lacking"), &berth->lacking);
    json_decref(berth->common_terms);
    berth->common_terms = cox_json_bool(answer, "uniform") && !json_object_get(first, "error")
                              ? json_incref((json_t *)first)
                              : NULL;
    return true;
}

/* Runs that came while the round was under way. */
static void serve_latecomers(struct cox_berth *berth)
{
    struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &berth->grant->runs, grant_link) {
        if (run->cargo && run->cargo->waiting && !run->cargo->in_round && cox_cargo_ready(run))
            cox_run_prepared(run);
    }
}

static void done(void *arg, const json_t *answer, const struct cox_error *err, bool theirs)
{
    struct cox_round *round = arg;
    struct cox_berth *berth = round->berth;
    struct cox_host *host = berth->grant->host;
    struct cox_server *server = host->server;
    size_t count = round->count;
    if (err ? cox_trip_may_repeat(err, &berth->supply_failures) : !learn(berth, answer)) {
        free(cox_round_end(round));
        cox_trip_ask(&round->trip, err ? COX_TRIP_RETRY_MS : 0);
        return;
    }
    struct cox_error failure = err ? *err : (struct cox_error){0};
    cox_error_prefix(&failure, "cannot copy its files to %s", host->record.name);
    if (failure.code == ENOSPC || failure.code == EDQUOT)
        cox_error_hint(&failure,
                       "make room there, or name another place with `cox pool set %s "
                       "--scratch DIR`",
                       host->pool->name);
    serve_latecomers(berth);
    int64_t *ids = cox_round_end(round);
    const json_t *verdicts = json_object_get(answer, "runs");
    for (size_t i = 0; i < count; i++) { /* the berth may go with any refusal */
        struct cox_run *run = cox_cargo_run(server, ids[i]);
        if (run && run->cargo->waiting && err)
            refuse(run, &failure, COX_EXIT_REFUSED, theirs && failure.code != EBUSY);
        else if (run && run->cargo->waiting)
            settle(run, json_array_get(verdicts, cox_json_bool(answer, "uniform") ? 0 : i));
    }
    free(ids);
}

const struct cox_trip_ops cox_supply_ops = {load, done};

/* Fetching output and results. What has arrived is recorded beside the files, by our side's
 * service, so all that is kept here is which runs have news. After a restart their hosts say that
 * again. */
#include "server/berth.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/run_steps.h"
#include "server/watch.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_LIVE_BYTES = 256 << 10,
    MOST_LIVE_BYTES = 64 << 20,
    LIVE_ROUND_MS = 250,  /* how long one should take */
    LEAST_PAUSE_MS = 100, /* from one live round to the next, which grows with the job's hosts */
    MOST_PAUSE_MS = 700,
    PAUSE_MS_PER_LANE = 2,
    OVERTAKE_MS = 100 /* how long ended runs wait for a round before they get one of their own */
};

static const int64_t volunteers_limit_bytes = (int64_t)4 << 30;

static void ask_for_live_round(struct cox_berth *berth)
{
    const struct cox_job *job = berth->grant->job;
    int64_t pause_ms = COX_MIN(LEAST_PAUSE_MS + job->lanes * PAUSE_MS_PER_LANE, MOST_PAUSE_MS);
    cox_trip_ask(&berth->live.trip,
                 job->spec->pty ? 0 : berth->live_left_ms + pause_ms - cox_monotonic_ms());
}

static void ask_for_last_round(struct cox_berth *berth)
{
    struct cox_trip *chosen = NULL;
    bool any_going = false;
    for (size_t i = 0; i < COX_LAST_ROUNDS; i++) {
        struct cox_trip *trip = &berth->last[i].trip;
        any_going |= trip->state == COX_TRIP_GOING;
        if (trip->state != COX_TRIP_GOING && (!chosen || trip->state > chosen->state))
            chosen = trip;
    }
    if (chosen)
        cox_trip_ask(chosen, any_going ? OVERTAKE_MS : 0);
}

static void ask_for_rounds(void *arg)
{
    struct cox_berth *berth = arg;
    bool live = false;
    bool last = false;
    int64_t now_ms = cox_monotonic_ms();
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &berth->grant->runs, grant_link) {
        const struct cox_cargo *cargo = run->cargo;
        if (!cargo || !cargo->due || cargo->in_round)
            continue;
        if (cargo->retry_ms <= now_ms) {
            *(cargo->ended ? &last : &live) = true;
            continue;
        }
        if (!berth->retry)
            berth->retry = cox_timer_create(run->job->server->base, ask_for_rounds, berth);
        cox_timer_ensure(berth->retry, cargo->retry_ms - now_ms);
    }
    if (live)
        ask_for_live_round(berth);
    if (last)
        ask_for_last_round(berth);
}

static bool names_output_files(const struct cox_spec *spec)
{
    return (spec->output && !cox_streq(spec->output, "/dev/null")) ||
           (spec->error && !cox_streq(spec->error, "/dev/null"));
}

static void learn_manner(struct cox_berth *berth, const struct cox_frame *frame)
{
    json_t *news = cox_frame_json(frame);
    int64_t manner = cox_json_int(news, "manner", COX_MANNER_UNKNOWN);
    if (manner >= COX_DIRECT && manner <= COX_STAGED)
        berth->manner = (enum cox_manner)manner;
    json_decref(news);
}

static bool may_have_side_files(const struct cox_job *job)
{
    return job->spec->trace || job->record.live;
}

static bool side_files_grew(struct cox_run *run, const struct cox_frame *frame)
{
    static const char *const fields[] = {"trace_bytes", "journal_bytes"};
    json_t *news = cox_frame_json(frame);
    bool grew = false;
    for (size_t i = 0; i < COX_COUNT(fields); i++) {
        int64_t before = run->cargo->side_bytes[i];
        run->cargo->side_bytes[i] = cox_json_int(news, fields[i], before);
        grew |= run->cargo->side_bytes[i] != before;
    }
    json_decref(news);
    return grew;
}

static void note_written(struct cox_cargo *cargo, const struct cox_extent extents[2])
{
    for (size_t stream = 0; stream < 2; stream++)
        cargo->written[stream] = extents[stream].end;
}

bool cox_cargo_takes_report(struct cox_run *run, const struct cox_frame *frame)
{
    struct cox_berth *berth = cox_berth_of(run);
    if (!berth || run->collecting)
        return run->collecting;
    if (frame->type == COX_MSG_PROGRESS && !berth->manner)
        learn_manner(berth, frame);
    if (berth->manner <= COX_DIRECT)
        return false;
    struct cox_cargo *cargo = cox_cargo_of(run);
    struct cox_extent extents[2];
    bool grown = frame->type == COX_MSG_OUTPUT && cox_extents_decode(frame, extents) &&
                 cox_extents_size(extents);
    bool begun = frame->type == COX_MSG_STARTED && names_output_files(run->job->spec);
    bool aside = frame->type == COX_MSG_PROGRESS && side_files_grew(run, frame);
    if ((grown || begun || aside) && !run->record.part && !cargo->failure) {
        cargo->due = true;
        ask_for_live_round(berth);
    }
    return frame->type == COX_MSG_OUTPUT;
}

bool cox_cargo_collect(struct cox_run *run, const struct cox_result *result)
{
    const struct cox_spec *spec = run->job->spec;
    struct cox_berth *berth = cox_berth_of(run);
    if (!berth || berth->manner <= COX_DIRECT)
        return false;
    bool has_output = !run->record.part && (cox_extents_size(result->output) || result->live ||
                                            may_have_side_files(run->job) ||
                                            names_output_files(spec) || result->state == COX_LOST);
    if (berth->manner != COX_STAGED && !spec->archive && !has_output)
        return false;
    struct cox_cargo *cargo = cox_cargo_of(run);
    cargo->result = *result;
    cargo->due = cargo->ended = true;
    cargo->retry_ms = 0;
    note_written(cargo, result->output);
    ask_for_last_round(berth);
    return true;
}

static void add_run(struct cox_round *round, struct cox_run *run, json_t **request)
{
    struct cox_cargo *cargo = run->cargo;
    json_t *order = cox_round_add(round, run, "collect", request);
    cargo->due = false;
    cox_json_set_bool(order, "last", cargo->ended);
    cox_json_set_bool(order, "side", cargo->result.live || may_have_side_files(run->job));
    cox_json_set_bool(order, "staged", round->berth->manner == COX_STAGED);
    cox_json_set_bool(order, "succeeded", cargo->result.state == COX_DONE);
    /* Nobody could go and get what a volunteer kept. */
    cox_json_set_bool(order, "discard", cargo->failure && !cox_berth_is_trusted(round->berth));
    json_object_set_new(
        order, "written",
        json_pack("[I, I]", (json_int_t)cargo->written[0], (json_int_t)cargo->written[1]));
}

static bool load(void *arg, json_t **ours, json_t **theirs)
{
    struct cox_round *round = arg;
    struct cox_berth *berth = round->berth;
    bool live = round == &berth->live;
    int64_t now_ms = cox_monotonic_ms();
    struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &berth->grant->runs, grant_link) {
        const struct cox_cargo *cargo = run->cargo;
        if (cargo && cargo->due && !cargo->in_round && cargo->ended != live &&
            cargo->retry_ms <= now_ms && (!round->runs || round->count < COX_RUNS_IN_TRIP))
            add_run(round, run, ours);
    }
    if (!round->runs)
        return false;
    if (live) {
        berth->live_left_ms = now_ms;
        berth->live_bytes = COX_MAX(berth->live_bytes, LEAST_LIVE_BYTES);
        cox_json_set_int(*ours, "most_bytes",
                         COX_MAX(berth->live_bytes / (int64_t)round->count, LEAST_LIVE_BYTES / 4));
    }
    cox_json_set_int(*ours, "limit_bytes",
                     cox_json_int(berth->grant->host->pool->settings, "max_return_bytes",
                                  cox_berth_is_trusted(berth) ? 0 : volunteers_limit_bytes));
    *theirs = json_pack("{s:s}", "op", "deliver");
    return true;
}

static void take_extents(struct cox_run *run, const json_t *report)
{
    const json_t *numbers = json_object_get(report, "extents");
    struct cox_extent *extents = run->record.result.output;
    int64_t before = cox_extents_size(extents);
    for (size_t stream = 0; numbers && stream < 2; stream++)
        extents[stream] =
            (struct cox_extent){json_integer_value(json_array_get(numbers, 2 * stream)),
                                json_integer_value(json_array_get(numbers, 2 * stream + 1))};
    if (cox_extents_size(extents) == before)
        return;
    if (before || !run->restored)
        run->output_us = cox_wall_us();
    cox_watches_wake(run->job->server, run->record.job);
}

static void set_stall(struct cox_run *run, const struct cox_error *why)
{
    if (!why && !run->cargo->stalled)
        return;
    char *text =
        why ? cox_strdupf("%s; it waits on %s meanwhile", why->message, run->record.host) : NULL;
    if (run->cargo->stalled != (why != NULL))
        cox_job_event(run->job, "status", run->record.task, text ? text : "going on again");
    run->cargo->stalled = why != NULL;
    free(run->trouble);
    run->trouble = text;
    cox_watches_wake(run->job->server, run->record.job);
}

/* Returns whether the run is over. One that still runs is ended, since its output has nowhere to
 * go.
 */
static bool give_up(struct cox_run *run, const struct cox_error *err, bool trusted)
{
    struct cox_cargo *cargo = run->cargo;
    if (cargo->failure)
        return cargo->ended;
    cargo->failure = cox_alloc(1, sizeof(*cargo->failure));
    *cargo->failure = *err;
    if (trusted)
        cox_fail(cargo->failure, err->code,
                 "%.450s; what has not come back stays in the scratch directory of %s",
                 err->message, run->record.host);
    cargo->due = cargo->ended;
    if (!cargo->ended)
        cox_run_send_cancel(run, "stopped");
    return false;
}

/* The round has stopped at this run. */
static bool on_stopped(struct cox_run *run, const json_t *answer, const struct cox_error *err,
                       bool trusted)
{
    struct cox_cargo *cargo = run->cargo;
    bool impatient = cargo->ended && cox_run_lead(run)->record.cancelling;
    if (!cox_json_bool(answer, "may_pass") || impatient || cargo->failure)
        return give_up(run, err, trusted);
    set_stall(run, err);
    cargo->due = true;
    cargo->retry_ms = cox_monotonic_ms() + COX_TRIP_RETRY_MS;
    return false;
}

static bool on_broken(struct cox_run *run, const struct cox_error *err, bool trusted)
{
    struct cox_cargo *cargo = run->cargo;
    if (!cox_trip_may_repeat(err, &cargo->failures)) {
        struct cox_error failure = *err;
        cox_error_prefix(&failure, "cannot fetch its files from %s", run->record.host);
        return give_up(run, &failure, trusted);
    }
    cargo->due = true;
    cargo->retry_ms = cox_monotonic_ms() + COX_TRIP_RETRY_MS;
    return false;
}

static void finish(struct cox_run *run, const json_t *report)
{
    const struct cox_cargo *cargo = run->cargo;
    const struct cox_spec *spec = run->job->spec;
    const struct cox_berth *berth = run->grant->berth;
    struct cox_result result = cargo->result;
    memcpy(result.output, run->record.result.output, sizeof(result.output));
    if (result.state == COX_FAILED && !result.signal && berth->manner == COX_STAGED &&
        !spec->scratch && cox_berth_is_trusted(berth) && !run->record.part) {
        char *text = cox_strdupf("it ran in a scratch directory, since %s does not share '%s'",
                                 run->record.host, spec->workdir);
        cox_reason_add(&result, text, spec->in_files.count ? NULL : "--in sends files there");
        free(text);
    }
    struct cox_error err;
    const struct cox_error *failure = cox_json_to_error(report, &err) < 0 ? &err : cargo->failure;
    bool stopped_by_us =
        cargo->failure && result.state == COX_CANCELLED && cox_streq(result.reason, "stopped");
    if (failure && (result.state == COX_DONE || stopped_by_us)) {
        result.state = COX_FAILED;
        result.exit_code = COX_EXIT_REFUSED;
        result.signal = 0;
        result.reason[0] = '\0';
    }
    char *remark = cox_json_dup(report, "remark");
    if (failure || remark)
        cox_reason_add(&result, failure ? failure->message : remark,
                       failure ? failure->hint : NULL);
    free(remark);
    cox_run_collected(run, &result);
}

static void pace(struct cox_berth *berth, bool more)
{
    int64_t took_ms = cox_monotonic_ms() - berth->live_left_ms;
    if (took_ms > 2 * (int64_t)LIVE_ROUND_MS)
        berth->live_bytes /= 2;
    else if (more && took_ms < LIVE_ROUND_MS)
        berth->live_bytes = COX_MIN(berth->live_bytes * 2, MOST_LIVE_BYTES);
    if (more)
        berth->live_left_ms = 0;
}

static void done(void *arg, const json_t *answer, const struct cox_error *err, bool theirs)
{
    struct cox_round *round = arg;
    struct cox_berth *berth = round->berth;
    struct cox_server *server = berth->grant->job->server;
    const json_t *reports = json_object_get(answer, "runs");
    int64_t stop = err && !theirs ? cox_json_int(answer, "stopped_at", -1) : -1;
    bool live = round == &berth->live;
    bool trusted = cox_berth_is_trusted(berth);
    bool more = false;
    size_t count = round->count;
    int64_t *ids = cox_round_end(round);
    for (size_t i = 0; i < count; i++) {
        struct cox_run *run = cox_cargo_run(server, ids[i]);
        const json_t *report = json_array_get(reports, i);
        if (!run)
            continue;
        take_extents(run, report);
        bool over = false;
        if (!err) {
            set_stall(run, NULL);
            run->cargo->failures = 0;
            run->cargo->due |= live && cox_json_bool(report, "more");
            more |= cox_json_bool(report, "more");
            over = !live;
        } else if (stop < 0) {
            over = on_broken(run, err, trusted);
        } else if (stop == (int64_t)i) {
            over = on_stopped(run, answer, err, trusted);
        } else {
            run->cargo->due = true;
        }
        ids[i] = over ? ids[i] : 0;
    }
    if (live)
        pace(berth, more);
    ask_for_rounds(berth);
    for (size_t i = 0; i < count; i++) { /* the berth may go with any of them */
        struct cox_run *run = ids[i] ? cox_cargo_run(server, ids[i]) : NULL;
        if (run)
            finish(run, err ? NULL : json_array_get(reports, i));
    }
    free(ids);
}

const struct cox_trip_ops cox_collect_ops = {load, done};

#include "server/pools/batch/view.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/choice.h"
#include "sched/lifetime.h"
#include "server/api/view.h"
#include "server/candidates.h"
#include "server/pools/batch/core.h"

#include <errno.h>
#include <stdlib.h>

static const char *label_of(const void *pool, const char *name)
{
    return cox_json_word(json_object_get(((const struct cox_pool *)pool)->settings, "labels"),
                         name);
}

int cox_batch_could_hold(const struct cox_pool *pool, const struct cox_spec *spec,
                         struct cox_error *err)
{
    const struct cox_batch *batch = pool->state;
    struct cox_batch_size size;
    if (spec->constraint && !cox_constraint_holds(spec->constraint, label_of, pool)) {
        cox_fail(err, EINVAL, "the hosts of %s do not have the labels '%s'", pool->name,
                 spec->constraint);
        return cox_error_hint(err,
                              "-C is about cox's labels, which `cox pool set %s --labels` gives; "
                              "%s's own constraints go after `--` there",
                              pool->name, batch->engine->title);
    }
    return cox_pilot_size_for(spec, 1, &batch->terms, &size, err) ? 0 : -1;
}

int cox_allocation_check_time(const struct cox_server *server, const struct cox_spec *spec,
                              struct cox_error *err)
{
    const struct cox_pool *pool = cox_pool_default(server);
    const struct cox_host *host = TAILQ_FIRST(&pool->hosts);
    if (!host || !cox_streq(spec->pools, pool->name) || cox_host_outlasts(host, spec))
        return 0;
    cox_fail(err, EINVAL, "the job needs %s, and this %s job has %s left for tasks",
             cox_duration_label(cox_spec_least_time_ms(spec)).text, pool->kind->engine->title,
             cox_duration_label(COX_MAX(host->end_us - cox_wall_us(), 0) / 1000000 * 1000).text);
    return cox_error_hint(err, "ask for less with -t");
}

static int64_t failure_count(const struct cox_batch *batch)
{
    return cox_json_int(json_object_get(batch->pool->settings, "failures"), "count", 0);
}

static void add_retry(const struct cox_backoff *backoff, struct cox_buf *reason)
{
    int64_t left_ms = COX_MAX(backoff->at_ms - cox_monotonic_ms(), 0);
    cox_buf_addf(reason, "%s; it is asked again in %s", backoff->trouble,
                 cox_duration_label((left_ms + 999) / 1000 * 1000).text);
}

/* Append what keeps the pool from asking for pilots. False if nothing does. */
static bool explain_trouble(const struct cox_batch *batch, struct cox_buf *reason,
                            struct cox_buf *hint)
{
    const char *pool = batch->pool->name;
    int64_t failures = failure_count(batch);
    char *last = cox_json_dup(json_object_get(batch->pool->settings, "failures"), "last");
    size_t size = reason->size;
    if (batch->site_trouble.code) {
        cox_buf_add_str(reason, batch->site_trouble.message);
        cox_buf_add_str(hint, batch->site_trouble.hint);
    } else if (last && cox_batch_is_inside(batch)) {
        cox_buf_add_str(reason, last);
    } else if (failures >= COX_MOST_FAILED_PILOTS) {
        cox_buf_addf(reason, "no more pilots are asked for, since %lld in a row have failed: %s",
                     (long long)failures, last);
        cox_buf_addf(hint,
                     "`cox pilots --log %s` shows their logs, and `cox pool set %s` tries again",
                     pool, pool);
    } else if (batch->surveys.trouble) {
        cox_buf_addf(reason, "%s does not answer: ", batch->engine->title);
        add_retry(&batch->surveys, reason);
        if (batch->site_ops->keeps_env)
            cox_buf_addf(hint, "the pool keeps the PATH and the %s variables of `cox pool add`",
                         batch->engine->title);
        else
            cox_buf_add_str(hint,
                            "its commands must work by `ssh LOGIN COMMAND`, with no terminal");
    } else if (batch->submits.trouble && !batch->submit_ran) {
        cox_buf_add_str(reason, "a pilot cannot be submitted: ");
        add_retry(&batch->submits, reason);
        if (batch->site_ops->keeps_env)
            cox_buf_addf(hint, "`cox pool set %s --dir DIR` moves the pilots' files", pool);
    } else if (batch->submits.trouble) {
        cox_buf_addf(reason, "%s has refused a pilot: ", batch->engine->title);
        add_retry(&batch->submits, reason);
        cox_buf_addf(hint, "`cox pool set %s -- OPTIONS` changes what it is asked for", pool);
    } else if (last) {
        cox_buf_addf(reason, "a pilot has failed, and another will be asked for: %s", last);
    }
    free(last);
    return reason->size > size;
}

/* The first that has not come yet, and could hold a task. */
static const struct cox_pilot *awaited_pilot(const struct cox_batch *batch,
                                             const struct cox_job *job)
{
    const struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        struct cox_pilot_supply supply = cox_pilot_supply_of(pilot);
        if (pilot->record.engine_id && !cox_pilot_has_note(pilot, "whole") &&
            cox_pilot_could_hold(&supply, job->spec))
            break;
    }
    return pilot;
}

static void add_estimate(const struct cox_pilot *pilot, struct cox_buf *reason)
{
    const char *title = pilot->pool->kind->engine->title;
    int64_t left_ms = (pilot->estimate_us - cox_wall_us()) / 1000;
    if (left_ms >= 1000)
        cox_buf_addf(reason, "; %s expects it to start in %s", title,
                     cox_duration_label(left_ms / 1000 * 1000).text);
    else
        cox_buf_addf(reason, "; %s gives no estimate of its start", title);
}

static void explain_pilot(const struct cox_pilot *pilot, struct cox_buf *reason,
                          struct cox_buf *hint)
{
    const struct cox_batch *batch = pilot->pool->state;
    const struct cox_pilot_record *record = &pilot->record;
    cox_buf_addf(reason, "waiting for a pilot, %s, ", cox_pilot_title(pilot).text);
    if (record->state == COX_PILOT_RUNNING) {
        cox_buf_addf(reason, "which has started; %lld of its %lld agents have joined",
                     (long long)cox_pilot_nodes_present(pilot), (long long)record->nodes);
        return;
    }
    cox_buf_addf(reason, "which is %s", pilot->held ? "held" : "queued");
    if (record->reason)
        cox_buf_addf(reason, " (%s)", record->reason);
    if (batch->queries.trouble)
        cox_buf_addf(reason, ", as far as is known: %s", batch->queries.trouble);
    else if (record->reason || pilot->estimate_us)
        add_estimate(pilot, reason);
    if (pilot->hopeless)
        cox_buf_addf(hint,
                     "it may never start; ask for less, or change the options with `cox pool set "
                     "%s -- OPTIONS`",
                     pilot->pool->name);
}

static bool has_live_pilot_for(const struct cox_batch *batch, const struct cox_job *job)
{
    const struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        struct cox_pilot_supply supply = cox_pilot_supply_of(pilot);
        if (cox_pilot_has_note(pilot, "whole") && cox_pilot_could_hold(&supply, job->spec))
            return true;
    }
    return false;
}

bool cox_batch_explain(const struct cox_pool *pool, const struct cox_job *job,
                       struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_batch *batch = pool->state;
    if (job->spec->hosts || cox_batch_could_hold(pool, job->spec, &(struct cox_error){0}) < 0)
        return false;
    struct cox_buf unwanted = {0};
    hint = hint ? hint : &unwanted;
    const struct cox_pilot *pilot = batch->site_trouble.code ? NULL : awaited_pilot(batch, job);
    bool explained = true;
    if (pilot) {
        explain_pilot(pilot, reason, hint);
    } else if (batch->full && has_live_pilot_for(batch, job)) {
        explained = false;
    } else if (batch->full) {
        cox_buf_addf(
            reason, "waiting for pilots to end: none can hold it, and %s has all of its %lld hosts",
            pool->name, (long long)batch->terms.max_hosts);
        cox_buf_addf(hint, "`cox pool set %s --max-hosts N` allows more", pool->name);
    } else if (!explain_trouble(batch, reason, hint)) {
        cox_buf_addf(reason, "waiting for a pilot, which %s is being asked for",
                     batch->engine->title);
        if (batch->queries.trouble)
            cox_buf_addf(reason, "; %s", batch->queries.trouble);
    }
    cox_buf_free(&unwanted);
    return explained;
}

int64_t cox_batch_expected_us(const struct cox_pool *pool, const struct cox_job *job)
{
    const struct cox_pilot *pilot = awaited_pilot(pool->state, job);
    return pilot && pilot->estimate_us > cox_wall_us() ? pilot->estimate_us : 0;
}

static void view_size(struct cox_batch_size size, json_t *view)
{
    cox_json_set_int(view, "nodes", size.nodes);
    cox_json_set_int(view, "cpus", size.each.cpus);
    cox_view_set_count(view, "mem_bytes", size.each.mem_bytes);
    cox_json_set_int(view, "gpus", COX_MAX(size.each.gpus, 0));
    cox_view_set_seconds(view, "time_limit", size.time_ms * 1000);
}

json_t *cox_view_pilot(const struct cox_pilot *pilot)
{
    const struct cox_pilot_record *record = &pilot->record;
    json_t *view = json_object();
    cox_json_set_str(view, "name", record->name);
    cox_json_set_str(view, "pool", record->pool);
    cox_json_set_str(view, "id", record->engine_id);
    cox_json_set_str(view, "state", cox_pilot_state_name(record->state));
    cox_json_set_str(view, "reason", record->reason);
    cox_json_set_bool(view, "failed", cox_pilot_has_note(pilot, "failed"));
    view_size((struct cox_batch_size){record->nodes, record->each, record->time_ms}, view);
    json_t *hosts = json_array();
    const json_t *seats = json_object_get(record->notes, "seats");
    for (size_t i = 0; i < json_array_size(seats); i++)
        json_array_append(hosts, json_object_get(json_array_get(seats, i), "host"));
    json_object_set_new(view, "hosts", hosts);
    cox_view_set_seconds(view, "asked_at", record->asked_us);
    cox_view_set_seconds(view, "expected_at",
                         record->state == COX_PILOT_WAITING ? pilot->estimate_us : 0);
    cox_view_set_seconds(view, "started_at", record->started_us);
    cox_view_set_seconds(view, "ended_at", record->ended_us);
    json_t *log = json_object_get(record->notes, "log");
    json_object_set(view, "log", log ? log : json_null());
    return view;
}

void cox_batch_describe(const struct cox_pool *pool, json_t *view)
{
    const struct cox_batch *batch = pool->state;
    int64_t counts[COX_PILOT_ENDED + 1] = {0};
    const struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link)
        counts[pilot->record.state]++;
    json_t *described = json_object();
    cox_json_set_int(described, "max_hosts", batch->terms.max_hosts);
    cox_json_set_real(described, "idle", (double)batch->idle_ms / 1000);
    cox_json_set_real(described, "poll", (double)batch->poll_ms / 1000);
    json_object_set_new(described, "options", cox_json_strv(&batch->options));
    cox_json_set_int(described, "pilots_waiting",
                     counts[COX_PILOT_ASKING] + counts[COX_PILOT_WAITING]);
    cox_json_set_int(described, "pilots_running", counts[COX_PILOT_RUNNING]);
    json_t *largest = json_object();
    view_size(batch->terms.most, largest);
    json_object_set_new(described, "largest", largest);
    json_t *warning = json_object_get(json_object_get(pool->settings, "facts"), "warning");
    json_object_set(described, "warning", warning ? warning : json_null());
    cox_json_set_bool(described, "inside", cox_batch_is_inside(batch));
    cox_json_set_bool(described, "answers", !batch->site_trouble.code && !batch->surveys.trouble);
    json_object_set_new(view, "batch", described);

    struct cox_buf trouble = {0};
    struct cox_buf hint = {0};
    if (!explain_trouble(batch, &trouble, &hint) && batch->queries.trouble)
        add_retry(&batch->queries, &trouble);
    cox_json_set_str(view, "trouble", trouble.data);
    cox_json_set_str(view, "hint", hint.size ? hint.data : NULL);
    cox_buf_free(&trouble);
    cox_buf_free(&hint);
    if (batch->site_ops->describe)
        batch->site_ops->describe(batch->site, view);
}

json_t *cox_batch_rehearse(const struct cox_pool *pool, const struct cox_spec *spec)
{
    const struct cox_batch *batch = pool->state;
    struct cox_spec least = {.ranks = 1, .cpus_per_rank = 1, .array = {.count = 1}};
    spec = spec ? spec : &least;
    int64_t tasks =
        spec->array.throttle ? COX_MIN(spec->array.throttle, spec->array.count) : spec->array.count;
    struct cox_batch_size size;
    int64_t held =
        cox_pilot_size_for(spec, COX_MAX(tasks, 1), &batch->terms, &size, &(struct cox_error){0});
    if (!held || spec->hosts || cox_batch_is_inside(batch))
        return NULL;
    struct cox_site_place place;
    batch->site_ops->place(batch->site, &place, &(struct cox_error){0});
    char name[COX_PILOT_NAME_SIZE];
    cox_pilot_make_name(name);
    struct cox_errand errand = {0};
    cox_batch_word_submit(batch, place.dir, name, size, &errand);
    struct cox_buf text = {0};
    cox_errand_show(&errand, &text);
    json_t *view = json_object();
    cox_json_set_str(view, "pool", pool->name);
    cox_json_set_int(view, "count",
                     COX_MIN((tasks + held - 1) / held, batch->terms.max_hosts / size.nodes));
    view_size(size, view);
    json_object_set_new(view, "command", cox_json_strv(&errand.argv));
    cox_json_set_str(view, "text", text.data);
    cox_buf_free(&text);
    cox_errand_free(&errand);
    return view;
}

json_t *cox_batch_rehearse_job(const struct cox_job *job)
{
    json_t *views = json_array();
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &job->server->pools, link) {
        if (pool->kind->engine && cox_pools_include(job->spec->pools, pool->name))
            json_array_append_new(views, cox_batch_rehearse(pool, job->spec));
    }
    return views;
}

#include "server/api/view.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/tree.h"
#include "server/context/context.h"
#include "server/explain.h"
#include "server/local.h"
#include "server/outlook.h"
#include "server/parts.h"
#include "server/portal/sight.h"

#include <stdlib.h>
#include <string.h>

void cox_view_set_seconds(json_t *object, const char *key, int64_t microseconds)
{
    json_object_set_new_nocheck(object, key,
                                microseconds ? json_real((double)microseconds / 1e6) : json_null());
}

void cox_view_set_count(json_t *object, const char *key, int64_t count)
{
    json_object_set_new_nocheck(object, key, count > 0 ? json_integer(count) : json_null());
}

static void set_buf(json_t *object, const char *key, struct cox_buf *text)
{
    cox_json_set_str(object, key, text->size ? text->data : NULL);
    cox_buf_free(text);
}

static void set_outcome(json_t *view, enum cox_state state, int exit_code, struct cox_buf *reason,
                        struct cox_buf *hint)
{
    cox_json_set_str(view, "state", cox_state_name(state));
    cox_json_set_str(view, "reason", cox_buf_str(reason));
    cox_buf_free(reason);
    set_buf(view, "hint", hint);
    json_object_set_new_nocheck(view, "exit_code",
                                cox_state_ended(state) ? json_integer(exit_code) : json_null());
}

static int64_t set_times(json_t *view, int64_t started_us, int64_t ended_us)
{
    int64_t until_us = ended_us ? ended_us : cox_wall_us();
    int64_t elapsed_us = started_us ? COX_MAX(until_us - started_us, 1) : 0;
    cox_view_set_seconds(view, "started_at", started_us);
    cox_view_set_seconds(view, "ended_at", ended_us);
    cox_view_set_seconds(view, "elapsed", elapsed_us);
    return elapsed_us;
}

struct usage {
    int64_t cpu_us, mem_bytes, peak_bytes, output_bytes, output_us;
};

static void add_live_usage(struct usage *usage, const struct cox_run *run)
{
    int64_t peak_bytes = 0;
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(run, part));) {
        usage->cpu_us += part->record.result.cpu_us;
        usage->mem_bytes += part->mem_bytes;
        peak_bytes += part->record.result.peak_bytes;
    }
    usage->peak_bytes = COX_MAX(usage->peak_bytes, peak_bytes);
    usage->output_bytes += cox_extents_size(run->record.result.output);
    usage->output_us = COX_MAX(usage->output_us, run->output_us);
}

struct layout {
    json_t *hosts, *parts;
    int64_t next_rank, all_ranks;
};

static bool add_part(void *arg, const struct cox_run_record *part)
{
    struct layout *layout = arg;
    int64_t ranks = part->ranks ? part->ranks : layout->all_ranks;
    json_t *host = cox_json_str(part->host);
    json_array_append(layout->hosts, host);
    json_array_append_new(layout->parts,
                          json_pack("{s:o, s:I, s:I}", "host", host, "first_rank",
                                    (json_int_t)layout->next_rank, "ranks", (json_int_t)ranks));
    layout->next_rank += ranks;
    return true;
}

static void set_layout(json_t *view, struct cox_job *job, const struct cox_run_record *run)
{
    struct layout layout = {json_array(), json_array(), 0, job->spec->ranks};
    if (run->host[0])
        cox_run_visit_parts(job, run, add_part, &layout);
    json_object_set_new_nocheck(view, "hosts", layout.hosts);
    if (run->parts > 1)
        json_object_set_new_nocheck(view, "parts", layout.parts);
    else
        json_decref(layout.parts);
}

static void set_usage(json_t *view, struct usage usage, bool started)
{
    json_object_set_new_nocheck(view, "cpu_time",
                                started ? json_real((double)usage.cpu_us / 1e6) : json_null());
    cox_view_set_count(view, "mem_bytes", usage.mem_bytes);
    cox_view_set_count(view, "peak_mem_bytes", usage.peak_bytes);
    cox_json_set_int(view, "output_bytes", usage.output_bytes);
}

json_t *cox_view_run(struct cox_job *job, const struct cox_run_record *run,
                     const struct cox_caller *reader)
{
    const struct cox_result *result = &run->result;
    const struct cox_run *live = cox_run_live(job->server, run->id);
    struct cox_buf reason = {0};
    struct cox_buf hint = {0};
    struct usage usage = {0};
    if (live) {
        cox_explain_run(live, reader, &reason, &hint);
        add_live_usage(&usage, live);
    } else if (!run->id) {
        cox_explain_pending(job, reader, &reason, &hint);
    } else {
        cox_buf_add_str(&reason, result->reason);
        cox_explain_way_out(job, run->task, result->state, result->reason, &hint);
        usage = (struct usage){result->cpu_us, 0, result->peak_bytes,
                               cox_extents_size(result->output), 0};
    }
    json_t *view = json_object();
    cox_json_set_int(view, "task", run->task);
    cox_json_set_int(view, "attempt", run->attempt);
    set_outcome(view, live ? cox_run_state(live) : result->state, result->exit_code, &reason,
                &hint);
    cox_view_set_count(view, "signal", result->signal);
    cox_json_set_str(view, "host", run->host[0] ? run->host : NULL);
    set_layout(view, job, run);
    set_times(view, result->started_us, result->ended_us);
    set_usage(view, usage, result->started_us != 0);
    cox_json_set_str(view, "status", result->status[0] ? result->status : NULL);
    struct cox_strv values = {0};
    if (job->spec->columns.count && cox_job_sweep_values(job, run->task, &values))
        json_object_set_new_nocheck(view, "values", cox_json_strv(&values));
    cox_strv_free(&values);
    cox_sight_field(job->server, reader, view, "reason");
    cox_sight_field(job->server, reader, view, "hint");
    return view;
}

static json_t *view_resources(const struct cox_job *job)
{
    const struct cox_spec *spec = job->spec;
    struct cox_resources needs = {(int64_t)spec->ranks * spec->cpus_per_rank, spec->mem_bytes,
                                  spec->gpus};
    if (!spec->pools)
        needs = cox_task_needs(spec, cox_local_host(job->server->local)->total);
    json_t *view = json_object();
    cox_json_set_int(view, "ranks", spec->ranks);
    cox_json_set_int(view, "cpus_per_rank", spec->cpus_per_rank);
    cox_json_set_int(view, "cpus", needs.cpus);
    cox_view_set_count(view, "mem_bytes", needs.mem_bytes);
    cox_json_set_int(view, "gpus", needs.gpus);
    cox_view_set_count(view, "nodes", spec->nodes);
    cox_view_set_count(view, "max_nodes", spec->max_nodes);
    cox_view_set_count(view, "ranks_per_node", spec->ranks_per_node);
    cox_json_set_bool(view, "mem_per_node", !spec->mem_divided);
    cox_json_set_bool(view, "gpus_per_node", !spec->gpus_divided);
    return view;
}

static void set_request(json_t *view, const struct cox_job *job)
{
    static const char *const kinds[] = {
        [COX_PLAIN] = "plain", [COX_ARRAY] = "array", [COX_SWEEP] = "sweep"};
    const struct cox_spec *spec = job->spec;
    struct cox_buf text = {0};
    cox_json_set_str(view, "user", spec->user);
    cox_json_set_str(view, "app", spec->app);
    cox_json_set_bool(view, "confined", spec->confined);
    cox_json_set_str(view, "kind", kinds[spec->kind]);
    cox_spec_command(spec, &text);
    set_buf(view, "command", &text);
    cox_json_set_str(view, "queue", cox_spec_queue_name(spec));
    cox_json_set_int(view, "priority", spec->priority);
    cox_json_set_str(view, "nodelist", spec->hosts);
    cox_json_set_str(view, "exclude", spec->excluded);
    cox_json_set_str(view, "constraint", spec->constraint);
    cox_view_set_seconds(view, "lost_after", cox_spec_lost_after_ms(spec) * 1000);
    cox_json_set_str(view, "workdir", spec->workdir);
    if (spec->kind == COX_SWEEP)
        json_object_set_new_nocheck(view, "columns", cox_json_strv(&spec->columns));
    json_object_set_new_nocheck(view, "resources", view_resources(job));
    cox_view_set_seconds(view, "time_limit", spec->time_limit_ms * 1000);
    cox_json_set_bool(view, "trace", spec->trace);
    cox_json_set_bool(view, "once", spec->once);
    cox_json_set_int(view, "retries", spec->retries);
    cox_dependencies_format(&spec->dependencies, &text);
    set_buf(view, "dependency", &text);
    cox_json_set_int(view, "nice", spec->inherited.nice);
}

static json_t *view_hosts(const char *names)
{
    json_t *hosts = json_array();
    for (size_t length; names && (length = strcspn(names, ",")); names += length + !!names[length])
        json_array_append_new(hosts, cox_json_bytes(names, length));
    return hosts;
}

/* From the mean of the tasks that have run, spread over the lanes that the job has now. Tasks that
 * are still going raise that mean once they have outlasted it. */
static int64_t estimate_time_left(const struct cox_job *job, int64_t under_way_us)
{
    const int64_t *n = job->record.counts;
    int64_t finished = n[COX_DONE] + n[COX_FAILED] + n[COX_TIMEOUT];
    int64_t lanes = cox_job_width(job);
    if (!finished || !lanes)
        return 0;
    int64_t mean_us = COX_MAX(job->record.busy_us / finished,
                              (job->record.busy_us + under_way_us) / (finished + n[COX_RUNNING]));
    double waiting_us = (double)mean_us * (double)(n[COX_QUEUED] + n[COX_STARTING]);
    double running_us = (double)COX_MAX(mean_us * n[COX_RUNNING] - under_way_us, 0);
    return (int64_t)COX_MIN((waiting_us + running_us) / (double)lanes, (double)(INT64_MAX / 2));
}

json_t *cox_view_counts(const int64_t counts[COX_STATE_COUNT])
{
    json_t *view = json_object();
    int64_t total = 0;
    for (enum cox_state state = 0; state < COX_STATE_COUNT; state++)
        total += counts[state];
    cox_json_set_int(view, "total", total);
    for (enum cox_state state = 0; state < COX_STATE_COUNT; state++)
        cox_json_set_int(view, cox_state_name(state), counts[state]);
    return view;
}

static void add_spawned_usage(struct usage *usage, const struct cox_job *root)
{
    for (const struct cox_job *job = root; (job = cox_context_next_job(root, job));) {
        const struct cox_run *run = TAILQ_LAST(&job->runs, cox_runs);
        if (run && run->grant)
            add_live_usage(usage, run);
    }
}

static void set_progress(json_t *view, const struct cox_job *job)
{
    const struct cox_job_record *record = &job->record;
    struct usage usage = {record->cpu_us, 0, record->peak_bytes, record->output_bytes,
                          record->output_us};
    const struct cox_host *host = NULL;
    int64_t under_way_us = 0;
    bool unreachable = false;
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &job->runs, job_link) {
        if (!run->grant)
            continue;
        host = run->host;
        for (const struct cox_run *part = NULL; (part = cox_run_next_part(run, part));)
            unreachable |= part->host->down || part->host->pool->cut_off;
        add_live_usage(&usage, run);
        if (run->record.result.started_us)
            under_way_us += cox_wall_us() - run->record.result.started_us;
    }
    add_spawned_usage(&usage, job);
    json_object_set_new_nocheck(view, "tasks", cox_view_counts(record->counts));
    json_object_set_new_nocheck(view, "hosts", view_hosts(record->hosts));
    cox_view_set_seconds(view, "submitted_at", record->submitted_us);
    set_times(view, record->started_us, record->ended_us);
    cox_view_set_seconds(view, "time_left", estimate_time_left(job, under_way_us));
    set_usage(view, usage, record->started_us != 0);
    cox_view_set_seconds(view, "output_at", usage.output_us);
    json_object_set_new_nocheck(view, "host_load",
                                host && host->load >= 0 ? json_real(host->load) : json_null());
    cox_json_set_str(view, "status", record->status);
    cox_json_set_bool(view, "live", record->live || job->spec->paused);
    cox_json_set_bool(view, "unreachable", unreachable);
    cox_json_set_int(view, "stdin_bytes", record->stdin_bytes);
}

static void set_output_path(json_t *view, const char *key, const struct cox_task *task,
                            enum cox_output stream)
{
    struct cox_output_plan plan = cox_task_output(task, stream);
    cox_json_set_str(view, key, plan.shared ? plan.shared : plan.path);
    cox_output_plan_free(&plan);
}

/* What can be said only of one task. */
static void set_places(json_t *view, struct cox_job *job, const struct cox_run_record *run)
{
    const struct cox_run *live = cox_run_live(job->server, run->id);
    struct cox_run_record attempt = *run;
    attempt.attempt += !run->id;
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(job, &attempt, &values);
    char *workdir = live && live->run_dir ? cox_strdup(live->run_dir) : cox_task_workdir(&task);
    cox_json_set_str(view, "workdir", workdir);
    free(workdir);
    set_output_path(view, "stdout", &task, COX_STDOUT);
    set_output_path(view, "stderr", &task, COX_STDERR);
    cox_strv_free(&values);

    int64_t limit_us = job->spec->time_limit_ms * 1000;
    bool counting = live && limit_us && run->result.started_us;
    cox_view_set_seconds(view, "time_left",
                         counting ? COX_MAX(run->result.started_us + limit_us - cox_wall_us(), 1)
                                  : 0);
}

static json_t *view_in_full(struct cox_job *job, int64_t task, const struct cox_caller *reader)
{
    json_t *view = json_object();
    struct cox_buf reason = {0};
    struct cox_buf hint = {0};
    if (job->spec->depth)
        task = cox_id_number(job->record.id);
    cox_job_refresh(job, 0);
    cox_explain_job(job, reader, &reason, &hint);
    cox_view_set_count(view, "id", cox_id_context(job->record.id));
    cox_json_set_str(view, "name", job->spec->name);
    set_outcome(view, job->record.state, cox_job_exit_code(job), &reason, &hint);
    set_request(view, job);
    set_progress(view, job);
    cox_view_set_context(view, job, task, reader);
    json_object_set_new_nocheck(view, "stdout", json_null());
    json_object_set_new_nocheck(view, "stderr", json_null());
    if (task < 0 && job->spec->kind != COX_PLAIN)
        return view;

    struct cox_run_record run =
        cox_task_current(job, task < 0 ? cox_array_number(&job->spec->array, 0) : (uint32_t)task);
    cox_view_set_count(view, "signal", run.result.signal);
    if (task >= 0)
        json_object_update_new(view, cox_view_run(job, &run, reader));
    else if (!job->record.spawned)
        set_layout(view, job, &run);
    if ((job->spec->trace || job->record.live) && job->record.state == COX_DONE &&
        run.result.reason[0])
        cox_json_set_str(view, "reason", run.result.reason); /* a remark of the tracer or libcox */
    set_places(view, job, &run);
    return view;
}

void cox_view_merge_job(json_t *views, json_t *view)
{
    static const char *const summed[] = {"tasks", "cpus"};
    json_t *same = NULL;
    for (size_t i = 0; !same && i < json_array_size(views); i++) {
        json_t *other = json_array_get(views, i);
        same = cox_json_int(other, "id", 0) == cox_json_int(view, "id", 0) ? other : NULL;
    }
    for (size_t i = 0; same && i < COX_COUNT(summed) && json_object_get(view, summed[i]); i++)
        cox_json_set_int(same, summed[i],
                         cox_json_int(same, summed[i], 0) + cox_json_int(view, summed[i], 0));
    if (!same)
        json_array_insert(views, 0, view);
    json_decref(view);
}

json_t *cox_view_rights(unsigned rights)
{
    static const char *const names[] = {"view", "files", "steer", "control"};
    json_t *views = json_array();
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        if (rights >> i & 1)
            json_array_append_new(views, json_string_nocheck(names[i]));
    }
    return views;
}

static void hide_contents(json_t *view)
{
    static const char *const emptied[] = {"command", "workdir", "reason"};
    static const char *const unknown[] = {"hint", "status", "stdout", "stderr", "dependency"};
    for (size_t i = 0; i < COX_COUNT(emptied); i++)
        cox_json_set_str(view, emptied[i], "");
    for (size_t i = 0; i < COX_COUNT(unknown); i++)
        cox_json_set_str(view, unknown[i], NULL);
    if (json_object_get(view, "first_failure"))
        json_object_set_new(view, "first_failure", json_null());
    json_object_del(view, "columns");
    json_object_del(view, "values");
}

/* Where the owner keeps the catalogue's programs is no part of what a member asked for. */
static void hide_program_dir(json_t *view, const struct cox_spec *spec)
{
    const char *program = spec->programs[0].argv.items[0];
    char *command = cox_json_dup(view, "command");
    if (spec->app && cox_starts_with(command, program))
        cox_json_set_str(view, "command", command + (cox_path_base(program) - program));
    free(command);
}

static void hide_surroundings(json_t *view, const struct cox_job *job,
                              const struct cox_caller *reader)
{
    static const char *const texts[] = {"command", "workdir", "reason", "hint", "stdout", "stderr"};
    hide_program_dir(view, job->spec);
    for (size_t i = 0; i < COX_COUNT(texts); i++)
        cox_sight_field(job->server, reader, view, texts[i]);
    if (!cox_sight_is_submitter(reader, job->record.owner))
        cox_json_set_str(view, "dependency", NULL);
}

void cox_view_set_command(json_t *view, const struct cox_job *job, const struct cox_caller *reader)
{
    struct cox_buf text = {0};
    cox_spec_command(job->spec, &text);
    set_buf(view, "command", &text);
    if (!cox_caller_is_trusted(reader))
        hide_program_dir(view, job->spec);
    cox_sight_field(job->server, reader, view, "command");
}

json_t *cox_view_job(struct cox_job *job, int64_t task, const struct cox_caller *reader)
{
    unsigned rights = cox_sight_rights(reader, job);
    json_t *view = view_in_full(job, task, reader);
    json_object_set_new_nocheck(view, "rights", cox_view_rights(rights));
    if (!cox_caller_is_trusted(reader))
        hide_surroundings(view, job, reader);
    if (!(rights & COX_RIGHT_VIEW))
        hide_contents(view);
    return view;
}

json_t *cox_view_job_on_file(struct cox_job *job)
{
    json_t *view = view_in_full(job, -1, &cox_any_reader);
    if (job->spec->confined)
        hide_surroundings(view, job, &cox_any_reader);
    return view;
}

/* Of a sweep's tasks, only the next in line has one. */
json_t *cox_view_job_ahead(struct cox_job *job, int64_t task, const struct cox_caller *reader)
{
    json_t *view = cox_view_job(job, task, reader);
    uint32_t next = 0;
    bool is_next =
        task < 0 || job->spec->kind == COX_PLAIN ||
        (cox_job_next_pending(job, &next) && cox_array_number(&job->spec->array, next) == task);
    cox_view_set_seconds(view, "expected_start", is_next ? cox_outlook_start_us(job) : 0);
    return view;
}

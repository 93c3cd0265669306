#include "server/context/tasks.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/tasks.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/control.h"
#include "server/explain.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/portal/sight.h"

#include <errno.h>
#include <stdlib.h>

struct cox_caller cox_ask_reader(const struct cox_ask *ask)
{
    if (ask->run->job->spec->confined || !ask->host->pool->kind->trusted)
        return cox_any_reader;
    return (struct cox_caller){.role = COX_OWNER, .user = COX_OWNER_ID};
}

void cox_ask_refuse_discreetly(struct cox_ask *ask, struct cox_error *err)
{
    struct cox_caller reader = cox_ask_reader(ask);
    json_t *failure = cox_json_from_error(err);
    cox_sight_failure(ask->server, &reader, failure);
    cox_json_to_error(failure, err);
    json_decref(failure);
    cox_ask_refuse(ask, err);
}

bool cox_ask_check_task(struct cox_ask *ask, int64_t number)
{
    const struct cox_job *root = cox_job_root(ask->run->job);
    if (cox_context_has_task(root, number))
        return true;
    cox_ask_fail(ask, ESRCH, "job %lld has no task %lld", (long long)root->record.id,
                 (long long)number);
    return false;
}

bool cox_ask_task(struct cox_ask *ask, uint32_t *number)
{
    int64_t given = ask->run->record.task;
    if (!cox_ask_int(ask, "task", 0, UINT32_MAX, &given) || !cox_ask_check_task(ask, given))
        return false;
    *number = (uint32_t)given;
    return true;
}

bool cox_ask_check_reach(struct cox_ask *ask, uint32_t number)
{
    const struct cox_job *root = cox_job_root(ask->run->job);
    bool lent = !ask->host->pool->kind->trusted;
    if (!lent && (root->spec->confined || !ask->run->job->spec->confined))
        return true;
    uint32_t own = ask->run->record.task;
    uint32_t above = number;
    for (const struct cox_kin *kin; above != own && (kin = cox_context_kin(root, above));)
        above = kin->record.parent;
    if (above == own)
        return true;
    cox_ask_fail(ask, EACCES, "%s reaches only itself and its descendants, and not %lld.%u",
                 lent ? "a task on a volunteer's host" : "a confined child",
                 (long long)root->record.id, number);
    return false;
}

struct cox_run_record cox_task_latest(struct cox_job *job, uint32_t number)
{
    const struct cox_run *run = job->spec->depth ? TAILQ_LAST(&job->runs, cox_runs) : NULL;
    if (!run || run->record.superseded || job->pending)
        return cox_task_current(job, number);
    struct cox_run_record record = run->record;
    record.result.state = cox_run_state(run);
    return record;
}

static json_t *parent_of(const struct cox_spec *spec)
{
    return spec->depth ? json_integer(spec->parent) : json_null();
}

static bool add_host(void *hosts, const struct cox_run_record *part)
{
    json_array_append_new(hosts, cox_json_str(part->host));
    return true;
}

static void set_reason(json_t *view, const struct cox_ask *ask, const struct cox_job *job,
                       const struct cox_run_record *run)
{
    struct cox_caller reader = cox_ask_reader(ask);
    const struct cox_run *live = cox_run_live(ask->server, run->id);
    struct cox_buf reason = {0};
    if (live)
        cox_explain_run(live, &reader, &reason, NULL);
    else if (run->id)
        cox_buf_add_str(&reason, run->result.reason);
    else
        cox_explain_pending(job, &reader, &reason, NULL);
    cox_json_set_str(view, "reason", cox_buf_str(&reason));
    cox_buf_free(&reason);
    cox_sight_field(ask->server, &reader, view, "reason");
}

static void set_use(json_t *view, struct cox_job *job, const struct cox_run_record *run)
{
    const struct cox_result *result = &run->result;
    const struct cox_run *live = cox_run_live(job->server, run->id);
    int64_t cpu_us = live ? 0 : result->cpu_us;
    int64_t peak_bytes = live ? 0 : result->peak_bytes;
    for (const struct cox_run *part = NULL; live && (part = cox_run_next_part(live, part));) {
        cpu_us += part->record.result.cpu_us;
        peak_bytes += part->record.result.peak_bytes;
    }
    int64_t until_us = result->ended_us ? result->ended_us : cox_wall_us();
    cox_json_set_int(view, "cpu_us", cpu_us);
    cox_json_set_int(view, "peak_bytes", peak_bytes);
    cox_json_set_int(view, "wall_us",
                     result->started_us ? COX_MAX(until_us - result->started_us, 0) : 0);
    cox_json_set_int(view, "started_us", result->started_us);
    cox_json_set_int(view, "ended_us", result->ended_us);
    cox_json_set_int(view, "cpus", (int64_t)job->spec->ranks * job->spec->cpus_per_rank);
    json_t *hosts = json_array();
    if (run->host[0])
        cox_run_visit_parts(job, run, add_host, hosts);
    json_object_set_new_nocheck(view, "hosts", hosts);
}

json_t *cox_ask_describe_task(const struct cox_ask *ask, uint32_t number)
{
    struct cox_job *job = cox_context_get_job(cox_job_root(ask->run->job), number);
    if (!job)
        return json_pack("{s:I, s:s, s:i, s:s}", "task", (json_int_t)number, "state", "lost",
                         "exit_code", COX_EXIT_REFUSED, "reason",
                         "its record was lost from the database");
    struct cox_run_record run = cox_task_latest(job, number);
    json_t *view = json_object();
    cox_json_set_int(view, "task", number);
    json_object_set_new_nocheck(view, "parent", parent_of(job->spec));
    cox_json_set_str(view, "name", job->spec->name);
    cox_json_set_str(view, "state", cox_state_name(run.result.state));
    set_reason(view, ask, job, &run);
    json_object_set_new_nocheck(
        view, "exit_code",
        cox_state_ended(run.result.state) ? json_integer(run.result.exit_code) : json_null());
    set_use(view, job, &run);
    struct cox_caller reader = cox_ask_reader(ask);
    if (cox_json_bool(ask->request, "shown") && reader.role == COX_OWNER)
        json_object_update_missing_new(view, cox_view_job_ahead(job, number, &reader));
    cox_job_put(job);
    return view;
}

static void self(struct cox_ask *ask)
{
    const struct cox_job *job = ask->run->job;
    const struct cox_job *root = cox_job_root(job);
    cox_ask_answer(ask, json_pack("{s:I, s:I, s:o, s:I, s:I}", "job", (json_int_t)root->record.id,
                                  "task", (json_int_t)ask->run->record.task, "parent",
                                  parent_of(job->spec), "depth", (json_int_t)job->spec->depth,
                                  "size", (json_int_t)cox_context_size(root)));
}

static void task(struct cox_ask *ask)
{
    uint32_t number = 0;
    if (cox_ask_task(ask, &number))
        cox_ask_answer(ask, cox_ask_describe_task(ask, number));
}

static void cancel(struct cox_ask *ask)
{
    uint32_t number = 0;
    if (!json_is_integer(json_object_get(ask->request, "task"))) {
        cox_ask_fail(ask, EINVAL, "'task' must name the task to cancel");
        return;
    }
    if (!cox_ask_task(ask, &number) || !cox_ask_check_reach(ask, number))
        return;
    struct cox_job *root = cox_job_root(ask->run->job);
    struct cox_job *job = cox_context_get_job(root, number);
    char *reason =
        cox_strdupf("cancelled by %lld.%u", (long long)root->record.id, ask->run->record.task);
    cox_ask_answer(ask, NULL); /* first, since the asker may be among them */
    if (job)
        cox_job_cancel(job, number, reason);
    cox_job_put(job);
    free(reason);
}

const struct cox_ask_op cox_task_ops[] = {
    {"self", self, .in_memory = true},
    {"task", task, .changes = false},
    {"cancel", cancel, .changes = true},
    {0},
};

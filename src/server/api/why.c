/* A sweep's deaths are grouped by their exact reason. Past a screenful of those, as when each names
 * its own peak of memory, the rest join the first group with the same state and exit code. */
#include "server/api/handlers.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/reach.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/context/lending.h"
#include "server/explain.h"
#include "server/portal/sight.h"

#include <stdlib.h>

enum { EXACT_GROUPS = 20, MOST_GROUPS = 40, MOST_TASK_TEXT = 60, MOST_ATTEMPTS = 1000 };

struct group {
    enum cox_state state;
    int exit_code;
    char *reason;
    int64_t count;
    struct cox_buf tasks;
    uint32_t first, last; /* of the range that is not in `tasks` yet */
};

struct grouping {
    struct group groups[MOST_GROUPS];
    size_t count;
};

static void close_range(struct group *group)
{
    struct cox_buf *text = &group->tasks;
    if (cox_ends_with(cox_buf_str(text), "..."))
        return;
    cox_buf_add_str(text, text->size ? "," : "");
    if (text->size > MOST_TASK_TEXT)
        cox_buf_add_str(text, "...");
    else if (group->first == group->last)
        cox_buf_addf(text, "%u", group->first);
    else
        cox_buf_addf(text, "%u-%u", group->first, group->last);
}

static struct group *group_for(struct grouping *all, const struct cox_result *result)
{
    struct group *alike = NULL;
    for (struct group *group = all->groups; group < all->groups + all->count; group++) {
        if (group->state != result->state || group->exit_code != result->exit_code)
            continue;
        if (cox_streq(group->reason, result->reason))
            return group;
        alike = alike ? alike : group;
    }
    if (alike && all->count >= EXACT_GROUPS)
        return alike;
    if (all->count == MOST_GROUPS)
        return NULL;
    all->groups[all->count] = (struct group){.state = result->state,
                                             .exit_code = result->exit_code,
                                             .reason = cox_strdup(result->reason)};
    return &all->groups[all->count++];
}

static bool add_to_group(void *all, const struct cox_run_record *run)
{
    struct group *group = group_for(all, &run->result);
    if (!group)
        return true;
    if (group->count && run->task != group->last + 1)
        close_range(group);
    if (!group->count++ || run->task != group->last + 1)
        group->first = run->task;
    group->last = run->task;
    return true;
}

static json_t *view_groups(struct cox_job *job, const struct cox_caller *reader)
{
    const int64_t *counts = job->record.counts;
    struct grouping all = {0};
    if (counts[COX_FAILED] || counts[COX_TIMEOUT] || counts[COX_LOST])
        cox_tasks_walk(job, -1, 1U << COX_FAILED | 1U << COX_TIMEOUT | 1U << COX_LOST, add_to_group,
                       &all);
    json_t *views = json_array();
    for (struct group *group = all.groups; group < all.groups + all.count; group++) {
        json_t *view = json_object();
        close_range(group);
        cox_json_set_str(view, "state", cox_state_name(group->state));
        cox_json_set_str(view, "reason", group->reason);
        cox_sight_field(job->server, reader, view, "reason");
        cox_json_set_int(view, "count", group->count);
        cox_json_set_str(view, "tasks", group->tasks.data);
        json_array_append_new(views, view);
        cox_buf_free(&group->tasks);
        free(group->reason);
    }
    return views;
}

struct attempts {
    struct cox_job *job;
    uint32_t task;
    json_t *views;
    const struct cox_caller *reader;
};

static bool add_attempt(void *arg, const struct cox_run_record *run)
{
    struct attempts *attempts = arg;
    if (run->task != attempts->task)
        return false;
    json_array_append_new(
        attempts->views,
        cox_view_run(attempts->job, cox_run_latest(attempts->job->server, run), attempts->reader));
    return json_array_size(attempts->views) < MOST_ATTEMPTS;
}

static void explain_spawned(json_t *answer, const struct cox_exchange *exchange)
{
    const struct cox_job *root = exchange->job;
    const struct cox_job *child = cox_context_next_job(root, root);
    while (child && child->record.state > COX_QUEUED)
        child = cox_context_next_job(root, child);
    if (!child || exchange->task >= 0)
        return;
    struct cox_buf reason = {0};
    int64_t count = root->context->counts[COX_QUEUED] + root->context->counts[COX_HELD];
    cox_buf_addf(&reason, "%lld spawned task%s not started; %s: ", (long long)count,
                 count > 1 ? "s have" : " has", cox_id_label(child->record.id).text);
    cox_explain_pending(child, &exchange->caller, &reason, NULL);
    cox_json_set_str(answer, "reason", reason.data);
    cox_sight_field(root->server, &exchange->caller, answer, "reason");
    cox_buf_free(&reason);
}

static void explain_blocked(const struct cox_run *run, const struct cox_caller *reader,
                            struct cox_buf *reason)
{
    const struct cox_job *next = cox_lending_explain_run(run, reason);
    if (!next)
        return;
    cox_buf_addf(reason, "; %s is queued, ", cox_id_label(next->record.id).text);
    cox_explain_pending(next, reader, reason, NULL);
}

/* A job's own reason is empty when all is well, but this question always deserves an answer. */
static void fill_in_reason(json_t *answer, const struct cox_exchange *exchange, bool whole_sweep)
{
    const struct cox_job *job = exchange->job;
    const struct cox_run *run = cox_reach_next_run(exchange, NULL);
    if (json_string_length(json_object_get(answer, "reason")))
        return;
    const char *state = cox_json_word(answer, "state");
    struct cox_buf reason = {0};
    if (cox_streq(state, "done")) {
        cox_buf_add_str(&reason,
                        whole_sweep ? "every task exited with code 0" : "exited with code 0");
    } else if (run && run->paused) {
        cox_buf_addf(&reason, "paused by SIGSTOP; `cox signal %s CONT` resumes it",
                     exchange->subject);
    } else if (run && run->blocked_asks) {
        explain_blocked(run, &exchange->caller, &reason);
    } else if (whole_sweep && job->record.counts[COX_QUEUED]) {
        cox_buf_addf(&reason, "%lld of its tasks are queued, ",
                     (long long)job->record.counts[COX_QUEUED]);
        cox_explain_pending(job, &exchange->caller, &reason, NULL);
    } else if (run && !run->host->conn) {
        cox_buf_add_str(&reason, "it has its slots, but its host is not connected just now, so "
                                 "what it waits for is not known");
    } else {
        cox_buf_add_str(&reason, "it has its slots, and waits for nothing in cox");
    }
    cox_json_set_str(answer, "reason", reason.data);
    cox_sight_field(job->server, &exchange->caller, answer, "reason");
    cox_buf_free(&reason);
}

void cox_get_why(struct cox_exchange *exchange)
{
    static const char *const copied[] = {"id", "task", "state", "reason", "hint", "expected_start"};
    struct cox_job *job = exchange->job;
    bool whole_sweep = exchange->task < 0 && job->spec->kind != COX_PLAIN;
    json_t *view = cox_view_job_ahead(job, exchange->task, &exchange->caller);
    json_t *answer = json_object();
    for (size_t i = 0; i < COX_COUNT(copied); i++) {
        json_t *value = json_object_get(view, copied[i]);
        json_object_set(answer, copied[i], value ? value : json_null());
    }
    json_decref(view);
    explain_spawned(answer, exchange);
    fill_in_reason(answer, exchange, whole_sweep);

    struct attempts attempts = {job, (uint32_t)exchange->task, json_array(), &exchange->caller};
    if (exchange->task < 0)
        attempts.task = cox_array_number(&job->spec->array, 0);
    if (!whole_sweep)
        cox_store_scan_runs(job->server->store, job->record.id, attempts.task, ~0U, add_attempt,
                            &attempts);
    json_object_set_new(answer, "groups",
                        whole_sweep ? view_groups(job, &exchange->caller) : json_array());
    json_object_set_new(answer, "attempts", attempts.views);
    cox_reply_json(exchange, answer);
}

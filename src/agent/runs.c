/* Runs wait here until their job has a free lane and the host has free slots, so one task follows
 * another with no word from the server. Results go up in bunches while there is work in hand. */
#include "agent/core.h"

#include "agent/loans.h"
#include "agent/owner.h"
#include "agent/pilot/tenant.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "sched/lifetime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RESULT_DELAY_MS = 25, RETRY_LAUNCH_MS = 1000 };

static struct cox_agent_job *job_with_id(struct cox_agent *agent, int64_t id)
{
    struct cox_agent_job *job = cox_map_get(&agent->jobs_by_id, id);
    if (job)
        return job;
    job = cox_alloc(1, sizeof(*job));
    job->id = id;
    TAILQ_INIT(&job->waiting);
    TAILQ_INSERT_TAIL(&agent->jobs, job, link);
    cox_map_put(&agent->jobs_by_id, id, job);
    return job;
}

static void drop_job(struct cox_agent *agent, struct cox_agent_job *job)
{
    cox_map_remove(&agent->jobs_by_id, job->id);
    TAILQ_REMOVE(&agent->jobs, job, link);
    cox_buf_free(&job->order);
    free(job);
}

static void drop_job_if_idle(struct cox_agent *agent, struct cox_agent_job *job)
{
    if (job && !job->running && !job->waiting_count && !job->unstored_failures)
        drop_job(agent, job);
}

static void unlist(struct cox_agent *agent, struct cox_agent_run *run)
{
    if (!run->list)
        return;
    if (run->list == &agent->unsent)
        agent->unsent_count--;
    else
        job_with_id(agent, run->order.job)->waiting_count--;
    TAILQ_REMOVE(run->list, run, link);
    run->list = NULL;
}

static void free_run(struct cox_agent_run *run)
{
    cox_run_order_free(&run->order);
    cox_buf_free(&run->started);
    cox_buf_free(&run->output);
    json_decref(run->progress);
    free(run->cancel_reason);
    free(run);
}

static void drop_run(struct cox_agent *agent, struct cox_agent_run *run)
{
    unlist(agent, run);
    if (run->entry)
        cox_ledger_release(agent->ledger, run->entry);
    cox_map_remove(&agent->runs, run->order.run);
    free_run(run);
}

static void give_back(struct cox_agent *agent, struct cox_agent_run *run)
{
    /* Even before the welcome: our HELLO has listed the run, and this is not said again. */
    if (agent->uplink)
        cox_conn_send(agent->uplink, COX_MSG_RETURNED, run->order.run, NULL, 0);
    drop_run(agent, run);
}

static void give_back_waiting(struct cox_agent *agent, struct cox_agent_job *job)
{
    struct cox_agent_run *next = job ? TAILQ_FIRST(&job->waiting) : NULL;
    for (struct cox_agent_run *run; (run = next);) {
        next = TAILQ_NEXT(run, link);
        give_back(agent, run);
    }
}

static void queue_result(struct cox_agent *agent, struct cox_agent_run *run)
{
    run->list = &agent->unsent;
    TAILQ_INSERT_TAIL(run->list, run, link);
    agent->unsent_count++;
}

static void send_results(void *arg)
{
    struct cox_agent *agent = arg;
    for (struct cox_agent_run *run; (run = TAILQ_FIRST(&agent->unsent));) {
        unlist(agent, run);
        cox_uplink_send(agent, COX_MSG_ENDED, run->order.run, run->entry->result,
                        run->entry->result_size);
    }
    cox_timer_stop(agent->send_results);
}

void cox_runs_send_results(struct cox_agent *agent)
{
    send_results(agent);
}

void cox_runs_release_results(struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        if (run->withheld)
            queue_result(agent, run);
        run->withheld = false;
    }
    send_results(agent);
}

static void name_cpus(const struct cox_agent *agent, const struct cox_claim *claim,
                      struct cox_launch *launch)
{
    launch->cpu_ids = cox_alloc(launch->order.cpus, sizeof(uint32_t));
    for (int64_t slot = 0; launch->cpu_id_count < launch->order.cpus; slot++) {
        if (cox_claim_has_cpu(claim, slot))
            launch->cpu_ids[launch->cpu_id_count++] = agent->hardware.cpu_ids[slot];
    }
}

static char *name_gpus(const struct cox_agent *agent, const struct cox_claim *claim)
{
    const struct cox_strv *known = &agent->hardware.gpus;
    if (!agent->slots.total.gpus && !known->count)
        return NULL;
    struct cox_buf names = {0};
    for (size_t i = 0; i < COX_MAX_HOST_GPUS; i++) {
        if (!(claim->gpus >> i & 1))
            continue;
        cox_buf_add_str(&names, names.size ? "," : "");
        if (i < known->count)
            cox_buf_add_str(&names, known->items[i]);
        else
            cox_buf_addf(&names, "%zu", i);
    }
    return cox_buf_take(&names);
}

static void set_trouble(struct cox_agent *agent, const char *trouble)
{
    if (trouble)
        cox_timer_ensure(agent->retry_launch, RETRY_LAUNCH_MS);
    if (trouble ? cox_streq(trouble, agent->trouble) : !agent->trouble)
        return;
    if (trouble)
        cox_log("%s", trouble);
    cox_str_replace(&agent->trouble, trouble);
    cox_uplink_heartbeat(agent);
}

static uint32_t manner_in(const json_t *terms)
{
    return (uint32_t)cox_json_int(json_object_get(terms, "cargo"), "manner", 0);
}

static bool launch_next(struct cox_agent *agent, struct cox_agent_job *job)
{
    struct cox_agent_run *run = TAILQ_FIRST(&job->waiting);
    if (!run || job->running >= job->width)
        return false;
    if (!cox_tenant_admits(agent->tenant, job->least_ms) || !cox_owner_admit(agent, &run->order)) {
        give_back_waiting(agent, job);
        return false;
    }
    const json_t *share = json_object_get(run->order.terms, "share"); /* of a task's part */
    struct cox_resources needs = {run->order.cpus,
                                  cox_json_int(share, "mem_bytes", job->needs.mem_bytes),
                                  cox_json_int(share, "gpus", job->needs.gpus)};
    struct cox_claim claim;
    if (!cox_loans_choose(agent, run, needs, &claim))
        return false;

    struct cox_error err;
    struct cox_agent_keeper *keeper = cox_keeper_for(agent, job, &err);
    run->entry = keeper ? cox_ledger_take(agent->ledger, &err) : NULL;
    set_trouble(agent, run->entry ? NULL : err.message);
    if (!run->entry)
        return false;

    unlist(agent, run);
    job->running++;
    cox_slots_hold(&agent->slots, &claim);
    struct cox_launch launch = {.order = run->order, .gpus = name_gpus(agent, &claim)};
    cox_key_generate(launch.key);
    if (needs.cpus >= cox_json_int(share, "cpus", job->needs.cpus) &&
        agent->slots.total.cpus <= agent->hardware.cpus && job->bound &&
        cox_tenant_owns_cpus(agent->tenant))
        name_cpus(agent, &claim, &launch);
    run->entry->claim = claim;
    run->entry->manner = manner_in(run->order.terms);
    /* A keeper knows only the one that it was started with, and the cache is in the present one. */
    json_object_set(json_object_get(run->order.terms, "cargo"), "scratch_dir",
                    json_object_get(agent->settings, "scratch_dir"));
    cox_keeper_launch(keeper, job, run, &launch);
    if (json_object_get(run->order.terms, "loan"))
        cox_loans_tell_slots(agent, run);
    free(launch.cpu_ids);
    free(launch.gpus);
    return true;
}

void cox_runs_launch(struct cox_agent *agent)
{
    struct cox_agent_job *job = NULL;
    TAILQ_FOREACH (job, &agent->jobs, link) {
        while (launch_next(agent, job))
            continue;
    }
}

static void retry_launch(void *agent)
{
    cox_runs_launch(agent);
}

static struct cox_agent_job *vacate(struct cox_agent *agent, struct cox_agent_run *run)
{
    struct cox_agent_job *job = job_with_id(agent, run->order.job);
    job->running--;
    cox_slots_release(&agent->slots, &run->entry->claim);
    return job;
}

void cox_run_ended(struct cox_agent *agent, struct cox_agent_run *run, const void *result,
                   size_t size)
{
    cox_entry_set_result(run->entry, result, size);
    struct cox_agent_job *job = vacate(agent, run);
    run->withheld = cox_tenant_withholds(agent->tenant, run);
    if (!run->withheld)
        queue_result(agent, run);

    /* Until the server has counted a failure, we cannot know that the sweep is to go on. */
    struct cox_reader reader = {.data = result, .size = size};
    run->failed = job->stops_at_failures && cox_get_u32(&reader) != COX_DONE;
    if (run->failed) {
        job->unstored_failures++;
        send_results(agent);
        give_back_waiting(agent, job);
    }
    cox_runs_launch(agent);
    if (job->waiting_count > agent->unsent_count)
        cox_timer_ensure(agent->send_results, RESULT_DELAY_MS);
    else
        send_results(agent);
    if (!job->order.size)
        drop_job_if_idle(agent, job);
    cox_agent_leave_if_done(agent);
}

void cox_run_lost(struct cox_agent *agent, struct cox_agent_run *run, const char *reason)
{
    struct cox_result result = {
        .state = COX_LOST, .exit_code = COX_EXIT_REFUSED, .ended_us = cox_wall_us()};
    snprintf(result.reason, sizeof(result.reason), "%s", reason);
    struct cox_buf payload = {0};
    cox_result_encode(&result, &payload);
    cox_run_ended(agent, run, payload.data, payload.size);
    cox_buf_free(&payload);
}

void cox_run_never_started(struct cox_agent *agent, struct cox_agent_run *run)
{
    vacate(agent, run);
    give_back(agent, run);
    cox_runs_launch(agent);
    cox_agent_leave_if_done(agent);
}

static void remember(struct cox_buf *latest, const struct cox_frame *frame)
{
    cox_buf_truncate(latest, 0);
    cox_buf_add(latest, frame->data, frame->size);
}

void cox_run_on_report(struct cox_agent *agent, struct cox_agent_run *run,
                       const struct cox_frame *frame)
{
    if (frame->type == COX_MSG_STARTED) {
        remember(&run->started, frame);
        send_results(agent); /* or the server would count two runs in this lane */
    } else if (frame->type == COX_MSG_OUTPUT) {
        remember(&run->output, frame);
    } else {
        json_t *news = cox_frame_json(frame);
        if (!run->progress)
            run->progress = json_object();
        json_object_update_new(run->progress, news);
    }
    /* A server that has stopped reading gets the next report, or the result, instead. */
    if (agent->welcomed &&
        (frame->type == COX_MSG_STARTED || cox_conn_unsent(agent->uplink) < COX_MAX_FRAME_BYTES))
        cox_uplink_send(agent, frame->type, frame->id, frame->data, frame->size);
}

void cox_runs_repeat_reports(struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        uint32_t manner = run->entry ? run->entry->manner : manner_in(run->order.terms);
        if (manner) /* first, since it says what the other reports mean */
            cox_conn_send_json(agent->uplink, COX_MSG_PROGRESS, run->order.run,
                               json_pack("{s:i}", "manner", (int)manner));
        if (run->entry && !run->keeper && !run->list && !run->withheld)
            queue_result(agent, run);
    }
    send_results(agent);
    cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        int64_t id = run->order.run;
        if (!run->keeper)
            continue;
        run->told_slots = false;
        if (cox_id_is_hidden(run->order.job)) /* it may have borrowed, or be an allocation */
            cox_loans_tell_slots(agent, run);
        if (run->started.size)
            cox_uplink_send(agent, COX_MSG_STARTED, id, run->started.data, run->started.size);
        if (run->output.size)
            cox_uplink_send(agent, COX_MSG_OUTPUT, id, run->output.data, run->output.size);
        if (run->progress)
            cox_conn_send_json(agent->uplink, COX_MSG_PROGRESS, id, json_incref(run->progress));
    }
}

static void on_job(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct cox_job_order order;
    if (!cox_job_order_decode(frame, &order)) {
        cox_log("job %lld cannot be decoded", (long long)frame->id);
        return;
    }
    const struct cox_spec *spec = order.spec;
    struct cox_agent_job *job = job_with_id(agent, frame->id);
    remember(&job->order, frame);
    job->revision = ++agent->revisions;
    job->needs = (struct cox_resources){(int64_t)spec->ranks * spec->cpus_per_rank, spec->mem_bytes,
                                        spec->gpus};
    job->least_ms = cox_spec_least_time_ms(spec);
    job->bound = !spec->oversubscribe;
    job->stops_at_failures = spec->max_failures > 0;
    cox_job_order_free(&order);
}

static void on_run(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct cox_run_order order;
    if (cox_map_get(&agent->runs, frame->id) || !cox_run_order_decode(frame, &order))
        return;
    struct cox_agent_run *run = cox_alloc(1, sizeof(*run));
    struct cox_agent_job *job = job_with_id(agent, order.job);
    run->order = order;
    cox_map_put(&agent->runs, order.run, run);
    if (job->unstored_failures || !job->order.size) {
        give_back(agent, run);
        return;
    }
    run->list = &job->waiting;
    TAILQ_INSERT_TAIL(run->list, run, link);
    job->waiting_count++;
    launch_next(agent, job);
}

static void on_cancel(struct cox_agent *agent, struct cox_agent_run *run,
                      const struct cox_frame *frame)
{
    if (!run->entry) {
        give_back(agent, run);
    } else if (run->keeper && !run->cancel_reason) {
        run->cancel_reason = cox_memdup(frame->data, frame->size);
        cox_keeper_send(run->keeper, frame);
    }
}

static void on_call(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_agent_run *run = cox_map_get(&agent->runs, cox_get_i64(&reader));
    if (run && run->keeper && cox_keeper_send(run->keeper, frame))
        return;
    struct cox_error err;
    if (run && (run->keeper || !run->entry))
        cox_fail(&err, EAGAIN, "the task cannot be reached yet");
    else
        cox_fail(&err, ESRCH, "the task has ended");
    cox_uplink_send_error(agent, COX_MSG_REPLY, frame->id, &err);
}

static void on_stored(struct cox_agent *agent, struct cox_agent_run *run)
{
    if (!run->entry || run->keeper)
        return;
    struct cox_agent_job *job = run->failed ? job_with_id(agent, run->order.job) : NULL;
    drop_run(agent, run);
    if (job)
        job->unstored_failures--;
    if (job && !job->order.size)
        drop_job_if_idle(agent, job);
}

static void on_forget(struct cox_agent *agent, struct cox_agent_job *job)
{
    if (job && !job->waiting_count)
        cox_buf_free(&job->order); /* the rest goes once its last failure is stored */
    drop_job_if_idle(agent, job);
}

void cox_runs_on_order(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    struct cox_agent_run *run = cox_map_get(&agent->runs, frame->id);
    switch (frame->type) {
    case COX_MSG_JOB:
        on_job(agent, frame);
        break;
    case COX_MSG_WIDTH:
        job_with_id(agent, frame->id)->width = cox_get_i64(&reader);
        cox_runs_launch(agent);
        break;
    case COX_MSG_RUN:
        on_run(agent, frame);
        break;
    case COX_MSG_RECALL:
        send_results(agent);
        give_back_waiting(agent, cox_map_get(&agent->jobs_by_id, frame->id));
        break;
    case COX_MSG_FORGET:
        on_forget(agent, cox_map_get(&agent->jobs_by_id, frame->id));
        break;
    case COX_MSG_CALL:
        on_call(agent, frame);
        break;
    case COX_MSG_CANCEL:
        if (run)
            on_cancel(agent, run, frame);
        break;
    case COX_MSG_STORED:
        if (run)
            on_stored(agent, run);
        break;
    default:
        break;
    }
}

json_t *cox_runs_list(const struct cox_agent *agent)
{
    json_t *ids = json_array();
    size_t cursor = 0;
    for (const struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));)
        json_array_append_new(ids, json_integer(run->order.run));
    return ids;
}

bool cox_runs_busy(const struct cox_agent *agent)
{
    const struct cox_agent_job *job = NULL;
    TAILQ_FOREACH (job, &agent->jobs, link) {
        if (job->running || job->waiting_count)
            return true;
    }
    return false;
}

void cox_runs_start(struct cox_agent *agent)
{
    TAILQ_INIT(&agent->jobs);
    TAILQ_INIT(&agent->unsent);
    agent->send_results = cox_timer_create(agent->base, send_results, agent);
    agent->retry_launch = cox_timer_create(agent->base, retry_launch, agent);
    size_t cursor = 0;
    for (struct cox_entry *entry; (entry = cox_ledger_next(agent->ledger, &cursor));) {
        struct cox_agent_run *run = cox_alloc(1, sizeof(*run));
        run->order = (struct cox_run_order){.run = entry->run, .job = entry->job};
        run->entry = entry;
        cox_map_put(&agent->runs, entry->run, run);
        if (entry->state != COX_ENTRY_ENDED) {
            job_with_id(agent, entry->job)->running++;
            cox_slots_hold(&agent->slots, &entry->claim);
        }
    }
}

void cox_runs_stop(struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));)
        free_run(run);
    struct cox_agent_job *next = TAILQ_FIRST(&agent->jobs);
    for (struct cox_agent_job *job; (job = next);) {
        next = TAILQ_NEXT(job, link);
        drop_job(agent, job);
    }
    cox_map_free(&agent->runs);
    cox_map_free(&agent->jobs_by_id);
    cox_timer_destroy(agent->send_results);
    cox_timer_destroy(agent->retry_launch);
    free(agent->trouble);
}

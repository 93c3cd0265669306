/* The lead judges the task, so its result is the task's. A member speaks only when it is lost or
 * fails by itself, and then all the others are ended.
 *
 * A member's result is stored as it comes. The lead's is not until the last part has ended, so
 * after a restart its host says it again and the verdict is reached anew. */
#include "server/parts.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/gang.h"
#include "server/cargo.h"
#include "server/dispatch.h"
#include "server/host.h"
#include "server/run_steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct part {
    struct cox_run *run; /* NULL once it has left its grant */
    struct cox_resources share;
    uint32_t first_rank, ranks;
    bool ready;
};

struct cox_parts {
    struct part *items;
    uint32_t count, ready, going, in_memory;
    char *ending; /* why those that still go have been told to end, or NULL */
    struct cox_result of_lead;
    /* Of the member that ended the task, if `blamed` names its host. */
    struct cox_result cause;
    char blamed[COX_HOST_NAME_SIZE];
    int64_t cpu_us, peak_bytes; /* of the members that have ended */
};

static const struct cox_result never_started = {.state = COX_QUEUED};

static struct cox_parts *create(uint32_t count)
{
    struct cox_parts *parts = cox_alloc(1, sizeof(*parts));
    parts->items = cox_alloc(count, sizeof(*parts->items));
    parts->count = count;
    return parts;
}

/* Parts of one job differ in size, so their lanes count for nothing and each holds its own share.
 */
static struct cox_grant *lane_for(struct cox_job *job, struct cox_host *host)
{
    struct cox_grant *grant = cox_grant_for(job, host);
    if (!grant->assigned) {
        grant->spanning = true;
        grant->each = (struct cox_resources){0};
    }
    cox_grant_set_width(grant, grant->width + 1);
    return grant;
}

static void count_ranks(struct cox_parts *parts, uint32_t number, uint32_t ranks)
{
    struct part *part = &parts->items[number];
    part->first_rank = number ? part[-1].first_rank + part[-1].ranks : 0;
    part->ranks = ranks;
}

static void join(struct cox_parts *parts, struct cox_run *run)
{
    const struct cox_run_record *record = &run->record;
    struct part *part = &parts->items[record->part];
    part->run = run;
    part->share = cox_ranks_need(run->job->spec, record->ranks, run->host->total);
    count_ranks(parts, record->part, record->ranks);
    cox_dispatch_charge(run->job, run->host, part->share, 1, !record->part);
    run->parts = parts;
    parts->going++;
    parts->in_memory++;
}

static void release_share(struct part *part)
{
    cox_dispatch_charge(part->run->job, part->run->host, part->share, -1, 0);
    part->share = (struct cox_resources){0};
}

void cox_parts_leave(struct cox_run *run)
{
    struct cox_parts *parts = run->parts;
    release_share(&parts->items[run->record.part]);
    if (!run->record.part)
        cox_dispatch_charge(run->job, run->host, (struct cox_resources){0}, 0, -1);
    parts->items[run->record.part].run = NULL;
    run->parts = NULL;
    if (--parts->in_memory)
        return;
    free(parts->items);
    free(parts->ending);
    free(parts);
}

void cox_parts_assign(struct cox_job *job, uint32_t position, const struct cox_share *shares,
                      size_t count)
{
    struct cox_parts *parts = create((uint32_t)count);
    struct cox_history history = cox_job_take_history(job, position);
    struct cox_run_record record = {.parts = parts->count};
    for (; record.part < record.parts; record.part++) {
        struct cox_host *host = shares[record.part].offer->host;
        record.ranks = shares[record.part].ranks;
        join(parts, cox_run_add(lane_for(job, host), position, &history, &record));
        cox_job_note_host(job, host->record.name);
    }
    cox_job_touch(job);
}

struct cox_run *cox_run_lead(const struct cox_run *run)
{
    return run->parts ? run->parts->items[0].run : (struct cox_run *)run;
}

struct cox_run *cox_run_next_part(const struct cox_run *lead, const struct cox_run *part)
{
    const struct cox_parts *parts = lead->parts;
    if (!parts)
        return part ? NULL : (struct cox_run *)lead;
    for (uint32_t i = part ? part->record.part + 1 : 0; i < parts->count; i++) {
        if (parts->items[i].run && !parts->items[i].run->over)
            return parts->items[i].run;
    }
    return NULL;
}

struct cox_run *cox_run_part_of_rank(const struct cox_run *lead, int64_t rank)
{
    const struct cox_parts *parts = lead->parts;
    if (!parts)
        return rank >= 0 && rank < lead->job->spec->ranks ? (struct cox_run *)lead : NULL;
    for (const struct part *part = parts->items; part < parts->items + parts->count; part++) {
        if (rank >= part->first_rank && rank < part->first_rank + part->ranks)
            return part->run && !part->run->over ? part->run : NULL;
    }
    return NULL;
}

uint32_t cox_run_first_rank(const struct cox_run *part)
{
    return part->parts ? part->parts->items[part->record.part].first_rank : 0;
}

struct cox_resources cox_parts_share(const struct cox_run *part)
{
    return part->parts->items[part->record.part].share;
}

void cox_run_visit_parts(struct cox_job *job, const struct cox_run_record *lead,
                         cox_run_visitor *visit, void *arg)
{
    bool more = visit(arg, lead);
    for (int64_t id = lead->id + 1; more && id < lead->id + lead->parts; id++) {
        const struct cox_run *run = cox_map_get(&job->server->runs, id);
        struct cox_run_record stored;
        if (run || cox_store_load_run(job->server->store, id, &stored))
            more = visit(arg, run ? &run->record : &stored);
    }
}

const char *cox_parts_ending(const struct cox_run *run)
{
    return run->parts ? run->parts->ending : NULL;
}

int64_t cox_parts_members_cpu_us(const struct cox_run *lead)
{
    return lead->parts->cpu_us;
}

bool cox_runs_are_mates(const struct cox_host *from, const struct cox_host *to, int64_t run_on_to)
{
    const struct cox_run *far = cox_map_get(&to->server->runs, run_on_to);
    if (!far || far->host != to || !far->parts)
        return false;
    const struct cox_grant *grant = cox_grant_find(far->job, from);
    for (const struct cox_run *run = grant ? TAILQ_FIRST(&grant->runs) : NULL; run;
         run = TAILQ_NEXT(run, grant_link)) {
        if (run->parts == far->parts)
            return true;
    }
    return false;
}

static json_t *describe(const struct cox_parts *parts)
{
    struct cox_gang gang = {.parts = cox_alloc(parts->count, sizeof(*gang.parts)),
                            .count = parts->count};
    cox_key_generate(gang.key);
    for (uint32_t i = 0; i < parts->count; i++) {
        const struct part *part = &parts->items[i];
        gang.parts[i] = (struct cox_gang_part){.host = cox_strdup(part->run->record.host),
                                               .run = part->run->record.id,
                                               .ranks = part->ranks,
                                               .cpus = (uint32_t)part->share.cpus};
    }
    json_t *json = cox_gang_to_json(&gang);
    cox_gang_free(&gang);
    return json;
}

static json_t *terms_of(const struct cox_parts *parts, json_t *gang, uint32_t own)
{
    if (parts->count == 1)
        return NULL;
    const struct part *part = &parts->items[own];
    json_t *own_gang = json_copy(gang);
    cox_json_set_int(own_gang, "own", own);
    return json_pack("{s:o, s:{s:I, s:I, s:I}}", "gang", own_gang, "share", "cpus",
                     (json_int_t)part->ranks * part->run->job->spec->cpus_per_rank, "mem_bytes",
                     (json_int_t)part->share.mem_bytes, "gpus", (json_int_t)part->share.gpus);
}

void cox_parts_note_ready(struct cox_run *run)
{
    struct cox_parts *parts = run->parts;
    struct part *part = &parts->items[run->record.part];
    if (part->ready || parts->ending)
        return;
    part->ready = true;
    if (++parts->ready < parts->count)
        return;
    json_t *gang = describe(parts);
    for (uint32_t i = 0, count = parts->count; i < count; i++) {
        if (!cox_run_send(parts->items[i].run, terms_of(parts, gang, i)))
            break;
    }
    json_decref(gang);
}

/* After the lead has ended well, a member matters only if files were still to come from it. */
static bool is_cause(const struct cox_parts *parts, const struct cox_result *result, bool has_files)
{
    if (result->state == COX_DONE || *parts->blamed)
        return false;
    if (!parts->ending)
        return true;
    return parts->of_lead.state == COX_DONE &&
           (result->state == COX_FAILED || (result->state == COX_LOST && has_files));
}

static void weigh_member(struct cox_parts *parts, const char *host, const struct cox_result *result,
                         bool has_files)
{
    parts->cpu_us += result->cpu_us;
    parts->peak_bytes += result->peak_bytes;
    if (!is_cause(parts, result, has_files))
        return;
    struct cox_result *cause = &parts->cause;
    *cause = *result;
    snprintf(parts->blamed, sizeof(parts->blamed), "%s", host);
    if (result->state == COX_QUEUED)
        snprintf(cause->reason, sizeof(cause->reason), "%s did not start its part", host);
    cox_result_name_host(cause, host);
}

static void close_part(struct cox_run *run, const struct cox_result *result)
{
    struct cox_parts *parts = run->parts;
    run->over = true;
    parts->going--;
    if (run->record.part) {
        weigh_member(parts, run->record.host, result, run->run_dir != NULL);
        run->record.superseded = !cox_streq(parts->blamed, run->record.host);
        cox_run_finish(run, result);
        return;
    }
    parts->of_lead = *result;
    memcpy(run->record.result.output, result->output, sizeof(result->output));
    cox_job_touch(run->job);
    cox_cargo_drop(run);
    release_share(&parts->items[0]);
    cox_store_commit_now(run->job->server->store);
}

static void end_the_rest(struct cox_parts *parts, const char *reason)
{
    if (parts->ending)
        return;
    parts->ending = cox_strdup(reason);
    for (uint32_t i = 0; i < parts->count; i++) {
        struct cox_run *run = parts->items[i].run;
        if (run && !run->over && run->sent)
            cox_run_send_cancel(run, reason);
        else if (run && !run->over)
            close_part(run, &never_started);
    }
}

static bool is_own_failure(const struct cox_result *result)
{
    return result->state == COX_FAILED || result->state == COX_TIMEOUT;
}

static void take_verdict(struct cox_result *result, const struct cox_result *verdict,
                         bool interrupted)
{
    bool stands = is_own_failure(verdict) || (interrupted && verdict->state == COX_CANCELLED);
    result->state = stands ? verdict->state : COX_LOST;
    result->exit_code = stands ? verdict->exit_code : COX_EXIT_REFUSED;
    result->signal = verdict->signal;
    memcpy(result->reason, verdict->reason, sizeof(result->reason));
}

/* Ranks start only once every part has, so if one never did, nothing has run. */
static bool is_to_wait_again(const struct cox_parts *parts, const struct cox_run *lead)
{
    if (parts->of_lead.started_us || lead->record.result.started_us)
        return false;
    return (*parts->blamed ? &parts->cause : &parts->of_lead)->state == COX_QUEUED;
}

static void conclude_if_over(struct cox_parts *parts)
{
    struct cox_run *lead = parts->items[0].run;
    if (parts->going)
        return;
    if (is_to_wait_again(parts, lead)) {
        if (parts->of_lead.state != COX_QUEUED)
            cox_host_send(lead->host, COX_MSG_STORED, lead->record.id, NULL, 0);
        cox_run_requeue(lead);
        return;
    }
    struct cox_result result = parts->of_lead;
    if (*parts->blamed) {
        if (!is_own_failure(&result) || !is_own_failure(&parts->cause))
            take_verdict(&result, &parts->cause, lead->job->record.cancelled);
        memcpy(lead->blamed, parts->blamed, sizeof(lead->blamed));
    }
    /* The lead may have seen a rank die of the cancel before it heard of the cancel itself. */
    if (lead->record.cancelling && cox_state_is_failure(result.state)) {
        result.state = COX_CANCELLED;
        result.exit_code = COX_EXIT_CANCELLED;
        memcpy(result.reason, lead->record.result.reason, sizeof(result.reason));
    }
    result.cpu_us += parts->cpu_us;
    result.peak_bytes += parts->peak_bytes;
    result.ended_us = result.ended_us ? result.ended_us : cox_wall_us();
    cox_run_finish(lead, &result);
}

void cox_parts_note_end(struct cox_run *run, const struct cox_result *result)
{
    struct cox_parts *parts = run->parts;
    if (run->over)
        return;
    close_part(run, result);
    if (*parts->blamed)
        end_the_rest(parts, parts->cause.reason);
    else if (!run->record.part)
        end_the_rest(parts, *result->reason ? result->reason : "its first host has ended the task");
    conclude_if_over(parts);
}

void cox_parts_cancel(struct cox_run *lead, const char *reason)
{
    struct cox_parts *parts = lead->parts;
    end_the_rest(parts, reason);
    conclude_if_over(parts);
}

/* A member that has ended is `superseded` unless it is what ended the task. */
static void restore_member(struct cox_parts *parts, struct cox_run *lead, uint32_t number)
{
    struct cox_job *job = lead->job;
    struct cox_run_record record;
    if (!cox_store_load_run(job->server->store, lead->record.id + number, &record) ||
        record.job != lead->record.job || record.part != number) {
        struct cox_result missing = {.state = COX_LOST};
        snprintf(missing.reason, sizeof(missing.reason),
                 "the database has lost its record of a host other than %s", lead->record.host);
        weigh_member(parts, lead->record.host, &missing, true);
    } else if (record.result.state == COX_STARTING || record.result.state == COX_RUNNING) {
        struct cox_grant *grant = lane_for(job, cox_host_named(job->server, record.host));
        join(parts, cox_run_adopt(grant, lead->position, &record));
    } else {
        count_ranks(parts, number, record.ranks);
        if (record.superseded)
            record.result.state = COX_DONE;
        weigh_member(parts, record.host, &record.result, true);
    }
}

void cox_parts_restore(struct cox_job *job, uint32_t position, const struct cox_run_record *lead)
{
    struct cox_parts *parts = create(lead->parts);
    struct cox_grant *grant = lane_for(job, cox_host_named(job->server, lead->host));
    struct cox_run *run = cox_run_adopt(grant, position, lead);
    join(parts, run);
    for (uint32_t number = 1; number < parts->count; number++)
        restore_member(parts, run, number);
    if (*parts->blamed || lead->cancelling)
        end_the_rest(parts, *parts->blamed ? parts->cause.reason : lead->result.reason);
}

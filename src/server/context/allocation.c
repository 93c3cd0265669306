/* An allocation has to be queued, and so stored, long before its ask is answered. It is
 * *provisional* until then, and is given back as soon as no open ask awaits it. So an ask that is
 * withdrawn leaves nothing, and one that is repeated to a new server ends up with one allocation.
 */
#include "server/context/allocation.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "model/spawn.h"
#include "server/candidates.h"
#include "server/context/context.h"
#include "server/context/purse.h"
#include "server/context/spawn.h"
#include "server/context/tasks.h"
#include "server/control.h"
#include "server/mirror.h"
#include "server/outlook.h"
#include "server/parts.h"
#include "server/portal/sight.h"
#include "server/queues.h"

#include <errno.h>
#include <stdlib.h>

enum { RELEASE_PATIENCE_MS = 5000 };

/* The state of an `allocate` or a `free`. */
struct wish {
    struct cox_spawn *spawn; /* until it has been admitted */
    int64_t number;
    int64_t pass; /* the scheduler's last before it was queued */
};

struct cox_job *cox_allocation_find(const struct cox_job *job, int64_t number)
{
    const struct cox_purse *purse = cox_purse_find(job);
    struct cox_job *found = purse ? cox_map_get(&purse->allocations, number) : NULL;
    return found && !found->record.cancelled && (found->pending || found->assigned) ? found : NULL;
}

static void log_allocation(struct cox_job *job, const char *what)
{
    struct cox_job *root = cox_job_root(job);
    char *text =
        cox_strdupf("allocation %lld %s", (long long)cox_id_allocation(job->record.id), what);
    if (root)
        cox_job_event(root, "action", job->spec->parent, text);
    free(text);
}

static void give_back(struct cox_job *job)
{
    if (!job->spec->provisional)
        log_allocation(job, "is given back");
    cox_job_cancel_alone(job, -1, "given back");
    cox_store_commit_now(job->server->store);
}

void cox_allocations_settle(struct cox_purse *purse)
{
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&purse->allocations, &cursor));) {
        int64_t number = cox_id_allocation(job->record.id);
        const struct cox_run *holder = cox_map_get(&job->server->runs, job->spec->holder);
        bool wanted = holder && holder->grant &&
                      (!job->spec->provisional || cox_map_get(&purse->awaited, number));
        if (!wanted && cox_allocation_find(job, number))
            give_back(job);
    }
}

static int check_options(const json_t *options, struct cox_error *err)
{
    static const char *const fit[] = {
        "ntasks",      "cpus_per_task", "nodes",      "ntasks_per_node", "mem",
        "mem_per_cpu", "gpus",          "gres",       "gpus_per_node",   "exclusive",
        "time",        "partition",     "nodelist",   "exclude",         "constraint",
        "priority",    "job_name",      "lost_after", "oversubscribe"};
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        size_t i = 0;
        while (i < COX_COUNT(fit) && !cox_streq(key, fit[i]))
            i++;
        if (i == COX_COUNT(fit)) {
            cox_fail(err, EINVAL, "the option '%.40s' says nothing of which processors are wanted",
                     key);
            return cox_error_hint(err, "give it to `cox spawn`");
        }
    }
    return 0;
}

static struct cox_spawn *begin(struct cox_ask *ask, struct cox_error *err)
{
    if (ask->run->job->spec->confined) {
        cox_fail(err, EACCES, "a job from the catalogue gets processors only by spawning");
        return NULL;
    }
    json_t *read = cox_spawn_read(ask->request, err);
    json_t *options = json_object_get(read, "options");
    json_t *request =
        read && check_options(options, err) == 0
            ? json_pack("{s:O, s:[s, s]}", "options", options, "argv", "/bin/sleep", "2147483647")
            : NULL;
    struct cox_spawn *spawn = request ? cox_spawn_begin(ask, request, err) : NULL;
    json_decref(request);
    json_decref(read);
    return spawn;
}

static void release_wish(struct cox_ask *ask)
{
    struct wish *wish = ask->state;
    struct cox_purse *purse = wish->number ? cox_purse_find(ask->run->job) : NULL;
    if (purse) {
        cox_map_remove(&purse->awaited, wish->number);
        cox_store_commit_now(ask->server->store);
    }
    cox_spawn_destroy(wish->spawn);
    free(wish);
}

/* NULL while it is being prepared, or once the ask has failed. */
static struct cox_submission *admit(struct cox_ask *ask)
{
    struct cox_error err;
    struct wish *wish = ask->state;
    if (!wish) {
        wish = ask->state = cox_alloc(1, sizeof(*wish));
        ask->release = release_wish;
        wish->spawn = begin(ask, &err);
    }
    if (wish->spawn && !cox_spawn_is_prepared(wish->spawn))
        return NULL;
    struct cox_submission *submission = wish->spawn ? cox_spawn_admit(wish->spawn, &err) : NULL;
    if (!submission)
        cox_ask_refuse_discreetly(ask, &err);
    return submission;
}

static int64_t next_number(struct cox_purse *purse)
{
    if (!purse->last_allocation)
        purse->last_allocation =
            cox_id_allocation(cox_store_last_hidden(purse->lending->server->store, purse->context));
    return purse->last_allocation + 1;
}

static void make_stand_in(struct cox_spec *spec, const struct cox_run *holder)
{
    cox_str_replace(&spec->name, "allocation");
    spec->array.ranges->first = COX_MAX_TASK_NUMBER; /* so that its files are no task's */
    spec->parent = holder->record.task;
    spec->parent_attempt = holder->record.attempt;
    spec->holder = holder->record.id;
    spec->provisional = spec->once = true;
    spec->inherited.ignored_signals = spec->inherited.blocked_signals = 0;
    cox_strv_free(&spec->in_files);
    cox_strv_free(&spec->out_globs);
}

/* False if the ask has failed. */
static bool enqueue(struct cox_ask *ask, struct cox_submission *submission)
{
    struct wish *wish = ask->state;
    struct cox_job *root = cox_job_root(ask->run->job);
    struct cox_purse *purse = cox_purse_for(root);
    int64_t number = next_number(purse);
    if (number > COX_MAX_ALLOCATIONS || purse->allocations.count >= COX_MAX_ALLOCATIONS_HELD) {
        cox_ask_fail(ask, EDQUOT, "a job may make %d allocations, and have %d of them at once",
                     COX_MAX_ALLOCATIONS, COX_MAX_ALLOCATIONS_HELD);
        return false;
    }
    make_stand_in(submission->spec, ask->run);
    submission->owner = root->record.owner;
    root->record.spawned = true;
    cox_context_load(root);
    cox_job_touch(root);
    struct cox_job *job =
        cox_job_create_hidden(ask->server, submission, cox_allocation_id(purse->context, number));
    cox_spawn_destroy(wish->spawn);
    *wish = (struct wish){.number = number, .pass = ask->server->mirror->scheduler.pass};
    purse->last_allocation = number;
    cox_map_put(&purse->allocations, number, job);
    cox_map_put(&purse->awaited, number, ask);
    cox_ask_watch(ask, purse->context);
    cox_store_commit_now(ask->server->store);
    return true;
}

static void confirm(struct cox_ask *ask, struct cox_job *job)
{
    const struct cox_run *lead = TAILQ_FIRST(&job->runs);
    json_t *hosts = json_array();
    long long cpus = 0;
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(lead, part));) {
        json_array_append_new(hosts, cox_json_str(part->record.host));
        cpus += part->parts ? cox_parts_share(part).cpus : part->grant->each.cpus;
    }
    job->spec->provisional = false;
    cox_store_update_spec(ask->server->store, job->record.id, job->spec);
    char *what = cox_strdupf("has %lld CPU%s", cpus, cox_plural((uint64_t)cpus));
    log_allocation(job, what);
    free(what);
    cox_ask_answer(ask, json_pack("{s:I, s:I, s:o}", "allocation",
                                  (json_int_t)cox_id_allocation(job->record.id), "cpus", cpus,
                                  "hosts", hosts));
}

static void fail_as_ended(struct cox_ask *ask, int64_t number)
{
    int64_t context = cox_id_context(ask->run->record.job);
    struct cox_job *job = cox_job_get(ask->server, cox_allocation_id(context, number));
    struct cox_error err;
    cox_fail(&err, EIO, "the allocation ended before it could be used: %s",
             job && job->record.worst.reason ? job->record.worst.reason : "it was cancelled");
    cox_job_put(job);
    cox_ask_refuse_discreetly(ask, &err);
}

static bool has_hosts(const struct cox_job *job)
{
    return !job->pending && !cox_job_booked(job);
}

static void allocate(struct cox_ask *ask)
{
    const struct wish *wish = ask->state;
    if (!wish || !wish->number) {
        struct cox_submission *submission = admit(ask);
        if (!submission || !enqueue(ask, submission))
            return;
        wish = ask->state;
    }
    struct cox_job *job = cox_allocation_find(ask->run->job, wish->number);
    bool considered = wish->pass != ask->server->mirror->scheduler.pass;
    if (!job)
        fail_as_ended(ask, wish->number);
    else if (job->running)
        confirm(ask, job);
    else if (ask->timeout_ms == 0 && considered && !has_hosts(job))
        cox_ask_fail(ask, EAGAIN, "the processors are not free now");
    else if (ask->timeout_ms != 0 && !cox_ask_block(ask, NULL))
        cox_ask_fail(ask, ETIMEDOUT, "the processors were not granted in time");
}

static void undo_allocate(struct cox_run *run, const json_t *answer, struct cox_ask_bytes body)
{
    (void)body;
    struct cox_job *job = cox_allocation_find(run->job, cox_json_int(answer, "allocation", 0));
    if (job)
        give_back(job);
}

int64_t cox_allocation_awaited(const struct cox_ask *ask)
{
    return ask->op->step == allocate && ask->state ? ((const struct wish *)ask->state)->number : 0;
}

bool cox_allocation_is_at_hand(const struct cox_ask *ask)
{
    int64_t number = cox_allocation_awaited(ask);
    const struct cox_job *job = number ? cox_allocation_find(ask->run->job, number) : NULL;
    return number && (!job || !job->pending);
}

/* NULL with `err` filled, whose code is ESRCH for one that there has been. */
static struct cox_job *find_held(const struct cox_ask *ask, int64_t number, struct cox_error *err)
{
    struct cox_job *job = cox_allocation_find(ask->run->job, number);
    if (job && !job->spec->provisional)
        return job;
    if (!job && number < next_number(cox_purse_for(ask->run->job)))
        cox_fail(err, ESRCH, "allocation %lld has been given back, or has ended",
                 (long long)number);
    else
        cox_fail(err, EINVAL, "this job has no allocation %lld", (long long)number);
    return NULL;
}

static void wake(void *ask)
{
    cox_ask_wake(ask);
}

static void release_timer(struct cox_ask *ask)
{
    cox_timer_destroy(ask->state);
}

/* So that the asker's next request finds them free. */
static void answer_once_free(struct cox_ask *ask, int64_t number)
{
    int64_t context = cox_id_context(ask->run->record.job);
    const struct cox_job *job = cox_map_get(&ask->server->jobs, cox_allocation_id(context, number));
    if (!job || !job->assigned || (ask->state && !cox_timer_is_set(ask->state))) {
        cox_ask_answer(ask, NULL);
    } else if (!ask->state) {
        ask->state = cox_timer_create(ask->server->base, wake, ask);
        ask->release = release_timer;
        cox_timer_set(ask->state, RELEASE_PATIENCE_MS);
        cox_ask_watch(ask, context);
    }
}

/* To repeat it does no harm, so its answer is not stored. */
static void release(struct cox_ask *ask)
{
    int64_t number = 0;
    struct cox_error err;
    if (!cox_ask_int(ask, "allocation", 1, INT32_MAX, &number))
        return;
    if (!number) {
        cox_ask_fail(ask, EINVAL, "'allocation' is missing");
        return;
    }
    struct cox_job *job = find_held(ask, number, &err);
    if (job && !cox_ask_check_reach(ask, job->spec->parent))
        return;
    if (job)
        give_back(job);
    if (job || err.code == ESRCH)
        answer_once_free(ask, number);
    else
        cox_ask_refuse(ask, &err);
}

const char *cox_allocation_queue(const struct cox_ask *ask, int64_t number)
{
    const struct cox_job *job = cox_allocation_find(ask->run->job, number);
    return cox_spec_queue_name(job ? job->spec : ask->run->job->spec);
}

struct cox_span cox_allocation_span(const struct cox_job *allocation, const struct cox_spec *spec,
                                    size_t named, struct cox_offer *const *offers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct cox_run *run = TAILQ_FIRST(&cox_grant_find(allocation, offers[i]->host)->runs);
        offers[i]->total.cpus = run->parts ? cox_parts_share(run).cpus : run->grant->each.cpus;
    }
    struct cox_span span = cox_span_on(spec, named, offers, count);
    for (size_t i = 0; i < count; i++)
        offers[i]->total = ((const struct cox_host *)offers[i]->host)->total;
    return span;
}

static bool could_hold(const struct cox_job *allocation, const struct cox_spec *spec)
{
    struct cox_candidates found;
    cox_candidates_find(&found, allocation->server, spec, spec->pools);
    size_t count = 0;
    for (size_t i = 0; i < found.count; i++) {
        struct cox_offer *offer = found.offers[i];
        const struct cox_grant *grant = cox_grant_find(allocation, offer->host);
        if (!grant || !cox_host_outlasts(offer->host, spec))
            continue;
        const struct cox_run *run = TAILQ_FIRST(&grant->runs);
        offer->free = run->parts ? cox_parts_share(run) : grant->each;
        offer->free.mem_bytes =
            offer->free.mem_bytes ? offer->free.mem_bytes : offer->total.mem_bytes;
        found.offers[count++] = offer;
    }
    struct cox_span span = cox_allocation_span(allocation, spec, found.named, found.offers, count);
    bool could = span.most > 1 ? !cox_spread(spec, span, 1, found.offers, count, NULL, NULL)
                               : !cox_place(spec, 1, found.offers, count);
    cox_candidates_free(&found);
    return could;
}

int cox_allocation_admit(const struct cox_ask *ask, int64_t number, struct cox_spec *spec,
                         struct cox_error *err)
{
    const struct cox_job *job = find_held(ask, number, err);
    if (!job)
        return -1;
    struct cox_quota has = cox_task_quota(job->spec);
    if (!could_hold(job, spec)) {
        cox_fail(err, EINVAL, "the task could never fit in allocation %lld, which has %lld CPU%s",
                 (long long)number, (long long)has.cpus, cox_plural((uint64_t)has.cpus));
        return cox_error_hint(err, "its CPUs, memory, GPUs, hosts and time must all be within "
                                   "the allocation's");
    }
    spec->allocation = (uint32_t)number;
    return 0;
}

static json_t *describe_room(const struct cox_server *server, const struct cox_spec *spec)
{
    struct cox_candidates found;
    cox_candidates_find(&found, server, spec, spec->pools);
    cox_candidates_keep_working(&found);
    struct cox_resources room = {0};
    for (size_t i = 0; i < found.count; i++) {
        const struct cox_resources *free = &found.offers[i]->free;
        room.cpus += COX_MAX(free->cpus, 0);
        room.mem_bytes += COX_MAX(free->mem_bytes, 0);
        room.gpus += COX_MAX(free->gpus, 0);
    }
    struct cox_span span =
        cox_rules_span(cox_queues_rules(server, cox_spec_queue_name(spec)),
                       cox_span_on(spec, found.named, found.offers, found.count));
    int64_t left = span.most > 1
                       ? cox_spread(spec, span, room.cpus, found.offers, found.count, NULL, NULL)
                       : cox_place(spec, room.cpus, found.offers, found.count);
    cox_candidates_free(&found);
    return json_pack("{s:I, s:I, s:I, s:I}", "cpus", (json_int_t)room.cpus, "mem_bytes",
                     (json_int_t)room.mem_bytes, "gpus", (json_int_t)room.gpus, "tasks",
                     (json_int_t)(room.cpus - left));
}

static void tell_free(struct cox_ask *ask)
{
    struct cox_submission *submission = admit(ask);
    if (!submission)
        return;
    cox_lending_review(ask->server);
    struct cox_job *job = cox_job_imagine(ask->server, submission);
    json_t *answer = describe_room(ask->server, job->spec);
    job->bid.id = cox_id_seniority(cox_hidden_id(cox_id_context(ask->run->record.job), UINT16_MAX),
                                   job->spec->depth);
    int64_t start_us = cox_outlook_start_us(job);
    int64_t wait_ms = (start_us - cox_wall_us()) / 1000;
    json_object_set_new(answer, "wait_ms",
                        start_us ? json_integer(COX_MAX(wait_ms, 0)) : json_null());
    cox_job_put(job);
    cox_ask_answer(ask, answer);
}

const struct cox_ask_op cox_allocation_ops[] = {
    {"free", tell_free, .changes = false},
    {"allocate", allocate, .changes = true, .undo = undo_allocate},
    {"release", release, .changes = false},
    {0},
};

#include "server/context/context.h"

#include "base/mem.h"
#include "server/context/tasks.h"
#include "server/control.h"
#include "server/run.h"

#include <stdlib.h>

/* The numbers of a task's first and last child. A second chain leaves out those that have been
 * found waited for, but never the last. */
struct brood {
    uint32_t first, last;
    uint32_t first_unwaited; /* or 0 if that chain is to be made afresh */
};

struct cox_doom {
    int64_t context, task;
    char *reason;
    struct cox_doom *next;
};

struct cox_job *cox_job_root(const struct cox_job *job)
{
    if (!cox_id_is_hidden(job->record.id))
        return (struct cox_job *)job;
    return cox_map_get(&job->server->jobs, cox_id_context(job->record.id));
}

static size_t spawned_count(const struct cox_job *root)
{
    return root->context ? root->context->count : 0;
}

int64_t cox_context_size(const struct cox_job *root)
{
    return root->spec->array.count + (int64_t)spawned_count(root);
}

int64_t cox_context_unfinished(const struct cox_job *root)
{
    int64_t count = 0;
    for (enum cox_state state = 0; root->context && !cox_state_ended(state); state++)
        count += root->context->counts[state];
    return count;
}

uint32_t cox_context_next_number(const struct cox_job *root)
{
    return cox_array_highest(&root->spec->array) + 1 + (uint32_t)spawned_count(root);
}

struct cox_kin *cox_context_kin(const struct cox_job *root, int64_t number)
{
    const struct cox_context *context = root->context;
    if (!context || number < context->first || number - context->first >= (int64_t)context->count)
        return NULL;
    return &context->kin[number - context->first];
}

static struct brood *brood_of(const struct cox_job *root, uint32_t parent)
{
    return root->context ? cox_map_get(&root->context->broods, parent) : NULL;
}

struct cox_kin *cox_context_next_child(const struct cox_job *root, uint32_t parent,
                                       const struct cox_kin *after)
{
    if (after)
        return cox_context_kin(root, after->next_sibling);
    const struct brood *brood = brood_of(root, parent);
    return brood ? cox_context_kin(root, brood->first) : NULL;
}

struct cox_kin *cox_context_next_unwaited(const struct cox_job *root, uint32_t parent,
                                          struct cox_kin *after)
{
    struct brood *brood = brood_of(root, parent);
    if (!brood)
        return NULL;
    struct cox_kin *kin = NULL;
    if (!brood->first_unwaited) {
        brood->first_unwaited = brood->first;
        while ((kin = cox_context_next_child(root, parent, kin)))
            kin->next_unwaited = kin->next_sibling;
    }
    uint32_t *link = after ? &after->next_unwaited : &brood->first_unwaited;
    while ((kin = cox_context_kin(root, *link)) && kin->record.waited && kin->next_unwaited)
        *link = kin->next_unwaited;
    return kin && !kin->record.waited ? kin : NULL;
}

void cox_context_set_waited(const struct cox_job *root, struct cox_kin *kin, bool waited)
{
    kin->record.waited = waited;
    cox_store_set_waited(root->server->store, cox_hidden_id(root->record.id, kin->record.number),
                         waited);
    if (!waited)
        brood_of(root, kin->record.parent)->first_unwaited = 0;
}

static bool is_first_task(const struct cox_job *root, int64_t number, uint32_t *position)
{
    return number >= 0 && number <= UINT32_MAX &&
           cox_array_position(&root->spec->array, (uint32_t)number, position);
}

bool cox_context_has_task(const struct cox_job *root, int64_t number)
{
    return cox_context_kin(root, number) || is_first_task(root, number, &(uint32_t){0});
}

bool cox_context_task_ended(const struct cox_job *root, uint32_t number)
{
    uint32_t position = 0;
    if (!is_first_task(root, number, &position))
        return cox_state_ended(cox_context_kin(root, number)->record.state);
    if (root->tasks[position] == COX_TASK_PENDING)
        return root->record.pending_state == COX_CANCELLED;
    return cox_state_ended(root->tasks[position]);
}

struct cox_job *cox_context_job_of(struct cox_job *root, uint32_t number)
{
    if (is_first_task(root, number, &(uint32_t){0}))
        return root;
    return cox_map_get(&root->server->jobs, cox_hidden_id(root->record.id, number));
}

struct cox_job *cox_context_next_job(const struct cox_job *root, const struct cox_job *after)
{
    if (!after)
        return (struct cox_job *)root;
    if (after != root)
        return TAILQ_NEXT(after, kindred_link);
    return root->context ? TAILQ_FIRST(&root->context->active) : NULL;
}

struct cox_run *cox_context_next_run(const struct cox_job *job, bool spawned,
                                     const struct cox_run *after)
{
    struct cox_run *run = after ? TAILQ_NEXT(after, job_link) : TAILQ_FIRST(&job->runs);
    const struct cox_job *at = after ? after->job : job;
    while (!run && spawned && (at = cox_context_next_job(job, at)))
        run = TAILQ_FIRST(&at->runs);
    return run;
}

bool cox_context_is_busy_below(const struct cox_job *root, uint32_t task)
{
    for (const struct cox_job *job = root; (job = cox_context_next_job(root, job));) {
        const struct cox_kin *kin = cox_context_kin(root, cox_id_number(job->record.id));
        while (kin && kin->record.parent > task)
            kin = cox_context_kin(root, kin->record.parent);
        if (kin && kin->record.parent == task)
            return true;
    }
    return false;
}

struct cox_job *cox_context_get_job(struct cox_job *root, int64_t number)
{
    if (is_first_task(root, number, &(uint32_t){0}))
        return cox_job_get(root->server, root->record.id);
    if (!root->record.spawned || number < 0 || number > UINT32_MAX)
        return NULL;
    return cox_job_get(root->server, cox_hidden_id(root->record.id, (uint32_t)number));
}

void cox_context_count(const struct cox_job *root, int64_t counts[COX_STATE_COUNT])
{
    if (root->record.spawned && !root->context)
        cox_store_count_spawned(root->server->store, root->record.id, counts);
    for (enum cox_state state = 0; root->context && state < COX_STATE_COUNT; state++)
        counts[state] += root->context->counts[state];
}

static void append(struct cox_context *context, const struct cox_spawned_record *record)
{
    if (context->count == context->capacity) {
        context->capacity = context->capacity * 2 + 16;
        context->kin = cox_realloc(context->kin, context->capacity, sizeof(*context->kin));
    }
    context->kin[context->count++] = (struct cox_kin){.record = *record};
    context->counts[record->state]++;
    struct brood *brood = cox_map_get(&context->broods, record->parent);
    if (brood) {
        struct cox_kin *last = &context->kin[brood->last - context->first];
        last->next_sibling = last->next_unwaited = record->number;
    } else {
        brood = cox_alloc(1, sizeof(*brood));
        brood->first = record->number;
        cox_map_put(&context->broods, record->parent, brood);
    }
    brood->last = record->number;
}

/* A repair of the database may have left gaps, and anything in a row. */
static void restore(void *arg, const struct cox_spawned_record *record)
{
    struct cox_job *root = arg;
    struct cox_context *context = root->context;
    if (record->number < context->first || record->number - context->first >= COX_MAX_SPAWNED ||
        record->parent >= record->number)
        return;
    while (cox_context_next_number(root) < record->number)
        append(context, &(struct cox_spawned_record){.number = cox_context_next_number(root),
                                                     .parent = context->first - 1,
                                                     .depth = 1,
                                                     .state = COX_LOST});
    append(context, record);
}

static void begin(struct cox_job *root)
{
    uint32_t first = cox_context_next_number(root);
    root->context = cox_alloc(1, sizeof(*root->context));
    root->context->first = first;
    TAILQ_INIT(&root->context->active);
}

void cox_context_load(struct cox_job *root)
{
    if (root->context || !root->record.spawned)
        return;
    begin(root);
    cox_store_scan_spawned(root->server->store, root->record.id, restore, root);
}

void cox_context_destroy(struct cox_context *context)
{
    if (!context)
        return;
    size_t cursor = 0;
    for (void *brood; (brood = cox_map_next(&context->broods, &cursor));)
        free(brood);
    cox_map_free(&context->broods);
    for (struct cox_job *job = TAILQ_FIRST(&context->active); job;
         job = TAILQ_NEXT(job, kindred_link))
        job->kindred = NULL;
    free(context->kin);
    free(context);
}

struct cox_job *cox_context_add(struct cox_job *parent, uint32_t task, uint32_t attempt,
                                struct cox_submission *submission)
{
    struct cox_job *root = cox_job_root(parent);
    struct cox_spec *spec = submission->spec;
    if (!root->context) {
        begin(root);
        root->record.spawned = true;
        cox_job_touch(root);
    }
    uint32_t number = cox_context_next_number(root);
    spec->array.ranges->first = number;
    spec->parent = task;
    spec->parent_attempt = attempt;
    spec->depth = parent->spec->depth + 1;
    spec->hold |= root->record.pending_state == COX_HELD;
    submission->owner = root->record.owner;
    append(root->context, &(struct cox_spawned_record){number, task, attempt, spec->depth,
                                                       spec->hold ? COX_HELD : COX_QUEUED, false});
    return cox_job_create_hidden(root->server, submission, cox_hidden_id(root->record.id, number));
}

void cox_context_note_activity(struct cox_job *job, bool active)
{
    const struct cox_job *root = active && job->spec->depth ? cox_job_root(job) : NULL;
    if (job->kindred)
        TAILQ_REMOVE(job->kindred, job, kindred_link);
    job->kindred = root && cox_context_kin(root, cox_id_number(job->record.id))
                       ? &root->context->active
                       : NULL;
    if (job->kindred)
        TAILQ_INSERT_TAIL(job->kindred, job, kindred_link);
}

void cox_context_note_state(const struct cox_job *job)
{
    struct cox_job *root = cox_job_root(job);
    struct cox_kin *kin = root ? cox_context_kin(root, cox_id_number(job->record.id)) : NULL;
    if (!kin)
        return;
    root->context->counts[kin->record.state]--;
    kin->record.state = job->record.state;
    root->context->counts[kin->record.state]++;
    if (cox_state_ended(kin->record.state))
        cox_waits_note_end(job);
    else if (kin->record.waited) /* it is being retried */
        cox_context_set_waited(root, kin, false);
    if (root->record.state != COX_RUNNING || !root->running)
        cox_job_touch(root);
}

void cox_context_cancel_below(const struct cox_job *job, int64_t task, const char *reason)
{
    struct cox_server *server = job->server;
    const struct cox_job *root = cox_job_root(job);
    if (!root || !cox_context_unfinished(root) ||
        (task >= 0 && !cox_context_next_child(root, (uint32_t)task, NULL)))
        return;
    struct cox_doom *doom = cox_alloc(1, sizeof(*doom));
    *doom = (struct cox_doom){root->record.id, task, cox_strdup(reason), server->dooms};
    server->dooms = doom;
    cox_store_commit_now(server->store);
}

void cox_context_note_end(const struct cox_job *job, const struct cox_run_record *run)
{
    static const char *const fates[COX_STATE_COUNT] = {[COX_FAILED] = "failed",
                                                       [COX_CANCELLED] = "was cancelled",
                                                       [COX_TIMEOUT] = "ran out of time",
                                                       [COX_LOST] = "was lost"};
    const struct cox_job *root = cox_job_root(job);
    /* All of a cancelled job have been told, and after Ctrl-C each ends in its own time. */
    if (!root || !root->context || root->record.cancelled || !fates[run->result.state])
        return;
    char *reason = cox_strdupf("cancelled because %lld.%u %s", (long long)root->record.id,
                               run->task, fates[run->result.state]);
    cox_context_cancel_below(job, run->task, reason);
    free(reason);
}

static void cancel(struct cox_job *root, const struct cox_kin *kin, const char *reason)
{
    struct cox_job *job =
        cox_state_ended(kin->record.state) ? NULL : cox_context_job_of(root, kin->record.number);
    const struct cox_run *run = job ? TAILQ_LAST(&job->runs, cox_runs) : NULL;
    /* One that has only been interrupted is marked as cancelled too, and may well go on. */
    if (job && !(job->record.cancelled && run && run->record.cancelling))
        cox_job_cancel_alone(job, -1, reason);
}

static void cancel_descendants(struct cox_job *root, uint32_t task, const char *reason)
{
    for (struct cox_kin *kin = NULL; (kin = cox_context_next_child(root, task, kin));) {
        cancel(root, kin, reason);
        cancel_descendants(root, kin->record.number, reason);
    }
}

static struct cox_doom *next_doom(struct cox_server *server, struct cox_doom *done)
{
    if (done)
        free(done->reason);
    free(done);
    struct cox_doom *doom = server->dooms;
    server->dooms = doom ? doom->next : NULL;
    return doom;
}

void cox_contexts_unload(struct cox_server *server)
{
    for (struct cox_doom *doom = NULL; (doom = next_doom(server, doom));)
        continue;
}

void cox_contexts_settle(struct cox_server *server)
{
    for (struct cox_doom *doom = NULL; (doom = next_doom(server, doom));) {
        struct cox_job *root = cox_map_get(&server->jobs, doom->context);
        if (root && doom->task >= 0)
            cancel_descendants(root, (uint32_t)doom->task, doom->reason);
        for (size_t i = 0; root && doom->task < 0 && i < spawned_count(root); i++)
            cancel(root, &root->context->kin[i], doom->reason);
    }
}

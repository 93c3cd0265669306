/* A spawn is prepared on a thread as a submission is. The child, its first run if there is room,
 * and the answer are then stored by one commit. */
#include "server/context/spawn.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/spawn.h"
#include "server/admit.h"
#include "server/cargo.h"
#include "server/context/allocation.h"
#include "server/context/context.h"
#include "server/context/tasks.h"
#include "server/pool.h"
#include "server/pools/batch/view.h"
#include "server/portal/apps_admit.h"
#include "server/portal/apps_prepare.h"
#include "server/portal/quota.h"
#include "server/portal/sight.h"
#include "server/prepare.h"
#include "server/queues.h"
#include "server/reload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct cox_spawn {
    struct cox_ask *ask; /* NULL once nobody wants it */
    bool prepared, captured;
    int64_t allocation;
    int64_t entry_changed_us;

    /* The thread's, until it is prepared. */
    json_t *request;
    struct cox_app_order order; /* in its place, for --app */
    struct cox_look look;
    struct cox_submission submission;
    int result;
    struct cox_error err;
};

void cox_spawn_destroy(struct cox_spawn *spawn)
{
    if (spawn)
        spawn->ask = NULL;
    if (!spawn || !spawn->prepared)
        return;
    json_decref(spawn->request);
    cox_app_order_free(&spawn->order);
    cox_look_free(&spawn->look);
    cox_submission_free(&spawn->submission);
    free(spawn);
}

static void prepare(void *arg)
{
    struct cox_spawn *spawn = arg;
    cox_look_take(&spawn->look);
    spawn->result = spawn->order.app
                        ? cox_apps_prepare(&spawn->order, &spawn->submission, &spawn->err)
                        : cox_prepare(spawn->request, &spawn->submission, &spawn->err);
}

static void on_prepared(void *arg)
{
    struct cox_spawn *spawn = arg;
    spawn->prepared = true;
    if (spawn->ask)
        cox_ask_wake(spawn->ask);
    else
        cox_spawn_destroy(spawn);
}

bool cox_spawn_is_prepared(const struct cox_spawn *spawn)
{
    return spawn->prepared;
}

/* The pool that the asker's children are kept in, or NULL. */
static const char *fence_of(const struct cox_ask *ask)
{
    const struct cox_pool *pool =
        ask->host->pool->kind->trusted ? ask->run->host->pool : ask->host->pool;
    return pool->kind->trusted ? ask->run->job->spec->fence : pool->name;
}

/* `values` receives what it points to. */
static struct cox_parent describe_parent(const struct cox_ask *ask, struct cox_strv *values)
{
    struct cox_parent parent = {cox_job_task(ask->run->job, &ask->run->record, values),
                                fence_of(ask)};
    parent.task.run = ask->id.run;
    return parent;
}

static int read_command(struct cox_spawn *spawn, const json_t *request, struct cox_error *err)
{
    struct cox_job *job = spawn->ask->run->job;
    if (job->spec->confined) {
        cox_fail(err, EACCES, "a job from the catalogue can spawn only entries of the catalogue");
        return cox_error_hint(err, "name one, as in `cox spawn --app NAME FIELD=VALUE`");
    }
    if (!cox_job_load_launch_data(job))
        return cox_fail(err, EIO, "the job's environment was lost from the database");
    struct cox_strv values = {0};
    struct cox_parent parent = describe_parent(spawn->ask, &values);
    int result = cox_spawn_complete(spawn->request, request, &parent, err);
    cox_strv_free(&values);
    return result;
}

static void prefer(struct cox_strv *queues, const char *name)
{
    for (size_t i = 1; i < queues->count; i++) {
        char *queue = queues->items[i];
        if (cox_streq(queue, name)) {
            queues->items[i] = queues->items[0];
            queues->items[0] = queue;
        }
    }
}

static int read_entry(struct cox_spawn *spawn, const char *name, struct cox_error *err)
{
    struct cox_server *server = spawn->ask->server;
    const struct cox_entry *entry = cox_apps_find(server, name, err);
    json_t *request = entry ? cox_spawn_app_request(spawn->request, err) : NULL;
    if (!request)
        return -1;
    struct cox_strv queues = {0};
    cox_apps_queues(server, entry->app, &queues);
    prefer(&queues, cox_spec_queue_name(spawn->ask->run->job->spec));
    cox_app_order_fill(&spawn->order, entry->app, &queues, request);
    cox_strv_free(&queues);
    json_decref(request);
    spawn->entry_changed_us = entry->changed_us;
    return 0;
}

static int read_request(struct cox_spawn *spawn, const json_t *request, struct cox_error *err)
{
    if (!(spawn->request = cox_spawn_read(request, err)))
        return -1;
    json_t *options = json_object_get(spawn->request, "options");
    const char *allocation = cox_json_word(options, "allocation");
    spawn->allocation = cox_json_int(request, "allocation", 0);
    if (allocation && !cox_parse_int(allocation, 1, INT32_MAX, &spawn->allocation))
        return cox_fail(err, EINVAL, "--allocation takes a number, not '%.40s'", allocation);
    spawn->captured = cox_json_bool(options, "capture");
    char *app = cox_json_dup(options, "app");
    for (const struct cox_option *option = cox_spawn_own_options; option->name; option++)
        json_object_del(options, option->name);
    if (spawn->allocation && !app && !fence_of(spawn->ask) &&
        !json_object_get(options, "partition"))
        cox_json_set_str(options, "partition", cox_allocation_queue(spawn->ask, spawn->allocation));
    int result = app ? read_entry(spawn, app, err) : read_command(spawn, request, err);
    free(app);
    return result;
}

struct cox_spawn *cox_spawn_begin(struct cox_ask *ask, const json_t *request, struct cox_error *err)
{
    struct cox_spawn *spawn = cox_alloc(1, sizeof(*spawn));
    spawn->ask = ask;
    if (read_request(spawn, request, err) < 0) {
        spawn->prepared = true;
        cox_spawn_destroy(spawn);
        return NULL;
    }
    cox_look_begin(&spawn->look, ask->server);
    cox_workers_submit(ask->server->workers, prepare, on_prepared, spawn);
    return spawn;
}

static int admit_command(struct cox_spawn *spawn, struct cox_error *err)
{
    struct cox_ask *ask = spawn->ask;
    struct cox_spec *spec = spawn->submission.spec;
    struct cox_strv values = {0};
    struct cox_parent parent = describe_parent(ask, &values);
    int result = cox_spawn_finish(spec, &parent, err);
    cox_strv_free(&values);
    if (result < 0 || cox_admit(ask->server, spec, &spawn->submission.warnings, err) < 0 ||
        cox_allocation_check_time(ask->server, spec, err) < 0)
        return -1;
    return cox_quota_check(ask->server, ask->run->job->record.owner, spec, 0, NULL, err);
}

static int admit_entry(struct cox_spawn *spawn, struct cox_error *err)
{
    struct cox_server *server = spawn->ask->server;
    const struct cox_entry *entry = cox_apps_find(server, spawn->order.app, err);
    if (!entry)
        return -1;
    if (entry->changed_us != spawn->entry_changed_us)
        return cox_fail(err, ESTALE, "the entry %s has just been changed; try again",
                        entry->app->name);
    cox_apps_admit(server, &spawn->order, spawn->ask->run->job->record.owner,
                   spawn->submission.spec);
    json_t *refusal = cox_app_order_refusal(&spawn->order);
    int result = cox_json_to_error(refusal, err);
    json_decref(refusal);
    return result;
}

static int explain_unprepared(const struct cox_spawn *spawn, struct cox_error *err)
{
    const struct cox_run *run = spawn->ask->run;
    if (spawn->order.app) { /* the reason names the owner's files */
        cox_log("the entry %s is out of order: %s", spawn->order.app, spawn->err.message);
        cox_fail(err, ESTALE, "the entry %s is out of order: its program cannot be run",
                 spawn->order.app);
        return cox_error_hint(err, "tell the owner, whose log has the reason");
    }
    *err = spawn->err;
    bool in_scratch = run->job->spec->scratch || cox_cargo_manner(run) == COX_STAGED;
    if (in_scratch && (err->code == ENOENT || strstr(err->message, "No such file")))
        cox_error_hint(err, "a child starts from the job's own directory, and does not see what "
                            "its parent has made in scratch");
    return -1;
}

struct cox_submission *cox_spawn_admit(struct cox_spawn *spawn, struct cox_error *err)
{
    struct cox_ask *ask = spawn->ask;
    const struct cox_job *job = ask->run->job;
    struct cox_spec *spec = spawn->submission.spec;
    cox_look_end(&spawn->look, ask->server);
    if (spawn->result < 0) {
        explain_unprepared(spawn, err);
        return NULL;
    }
    if (ask->server->ending_all || ask->run->record.cancelling ||
        cox_job_root(job)->record.cancelled) {
        cox_fail(err, ECANCELED, "this task is being cancelled, and can start no other");
        return NULL;
    }
    spec->depth = job->spec->depth + 1;
    spec->captured = spawn->captured;
    cox_str_replace(&spec->user, job->spec->user);
    cox_str_replace(&spec->fence, fence_of(ask));
    int result = spawn->order.app ? admit_entry(spawn, err) : admit_command(spawn, err);
    if (result == 0 && spawn->allocation)
        result = cox_allocation_admit(ask, spawn->allocation, spec, err);
    return result == 0 ? &spawn->submission : NULL;
}

static int check_limits(const struct cox_job *job, struct cox_error *err)
{
    const struct cox_job *root = cox_job_root(job);
    const char *queue = cox_spec_queue_name(root->spec);
    int64_t most = cox_queues_rules(job->server, queue)->max_tasks;
    long long id = root->record.id;
    if (job->spec->depth >= COX_MAX_DEPTH)
        cox_fail(err, EDQUOT, "job %lld has spawned to a depth of %d, which is the limit", id,
                 COX_MAX_DEPTH);
    else if (most && cox_context_size(root) >= most)
        cox_fail(err, EDQUOT,
                 "job %lld has %lld tasks, which is the limit of the queue '%s' (max_tasks)", id,
                 (long long)most, queue);
    else if (cox_context_size(root) - root->spec->array.count >= COX_MAX_SPAWNED ||
             cox_context_next_number(root) > COX_MAX_TASK_NUMBER)
        cox_fail(err, EDQUOT,
                 "job %lld has reached the limit of %d spawned tasks, or of their "
                 "numbers",
                 id, COX_MAX_SPAWNED);
    else if (cox_context_unfinished(root) >= COX_MAX_SPAWNED_UNFINISHED)
        cox_fail(err, EDQUOT, "job %lld has %d unfinished spawned tasks, which is the limit", id,
                 COX_MAX_SPAWNED_UNFINISHED);
    else
        return 0;
    return cox_error_hint(err, "if it is running away, `cox cancel %lld` ends all its tasks", id);
}

static void make_folder(void *path)
{
    struct cox_error err;
    if (cox_dir_make(path, 0700, &err) < 0)
        cox_log("%s", err.message);
}

static void release(struct cox_ask *ask)
{
    cox_spawn_destroy(ask->state);
}

static void spawn_step(struct cox_ask *ask)
{
    struct cox_error err;
    const struct cox_run *run = ask->run;
    ask->release = release;
    if (check_limits(run->job, &err) < 0 ||
        (!ask->state && !(ask->state = cox_spawn_begin(ask, ask->request, &err)))) {
        cox_ask_refuse_discreetly(ask, &err);
        return;
    }
    if (!cox_spawn_is_prepared(ask->state))
        return;
    struct cox_submission *submission = cox_spawn_admit(ask->state, &err);
    if (!submission) {
        cox_ask_refuse_discreetly(ask, &err);
        return;
    }
    struct cox_job *child =
        cox_context_add(run->job, run->record.task, run->record.attempt, submission);
    if (child->spec->app) /* so that its files can be listed before it has any */
        cox_workers_submit(ask->server->workers, make_folder, free,
                           cox_strdup(child->spec->workdir));
    json_t *answer = json_pack("{s:I, s:I}", "job", (json_int_t)cox_id_context(child->record.id),
                               "task", (json_int_t)cox_id_number(child->record.id));
    if (submission->warnings.count && !child->spec->fence)
        json_object_set_new(answer, "warnings", cox_json_strv(&submission->warnings));
    cox_ask_answer(ask, answer);
}

const struct cox_ask_op cox_spawn_ops[] = {{"spawn", spawn_step, .changes = true}, {0}};

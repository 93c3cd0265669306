#include "server/api/tree.h"

#include "base/mem.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/context/tasks.h"
#include "server/portal/sight.h"

#include <errno.h>

enum { DEFAULT_PAGE = 50, MOST_ROWS = 1000 };

static void count_below(const struct cox_job *root, uint32_t task, int64_t counts[COX_STATE_COUNT])
{
    for (const struct cox_kin *kin = NULL; (kin = cox_context_next_child(root, task, kin));) {
        counts[kin->record.state]++;
        count_below(root, kin->record.number, counts);
    }
}

static void set_parent(json_t *view, const struct cox_spec *spec)
{
    json_object_set_new_nocheck(view, "parent",
                                spec->depth ? json_integer(spec->parent) : json_null());
}

static void set_place(json_t *view, const struct cox_job *root, const struct cox_spec *spec,
                      uint32_t task)
{
    int64_t counts[COX_STATE_COUNT] = {0};
    int64_t children = 0;
    count_below(root, task, counts);
    for (const struct cox_kin *kin = NULL; (kin = cox_context_next_child(root, task, kin));)
        children++;
    set_parent(view, spec);
    cox_json_set_int(view, "depth", spec->depth);
    cox_json_set_int(view, "children", children);
    json_object_set_new_nocheck(view, "below", cox_view_counts(counts));
}

static json_t *view_task(struct cox_job *job, uint32_t task, const struct cox_caller *reader)
{
    struct cox_run_record run = cox_task_latest(job, task);
    json_t *view = cox_view_run(job, &run, reader);
    cox_json_set_str(view, "name", job->spec->name);
    set_parent(view, job->spec);
    return view;
}

static json_t *path_to(const struct cox_job *root, uint32_t task)
{
    json_t *path = json_pack("[I]", (json_int_t)task);
    for (const struct cox_kin *kin; (kin = cox_context_kin(root, task));) {
        task = kin->record.parent;
        json_array_insert_new(path, 0, json_integer(task));
    }
    return path;
}

static int64_t failures_among(const int64_t counts[COX_STATE_COUNT])
{
    return counts[COX_FAILED] + counts[COX_TIMEOUT] + counts[COX_LOST];
}

/* A spawned task's comes before a first task's, which is likely to follow from it. */
static json_t *view_first_failure(struct cox_job *root, const int64_t spawned[COX_STATE_COUNT],
                                  const struct cox_caller *reader)
{
    static const char *const copied[] = {"task", "name", "state", "exit_code", "reason"};
    int64_t id = failures_among(spawned)
                     ? cox_store_first_failed_spawn(root->server->store, root->record.id)
                     : 0;
    if (!id && !cox_state_is_failure(root->record.worst.state))
        return json_null();
    uint32_t task = id ? cox_id_number(id) : root->record.worst.task;
    struct cox_job *job = id ? cox_job_get(root->server, id) : root;
    if (!job)
        return json_null();
    json_t *whole = view_task(job, task, reader);
    json_t *view = json_object();
    for (size_t i = 0; i < COX_COUNT(copied); i++)
        json_object_set(view, copied[i], json_object_get(whole, copied[i]));
    json_decref(whole);
    cox_context_load(root);
    json_object_set_new_nocheck(view, "path", path_to(root, task));
    if (id)
        cox_job_put(job);
    return view;
}

static void set_whole(json_t *view, struct cox_job *root, const struct cox_caller *reader)
{
    int64_t counts[COX_STATE_COUNT] = {0};
    int64_t spawned = 0;
    cox_context_count(root, counts);
    json_object_set_new_nocheck(view, "first_failure",
                                root->record.spawned ? view_first_failure(root, counts, reader)
                                                     : json_null());
    for (enum cox_state state = 0; state < COX_STATE_COUNT; state++) {
        spawned += counts[state];
        counts[state] += root->record.counts[state];
    }
    cox_json_set_int(view, "spawned", spawned);
    if (spawned)
        json_object_set_new_nocheck(view, "tasks", cox_view_counts(counts));
}

void cox_view_set_context(json_t *view, struct cox_job *job, int64_t task,
                          const struct cox_caller *reader)
{
    if (task < 0) {
        set_whole(view, job, reader);
        return;
    }
    struct cox_job *root =
        job->spec->depth ? cox_job_get(job->server, cox_id_context(job->record.id)) : job;
    if (root) {
        cox_context_load(root);
        set_place(view, root, job->spec, (uint32_t)task);
    }
    if (root != job)
        cox_job_put(root);
}

void cox_view_add_spawned(json_t *views, struct cox_job *root, int64_t after, unsigned states,
                          size_t limit, const struct cox_caller *reader)
{
    cox_context_load(root);
    int64_t number = root->context ? COX_MAX(after + 1, root->context->first) : 0;
    for (const struct cox_kin *kin;
         json_array_size(views) < limit && (kin = cox_context_kin(root, number)); number++) {
        struct cox_job *job =
            states >> kin->record.state & 1 ? cox_context_get_job(root, number) : NULL;
        if (job)
            json_array_append_new(views, view_task(job, (uint32_t)number, reader));
        cox_job_put(job);
    }
}

struct walk {
    struct cox_job *root;
    const struct cox_caller *reader;
    int64_t limit; /* of one parent's children */
    json_t *rows;
};

static void add_children(struct walk *walk, uint32_t parent, int64_t after, int64_t levels);

static bool add_branch(struct walk *walk, struct cox_job *job, uint32_t task, int64_t levels)
{
    if (json_array_size(walk->rows) == MOST_ROWS)
        return false;
    json_t *row = view_task(job, task, walk->reader);
    cox_view_set_command(row, job, walk->reader);
    set_place(row, walk->root, job->spec, task);
    json_array_append_new(walk->rows, row);
    if (levels > 1)
        add_children(walk, task, -1, levels - 1);
    return true;
}

static void add_children(struct walk *walk, uint32_t parent, int64_t after, int64_t levels)
{
    int64_t left = walk->limit;
    for (const struct cox_kin *kin = NULL;
         left && (kin = cox_context_next_child(walk->root, parent, kin));) {
        struct cox_job *job =
            kin->record.number > after ? cox_context_get_job(walk->root, kin->record.number) : NULL;
        if (job)
            left = add_branch(walk, job, kin->record.number, levels) ? left - 1 : 0;
        cox_job_put(job);
    }
}

static void add_first_tasks(struct walk *walk, int64_t after, int64_t levels)
{
    const struct cox_array *array = &walk->root->spec->array;
    uint32_t first = cox_array_first_above(array, after);
    for (uint32_t position = first;
         position < array->count && position - first < walk->limit &&
         add_branch(walk, walk->root, cox_array_number(array, position), levels);)
        position++;
}

void cox_get_tree(struct cox_exchange *exchange)
{
    struct walk walk = {.reader = &exchange->caller, .limit = DEFAULT_PAGE};
    int64_t parent = exchange->task;
    int64_t after = -1;
    int64_t levels = 1;
    if (!cox_param_int(exchange, "parent", 0, UINT32_MAX, &parent) ||
        !cox_param_int(exchange, "after", -1, UINT32_MAX, &after) ||
        !cox_param_int(exchange, "levels", 1, COX_MAX_DEPTH + 1, &levels) ||
        !cox_param_int(exchange, "limit", 1, MOST_ROWS, &walk.limit))
        return;
    walk.root = cox_job_get(exchange->server, exchange->job_id);
    cox_context_load(walk.root);
    if (parent >= 0 && !cox_context_has_task(walk.root, parent)) {
        cox_reply_failure(exchange, ENOENT, "job %lld has no task %lld",
                          (long long)exchange->job_id, (long long)parent);
    } else {
        walk.rows = json_array();
        if (parent < 0)
            add_first_tasks(&walk, after, levels);
        else
            add_children(&walk, (uint32_t)parent, after, levels);
        cox_reply_json(exchange, walk.rows);
    }
    cox_job_put(walk.root);
}

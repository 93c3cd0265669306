/* A wait is woken when a task ends in memory, so that one commit stores both that end and the
 * answer. The answer's body lists the children that it has marked as waited for. */
#include "server/context/tasks.h"

#include "base/mem.h"
#include "server/context/context.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DESCRIBED = 1000 };

struct numbers {
    uint32_t *items;
    size_t count, capacity;
};

struct wait {
    bool any, of_children;
    struct numbers wanted; /* in the order given */
    struct numbers left;   /* those of them that have not ended, rising */
    int64_t context;
};

static void add(struct numbers *list, uint32_t number)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 4;
        list->items = cox_realloc(list->items, list->capacity, sizeof(*list->items));
    }
    list->items[list->count++] = number;
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static void release(struct cox_ask *ask)
{
    struct wait *wait = ask->state;
    struct cox_ask_line *line = cox_map_get(&ask->server->waits, wait->context);
    if (line && TAILQ_EMPTY(line))
        free(cox_map_remove(&ask->server->waits, wait->context));
    if (!ask->server->waits.count)
        cox_map_free(&ask->server->waits);
    free(wait->wanted.items);
    free(wait->left.items);
    free(wait);
}

static struct cox_ask_line *line_of(struct cox_server *server, int64_t context)
{
    struct cox_ask_line *line = cox_map_get(&server->waits, context);
    if (!line) {
        line = cox_alloc(1, sizeof(*line));
        TAILQ_INIT(line);
        cox_map_put(&server->waits, context, line);
    }
    return line;
}

void cox_waits_note_end(const struct cox_job *job)
{
    uint32_t number = cox_id_number(job->record.id);
    const struct cox_ask_line *line =
        cox_map_get(&job->server->waits, cox_id_context(job->record.id));
    for (struct cox_ask *ask = line ? TAILQ_FIRST(line) : NULL; ask;
         ask = TAILQ_NEXT(ask, line_link)) {
        const struct wait *wait = ask->state;
        if (wait->of_children ? job->spec->parent == ask->run->record.task
                              : bsearch(&number, wait->left.items, wait->left.count, sizeof(number),
                                        compare_numbers) != NULL)
            cox_ask_wake(ask);
    }
}

const uint32_t *cox_wait_awaited(const struct cox_ask *ask, size_t *count, bool *any)
{
    const struct wait *wait = ask->release == release ? ask->state : NULL;
    *count = wait ? wait->left.count : 0;
    *any = wait && wait->any;
    return wait ? wait->left.items : NULL;
}

static bool is_unwaited_child(const struct cox_kin *kin, const struct cox_run *run)
{
    return kin && !kin->record.waited && kin->record.parent == run->record.task &&
           kin->record.parent_attempt == run->record.attempt;
}

static void set_waited(struct cox_run *run, struct cox_ask_bytes numbers, bool waited)
{
    const struct cox_job *root = cox_job_root(run->job);
    uint32_t number = 0;
    for (size_t at = 0; at + sizeof(number) <= numbers.size; at += sizeof(number)) {
        memcpy(&number, (const char *)numbers.data + at, sizeof(number));
        struct cox_kin *kin = cox_context_kin(root, number);
        if (kin && kin->record.parent == run->record.task)
            cox_context_set_waited(root, kin, waited);
    }
}

static void undo(struct cox_run *run, const json_t *answer, struct cox_ask_bytes body)
{
    (void)answer;
    set_waited(run, body, false);
}

static void redo(struct cox_run *run, json_t *answer, struct cox_ask_bytes body)
{
    (void)answer;
    set_waited(run, body, true);
}

/* False if the ask has failed. */
static bool read_tasks(struct cox_ask *ask, struct wait *wait, const json_t *tasks)
{
    if (!json_is_array(tasks) || json_array_size(tasks) > COX_MAX_SPAWNED) {
        cox_ask_fail(ask, EINVAL, "'tasks' must be an array of at most %d numbers",
                     COX_MAX_SPAWNED);
        return false;
    }
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *item = json_array_get(tasks, i);
        int64_t number = json_is_integer(item) ? json_integer_value(item) : -1;
        if (!cox_ask_check_task(ask, number))
            return false;
        if (number == ask->run->record.task) {
            cox_ask_fail(ask, EDEADLK, "a task cannot wait for its own end");
            return false;
        }
        add(&wait->wanted, (uint32_t)number);
    }
    return true;
}

static struct wait *begin(struct cox_ask *ask)
{
    const json_t *tasks = json_object_get(ask->request, "tasks");
    struct wait *wait = ask->state = cox_alloc(1, sizeof(*wait));
    ask->release = release;
    wait->any = cox_json_bool(ask->request, "any");
    wait->of_children = !tasks || json_is_null(tasks);
    wait->context = cox_id_context(ask->run->record.job);
    return wait->of_children || read_tasks(ask, wait, tasks) ? wait : NULL;
}

/* A wait for any needs none beyond the first that has ended. */
static void want_children(struct wait *wait, const struct cox_run *run, const struct cox_job *root)
{
    wait->wanted.count = 0;
    for (struct cox_kin *kin = NULL;
         (kin = cox_context_next_unwaited(root, run->record.task, kin));) {
        if (!is_unwaited_child(kin, run))
            continue;
        add(&wait->wanted, kin->record.number);
        if (wait->any && cox_state_ended(kin->record.state))
            return;
    }
}

static void survey(const struct cox_ask *ask, struct wait *wait, const struct cox_job *root)
{
    if (wait->of_children)
        want_children(wait, ask->run, root);
    wait->left.count = 0;
    bool rising = true;
    for (size_t i = 0; i < wait->wanted.count; i++) {
        rising &= !i || wait->wanted.items[i - 1] < wait->wanted.items[i];
        if (!cox_context_task_ended(root, wait->wanted.items[i]))
            add(&wait->left, wait->wanted.items[i]);
    }
    if (!rising && wait->left.count)
        qsort(wait->left.items, wait->left.count, sizeof(uint32_t), compare_numbers);
}

/* One that has not been reported comes first. */
static void keep_one(struct wait *wait, const struct cox_ask *ask, const struct cox_job *root)
{
    uint32_t chosen = 0;
    for (size_t i = wait->wanted.count, rank = 0; i--;) {
        uint32_t number = wait->wanted.items[i];
        size_t own = 1 + (size_t)is_unwaited_child(cox_context_kin(root, number), ask->run);
        if (cox_context_task_ended(root, number) && own >= rank) {
            chosen = number;
            rank = own;
        }
    }
    wait->wanted.items[0] = chosen;
    wait->wanted.count = 1;
}

static bool ended_well(const struct cox_job *root, uint32_t number)
{
    const struct cox_kin *kin = cox_context_kin(root, number);
    uint32_t position = 0;
    if (kin)
        return kin->record.state == COX_DONE;
    return cox_array_position(&root->spec->array, number, &position) &&
           root->tasks[position] == COX_DONE;
}

/* Where they are too many, those that ended well are the first to be left out. */
static json_t *describe(const struct cox_ask *ask, const struct numbers *ended,
                        const struct cox_job *root)
{
    size_t failed = 0;
    for (size_t i = 0; i < ended->count; i++)
        failed += !ended_well(root, ended->items[i]);
    size_t room[2] = {COX_MIN(failed, MOST_DESCRIBED), 0};
    room[1] = MOST_DESCRIBED - room[0];
    json_t *tasks = json_array();
    for (size_t i = 0; i < ended->count; i++) {
        size_t *left = &room[ended_well(root, ended->items[i])];
        if (*left)
            json_array_append_new(tasks, cox_ask_describe_task(ask, ended->items[i]));
        *left -= *left > 0;
    }
    return json_pack("{s:o, s:I, s:I}", "tasks", tasks, "count", (json_int_t)ended->count, "failed",
                     (json_int_t)failed);
}

static void answer(struct cox_ask *ask, const struct numbers *ended, struct cox_job *root)
{
    struct numbers marked = {0};
    bool stored = true;
    for (size_t i = 0; i < ended->count; i++) {
        stored &= !cox_context_job_of(root, ended->items[i]);
        if (is_unwaited_child(cox_context_kin(root, ended->items[i]), ask->run))
            add(&marked, ended->items[i]);
    }
    size_t size = marked.count * sizeof(uint32_t);
    set_waited(ask->run, (struct cox_ask_bytes){(const char *)marked.items, size}, true);
    (stored ? cox_ask_answer_early : cox_ask_answer_body)(ask, describe(ask, ended, root),
                                                          marked.items, size);
    free(marked.items);
}

static void give_up(struct cox_ask *ask, const struct wait *wait)
{
    char others[48] = "";
    if (wait->left.count > 1)
        snprintf(others, sizeof(others), " and %zu more", wait->left.count - 1);
    cox_ask_fail(ask, ETIMEDOUT, "gave up waiting for %lld.%u%s, which %s not ended",
                 (long long)wait->context, wait->left.items[0], others, *others ? "have" : "has");
}

static void step(struct cox_ask *ask)
{
    struct wait *wait = ask->state ? ask->state : begin(ask);
    if (!wait)
        return;
    struct cox_job *root = cox_job_root(ask->run->job);
    survey(ask, wait, root);
    if (wait->any && !wait->wanted.count) {
        cox_ask_fail(ask, ECHILD, "there is no task left to wait for");
    } else if (!wait->left.count || (wait->any && wait->left.count < wait->wanted.count)) {
        if (wait->any)
            keep_one(wait, ask, root);
        answer(ask, &wait->wanted, root);
    } else {
        /* Only a commit tells of a first task's end. */
        if (!cox_context_kin(root, wait->left.items[0]))
            cox_ask_watch(ask, wait->context);
        if (!cox_ask_block(ask, line_of(ask->server, wait->context)))
            give_up(ask, wait);
    }
}

const struct cox_ask_op cox_wait_ops[] = {
    {"wait", step, .changes = true, .undo = undo, .redo = redo},
    {0},
};

/* A context's tasks and processors: spawning, waiting, results and allocations. */
#include "libcox/ask.h"

#include <cox.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* In the order of enum cox_task_state. */
static const char *const states[] = {"\"held\"",      "\"queued\"",  "\"starting\"",
                                     "\"running\"",   "\"done\"",    "\"failed\"",
                                     "\"cancelled\"", "\"timeout\"", "\"lost\""};

static int64_t number_in(struct cox_span object, const char *key, int64_t fallback)
{
    return cox_span_int(cox_span_field(object, key), fallback);
}

static struct cox_task_info read_task(struct cox_span task)
{
    struct cox_task_info info = {
        .task = (int)number_in(task, "task", -1),
        .parent = (int)number_in(task, "parent", -1),
        .state = COX_TASK_HELD,
        .exit_code = (int)number_in(task, "exit_code", -1),
        .cpus = (int)number_in(task, "cpus", 0),
        .wall_seconds = (double)number_in(task, "wall_us", 0) / 1e6,
        .cpu_seconds = (double)number_in(task, "cpu_us", 0) / 1e6,
        .peak_bytes = number_in(task, "peak_bytes", 0),
    };
    struct cox_span state = cox_span_field(task, "state");
    while (info.state < COX_TASK_LOST && !cox_span_is(state, states[info.state]))
        info.state++;
    struct cox_span host;
    for (struct cox_span rest = cox_span_field(task, "hosts"); cox_span_next(&rest, &host);)
        info.hosts++;
    cox_span_text(cox_span_field(task, "reason"), info.reason, sizeof(info.reason));
    return info;
}

int cox_get_context(struct cox_context_info *info)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, "self");
    int result = cox_lib_ask_put(&ask, NULL, 0);
    if (result == 0 && info)
        *info = (struct cox_context_info){.job = cox_lib_ask_int(&ask, "job"),
                                          .task = (int)cox_lib_ask_int(&ask, "task"),
                                          .parent = (int)cox_lib_ask_int(&ask, "parent"),
                                          .depth = (int)cox_lib_ask_int(&ask, "depth"),
                                          .size = (int)cox_lib_ask_int(&ask, "size")};
    return cox_lib_ask_end(&ask, result);
}

int cox_get_task(int task, struct cox_task_info *info)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, "task");
    cox_draft_int(&ask.request, "task", task);
    int result = cox_lib_ask_put(&ask, NULL, 0);
    if (result == 0 && info)
        *info = read_task(ask.answer);
    return cox_lib_ask_end(&ask, result);
}

static void begin_with_options(struct cox_lib_ask *ask, const char *op, const char *options)
{
    cox_lib_ask_begin(ask, op);
    if (options && *options)
        cox_draft_text(&ask->request, "options", options);
}

static void add_words(struct cox_draft *request, const char *key, const char *const *words)
{
    cox_draft_literal(request, key, "[");
    for (; words && *words; words++)
        cox_draft_text(request, NULL, *words);
    cox_draft_raw(request, "]");
}

static int spawn(const int *allocation, const char *options, const char *const argv[])
{
    if (!argv || !argv[0])
        return cox_lib_error(EINVAL, "there is no program to spawn");
    char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return cox_lib_error(errno, "cannot spawn from the present directory: %m");
    struct cox_lib_ask ask;
    begin_with_options(&ask, "spawn", options);
    if (allocation)
        cox_draft_int(&ask.request, "allocation", *allocation);
    add_words(&ask.request, "argv", argv);
    add_words(&ask.request, "env", (const char *const *)environ);
    cox_draft_text(&ask.request, "cwd", cwd);
    free(cwd);
    int result = cox_lib_ask_put(&ask, NULL, 0);
    return cox_lib_ask_end(&ask, result < 0 ? -1 : cox_lib_ask_int(&ask, "task"));
}

int cox_spawn(const char *options, const char *const argv[])
{
    return spawn(NULL, options, argv);
}

int cox_spawn_on(int allocation, const char *options, const char *const argv[])
{
    return spawn(&allocation, options, argv);
}

/* Returns how many did not end well. `any` is NULL to wait for all, or gets the one. */
static int await_tasks(const int *tasks, size_t count, double timeout, struct cox_task_info *any)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, "wait");
    if (tasks) {
        cox_draft_literal(&ask.request, "tasks", "[");
        for (size_t i = 0; i < count; i++)
            cox_draft_int(&ask.request, NULL, tasks[i]);
        cox_draft_raw(&ask.request, "]");
    }
    if (any)
        cox_draft_literal(&ask.request, "any", "true");
    cox_lib_ask_timeout(&ask, timeout);
    if (cox_lib_ask_put(&ask, NULL, 0) < 0)
        return cox_lib_ask_end(&ask, -1);
    struct cox_span ended = cox_span_field(ask.answer, "tasks");
    struct cox_span task;
    if (any && cox_span_next(&ended, &task))
        *any = read_task(task);
    return cox_lib_ask_end(&ask, cox_lib_ask_int(&ask, "failed"));
}

int cox_wait_any(const int *tasks, size_t count, double timeout, struct cox_task_info *info)
{
    struct cox_task_info ended = {.task = -1};
    if ((!tasks || count) && await_tasks(tasks, count, timeout, &ended) < 0)
        return -1;
    if (ended.task < 0)
        return cox_lib_error(ECHILD, "there is no task to wait for");
    if (info)
        *info = ended;
    return ended.task;
}

int cox_wait(int task, double timeout, struct cox_task_info *info)
{
    struct cox_task_info ended = {0};
    if (cox_wait_any(&task, 1, timeout, &ended) < 0)
        return -1;
    if (info)
        *info = ended;
    return ended.exit_code;
}

int cox_wait_all(const int *tasks, size_t count, double timeout)
{
    return !tasks || count ? await_tasks(tasks, count, timeout, NULL) : 0;
}

/* Returns 1 if there is more, and 0 if not. */
static int fetch_piece(int task, const char *stream, struct cox_draft *text)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, "result");
    cox_draft_int(&ask.request, "task", task);
    cox_draft_text(&ask.request, "stream", stream);
    cox_draft_int(&ask.request, "offset", (int64_t)text->size);
    if (cox_lib_ask_put(&ask, NULL, 0) < 0)
        return cox_lib_ask_end(&ask, -1);
    cox_draft_bytes(text, ask.body, ask.body_size);
    if (!cox_draft_reserve(text, 1))
        return cox_lib_ask_end(&ask, cox_lib_error(ENOMEM, "no memory for task %d's output", task));
    return cox_lib_ask_end(&ask,
                           ask.body_size && cox_lib_ask_int(&ask, "size") != (int64_t)text->size);
}

static char *fetch(int task, const char *stream, size_t *size)
{
    struct cox_draft text = {0};
    int more = 1;
    while (more > 0)
        more = fetch_piece(task, stream, &text);
    if (more < 0) {
        cox_draft_free(&text);
        return NULL;
    }
    if (size)
        *size = text.size;
    cox_draft_bytes(&text, "", 1);
    return text.data;
}

char *cox_task_stdout(int task, size_t *size)
{
    return fetch(task, "out", size);
}

char *cox_task_stderr(int task, size_t *size)
{
    return fetch(task, "err", size);
}

static int order(const char *op, const char *key, int number)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, op);
    cox_draft_int(&ask.request, key, number);
    return cox_lib_ask_end(&ask, cox_lib_ask_put(&ask, NULL, 0));
}

int cox_cancel(int task)
{
    return order("cancel", "task", task);
}

int cox_available(const char *options, struct cox_room *room)
{
    struct cox_lib_ask ask;
    begin_with_options(&ask, "free", options);
    int result = cox_lib_ask_put(&ask, NULL, 0);
    int64_t wait_ms = cox_lib_ask_int(&ask, "wait_ms");
    if (result == 0 && room)
        *room = (struct cox_room){.cpus = (int)number_in(ask.answer, "cpus", 0),
                                  .gpus = (int)number_in(ask.answer, "gpus", 0),
                                  .mem_bytes = number_in(ask.answer, "mem_bytes", 0),
                                  .wait_seconds = wait_ms < 0 ? -1 : (double)wait_ms / 1e3};
    return cox_lib_ask_end(&ask, result);
}

int cox_allocate(const char *options, double timeout)
{
    struct cox_lib_ask ask;
    begin_with_options(&ask, "allocate", options);
    cox_lib_ask_timeout(&ask, timeout);
    int result = cox_lib_ask_put(&ask, NULL, 0);
    return cox_lib_ask_end(&ask, result < 0 ? -1 : cox_lib_ask_int(&ask, "allocation"));
}

int cox_release(int allocation)
{
    return order("release", "allocation", allocation);
}

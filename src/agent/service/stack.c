/* The debugger writes to a file in memory, not to a pipe, so it finishes and lets go of its rank
 * even if this process is killed. */
#include "agent/service/backtrace.h"
#include "agent/service/ranks.h"
#include "agent/service/request.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { AT_ONCE = 4, PATIENCE_MS = 60000, MAX_OUTPUT_BYTES = 256 << 10, NOT_FOUND = 127 };

/* Each command ends with the pid. */
static const struct tool {
    const char *argv[20];
} tools[] = {
    {{"eu-stack", "-1", "-i", "-s", "-n", "100", "-p"}},
    {{"gdb", "-nx", "-batch", "-iex", "set auto-load off", "-iex", "set width 0", "-iex",
      "set print frame-arguments presence", "-ex", "backtrace 100", "-p"}},
};

struct look {
    const struct cox_live_rank *rank;
    pid_t debugger;
    int output;
    bool was_stopped;
};

static bool is_stopped(pid_t pid)
{
    struct cox_proc proc;
    return cox_proc_read(pid, &proc) && proc.state == 'T';
}

static bool is_on_path(const char *name, const char *path)
{
    bool found = false;
    for (const char *dir = path; *dir && !found; dir += strspn(dir, ":")) {
        size_t length = strcspn(dir, ":");
        char *file = cox_strdupf("%.*s/%s", (int)length, dir, name);
        found = *file == '/' && access(file, X_OK) == 0;
        free(file);
        dir += length;
    }
    return found;
}

/* The job's PATH has the modules that its owner loaded. Nothing else of its environment is passed
 * on: a preloaded library or a server of debugging symbols would only be in the way. */
static const struct tool *choose_tool(const struct cox_service_request *request,
                                      struct cox_strv *env, struct cox_error *err)
{
    struct cox_strv job_env = {0};
    cox_json_to_strv(json_object_get(request->json, "env"), &job_env);
    const char *path = cox_env_get(&job_env, "PATH");
    cox_env_set(env, "PATH", path ? path : "/usr/local/bin:/usr/bin:/bin");
    cox_strv_free(&job_env);
    for (size_t i = 0; i < COX_COUNT(tools); i++) {
        if (is_on_path(tools[i].argv[0], cox_env_get(env, "PATH")))
            return &tools[i];
    }
    cox_fail(err, ENOENT, "neither eu-stack nor gdb is on the job's PATH");
    cox_error_hint(err, "install one on its host, such as with `apt install elfutils`");
    return NULL;
}

static struct look start_look(const struct tool *tool, const struct cox_live_rank *rank,
                              const struct cox_strv *env)
{
    struct look look = {.rank = rank,
                        .output = memfd_create("stack", MFD_CLOEXEC),
                        .was_stopped = is_stopped(rank->program)};
    look.debugger = look.output < 0 ? -1 : fork();
    if (look.debugger != 0)
        return look;
    struct cox_strv argv = {0};
    cox_strv_add_all(&argv, (char *const *)tool->argv);
    cox_strv_take(&argv, cox_strdupf("%d", (int)rank->program));
    setsid();
    dup2(look.output, STDOUT_FILENO);
    dup2(look.output, STDERR_FILENO);
    cox_service_child_reset();
    cox_service_exec(argv.items, env);
    _exit(NOT_FOUND);
}

/* False if the debugger had to be killed. */
static bool await_look(const struct look *look, int64_t deadline_ms)
{
    int status = 0;
    while (waitpid(look->debugger, &status, WNOHANG) == 0) {
        if (cox_monotonic_ms() > deadline_ms)
            kill(look->debugger, SIGKILL);
        poll(NULL, 0, 5);
    }
    /* A debugger that dies while it attaches leaves its SIGSTOP behind. */
    if (!look->was_stopped && (WIFSIGNALED(status) || is_stopped(look->rank->program)))
        kill(look->rank->program, SIGCONT);
    return !WIFSIGNALED(status);
}

static char *explain_refusal(void)
{
    char *scope = cox_file_first_line("/proc/sys/kernel/yama/ptrace_scope");
    char *text =
        scope && !cox_streq(scope, "0")
            ? cox_strdupf("the kernel lets no debugger attach, since Yama's ptrace_scope is %s; an "
                          "administrator can allow it with `sysctl kernel.yama.ptrace_scope=0`",
                          scope)
            : cox_strdup("no debugger may attach: another one has, the program is set-id, or a "
                         "container forbids ptrace");
    free(scope);
    return text;
}

static char *explain(const struct look *look, const char *output, bool finished)
{
    struct cox_proc proc;
    if (!cox_proc_read(look->rank->program, &proc) || proc.state == 'Z')
        return cox_strdup("the process ended meanwhile");
    if (!finished)
        return cox_strdup(proc.state == 'D' ? "it is stuck in the kernel, as on a hung file system"
                                            : "the debugger did not finish");
    if (strstr(output, "not permitted") || strstr(output, "Permission denied"))
        return explain_refusal();
    if (!*output)
        return cox_strdup("the debugger could not be run");
    return cox_memdup(output, COX_MIN(strcspn(output, "\n"), (size_t)300));
}

/* What ranks must have in common to be folded. */
static json_t *finish_look(const struct look *look, int64_t deadline_ms)
{
    bool finished = look->debugger < 0 || await_look(look, deadline_ms);
    char *output = cox_alloc(MAX_OUTPUT_BYTES + 1, 1);
    struct cox_strv frames = {0};
    if (pread(look->output, output, MAX_OUTPUT_BYTES, 0) > 0)
        cox_backtrace_parse(output, &frames);
    char *trouble = frames.count ? NULL : explain(look, output, finished);
    json_t *stack = json_pack("{s:I,s:o,s:o}", "step", (json_int_t)look->rank->step, "frames",
                              cox_json_strv(&frames), "error", cox_json_str(trouble));
    free(trouble);
    cox_strv_free(&frames);
    free(output);
    if (look->output >= 0)
        close(look->output);
    return stack;
}

/* Append the ranks whose stack equals that of `first`, as "0-2,5", and clear their stacks. */
static void take_equals(const struct cox_live_ranks *ranks, json_t *stacks, size_t first,
                        struct cox_buf *text)
{
    json_t *model = json_incref(json_array_get(stacks, first));
    for (size_t start = first; start < ranks->count; start++) {
        size_t end = start;
        while (json_equal(json_array_get(stacks, end), model) &&
               ranks->items[end].rank - ranks->items[start].rank == (int64_t)(end - start))
            json_array_set_new(stacks, end++, json_null());
        if (end == start)
            continue;
        cox_buf_addf(text, "%s%lld", text->size ? "," : "", (long long)ranks->items[start].rank);
        if (end - start > 1)
            cox_buf_addf(text, "-%lld", (long long)ranks->items[end - 1].rank);
    }
    json_decref(model);
}

static json_t *fold(const struct cox_live_ranks *ranks, json_t *stacks)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < ranks->count; i++) {
        if (json_is_null(json_array_get(stacks, i)))
            continue;
        json_t *group = json_copy(json_array_get(stacks, i));
        struct cox_buf text = {0};
        take_equals(ranks, stacks, i, &text);
        cox_json_set_str(group, "ranks", cox_buf_str(&text));
        json_array_append_new(groups, group);
        cox_buf_free(&text);
    }
    return groups;
}

static int send_stacks(const struct cox_service_request *request,
                       const struct cox_live_ranks *ranks, struct cox_error *err)
{
    struct cox_strv env = {0};
    const struct tool *tool = choose_tool(request, &env, err);
    json_t *stacks = json_array();
    int result = tool ? 0 : -1;
    for (size_t first = 0; first < ranks->count && result == 0; first += AT_ONCE) {
        struct look looks[AT_ONCE];
        size_t count = COX_MIN(ranks->count - first, (size_t)AT_ONCE);
        for (size_t i = 0; i < count; i++)
            looks[i] = start_look(tool, &ranks->items[first + i], &env);
        int64_t deadline_ms = cox_monotonic_ms() + PATIENCE_MS;
        for (size_t i = 0; i < count; i++)
            json_array_append_new(stacks, finish_look(&looks[i], deadline_ms));
        result = cox_service_pause(request, 0, err);
    }
    if (result == 0)
        result = cox_service_reply(
            request, json_pack("{s:s,s:o}", "tool", tool->argv[0], "groups", fold(ranks, stacks)),
            err);
    json_decref(stacks);
    cox_strv_free(&env);
    return result;
}

int cox_serve_stack(struct cox_service_request *request, struct cox_error *err)
{
    struct cox_live_ranks ranks = cox_live_ranks_of(request->json);
    int result = ranks.count ? send_stacks(request, &ranks, err)
                             : cox_fail(err, ESRCH, "no rank is running, so there is no stack");
    free(ranks.items);
    return result;
}

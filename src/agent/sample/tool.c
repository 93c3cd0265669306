#include "agent/sample/tool.h"

#include "base/mem.h"
#include "base/proc.h"
#include "base/strv.h"
#include "base/timer.h"
#include "base/units.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_BYTES = 4096, KEPT_COMPLAINT_BYTES = 200, CANNOT_START = 127 };
enum { OUTPUT, COMPLAINTS, PIPES };

struct cox_tool {
    const struct cox_tool_ops *ops;
    void *arg;
    pid_t pid; /* 0 once it has been reaped */
    int64_t timeout_ms;
    size_t most_bytes;
    struct event *readable[PIPES];
    struct cox_buf text[PIPES];
    struct cox_timer *deadline;
    bool ended;
};

static void close_pipes(struct cox_tool *tool)
{
    for (int i = 0; i < PIPES; i++) {
        if (!tool->readable[i])
            continue;
        int fd = event_get_fd(tool->readable[i]);
        event_free(tool->readable[i]);
        close(fd);
        tool->readable[i] = NULL;
    }
}

void cox_tool_destroy(struct cox_tool *tool)
{
    if (!tool)
        return;
    if (tool->pid > 0)
        kill(-tool->pid, SIGKILL);
    close_pipes(tool);
    cox_timer_destroy(tool->deadline);
    for (int i = 0; i < PIPES; i++)
        cox_buf_free(&tool->text[i]);
    free(tool);
}

bool cox_tool_lingers(const struct cox_tool *tool)
{
    return tool && tool->pid > 0;
}

/* Takes `failure`. */
static void end(struct cox_tool *tool, char *failure)
{
    tool->ended = true;
    if (tool->pid > 0)
        kill(-tool->pid, SIGKILL);
    close_pipes(tool);
    cox_timer_stop(tool->deadline);
    tool->ops->ended(tool->arg, &tool->text[OUTPUT], failure);
    free(failure);
}

static char *word_overflow(const struct cox_tool *tool)
{
    return cox_strdupf("wrote more than %s", cox_size_label((int64_t)tool->most_bytes).text);
}

/* Returns whether there may be more at once. */
static bool read_some(struct cox_tool *tool, int which)
{
    struct cox_buf *text = &tool->text[which];
    ssize_t count =
        read(event_get_fd(tool->readable[which]), cox_buf_reserve(text, READ_BYTES), READ_BYTES);
    cox_buf_commit(text, (size_t)COX_MAX(count, 0));
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        event_del(tool->readable[which]);
    if (which == COMPLAINTS && text->size > KEPT_COMPLAINT_BYTES)
        cox_buf_truncate(text, KEPT_COMPLAINT_BYTES);
    return count > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_tool *tool = arg;
    int which = fd == event_get_fd(tool->readable[OUTPUT]) ? OUTPUT : COMPLAINTS;
    if (!read_some(tool, which) || which == COMPLAINTS)
        return;
    if (tool->text[OUTPUT].size > tool->most_bytes)
        end(tool, word_overflow(tool));
    else if (tool->ops->wrote)
        tool->ops->wrote(tool->arg, &tool->text[OUTPUT]);
}

static void on_deadline(void *arg)
{
    struct cox_tool *tool = arg;
    end(tool, cox_strdupf("took longer than %s", cox_duration_label(tool->timeout_ms).text));
}

static char *word_status(const struct cox_tool *tool, int status)
{
    const char *said = cox_buf_str(&tool->text[COMPLAINTS]);
    if (WIFSIGNALED(status))
        return cox_strdupf("was ended by %s", cox_signal_label(WTERMSIG(status)).text);
    if (!WEXITSTATUS(status))
        return NULL;
    return cox_strdupf("exited with %d%s%.*s", WEXITSTATUS(status), *said ? ": " : "",
                       (int)strcspn(said, "\n"), said);
}

void cox_tool_reaped(struct cox_tool *tool, pid_t pid, int status)
{
    if (!tool || tool->pid != pid)
        return;
    kill(-pid, SIGKILL);
    tool->pid = 0;
    if (tool->ended)
        return;
    while (tool->text[OUTPUT].size <= tool->most_bytes && read_some(tool, OUTPUT))
        continue;
    read_some(tool, COMPLAINTS);
    bool overflowed = tool->text[OUTPUT].size > tool->most_bytes;
    end(tool, overflowed ? word_overflow(tool) : word_status(tool, status));
}

/* Safe after vfork. */
static void become_tool(char *const argv[], char *const env[], int output_fd, int complaint_fd)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (dup2(output_fd, STDOUT_FILENO) < 0 || dup2(complaint_fd, STDERR_FILENO) < 0 ||
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        _exit(CANNOT_START);
    cox_close_from(3);
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(argv[0], argv, env);
    _exit(CANNOT_START);
}

static pid_t spawn(char *const argv[], char *const env[], int output_fd, int complaint_fd)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0)
        become_tool(argv, env, output_fd, complaint_fd);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

static int launch(struct cox_tool *tool, const struct cox_tool_order *order, const int fds[PIPES],
                  struct cox_error *err)
{
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    cox_env_set(&env, "LC_ALL", "C");           /* for a point in numbers */
    cox_env_set(&env, "PYTHONUNBUFFERED", "1"); /* or pmrep holds back its rows */
    cox_env_set(&env, "COX_HOST", order->host ? order->host : "");
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    tool->pid = spawn(order->argv, env.items, fds[OUTPUT], fds[COMPLAINTS]);
    int result = tool->pid < 0 ? cox_fail_errno(err, "cannot be started") : 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    cox_strv_free(&env);
    return result;
}

struct cox_tool *cox_tool_start(struct event_base *base, const struct cox_tool_order *order,
                                const struct cox_tool_ops *ops, void *arg, struct cox_error *err)
{
    struct cox_tool *tool = cox_alloc(1, sizeof(*tool));
    *tool = (struct cox_tool){.ops = ops,
                              .arg = arg,
                              .timeout_ms = order->timeout_ms,
                              .most_bytes = order->most_bytes,
                              .deadline = cox_timer_create(base, on_deadline, tool)};
    int far_fds[PIPES];
    int made = 0;
    for (int ends[2]; made < PIPES && pipe2(ends, O_CLOEXEC) == 0; made++) {
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        tool->readable[made] = event_new(base, ends[0], EV_READ | EV_PERSIST, on_readable, tool);
        event_add(tool->readable[made], NULL);
        far_fds[made] = ends[1];
    }
    int result =
        made < PIPES ? cox_fail_errno(err, "cannot be started") : launch(tool, order, far_fds, err);
    while (made--)
        close(far_fds[made]);
    if (result < 0) {
        cox_tool_destroy(tool);
        return NULL;
    }
    if (order->timeout_ms)
        cox_timer_set(tool->deadline, order->timeout_ms);
    return tool;
}

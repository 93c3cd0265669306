#include "server/timelines/errand.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "model/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOK_EVERY_MS = 10 };

/* A file in memory, so that nobody has to feed it to the program. -1 sets errno. */
static int make_input(const struct cox_buf *input)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, cox_buf_str(input), input->size, 0) == (ssize_t)input->size)
        return fd;
    close(fd);
    errno = ENOSPC;
    return -1;
}

/* Returns an errno. */
static int spawn(const struct cox_action_errand *errand, int output_fd, pid_t *pid)
{
    int input_fd = make_input(&errand->input);
    if (input_fd < 0)
        return errno;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, input_fd, STDIN_FILENO);
    sigset_t all;
    sigset_t none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    char *const *argv = errand->argv.items;
    int code = posix_spawnp(pid, argv[0], &files, &attributes, argv, errand->env.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(input_fd);
    return code;
}

/* Whether there was any. `watch` is turned off at the end of the output. */
static bool read_output(struct cox_action_errand *errand, struct pollfd *watch, int wait_ms)
{
    char data[16384];
    if (poll(watch, 1, wait_ms) <= 0)
        return false;
    ssize_t size = read(watch->fd, data, sizeof(data));
    if (size <= 0)
        watch->fd = -1;
    else
        cox_buf_add(&errand->output, data,
                    COX_MIN((size_t)size, COX_MOST_ERRAND_OUTPUT - errand->output.size));
    return size > 0;
}

/* It is not reaped yet, so that its id still names its group. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

static void attend(struct cox_action_errand *errand, pid_t pid, int fd)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    int64_t deadline_ms = cox_monotonic_ms() + errand->timeout_ms;
    bool exited = false;
    while (!(exited = has_exited(pid)) && cox_monotonic_ms() < deadline_ms && !*errand->stopping)
        read_output(errand, &watch, LOOK_EVERY_MS);
    if (!exited || !errand->may_leave_children)
        kill(-pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    while (errand->output.size < COX_MOST_ERRAND_OUTPUT && read_output(errand, &watch, 0))
        continue;

    char *verdict = errand->verdict;
    size_t room = sizeof(errand->verdict);
    if (!exited && *errand->stopping) {
        errand->exit_code = COX_EXIT_CANCELLED;
        snprintf(verdict, room, "was killed when the server stopped");
    } else if (!exited) {
        errand->exit_code = COX_EXIT_TIMEOUT;
        snprintf(verdict, room, "was killed at its timeout of %s",
                 cox_duration_label(errand->timeout_ms).text);
    } else if (WIFSIGNALED(status)) {
        errand->exit_code = COX_EXIT_SIGNAL_BASE + WTERMSIG(status);
        snprintf(verdict, room, "was ended by %s", cox_signal_label(WTERMSIG(status)).text);
    } else {
        errand->exit_code = WEXITSTATUS(status);
        snprintf(verdict, room, "exited with %d", errand->exit_code);
    }
}

void cox_action_errand_run(struct cox_action_errand *errand)
{
    int ends[2] = {-1, -1};
    pid_t pid = 0;
    int code = *errand->stopping            ? ESHUTDOWN
               : pipe2(ends, O_CLOEXEC) < 0 ? errno
                                            : spawn(errand, ends[1], &pid);
    if (ends[1] >= 0)
        close(ends[1]);
    if (code) {
        errand->exit_code = code == ENOENT ? COX_EXIT_NOT_FOUND : COX_EXIT_CANNOT_EXECUTE;
        snprintf(errand->verdict, sizeof(errand->verdict), "could not start '%.200s': %s",
                 errand->argv.items[0], strerror(code));
    } else {
        attend(errand, pid, ends[0]);
    }
    if (ends[0] >= 0)
        close(ends[0]);
}

void cox_action_errand_free(struct cox_action_errand *errand)
{
    cox_strv_free(&errand->argv);
    cox_strv_free(&errand->env);
    cox_buf_free(&errand->input);
    cox_buf_free(&errand->output);
}

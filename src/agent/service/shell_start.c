#include "agent/service/shell_start.h"

#include "agent/service/ranks.h"
#include "base/cell.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "model/launch_env.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

enum { MAX_CPUS = 8192, MAX_ENV_BYTES = 16 << 20, HANGUP_GRACE_MS = 1000, GIVE_UP_MS = 10000 };

/* The place of a rank, or of the job once it has none. */
struct setting {
    struct cox_strv env;
    const struct cox_cell *cell; /* or NULL */
    int dir;
    bool bound;
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
};

static bool copy_process(pid_t pid, struct setting *setting)
{
    char path[40];
    struct cox_error ignored;
    struct cox_buf block = {0};
    snprintf(path, sizeof(path), "/proc/%d/environ", (int)pid);
    if (cox_file_read(path, MAX_ENV_BYTES, &block, &ignored) == 0 && block.size) {
        snprintf(path, sizeof(path), "/proc/%d/cwd", (int)pid);
        setting->dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    for (size_t at = 0; setting->dir >= 0 && at < block.size; at += strlen(block.data + at) + 1) {
        if (strchr(block.data + at, '='))
            cox_strv_add(&setting->env, block.data + at);
    }
    cox_buf_free(&block);
    setting->bound = sched_getaffinity(pid, sizeof(setting->cpus), setting->cpus) == 0;
    return setting->dir >= 0;
}

static void copy_job(const struct cox_service_request *request, struct setting *setting)
{
    char job[24];
    snprintf(job, sizeof(job), "%lld", (long long)cox_json_int(request->json, "job", 0));
    cox_json_to_strv(json_object_get(request->json, "env"), &setting->env);
    cox_env_set(&setting->env, "COX_JOB", job);
    cox_env_set(&setting->env, "PWD", request->root.path);
    setting->dir = fcntl(request->root.fd, F_DUPFD_CLOEXEC, 0);
}

static int find_setting(const struct cox_service_request *request, struct setting *setting,
                        struct cox_error *err)
{
    int64_t wanted = -1;
    if (cox_query_int(request, "rank", INT32_MAX, &wanted, err) < 0)
        return -1;
    struct cox_live_ranks ranks = cox_live_ranks_of(request->json);
    const struct cox_live_rank *rank = NULL;
    for (size_t i = 0; i < ranks.count && !rank; i++) {
        if (wanted < 0 || ranks.items[i].rank == wanted)
            rank = &ranks.items[i];
    }
    int result = 0;
    if (!rank && ranks.count)
        result = cox_fail(err, ESRCH, "rank %lld is not running; the job has %zu live rank%s",
                          (long long)wanted, ranks.count, cox_plural(ranks.count));
    else if (!rank || !(copy_process(rank->program, setting) || copy_process(rank->pid, setting)))
        copy_job(request, setting);
    free(ranks.items);
    /* With these an MPI program started in the shell would pose as the rank. */
    for (size_t i = setting->env.count; i > 0; i--) {
        if (cox_env_is_from_mpi_launch(setting->env.items[i - 1]))
            cox_strv_remove(&setting->env, i - 1);
    }
    return result;
}

static _Noreturn void become_shell(const struct cox_service_request *request,
                                   struct setting *setting, const int ends[3], bool on_terminal)
{
    if (fchdir(setting->dir) < 0)
        dprintf(ends[2], "cox: cannot enter the directory: %s\n", strerror(errno));
    if (on_terminal)
        login_tty(ends[0]);
    else
        setsid();
    for (int stream = 0; stream < 3 && !on_terminal; stream++)
        dup2(ends[stream], stream);
    if (setting->bound)
        sched_setaffinity(0, sizeof(setting->cpus), setting->cpus);
    if (setting->cell && cox_cell_enter(setting->cell) < 0) {
        dprintf(STDERR_FILENO, "cox: cannot confine the shell: %s\n", strerror(errno));
        _exit(127);
    }
    cox_service_child_reset();

    char *term = cox_query_dup(request, "term");
    if (term)
        cox_env_set(&setting->env, "TERM", term);
    char *command = cox_query_dup(request, "command");
    char *own = cox_strdup(cox_env_get(&setting->env, "SHELL"));
    if (!command && own)
        cox_service_exec((char *[]){own, NULL}, &setting->env);
    cox_service_exec((char *[]){"/bin/sh", command ? "-c" : NULL, command, NULL}, &setting->env);
    dprintf(STDERR_FILENO, "cox: cannot run /bin/sh: %s\n", strerror(errno));
    _exit(127);
}

static int open_terminal(const struct winsize *size, struct cox_shell *shell, int ends[3])
{
    if (openpty(&shell->fds[0], &ends[0], NULL, NULL, size) < 0)
        return -1;
    shell->on_terminal = true;
    shell->fds[1] = dup(shell->fds[0]);
    ends[2] = dup(ends[0]);
    return 0;
}

static int open_pipes(struct cox_shell *shell, int ends[3])
{
    for (int stream = 0; stream < 3; stream++) {
        int pair[2];
        if (pipe2(pair, O_CLOEXEC) < 0)
            return -1;
        shell->fds[stream] = pair[stream == STDIN_FILENO];
        ends[stream] = pair[stream != STDIN_FILENO];
    }
    return 0;
}

static int launch(const struct cox_service_request *request, struct setting *setting,
                  struct cox_shell *shell, struct cox_error *err)
{
    int64_t rows = 0;
    int64_t columns = 0;
    if (cox_query_int(request, "rows", UINT16_MAX, &rows, err) < 0 ||
        cox_query_int(request, "columns", UINT16_MAX, &columns, err) < 0)
        return -1;
    struct winsize size = {.ws_row = (uint16_t)rows, .ws_col = (uint16_t)columns};
    int ends[3] = {-1, -1, -1};
    int result = cox_query_has(request, "rows") ? open_terminal(&size, shell, ends)
                                                : open_pipes(shell, ends);
    if (result < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || (shell->pid = fork()) < 0)
        result = cox_fail_errno(err, "cannot start a shell");
    else if (shell->pid == 0)
        become_shell(request, setting, ends, shell->on_terminal);
    for (int stream = 0; stream < 3; stream++) {
        if (ends[stream] >= 0)
            close(ends[stream]);
        if (shell->fds[stream] >= 0)
            fcntl(shell->fds[stream], F_SETFL, O_NONBLOCK);
    }
    return result;
}

/* The shell gets the variables of a rank, and whoever made the job has chosen those. */
static int confine(const struct cox_service_request *request, struct cox_shell *shell,
                   struct cox_error *err)
{
    const json_t *plan = json_object_get(json_object_get(request->json, "inspect"), "cell");
    if (!cox_json_bool(request->json, "confined") || json_is_false(plan))
        return 0;
    if (!cox_cell_plan_from_json(plan, &shell->plan))
        return cox_fail(err, EAGAIN, "the job is confined, and takes a shell only while it runs");
    shell->cell = cox_cell_create(&shell->plan, err);
    return shell->cell ? 0 : cox_error_prefix(err, "cannot confine the shell");
}

int cox_shell_start(const struct cox_service_request *request, struct cox_shell *shell,
                    struct cox_error *err)
{
    *shell = (struct cox_shell){.fds = {-1, -1, -1}};
    struct setting setting = {.dir = -1};
    int result = confine(request, shell, err) < 0 ? -1 : find_setting(request, &setting, err);
    setting.cell = shell->cell;
    if (result == 0)
        result = launch(request, &setting, shell, err);
    if (setting.dir >= 0)
        close(setting.dir);
    cox_strv_free(&setting.env);
    return result;
}

void cox_shell_close(struct cox_shell *shell, int stream)
{
    if (shell->fds[stream] >= 0)
        close(shell->fds[stream]);
    shell->fds[stream] = -1;
}

static void signal_descendants(int number)
{
    struct cox_proc_list all = cox_proc_descendants(getpid());
    for (size_t i = 0; i < all.count; i++)
        kill(all.items[i].pid, number);
    free(all.items);
}

static bool has_children(void)
{
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return pid == 0;
}

void cox_shell_end(struct cox_shell *shell)
{
    for (int stream = 0; stream < 3; stream++)
        cox_shell_close(shell, stream);
    if (has_children())
        signal_descendants(SIGHUP);
    int64_t start_ms = cox_monotonic_ms();
    while (has_children() && cox_monotonic_ms() - start_ms < GIVE_UP_MS) {
        if (cox_monotonic_ms() - start_ms > HANGUP_GRACE_MS)
            signal_descendants(SIGKILL);
        poll(NULL, 0, 10);
    }
    cox_cell_destroy(shell->cell);
    cox_cell_plan_free(&shell->plan);
}

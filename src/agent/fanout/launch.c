/* A command is the agent's own child, with no keeper between them, since starting it is most of
 * what `cox exec` costs. Its processes are known by any of: its session, a variable in their
 * environment, or a parent so known. */
#include "agent/fanout.h"

#include "agent/fanout/core.h"
#include "base/descendants.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MARK_NAME "COX_EXEC"
#define NOTE_PREFIX "exec."

enum { USUAL_UMASK = 022, USUAL_DESCRIPTORS = 1024, CANNOT_START = 126 };

struct child_plan {
    const int *fds;
    const char *home;
    char *const *argv, *const *env;
};

static _Noreturn void give_up(const char *message)
{
    cox_write_all(STDERR_FILENO, message, strlen(message));
    _exit(CANNOT_START);
}

/* Safe after vfork. A host whose home is missing is still worth reaching. */
static void settle_in(const struct child_plan *plan)
{
    setsid();
    for (int i = 0; i < 3; i++) {
        if (dup2(plan->fds[i] < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : plan->fds[i], i) < 0)
            _exit(CANNOT_START);
    }
    cox_close_from(3);
    umask(USUAL_UMASK);
    if (chdir(plan->home) < 0) {
        static const char warning[] = "cannot enter the home directory, so this runs in /\n";
        cox_write_all(STDERR_FILENO, warning, sizeof(warning) - 1);
    }
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static void unblock_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void become_command(const struct child_plan *plan)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    settle_in(plan);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > USUAL_DESCRIPTORS) {
        limit.rlim_cur = USUAL_DESCRIPTORS; /* more breaks programs that use select */
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    unblock_signals();
    execve("/bin/sh", plan->argv, plan->env);
    give_up("cannot run /bin/sh\n");
}

/* It ends when its pipes close, and so gets to remove a half-written file. */
static _Noreturn void become_copy(const struct child_plan *plan, const json_t *order)
{
    prctl(PR_SET_NAME, "cox-copy");
    settle_in(plan);
    signal(SIGTERM, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    unblock_signals();
    _exit(cox_copy_main(order));
}

static pid_t spawn_command(const struct child_plan *plan)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0)
        become_command(plan);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

/* Hosts may share a machine, so the mark has the host's name too. */
static char *mark_of(const struct cox_agent *agent, const char *operation)
{
    char *host = cox_json_dup(agent->settings, "host");
    char *mark = cox_strdupf(MARK_NAME "=%s@%s", operation, host ? host : "");
    free(host);
    return mark;
}

static void prepare_command(const struct cox_agent *agent, int64_t operation,
                            struct cox_launched *launched, struct cox_strv *env)
{
    char id[24];
    snprintf(id, sizeof(id), "%llx", (unsigned long long)operation);
    launched->mark = mark_of(agent, id);
    launched->note = cox_strdupf("%s/" NOTE_PREFIX "%s", agent->dir, id);
    mknod(launched->note, S_IFREG | 0600, 0); /* a full disk must not keep its cure from running */
    cox_strv_add_all(env, environ);
    cox_env_unset(env, "COX_KEEPER");
    cox_env_set(env, "COX_HOST", strchr(launched->mark, '@') + 1);
    cox_env_set(env, MARK_NAME, strchr(launched->mark, '=') + 1);
}

static uint64_t ticks_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)(now.tv_sec * sysconf(_SC_CLK_TCK) +
                      now.tv_nsec * sysconf(_SC_CLK_TCK) / 1000000000);
}

int cox_launch_order(struct cox_agent *agent, int64_t operation, const json_t *order,
                     const int fds[3], struct cox_launched *launched, struct cox_error *err)
{
    char *command = cox_json_dup(order, "command");
    struct cox_strv env = {0};
    if (command)
        prepare_command(agent, operation, launched, &env);
    const char *home = getenv("HOME");
    char *argv[] = {"sh", "-c", "--", command, NULL};
    struct child_plan plan = {fds, home ? home : "", argv, env.items};
    launched->born_ticks = ticks_since_boot();

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = command ? spawn_command(&plan) : fork();
    if (pid == 0)
        become_copy(&plan, order);
    int result = pid < 0 ? cox_fail_errno(err, "cannot start a process") : 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    launched->pid = COX_MAX(pid, 0);
    cox_strv_free(&env);
    free(command);
    return result;
}

void cox_launched_free(struct cox_launched *launched)
{
    if (launched->note)
        unlink(launched->note);
    free(launched->note);
    free(launched->mark);
    *launched = (struct cox_launched){0};
}

/* Whether a variable of the process begins with these bytes. */
static bool has_variable(pid_t pid, const char *start, size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/environ", (int)pid);
    struct cox_buf env = {0};
    struct cox_error ignored;
    cox_file_read(path, 8 << 20, &env, &ignored);
    bool found = false;
    for (size_t at = 0; !found && at + size <= env.size; at += strlen(env.data + at) + 1)
        found = memcmp(env.data + at, start, size) == 0;
    cox_buf_free(&env);
    return found;
}

/* A job that a command has submitted inherits its mark, and must outlive it. */
static bool is_of_a_job(pid_t pid)
{
    return has_variable(pid, "COX_KEEPER=", strlen("COX_KEEPER="));
}

bool cox_fanout_started(pid_t pid)
{
    return has_variable(pid, MARK_NAME "=", strlen(MARK_NAME "=")) && !is_of_a_job(pid);
}

static bool is_marked(pid_t pid, const char *mark)
{
    return has_variable(pid, mark, strlen(mark) + 1) && !is_of_a_job(pid);
}

static bool is_relative(const struct cox_proc *proc, const struct cox_proc *found, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (proc->parent == found[i].pid || proc->session == found[i].session)
            return true;
    }
    return false;
}

/* Move the command's processes to the front of the list, and return their count. */
static size_t find_processes(const struct cox_launched *launched, pid_t session,
                             struct cox_proc_list *all)
{
    size_t count = 0;
    for (size_t round = 0, known = SIZE_MAX; known != count; round++) {
        known = count;
        for (size_t i = count; i < all->count; i++) {
            struct cox_proc proc = all->items[i];
            if (proc.born_ticks < launched->born_ticks || proc.state == 'Z' || proc.pid == getpid())
                continue;
            if (proc.session == session || is_relative(&proc, all->items, count) ||
                (!round && is_marked(proc.pid, launched->mark))) {
                all->items[i] = all->items[count];
                all->items[count++] = proc;
            }
        }
    }
    return count;
}

size_t cox_launched_signal(const struct cox_launched *launched, bool reaped, int number)
{
    if (!launched->mark)
        return !reaped && kill(launched->pid, number) == 0;
    struct cox_proc same_pid;
    bool pid_reused = reaped && cox_proc_read(launched->pid, &same_pid);
    /* What an earlier agent has left is no longer below this one. */
    struct cox_proc_list all = launched->pid ? cox_own_descendants() : cox_proc_all();
    size_t count =
        find_processes(launched, pid_reused || !launched->pid ? -1 : launched->pid, &all);
    for (size_t i = 0; i < count && number; i++) {
        kill(all.items[i].pid, number);
        if (number == SIGKILL && all.items[i].group > 1)
            kill(-all.items[i].group, number); /* with whatever it has forked since it was listed */
    }
    free(all.items);
    return count;
}

void cox_launched_end_leftovers(const struct cox_agent *agent)
{
    DIR *dir = opendir(agent->dir);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!cox_starts_with(entry->d_name, NOTE_PREFIX))
            continue;
        struct cox_launched launched = {.mark = mark_of(agent, entry->d_name + strlen(NOTE_PREFIX)),
                                        .note = cox_path_join(agent->dir, entry->d_name)};
        cox_launched_signal(&launched, true, SIGKILL);
        cox_launched_free(&launched);
    }
    if (dir)
        closedir(dir);
}

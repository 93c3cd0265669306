/* A sweep of short tasks lives or dies by this file. The child borrows our memory until it calls
 * exec, so nothing is copied, and it makes only the system calls that change something. That is
 * safe because the keeper has no signal handler, and no other thread but a cell's. */
#include "keeper/spawn.h"

#include "base/cell.h"
#include "base/fs.h"
#include "base/mem.h"
#include "model/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_OPEN_FILES = 1024, HEAD_BYTES = 256 };

static bool has_signal(uint64_t set, int number)
{
    return (set >> (number - 1) & 1) != 0;
}

void cox_heritage_prepare(struct cox_heritage *heritage, const struct cox_inherited *inherited)
{
    *heritage = (struct cox_heritage){.umask = inherited->umask,
                                      .renice = getpriority(PRIO_PROCESS, 0) != inherited->nice,
                                      .nice = inherited->nice,
                                      .ignored_signals = inherited->ignored_signals};
    sigemptyset(&heritage->blocked_signals);
    for (int number = 1; number <= 64; number++) {
        if (has_signal(inherited->blocked_signals, number))
            sigaddset(&heritage->blocked_signals, number);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct cox_limit wanted = inherited->limits[resource];
        /* We have raised our own, and programs that use select() break past the usual one. */
        if (!wanted.set && resource == RLIMIT_NOFILE)
            wanted = (struct cox_limit){true, USUAL_OPEN_FILES, RLIM_INFINITY};
        struct rlimit ours;
        if (!wanted.set || getrlimit((__rlimit_resource_t)resource, &ours) < 0)
            continue;
        rlim_t hard = COX_MIN(wanted.hard, ours.rlim_max);
        struct rlimit value = {.rlim_cur = COX_MIN(wanted.soft, hard), .rlim_max = hard};
        if (value.rlim_cur == ours.rlim_cur && value.rlim_max == ours.rlim_max)
            continue;
        heritage->limits[heritage->limit_count].resource = resource;
        heritage->limits[heritage->limit_count++].value = value;
    }
}

enum candidate { MISSING, NOT_EXECUTABLE, EXECUTABLE };

static enum candidate examine(const char *dir, const char *path)
{
    char *whole = cox_path_join(dir, path);
    struct stat status;
    enum candidate found = MISSING;
    if (stat(whole, &status) == 0 && S_ISREG(status.st_mode))
        found = access(whole, X_OK) == 0 ? EXECUTABLE : NOT_EXECUTABLE;
    free(whole);
    return found;
}

/* A file that may not be executed is the answer of last resort, so that exec can say so. */
static void search(struct cox_lookup *lookup, const char *entry, const char *dir)
{
    for (bool absolute = true;; entry++) {
        int length = (int)strcspn(entry, ":");
        absolute &= *entry == '/';
        char *path = cox_strdupf("%.*s%s/%s", length, entry, length ? "" : ".", lookup->name);
        enum candidate found = examine(dir, path);
        if (found == EXECUTABLE || (found == NOT_EXECUTABLE && !lookup->path))
            cox_str_replace(&lookup->path, path);
        free(path);
        entry += length;
        if (found == EXECUTABLE || !*entry) {
            lookup->lasting = absolute && found == EXECUTABLE;
            return;
        }
    }
}

const char *cox_lookup_find(struct cox_lookup *lookup, const char *name, const char *search_path,
                            const char *dir)
{
    if (lookup->lasting && strcmp(lookup->name, name) == 0)
        return lookup->path;
    cox_lookup_free(lookup);
    lookup->name = cox_strdup(name);
    if (strchr(name, '/'))
        lookup->path = cox_strdup(name);
    else
        search(lookup, search_path ? search_path : "/bin:/usr/bin", dir);
    return lookup->path;
}

void cox_lookup_free(struct cox_lookup *lookup)
{
    free(lookup->name);
    free(lookup->path);
    lookup->name = lookup->path = NULL;
    lookup->lasting = false;
}

enum stage { STARTED, FORKING, SETTING_UP, ENTERING, CONFINING, EXECUTING };

struct attempt {
    const struct cox_spawn *spawn;
    const char *path;
    char *const *argv;
    cpu_set_t *cpus;
    size_t cpus_size;
    volatile enum stage failed_at; /* these two are the child's answer */
    volatile int code;
};

static int take_descriptors(const struct cox_spawn *spawn)
{
    if (spawn->cgroup_fd >= 0 && write(spawn->cgroup_fd, "0", 1) < 0)
        return -1;
    if (spawn->terminal_fd < 0 ? setpgid(0, 0) < 0
                               : setsid() < 0 || ioctl(spawn->terminal_fd, TIOCSCTTY, 0) < 0)
        return -1;
    for (int fd = 0; fd < 4; fd++) {
        int source = spawn->fds[fd];
        if (source >= 0 && (source == fd ? fcntl(fd, F_SETFD, 0) : dup2(source, fd)) < 0)
            return -1;
    }
    return 0;
}

/* What is refused here, such as a better priority than ours, is no reason not to run. */
static void take_heritage(const struct cox_heritage *heritage)
{
    umask(heritage->umask);
    if (heritage->renice)
        setpriority(PRIO_PROCESS, 0, heritage->nice);
    for (size_t i = 0; i < heritage->limit_count; i++)
        setrlimit((__rlimit_resource_t)heritage->limits[i].resource, &heritage->limits[i].value);
    for (int number = 1; number <= 64; number++) {
        if (has_signal(heritage->ignored_signals, number))
            sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    }
    sigprocmask(SIG_SETMASK, &heritage->blocked_signals, NULL);
}

static void become_lowly(void)
{
    enum { IO_OF_PROCESS = 1, IO_WHEN_IDLE = 3 << 13 }; /* for ioprio_set, which glibc lacks */
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        cox_write_all(fd, "1000", 4);
    syscall(SYS_ioprio_set, IO_OF_PROCESS, 0, IO_WHEN_IDLE);
    setpriority(PRIO_PROCESS, 0, 19);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
}

static enum stage become_program(const struct attempt *attempt)
{
    const struct cox_spawn *spawn = attempt->spawn;
    if (take_descriptors(spawn) < 0)
        return SETTING_UP;
    if (chdir(spawn->dir) < 0)
        return ENTERING;
    if (attempt->cpus)
        sched_setaffinity(0, attempt->cpus_size, attempt->cpus);
    if (spawn->debugger > 1)
        prctl(PR_SET_PTRACER, spawn->debugger); /* fails where there is no Yama */
    if (spawn->cell && spawn->lowly)            /* while it can write to /proc */
        become_lowly();
    if (spawn->cell && cox_cell_enter(spawn->cell) < 0) /* before its descriptors are limited */
        return CONFINING;
    take_heritage(spawn->heritage);
    if (spawn->lowly)
        become_lowly();
    execve(attempt->path, attempt->argv, spawn->env);
    return EXECUTING;
}

/* Not inlined, so that the child has a frame of its own to scribble on. */
__attribute__((noinline)) static _Noreturn void be_child(struct attempt *attempt)
{
    attempt->failed_at = become_program(attempt);
    attempt->code = errno;
    _exit(COX_EXIT_NOT_FOUND);
}

static pid_t try_start(struct attempt *attempt)
{
    attempt->failed_at = STARTED;
    cox_cell_hold(attempt->spawn->cell, true);
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0)
        be_child(attempt); /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0) {
        attempt->failed_at = FORKING;
        attempt->code = errno;
    } else if (attempt->failed_at != STARTED) {
        waitpid(pid, NULL, 0);
    }
    cox_cell_hold(attempt->spawn->cell, false);
    return attempt->failed_at == STARTED ? pid : -1;
}

/* The first bytes of the program and a NUL. Returns their count, or -1. */
static ssize_t read_head(const struct attempt *attempt, char head[HEAD_BYTES])
{
    char *path = cox_path_join(attempt->spawn->dir, attempt->path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    free(path);
    ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_BYTES - 1);
    head[COX_MAX(size, 0)] = '\0';
    if (fd >= 0)
        close(fd);
    return size;
}

/* Text without a #! line is a shell script. */
static pid_t try_as_script(struct attempt *attempt)
{
    char head[HEAD_BYTES];
    if (read_head(attempt, head) != (ssize_t)strlen(head))
        return -1;
    struct cox_strv argv = {0};
    cox_strv_add(&argv, "/bin/sh");
    cox_strv_add(&argv, attempt->path);
    cox_strv_add_all(&argv, attempt->argv + 1);
    struct attempt shell = *attempt;
    shell.path = argv.items[0];
    shell.argv = argv.items;
    pid_t pid = try_start(&shell);
    cox_strv_free(&argv);
    return pid;
}

static pid_t find_and_start(struct attempt *attempt)
{
    const struct cox_spawn *spawn = attempt->spawn;
    attempt->path = cox_lookup_find(spawn->lookup, spawn->argv[0], spawn->search_path, spawn->dir);
    if (!attempt->path)
        return -1;
    pid_t pid = try_start(attempt);
    if (attempt->failed_at == EXECUTING && attempt->code == ENOEXEC)
        pid = try_as_script(attempt);
    return pid;
}

static void explain_not_found(const struct cox_spawn *spawn, struct cox_error *err)
{
    const char *name = spawn->argv[0];
    cox_fail(err, ENOENT, "cannot start '%s': command not found", name);
    if (examine(spawn->dir, name) != MISSING)
        cox_error_hint(err, "write './%s' for the file in the working directory", name);
}

/* "No such file" about a file that is there means that its interpreter is not. */
static void explain_missing(const struct attempt *attempt, struct cox_error *err)
{
    const char *name = attempt->argv[0];
    char head[HEAD_BYTES];
    if (read_head(attempt, head) < 0) {
        if (*name != '/')
            cox_error_hint(err, "the working directory is '%s'", attempt->spawn->dir);
        return;
    }
    if (attempt->spawn->cell) { /* it may have put a link to any file there by now */
        cox_fail(err, ENOENT, "cannot start '%s': its interpreter or loader is missing", name);
        return;
    }
    if (strncmp(head, "#!", 2) != 0) {
        cox_fail(err, ENOENT, "cannot start '%s': the loader that it was linked for is missing",
                 name);
        return;
    }
    const char *interpreter = head + 2 + strspn(head + 2, " \t");
    int length = (int)strcspn(interpreter, " \t\r\n");
    if (interpreter[length] == '\r') {
        cox_fail(err, ENOENT, "cannot start '%s': it has Windows (CRLF) line ends", name);
        cox_error_hint(err, "convert it with dos2unix");
    } else {
        cox_fail(err, ENOENT, "cannot start '%s': its interpreter '%.*s' does not exist", name,
                 length, interpreter);
    }
}

static void explain(const struct attempt *attempt, struct cox_error *err)
{
    const struct cox_spawn *spawn = attempt->spawn;
    if (!attempt->path) {
        explain_not_found(spawn, err);
        return;
    }
    errno = attempt->code;
    if (attempt->failed_at == ENTERING) {
        cox_fail_errno(err, "cannot enter the working directory '%s'", spawn->dir);
        return;
    }
    cox_fail_errno(err, "cannot start '%s'", spawn->argv[0]);
    if (attempt->failed_at == FORKING)
        cox_error_hint(err, "the host is out of memory or at its limit of processes");
    else if (attempt->failed_at == CONFINING)
        cox_error_hint(err, "the kernel refused to confine it");
    else if (attempt->failed_at != EXECUTING)
        cox_error_hint(err, "its descriptors, terminal or cgroup could not be set up");
    else if (attempt->code == ENOENT)
        explain_missing(attempt, err);
    else if (attempt->code == EACCES && examine(spawn->dir, attempt->path) == NOT_EXECUTABLE)
        cox_error_hint(err, "make it executable with chmod +x");
    else if (attempt->code == EACCES && spawn->cell)
        cox_error_hint(err, "the job is confined: its entry's `read` must cover the program and "
                            "its interpreter");
    else if (attempt->code == ENOEXEC)
        cox_error_hint(err, "it is not a program for this kind of machine");
}

static void make_cpu_set(struct attempt *attempt, struct cox_cpus cpus)
{
    size_t highest = 0;
    for (size_t i = 0; i < cpus.count; i++)
        highest = COX_MAX(highest, cpus.ids[i]);
    attempt->cpus_size = CPU_ALLOC_SIZE(highest + 1);
    attempt->cpus = cox_alloc(1, attempt->cpus_size);
    for (size_t i = 0; i < cpus.count; i++)
        CPU_SET_S(cpus.ids[i], attempt->cpus_size, attempt->cpus);
}

pid_t cox_spawn(const struct cox_spawn *spawn, struct cox_error *err)
{
    struct attempt attempt = {.spawn = spawn, .argv = spawn->argv};
    if (spawn->cpus.count)
        make_cpu_set(&attempt, spawn->cpus);
    bool remembered = spawn->lookup->lasting;
    pid_t pid = find_and_start(&attempt);
    if (pid < 0 && remembered && attempt.failed_at == EXECUTING) { /* it may have moved */
        cox_lookup_free(spawn->lookup);
        pid = find_and_start(&attempt);
    }
    if (pid < 0)
        explain(&attempt, err);
    free(attempt.cpus);
    return pid;
}

int cox_spawn_exit_code(const struct cox_error *err)
{
    return err->code == ENOENT ? COX_EXIT_NOT_FOUND : COX_EXIT_CANNOT_EXECUTE;
}

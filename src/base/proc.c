#include "base/proc.h"

#include "base/mem.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    PARENT = 4,
    GROUP,
    SESSION,
    TTY,
    UTIME = 14,
    STIME,
    CUTIME,
    CSTIME,
    BORN = 22,
    RESIDENT = 24
};

bool cox_proc_read(pid_t pid, struct cox_proc *proc)
{
    char text[1024];
    snprintf(text, sizeof(text), "/proc/%d/stat", (int)pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof(text) - 1);
    close(fd);
    if (size <= 0)
        return false;
    text[size] = '\0';

    char *name = strchr(text, '(');
    char *rest = strrchr(text, ')'); /* the name may itself hold brackets */
    if (!name || !rest || strlen(rest) < 4)
        return false;
    *proc = (struct cox_proc){.pid = pid, .state = rest[2]};
    snprintf(proc->name, sizeof(proc->name), "%.*s", (int)(rest - name - 1), name + 1);
    rest += 3;
    long long field[RESIDENT + 1] = {0};
    for (int i = PARENT; i <= RESIDENT; i++)
        field[i] = strtoll(rest, &rest, 10);
    proc->parent = (pid_t)field[PARENT];
    proc->group = (pid_t)field[GROUP];
    proc->session = (pid_t)field[SESSION];
    proc->terminal = (uint32_t)field[TTY];
    proc->born_ticks = (uint64_t)field[BORN];
    proc->cpu_us = (field[UTIME] + field[STIME] + field[CUTIME] + field[CSTIME]) * 1000000 /
                   sysconf(_SC_CLK_TCK);
    proc->resident_bytes = field[RESIDENT] * sysconf(_SC_PAGESIZE);
    return true;
}

struct cox_proc_list cox_proc_all(void)
{
    struct cox_proc_list list = {0};
    size_t capacity = 0;
    DIR *dir = opendir("/proc");
    if (!dir)
        return list;
    for (struct dirent *entry; (entry = readdir(dir));) {
        int64_t pid = 0;
        if (!cox_parse_int(entry->d_name, 1, INT_MAX, &pid))
            continue;
        if (list.count == capacity) {
            capacity = capacity * 2 + 256;
            list.items = cox_realloc(list.items, capacity, sizeof(*list.items));
        }
        list.count += cox_proc_read((pid_t)pid, &list.items[list.count]);
    }
    closedir(dir);
    return list;
}

struct cox_proc_list cox_proc_descendants(pid_t root)
{
    /* Breadth first, moving each find to the front of the list. */
    struct cox_proc_list list = cox_proc_all();
    size_t found = 0;
    for (size_t visited = 0;; root = list.items[visited++].pid) {
        for (size_t i = found; i < list.count; i++) {
            if (list.items[i].parent != root)
                continue;
            struct cox_proc child = list.items[i];
            list.items[i] = list.items[found];
            list.items[found++] = child;
        }
        if (visited == found)
            break;
    }
    list.count = found;
    return list;
}

char *cox_proc_self_path(void)
{
    static const char deleted[] = " (deleted)";
    char path[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", path, sizeof(path) - 1);
    if (size <= 0)
        return cox_strdup("/proc/self/exe");
    path[size] = '\0';
    if (cox_ends_with(path, deleted))
        path[(size_t)size - strlen(deleted)] = '\0';
    return cox_strdup(path);
}

void cox_raise_limits(void)
{
    static const int raised[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_CPU,
                                 RLIMIT_AS,     RLIMIT_DATA,  RLIMIT_NPROC};
    for (size_t i = 0; i < COX_COUNT(raised); i++) {
        struct rlimit limit;
        if (getrlimit((unsigned)raised[i], &limit) == 0) {
            limit.rlim_cur = limit.rlim_max;
            setrlimit((unsigned)raised[i], &limit);
        }
    }
}

void cox_close_from(int first)
{
    if (syscall(SYS_close_range, (unsigned)first, ~0U, 0U) == 0)
        return;
    struct rlimit limit = {.rlim_cur = 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    for (rlim_t fd = (rlim_t)first; fd < COX_MIN(limit.rlim_cur, (rlim_t)65536); fd++)
        close((int)fd);
}

/* A copy of `fd` that the dup2 calls onto 0 to 3 cannot overwrite. */
static int move_aside(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD, 10);
}

static _Noreturn void become_detached(const char *path, char *const argv[], char *const env[],
                                      const char *log_path, int pass_fd)
{
    pass_fd = move_aside(pass_fd);
    int null_fd = move_aside(open("/dev/null", O_RDWR));
    int log_fd = move_aside(open(log_path, O_WRONLY | O_CREAT | O_APPEND, 0600));
    if (log_fd < 0)
        log_fd = null_fd; /* a full disk must not keep it from starting and saying so */
    if (null_fd < 0 || dup2(null_fd, 0) < 0 || dup2(log_fd, 1) < 0 || dup2(log_fd, 2) < 0 ||
        (pass_fd >= 0 && dup2(pass_fd, 3) < 0) || chdir("/") < 0)
        _exit(126);
    cox_close_from(pass_fd >= 0 ? 4 : 3);

    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(path, argv, env);
    _exit(127);
}

int cox_proc_detach(const char *path, char *const argv[], char *const env[], const char *log_path,
                    int pass_fd, struct cox_error *err)
{
    pid_t middle = fork();
    if (middle < 0)
        return cox_fail_errno(err, "cannot start a process");
    if (middle == 0) {
        setsid();
        pid_t detached = fork();
        if (detached == 0)
            become_detached(path, argv, env, log_path, pass_fd);
        _exit(detached < 0 ? errno : 0);
    }
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(middle, &status, 0)) == middle && WEXITSTATUS(status)) {
        errno = WEXITSTATUS(status);
        return cox_fail_errno(err, "cannot start a process");
    }
    return 0;
}

int cox_proc_detach_self(char *const argv[], char *const env[], const char *log_path, int pass_fd,
                         struct cox_error *err)
{
    return cox_proc_detach("/proc/self/exe", argv, env, log_path, pass_fd, err);
}

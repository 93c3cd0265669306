#include "keeper/family.h"

#include "base/descendants.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/mpi.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL_FILE_BYTES = 1 << 20, COUNTER_SLACK_BYTES = 256 << 10 };

int64_t cox_file_field(const char *path, const char *label, int base)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    int64_t value = -1;
    cox_file_read(path, SMALL_FILE_BYTES, &text, &ignored);
    for (const char *line = text.data; line && value < 0; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (cox_starts_with(line, label))
            value = (int64_t)(strtoull(line + strlen(label), NULL, base) & INT64_MAX);
    }
    cox_buf_free(&text);
    return value;
}

static pid_t helper_pid(const struct cox_family *family)
{
    return family->mpi_host ? cox_mpi_host_helper(family->mpi_host) : 0;
}

void cox_family_watch(struct cox_family *family, struct cox_child *child)
{
    cox_map_put(&family->watched, child->pid, child);
    family->populated = true;
}

/* A child's peak starts from ours, whose memory it borrowed, so it tells only if it is higher. */
static bool above_own_peak(struct cox_family *family, int64_t peak_bytes)
{
    if (peak_bytes > family->own_peak_bytes + COUNTER_SLACK_BYTES)
        family->own_peak_bytes = cox_file_field("/proc/self/status", "VmHWM:", 10) * 1024;
    return peak_bytes > family->own_peak_bytes + COUNTER_SLACK_BYTES;
}

static void account(struct cox_family *family, const struct rusage *usage)
{
    family->cpu_us += (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
                      usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
    int64_t peak_bytes = usage->ru_maxrss * 1024;
    if (peak_bytes > family->largest_bytes && above_own_peak(family, peak_bytes))
        family->largest_bytes = peak_bytes;
}

void cox_family_reap(struct cox_family *family)
{
    int status = 0;
    struct rusage usage;
    pid_t pid = 0;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        if (pid == helper_pid(family)) {
            cox_mpi_host_helper_reaped(family->mpi_host);
            continue;
        }
        account(family, &usage);
        struct cox_child *child = cox_map_remove(&family->watched, pid);
        if (child) {
            child->pid = 0;
            child->exited(child, pid, status);
        }
    }
    if (pid < 0 && errno == ECHILD)
        family->populated = false;
}

/* A listing can miss a process that keeps forking, but not the zombies that it leaves us. */
bool cox_family_empty(struct cox_family *family)
{
    if (family->populated && !family->watched.count && helper_pid(family)) {
        struct cox_proc_list list = cox_family_list(family);
        family->populated = list.count > 0;
        free(list.items);
    }
    return !family->populated;
}

struct cox_proc_list cox_family_list(const struct cox_family *family)
{
    struct cox_proc_list list = cox_own_descendants();
    pid_t helper = helper_pid(family);
    size_t kept = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].pid != helper && list.items[i].parent != helper)
            list.items[kept++] = list.items[i];
    }
    list.count = kept;
    return list;
}

struct cox_proc_list cox_family_select(struct cox_proc_list all, const struct cox_map *roots)
{
    struct cox_proc_list list = {.items = cox_alloc(all.count, sizeof(*all.items))};
    struct cox_map chosen = {0};
    for (size_t i = 0; i < all.count; i++) {
        struct cox_proc *proc = &all.items[i];
        if (cox_map_get(roots, proc->pid) || cox_map_get(roots, proc->group) ||
            cox_map_get(&chosen, proc->parent)) {
            cox_map_put(&chosen, proc->pid, proc);
            list.items[list.count++] = *proc;
        }
    }
    cox_map_free(&chosen);
    return list;
}

/* A signal to a process group cannot miss a fork. Groups never span sessions, and ours holds only
 * descendants, so the one group that has others in it is the keeper's own. */
void cox_family_signal(struct cox_proc_list list, int number)
{
    struct cox_map done = {0};
    pid_t own_group = getpgrp();
    for (size_t i = list.count; i-- > 0;) { /* the youngest are the likeliest to run away */
        struct cox_proc *proc = &list.items[i];
        bool whole_group = proc->group > 1 && proc->group != own_group;
        if (!whole_group || number == SIGKILL)
            kill(proc->pid, number);
        if (whole_group && !cox_map_get(&done, proc->group)) {
            cox_map_put(&done, proc->group, proc);
            kill(-proc->group, number);
        }
    }
    cox_map_free(&done);
}

int cox_family_renice(struct cox_proc_list list, int nice, struct cox_error *err)
{
    int result = 0;
    for (size_t i = 0; i < list.count; i++) {
        DIR *threads = cox_threads_open(list.items[i].pid);
        for (pid_t thread; (thread = cox_threads_next(threads));) {
            if (setpriority(PRIO_PROCESS, (id_t)thread, nice) < 0 && errno != ESRCH)
                result = cox_fail_errno(err, "cannot set the nice value to %d", nice);
        }
        if (threads)
            closedir(threads);
    }
    if (result < 0 && err->code == EACCES)
        cox_error_hint(err, "only root may lower a nice value, even back to what it was");
    return result;
}

static bool has_signal_in(pid_t pid, const char *set, int number)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/status", (int)pid);
    int64_t signals = cox_file_field(path, set, 16);
    return signals > 0 && (signals >> (number - 1) & 1);
}

bool cox_process_catches(pid_t pid, int number)
{
    return has_signal_in(pid, "SigCgt:", number);
}

static bool proc_file_matches(pid_t pid, pid_t thread, const char *name, const char *pattern)
{
    char path[64];
    if (thread)
        snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, thread, name);
    else
        snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    struct cox_buf text = {0};
    struct cox_error ignored;
    cox_file_read(path, SMALL_FILE_BYTES, &text, &ignored);
    bool has = fnmatch(pattern, cox_buf_str(&text), FNM_EXTMATCH) == 0;
    cox_buf_free(&text);
    return has;
}

/* A pipe is taken for a child's output, unless it is standard input. */
static bool awaits_a_child(pid_t pid, pid_t thread)
{
    if (proc_file_matches(pid, thread, "wchan", "*@(pipe_read|pipe_wait)*"))
        return !proc_file_matches(pid, thread, "syscall", "+([0-9]) 0x0 *");
    return proc_file_matches(pid, thread, "wchan", "*@(do_wait|sigsuspend)*");
}

/* As `timeout` has. An alarm shows only by its handler, and a shell with a trap on EXIT has one for
 * every signal. */
static bool has_timer(pid_t pid)
{
    return proc_file_matches(pid, 0, "timers", "ID:*") ||
           (cox_process_catches(pid, SIGALRM) && !cox_process_catches(pid, SIGVTALRM));
}

int64_t cox_family_count_restless(struct cox_proc_list list)
{
    struct cox_map parents = {0};
    for (struct cox_proc *proc = list.items; proc < list.items + list.count; proc++) {
        if (proc->state != 'Z')
            cox_map_put(&parents, proc->parent, proc);
    }
    int64_t count = 0;
    for (const struct cox_proc *proc = list.items; proc < list.items + list.count; proc++) {
        DIR *threads = proc->state == 'Z' ? NULL : cox_threads_open(proc->pid);
        for (pid_t thread; (thread = cox_threads_next(threads));)
            count += !cox_map_get(&parents, proc->pid) || !awaits_a_child(proc->pid, thread);
        count += threads && has_timer(proc->pid);
        if (threads)
            closedir(threads);
    }
    cox_map_free(&parents);
    return count;
}

/* POSIX has a script ignore SIGQUIT in what it starts with `&`. */
bool cox_family_has_cox_in_background(struct cox_proc_list list)
{
    for (const struct cox_proc *proc = list.items; proc < list.items + list.count; proc++) {
        if (proc->state != 'Z' && proc_file_matches(proc->pid, 0, "comm", "cox\n") &&
            has_signal_in(proc->pid, "SigIgn:", SIGQUIT))
            return true;
    }
    return false;
}

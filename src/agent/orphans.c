/* With its subreaper gone, a task's processes are known by any of: its cgroup, the keeper's
 * session, the run's key in their environment, having been handed to us, or a parent so known. */
#include "agent/orphans.h"

#include "agent/fanout.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void kill_cgroup(const char *cgroup)
{
    char *path = cox_path_join(cgroup, "cgroup.kill");
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        cox_write_all(fd, "1", 1);
        close(fd);
    }
    free(path);
}

static bool has_key(pid_t pid, const char *key)
{
    char *path = cox_strdupf("/proc/%d/environ", (int)pid);
    char *wanted = cox_strdupf("COX_KEY=%s", key);
    struct cox_buf env = {0};
    struct cox_error ignored;
    cox_file_read(path, 8 << 20, &env, &ignored);
    bool found = env.size && memmem(env.data, env.size, wanted, strlen(wanted) + 1);
    cox_buf_free(&env);
    free(wanted);
    free(path);
    return found;
}

/* Servers, agents and keepers start one another, so they can turn up anywhere in the tree. A
 * PMIx helper outlives its keeper just long enough to remove the ranks' shared memory. */
static bool is_one_of_us(const struct cox_proc *proc)
{
    return cox_streq(proc->name, "cox-server") || cox_streq(proc->name, "cox-agent") ||
           cox_streq(proc->name, "cox-keeper") || cox_streq(proc->name, "exe") ||
           cox_streq(proc->name, "cox-pmix") || cox_streq(proc->name, "cox-copy");
}

static void mark_descendants(const struct cox_proc_list *all, bool *doomed, pid_t parent)
{
    for (size_t i = 0; i < all->count; i++) {
        if (!doomed[i] && all->items[i].parent == parent && !is_one_of_us(&all->items[i]) &&
            !cox_fanout_started(all->items[i].pid)) {
            doomed[i] = true;
            mark_descendants(all, doomed, all->items[i].pid);
        }
    }
}

size_t cox_orphans_kill(pid_t keeper, const char *key, const char *cgroup)
{
    if (cgroup)
        kill_cgroup(cgroup);
    struct cox_proc same_pid;
    bool pid_reused = cox_proc_read(keeper, &same_pid) && same_pid.state != 'Z';
    struct cox_proc_list all = cox_proc_all();
    bool *doomed = cox_alloc(all.count, sizeof(bool));
    mark_descendants(&all, doomed, getpid());
    for (size_t i = 0; i < all.count; i++) {
        const struct cox_proc *proc = &all.items[i];
        if (!doomed[i] &&
            ((proc->session == keeper && !pid_reused) || (key && has_key(proc->pid, key)))) {
            doomed[i] = true;
            mark_descendants(&all, doomed, proc->pid);
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (doomed[i] && all.items[i].state != 'Z' && kill(all.items[i].pid, SIGKILL) == 0)
            count++;
    }
    free(doomed);
    free(all.items);
    return count;
}

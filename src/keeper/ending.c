#include "keeper/ending.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    POLL_MS = 25,
    LINGER_MS = 250,
    /* A filter, such as the tee in `exec > >(tee log)`, still has the end of its input to pass. */
    IDLE_FILTER_MS = 2000,
    BUSY_FILTER_MS = 60000,
    UNKILLABLE_MS = 10000,
    UNKILLABLE_POLL_MS = 1000
};

enum phase { RUNNING, LINGERING, TERMINATING, KILLING, ENDED };

struct cox_ending {
    struct cox_site *site;
    struct cox_ending_scope scope;
    void (*ended)(void *arg);
    void *arg;
    struct cox_timer *timer;
    struct cox_map roots; /* pids and process groups that mark members */
    uint32_t ranks;       /* not yet reaped */
    enum phase phase;
    int64_t grace_ms;
    int64_t linger_from_ms, active_at_ms, filter_cpu_us, kill_at_ms;
    bool complained;
};

void cox_ending_rank_started(struct cox_ending *ending, pid_t pid)
{
    ending->ranks++;
    if (!ending->scope.whole_family)
        cox_map_put(&ending->roots, pid, ending);
}

/* The number is free for reuse once its process group is empty too. */
void cox_ending_rank_exited(struct cox_ending *ending, pid_t pid)
{
    ending->ranks--;
    if (!ending->scope.whole_family && kill(-pid, 0) < 0)
        cox_map_remove(&ending->roots, pid);
}

struct cox_proc_list cox_ending_members(const struct cox_ending *ending)
{
    if (!ending->scope.whole_family && !ending->roots.count)
        return (struct cox_proc_list){0};
    struct cox_proc_list all = cox_family_list(&ending->site->family);
    if (ending->scope.whole_family)
        return all;
    struct cox_proc_list members = cox_family_select(all, &ending->roots);
    free(all.items);
    return members;
}

/* The same, remembered, so that one stays a member when its parent dies. */
static struct cox_proc_list track_members(struct cox_ending *ending)
{
    struct cox_proc_list members = cox_ending_members(ending);
    if (ending->scope.whole_family)
        return members;
    struct cox_map roots = {0};
    for (size_t i = 0; i < members.count; i++) {
        cox_map_put(&roots, members.items[i].pid, ending);
        if (cox_map_get(&ending->roots, members.items[i].group))
            cox_map_put(&roots, members.items[i].group, ending);
    }
    cox_map_free(&ending->roots);
    ending->roots = roots;
    return members;
}

static bool reads_a_pipe(pid_t pid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/fd/0", (int)pid);
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

static bool worth_waiting_for(struct cox_ending *ending, struct cox_proc_list members)
{
    int64_t now_ms = cox_monotonic_ms();
    if (ending->scope.relay && cox_output_stalled(ending->scope.relay))
        ending->linger_from_ms = ending->active_at_ms = now_ms;
    bool filters = false;
    int64_t cpu_us = 0;
    for (size_t i = 0; i < members.count; i++) {
        const struct cox_proc *proc = &members.items[i];
        if (!reads_a_pipe(proc->pid))
            continue;
        filters = true;
        cpu_us += proc->cpu_us;
        if (proc->state == 'R' || proc->state == 'D')
            ending->active_at_ms = now_ms;
    }
    if (cpu_us != ending->filter_cpu_us)
        ending->active_at_ms = now_ms;
    ending->filter_cpu_us = cpu_us;
    return now_ms - ending->linger_from_ms < (filters ? BUSY_FILTER_MS : LINGER_MS) &&
           now_ms - ending->active_at_ms < IDLE_FILTER_MS;
}

static void kill_members(struct cox_ending *ending, struct cox_proc_list members)
{
    if (ending->scope.whole_family && ending->scope.cgroup)
        cox_cgroup_kill(ending->scope.cgroup);
    cox_family_signal(members, SIGKILL);
    if (ending->complained || !members.count ||
        cox_monotonic_ms() - ending->kill_at_ms < UNKILLABLE_MS)
        return;
    char *text = cox_strdupf("process %d (%s) has been killed but does not end; it may be waiting "
                             "for a file system or a device",
                             (int)members.items[0].pid, members.items[0].name);
    cox_report_trouble(ending->site->report, COX_TROUBLE_ENDING, text);
    free(text);
    ending->complained = true;
}

static void press(struct cox_ending *ending, struct cox_proc_list members)
{
    if (ending->phase == LINGERING && !worth_waiting_for(ending, members))
        cox_ending_begin(ending, ending->grace_ms);
    if (ending->phase == TERMINATING && cox_monotonic_ms() >= ending->kill_at_ms)
        ending->phase = KILLING;
    if (ending->phase == KILLING)
        kill_members(ending, members);
}

static void on_timer(void *arg)
{
    struct cox_ending *ending = arg;
    bool whole = ending->scope.whole_family;
    bool empty = whole && cox_family_empty(&ending->site->family);
    int64_t wait_ms = ending->kill_at_ms - cox_monotonic_ms();
    /* The last of a whole family is our own child, whose exit brings us here. */
    if (!empty && !(whole && ending->phase == TERMINATING && wait_ms > 0)) {
        struct cox_proc_list members = track_members(ending);
        empty = !whole && !members.count && !ending->ranks;
        press(ending, members);
        free(members.items);
        wait_ms = ending->complained ? UNKILLABLE_POLL_MS : POLL_MS;
    }
    if (!empty) {
        cox_timer_set(ending->timer, wait_ms);
        return;
    }
    if (ending->complained)
        cox_report_trouble(ending->site->report, COX_TROUBLE_ENDING, NULL);
    ending->phase = ENDED;
    cox_timer_stop(ending->timer);
    ending->ended(ending->arg);
}

struct cox_ending *cox_ending_create(struct cox_site *site, struct cox_ending_scope scope,
                                     void (*ended)(void *arg), void *arg)
{
    struct cox_ending *ending = cox_alloc(1, sizeof(*ending));
    *ending = (struct cox_ending){.site = site, .scope = scope, .ended = ended, .arg = arg};
    ending->timer = cox_timer_create(site->base, on_timer, ending);
    return ending;
}

void cox_ending_destroy(struct cox_ending *ending)
{
    cox_timer_destroy(ending->timer);
    cox_map_free(&ending->roots);
    free(ending);
}

void cox_ending_check(struct cox_ending *ending)
{
    if (ending->phase != RUNNING && ending->phase != ENDED)
        cox_timer_set(ending->timer, 0);
}

void cox_ending_linger(struct cox_ending *ending, int64_t grace_ms)
{
    if (ending->phase == RUNNING) {
        ending->phase = LINGERING;
        ending->grace_ms = grace_ms;
        ending->linger_from_ms = ending->active_at_ms = cox_monotonic_ms();
    }
    cox_ending_check(ending);
}

void cox_ending_begin(struct cox_ending *ending, int64_t grace_ms)
{
    int64_t kill_at_ms = cox_monotonic_ms() + grace_ms;
    if (ending->phase < TERMINATING) {
        struct cox_proc_list members = track_members(ending);
        cox_family_signal(members, grace_ms ? SIGTERM : SIGKILL);
        cox_family_signal(members, SIGCONT);
        free(members.items);
        ending->phase = TERMINATING;
        ending->kill_at_ms = kill_at_ms;
    }
    ending->kill_at_ms = COX_MIN(ending->kill_at_ms, kill_at_ms);
    cox_ending_check(ending);
}

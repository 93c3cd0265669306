/* The agent repeats its order for as long as the owner is there, which also catches whatever has
 * started since. */
#include "keeper/yield.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "keeper/run.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_SWEEPS = 8 };

/* Many kernels divide the CPU between sessions before they look at nice values. */
static void lower_session(void)
{
    static bool lowered;
    /* The kernel takes ten of these a second from all users together, so it may take a retry. */
    int fd = lowered ? -1 : open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    lowered = write(fd, "19", 2) == 2;
    close(fd);
}

/* Parents go first, so that no shell sees its child stop. Returns how many were new. */
static size_t stop_running(struct cox_keeper_run *run)
{
    struct cox_proc_list procs = cox_family_list(&run->site->family);
    size_t known = run->yield.stopped.count;
    for (const struct cox_proc *proc = procs.items; proc < procs.items + procs.count; proc++) {
        if (proc->state != 'T' && proc->state != 'Z' && kill(proc->pid, SIGSTOP) == 0)
            cox_map_put(&run->yield.stopped, proc->pid, run);
    }
    free(procs.items);
    return run->yield.stopped.count - known;
}

static void suspend(struct cox_keeper_run *run, const char *why)
{
    struct cox_yield *yield = &run->yield;
    for (int sweep = 0; sweep < MOST_SWEEPS && stop_running(run); sweep++)
        continue;
    if (cox_timer_is_set(run->limit_timer)) {
        yield->holds_limit = true;
        yield->limit_left_ms = cox_timer_left_ms(run->limit_timer);
        cox_timer_stop(run->limit_timer);
    }
    if (yield->suspended)
        return;
    yield->suspended = true;
    char *text = cox_strdupf("suspended on %s, since %s", run->site->host, why);
    cox_report_trouble(run->site->report, COX_TROUBLE_OWNER, text);
    free(text);
}

static void resume(struct cox_keeper_run *run)
{
    struct cox_yield *yield = &run->yield;
    if (!yield->suspended)
        return;
    struct cox_proc_list procs = cox_family_list(&run->site->family);
    for (size_t i = procs.count; i-- > 0;) {
        if (cox_map_get(&yield->stopped, procs.items[i].pid))
            kill(procs.items[i].pid, SIGCONT);
    }
    free(procs.items);
    if (yield->holds_limit && run->phase == COX_RUN_RUNNING)
        cox_timer_set(run->limit_timer, yield->limit_left_ms);
    cox_map_free(&yield->stopped);
    *yield = (struct cox_yield){0};
    cox_report_trouble(run->site->report, COX_TROUBLE_OWNER, NULL);
}

void cox_yield_on_order(struct cox_keeper_run *run, const struct cox_frame *frame)
{
    if (!run || run->launch.order.run != frame->id)
        return;
    lower_session();
    json_t *order = cox_frame_json(frame);
    const char *why = cox_json_word(order, "why");
    bool is_ending = run->decided || run->phase > COX_RUN_RUNNING ||
                     (run->group && cox_group_failed(run->group));
    if (!why || is_ending) {
        resume(run);
    } else if (cox_json_bool(order, "leave")) {
        char *reason = cox_strdupf("it had to leave %s, since %s", run->site->host, why);
        cox_keeper_run_evict(run, reason);
        free(reason);
    } else {
        suspend(run, why);
    }
    json_decref(order);
}

/* Calls that name a process. The cell's are our descendants, and since we are a subreaper, none can
 * cease to be one. */
#include "base/cell/inner.h"

#include "base/descendants.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_GENERATIONS = 4096 };

/* `pid` may be a thread's. */
static int judge_target(const struct cox_petition *petition, pid_t pid)
{
    if (pid == petition->thread)
        return COX_LET_PASS;
    cox_cell_hold(petition->cell, true);
    struct cox_proc proc = {0};
    bool exists = pid > 0 && cox_proc_read(pid, &proc);
    for (int i = 0; i < MOST_GENERATIONS && proc.parent > 1 && proc.parent != getpid(); i++) {
        if (!cox_proc_read(proc.parent, &proc) && !cox_proc_read(pid, &proc)) /* it was adopted */
            break;
    }
    cox_cell_hold(petition->cell, false);
    if (!exists)
        return -ESRCH;
    return proc.parent == getpid() ? COX_LET_PASS : -EPERM;
}

/* A group lies within a session, and ours has none but the cell's and our own. */
static int judge_group(const struct cox_petition *petition, pid_t group)
{
    cox_cell_hold(petition->cell, true);
    struct cox_proc_list inside = cox_own_descendants();
    cox_cell_hold(petition->cell, false);
    bool found = false;
    for (size_t i = 0; i < inside.count; i++)
        found |= inside.items[i].group == group;
    free(inside.items);
    return found && group != getpgrp() ? COX_LET_PASS : -ESRCH;
}

int cox_judge_process(const struct cox_petition *petition)
{
    return judge_target(petition, (pid_t)petition->args[0]);
}

int cox_judge_priority(const struct cox_petition *petition)
{
    return judge_target(petition, (pid_t)petition->args[1]);
}

int cox_judge_kill(const struct cox_petition *petition)
{
    pid_t pid = (pid_t)petition->args[0];
    if (pid == -1 || pid == INT_MIN)
        return -EPERM;
    if (pid == 0)
        return COX_LET_PASS;
    return pid > 0 ? judge_target(petition, pid) : judge_group(petition, -pid);
}

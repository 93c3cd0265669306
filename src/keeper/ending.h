/* ending.h - sees to it that no process of a group of ranks is left. */
#ifndef COX_ENDING_H
#define COX_ENDING_H

#include "keeper/cgroup.h"
#include "keeper/output.h"
#include "keeper/site.h"

struct cox_ending_scope {
    bool whole_family; /* otherwise the ranks, their process groups and their descendants */
    const struct cox_cgroup *cgroup;      /* may be NULL */
    const struct cox_output_relay *relay; /* where they write; may be NULL */
};

struct cox_ending;

/* `ended` is called once, from the loop, and may destroy the object. */
struct cox_ending *cox_ending_create(struct cox_site *site, struct cox_ending_scope scope,
                                     void (*ended)(void *arg), void *arg);
void cox_ending_destroy(struct cox_ending *ending);

void cox_ending_rank_started(struct cox_ending *ending, pid_t pid);
void cox_ending_rank_exited(struct cox_ending *ending, pid_t pid);
struct cox_proc_list cox_ending_members(const struct cox_ending *ending);

/* The ranks are gone: give what they left behind a moment to finish, and then begin. */
void cox_ending_linger(struct cox_ending *ending, int64_t grace_ms);
/* SIGTERM now, unless it has been sent, and SIGKILL no later than `grace_ms` from now. */
void cox_ending_begin(struct cox_ending *ending, int64_t grace_ms);
/* Look again soon, since a process has been reaped. */
void cox_ending_check(struct cox_ending *ending);

#endif

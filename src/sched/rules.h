/* rules.h - a queue's policy and limits. */
#ifndef COX_RULES_H
#define COX_RULES_H

#include "sched/spread.h"

enum cox_policy { COX_FCFS, COX_PRIORITY, COX_BACKFILL, COX_FAIRSHARE, COX_POLICY_COUNT };

/* What tasks hold together, or may. */
struct cox_quota {
    int64_t tasks, cpus, gpus;
};

/* A limit of 0 is none. */
struct cox_rules {
    enum cox_policy policy;
    int64_t priority;    /* against other queues that have the same hosts */
    int64_t patience_ms; /* for how long later jobs may go ahead of one that waits */
    int64_t half_life_ms;

    /* For each task, and then for each job. */
    int64_t default_time_ms, max_time_ms, max_cpus, max_gpus, max_mem_bytes, max_hosts;
    int64_t max_tasks;

    /* For each user. */
    struct cox_quota user_running;
    int64_t user_jobs;
};

/* Of a queue that is given none: for a lone owner, and on a server that has other users. */
extern const struct cox_rules cox_default_rules, cox_shared_rules;

const char *cox_policy_name(enum cox_policy policy);
bool cox_policy_backfills(enum cox_policy policy);

/* What one task asks for, whatever hosts it gets. */
struct cox_quota cox_task_quota(const struct cox_spec *spec);
void cox_quota_add(struct cox_quota *sum, struct cox_quota each, int64_t times);
/* How many more tasks of this size a user may start who holds `held`: from 0 to INT32_MAX. */
int64_t cox_rules_allowance(const struct cox_rules *rules, struct cox_quota held,
                            struct cox_quota each);
/* As after a limit has been lowered. */
bool cox_rules_exceeded(const struct cox_rules *rules, struct cox_quota held);
/* The span, with no more hosts than the rules allow. */
struct cox_span cox_rules_span(const struct cox_rules *rules, struct cox_span span);

/* Whether a user who may hold `max_cpus` in all queues together could ever run the job. */
int cox_rules_check_user(const char *user, int64_t max_cpus, const struct cox_spec *spec,
                         struct cox_error *err);
/* Whether the limits of the queue `name` would ever let the job run. */
int cox_rules_check(const struct cox_rules *rules, const char *name, const struct cox_spec *spec,
                    struct cox_error *err);

#endif

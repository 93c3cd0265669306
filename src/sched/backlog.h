/* backlog.h - the jobs that wait, kept so that the next to be served is always at hand.
 *
 * A *bid* is a job as the scheduler sees it, and an *account* is one user in one queue. An account
 * has a *line* for each domain that it waits for. In a line, bids that ask for the same at the same
 * priority form a *cohort*, oldest first: if its first does not fit, none of it does. */
#ifndef COX_BACKLOG_H
#define COX_BACKLOG_H

#include "base/map.h"
#include "sched/domain.h"
#include "sched/rules.h"

struct cox_bid {
    void *job; /* the caller's, who also sets the next three while it does not wait */
    int64_t id;
    const struct cox_spec *spec;
    struct cox_domain *domain;
    bool spawned; /* set before it has an account */

    struct cox_account *account;
    struct cox_quota held;
    struct cox_cohort *cohort; /* NULL unless it waits */
    int64_t since_ms;          /* its cohort's, while it has stepped out; otherwise 0 */
    TAILQ_ENTRY(cox_bid) link;
};

/* What fit.c has found out about a cohort, and would not find out again at each pass. */
struct cox_memo {
    int64_t shape; /* the domain's, for which the next two hold */
    struct cox_span span;
    int64_t possible_until_ms; /* 0 if that is not known; -1 if the domain cannot hold a task */
    int64_t searched;          /* the domain's count of changes when it last had no room */
    int64_t layout;            /* the domain's, for which `reserved` holds */
    struct cox_membership **reserved;
    size_t reserved_count;
};

struct cox_cohort {
    struct cox_line *line;
    TAILQ_HEAD(cox_bids, cox_bid) bids;
    int64_t key, first_id;
    int priority;
    size_t index;     /* in its line's `order` */
    int64_t since_ms; /* when it began to wait, or last started a task */
    int64_t due_ms;   /* while it goes before all others: since when it has; otherwise 0 */
    TAILQ_ENTRY(cox_cohort) age_link;
    struct cox_memo memo;
};

struct cox_line {
    struct cox_account *account;
    struct cox_domain *domain;
    struct cox_map cohorts; /* by key */
    struct cox_heap order;  /* of them; a pass takes out those that it has passed over */
    TAILQ_HEAD(cox_cohorts, cox_cohort) by_age; /* the longest wait first */
    int64_t rescued_ms;                         /* when one that was due last started a task */
    LIST_ENTRY(cox_line) link;
};

struct cox_account {
    struct cox_queue *queue;
    char *user;
    int64_t shares, jobs;
    int64_t spawned;  /* those of its jobs that stand for spawned tasks */
    int64_t max_cpus; /* for the user in all queues together, or 0 */
    struct cox_quota held;
    double usage_cpu_ms; /* halved at every half-life, up to `usage_at_ms` */
    int64_t usage_at_ms;
    double weight;        /* see cox_account_weigh */
    struct cox_map lines; /* by domain */

    /* As in a domain. What is kept of the user's limits is for jobs that wait. */
    int64_t youngest_served, pass;
    int passed_over;
    const struct cox_bid *foremost;
    int64_t foremost_id;
    struct cox_quota kept;
    int64_t due_cpus, due_id; /* of those, for jobs that are due, and the first such job */
    struct cox_heap order;    /* of the lines that the pass has yet to serve */
};

struct cox_queue {
    const struct cox_queues *all; /* which it is one of */
    char *name;
    struct cox_rules rules;  /* the policy may change only while no bid waits */
    struct cox_map accounts; /* by the hash of the user */
    LIST_HEAD(, cox_line) lines;
    size_t waiting; /* bids */
    TAILQ_ENTRY(cox_queue) link;
};

TAILQ_HEAD(cox_queues, cox_queue);

/* Both are made if they are missing: with the default rules, and with one share. */
struct cox_queue *cox_queue_named(struct cox_queues *queues, const char *name);
struct cox_account *cox_account_of(struct cox_queue *queue, const char *user);
struct cox_queue *cox_queue_find(const struct cox_queues *queues, const char *name);   /* or NULL */
struct cox_account *cox_account_find(const struct cox_queue *queue, const char *user); /* or NULL */
/* Free the lines in which nobody waits; and also the accounts that have no job and next to no
 * usage. */
void cox_queue_drop_lines(struct cox_queue *queue);
void cox_queue_drop_accounts(struct cox_queue *queue, int64_t now_ms);
void cox_queues_free(struct cox_queues *queues); /* their bids are not looked at */

/* What its user holds in all queues. */
int64_t cox_account_all_cpus(const struct cox_account *account);
/* How many more tasks of this size the queue's limits and `max_cpus` allow, if it had `promised`
 * too: from 0 to INT32_MAX. */
int64_t cox_account_allowance(const struct cox_account *account, struct cox_quota promised,
                              struct cox_quota each);
bool cox_account_exceeded(const struct cox_account *account); /* as after a limit is lowered */

double cox_account_usage(const struct cox_account *account, int64_t now_ms); /* in CPU ms */
/* Bring its usage up to now, and set its weight: under fair share the lightest goes first. */
void cox_account_weigh(struct cox_account *account, int64_t now_ms);

/* Move a bid that does not wait, with what it holds, to `account`; NULL is none. */
void cox_bid_assign(struct cox_bid *bid, struct cox_account *account, int64_t now_ms);
/* It now holds `more` than before, which may be negative. */
void cox_bid_charge(struct cox_bid *bid, struct cox_quota more, int64_t now_ms);
/* Begin to wait, with an account and a domain; and end. Each does nothing the second time. */
void cox_bid_enter(struct cox_bid *bid, int64_t now_ms);
void cox_bid_leave(struct cox_bid *bid);
/* Leave, and be counted as having waited all along when it next enters. */
void cox_bid_step_out(struct cox_bid *bid);
/* It has begun a new wait, and is the last to be due. */
void cox_cohort_renew(struct cox_cohort *cohort, int64_t now_ms);

/* Why one bid is served before another, or is not. Their accounts have been weighed. */
enum cox_precedence {
    COX_COMES_AFTER,
    COX_IS_OVERDUE,
    COX_HAS_HIGHER_QUEUE,
    COX_HAS_USED_LESS,
    COX_HAS_HIGHER_PRIORITY,
    COX_CAME_FIRST
};

enum cox_precedence cox_bid_precedence(const struct cox_bid *bid, const struct cox_bid *other);

enum cox_walk_step { COX_WALK_ON, COX_WALK_PAST_COHORT, COX_WALK_NO_FURTHER };
typedef enum cox_walk_step cox_bid_visitor(void *arg, struct cox_bid *bid);

/* Visit the bids that wait, in the order in which they would be served now. None may enter or
 * leave meanwhile. */
void cox_backlog_walk(const struct cox_queues *queues, int64_t now_ms, cox_bid_visitor *visit,
                      void *arg);

#endif

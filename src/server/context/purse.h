/* purse.h - what one context holds, for the files behind lending.h.
 *
 * A context has a purse from its first ask or spawn on. Each of its runs then has a *stake*, and a
 * lead's stake stands for the whole task as well. */
#ifndef COX_PURSE_H
#define COX_PURSE_H

#include "sched/lending.h"
#include "server/context/lending.h"
#include "store/tenures.h"

/* Past so many blocked tasks a sweep borrows no more, since each is a process that will wake. */
enum { COX_MOST_BLOCKED_FOR_SWEEP = 1000 };

struct cox_stake {
    struct cox_sitter sitter; /* first, so that either pointer leads to the other */
    struct cox_member member; /* of a lead */
    struct cox_run *run;
    struct cox_purse *purse;
    struct cox_resources rebate; /* that its host's count has been given */
    struct cox_quota relief;     /* and its user's */
    json_t *loan;                /* for its terms, or NULL */
    bool stored;                 /* its slots are in the database */
    int64_t blocked_us;          /* since when a lead has been, or 0 */
    struct cox_waits waits;      /* that are over */
    TAILQ_ENTRY(cox_stake) link;
};

/* A spawned task or an allocation that waits for hosts. */
struct cox_claimant {
    struct cox_job *job;
    struct cox_claimants *line;
    TAILQ_ENTRY(cox_claimant) link;
};
TAILQ_HEAD(cox_claimants, cox_claimant);

struct cox_purse {
    struct cox_lending *lending;
    int64_t context;
    TAILQ_HEAD(cox_stakes, cox_stake) stakes; /* oldest first */
    struct cox_map benches;                   /* by host */
    /* Each by seniority: those that the scheduler serves too, and those on allocations. */
    struct cox_claimants queued, placed;
    struct cox_map allocations; /* the jobs of those that have not ended, by number */
    struct cox_map awaited;     /* the asks for those that are provisional, likewise */
    int64_t last_allocation;
    size_t jobs; /* that it has claimants or allocations for */
    bool stale, practised;
    int64_t awake, blocked, borrowers; /* tasks, as of the last review */
    int64_t changes;                   /* rises whenever a task starts, blocks, wakes or ends */
};

struct cox_lending {
    struct cox_server *server;
    struct cox_map purses, stakes, claimants; /* by context, run and job */
    struct cox_knots *knots;
};

struct cox_purse *cox_purse_find(const struct cox_job *job);   /* its context's, or NULL */
struct cox_purse *cox_purse_for(const struct cox_job *job);    /* made if missing */
struct cox_job *cox_purse_root(const struct cox_purse *purse); /* NULL if it is not active */
struct cox_bench cox_purse_bench(const struct cox_purse *purse, const struct cox_host *host);
void cox_purse_review(struct cox_purse *purse);
bool cox_purse_is_stalled(const struct cox_purse *purse); /* some task is blocked, and none awake */

struct cox_stake *cox_stake_of(const struct cox_run *run); /* or NULL */
/* An agent names a run's slots with its first ask, but a task's other parts may never ask. */
void cox_stake_learn_slots(const struct cox_stake *lead);
void cox_stake_store(struct cox_stake *stake);

/* knots.c */

struct cox_knots *cox_knots_create(struct cox_lending *lending);
void cox_knots_destroy(struct cox_knots *knots);
void cox_knots_look_soon(struct cox_knots *knots); /* for waits that can never be met */

#endif

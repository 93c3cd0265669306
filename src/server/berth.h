/* berth.h - what cargo.c and its companions keep for a job on a host other than the local one. */
#ifndef COX_SERVER_BERTH_H
#define COX_SERVER_BERTH_H

#include "server/cargo.h"
#include "server/trip.h"

enum { COX_RUNS_IN_TRIP = 128, COX_TRIP_RETRY_MS = 1000, COX_LAST_ROUNDS = 3 };

/* One trip, and the runs that are in it. Any of those may go meanwhile. */
struct cox_round {
    struct cox_berth *berth;
    struct cox_trip trip;
    int64_t *runs; /* NULL unless it is going */
    size_t count;
};

/* It belongs to a grant. The manner never changes once it is known, since the host holds one JOB
 * for all the runs that it has. */
struct cox_berth {
    struct cox_grant *grant;
    enum cox_manner manner;

    char *instance;          /* of the host when it was surveyed; NULL before */
    int64_t agent_pid;       /* then; another agent may have another cache */
    struct cox_strv lacking; /* see model/host_env.h */
    json_t *common_terms;    /* if they are the same for every task */
    struct cox_round supply;
    int supply_failures;

    /* Output of running tasks comes by short rounds of its own, so no large result delays it. */
    struct cox_round live, last[COX_LAST_ROUNDS];
    struct cox_timer *retry;
    int64_t live_bytes, live_left_ms; /* what a live round may carry; when the latest one left */
};

struct cox_cargo {
    json_t *terms; /* NULL until it is ready */
    bool waiting;  /* to be made ready */
    bool in_round;

    bool due, ended;
    int64_t written[2];       /* to its spool, as the host says */
    int64_t side_bytes[2];    /* of its trace and its journal, as the host last said */
    struct cox_result result; /* once it has ended */
    int failures;
    int64_t retry_ms;
    bool stalled;
    struct cox_error *failure; /* that has ended the fetching for good, or NULL */
};

struct cox_berth *
cox_berth_of(const struct cox_run *run);             /* made if missing; NULL if it is local */
struct cox_cargo *cox_cargo_of(struct cox_run *run); /* made if missing */
bool cox_berth_is_trusted(const struct cox_berth *berth);

/* Reads. Put a run into a round, and into `*request` for our side, which is made with the first.
 * Returns the run's object there. */
json_t *cox_round_add(struct cox_round *round, struct cox_run *run, const char *op,
                      json_t **request);
/* The round is over. Returns the ids of its runs, which the caller frees. */
int64_t *cox_round_end(struct cox_round *round);
/* The run with this id, if it still has its cargo. */
struct cox_run *cox_cargo_run(const struct cox_server *server, int64_t id);

/* "message; hint", cut to fit, after any text that `reason` has already. */
void cox_reason_add(struct cox_result *result, const char *message, const char *hint);

extern const struct cox_trip_ops cox_supply_ops, cox_collect_ops;

#endif

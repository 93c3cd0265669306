/* core.h - the agent's state, shared by its own files.
 *
 * uplink.c talks to the server, runs.c decides what starts when, keepers.c looks after the keepers,
 * and streams.c connects the server's streams to services. */
#ifndef COX_AGENT_CORE_H
#define COX_AGENT_CORE_H

#include "agent/hardware.h"
#include "agent/ledger.h"
#include "base/map.h"
#include "base/timer.h"

#include <sys/queue.h>
#include <sys/types.h>

struct cox_agent_run;
struct cox_agent_keeper;
TAILQ_HEAD(cox_agent_runs, cox_agent_run);

struct cox_agent_job {
    int64_t id;
    struct cox_buf order; /* the payload of JOB; empty until the server has sent it */
    uint64_t revision;    /* of `order`, unique among all jobs */
    struct cox_resources needs;
    int64_t least_ms; /* that a task must have before it */
    bool bound, stops_at_failures;
    int64_t width, running, waiting_count;
    int64_t unstored_failures;
    struct cox_agent_runs waiting;
    TAILQ_ENTRY(cox_agent_job) link;
};

/* A run waits (no entry), then goes (an entry and a keeper), then has ended (an entry alone). */
struct cox_agent_run {
    struct cox_run_order order;
    struct cox_entry *entry;
    struct cox_agent_keeper *keeper;
    struct cox_buf started, output; /* the latest payloads, to repeat to a new server */
    json_t *progress;
    char *cancel_reason;
    bool failed;
    bool asks_stale; /* until its keeper begins to repeat them, new ones must not overtake */
    bool told_slots; /* to the present server */
    bool withheld;   /* its result, by the tenant */
    struct cox_agent_runs *list; /* its job's waiting runs, the unsent results, or NULL */
    TAILQ_ENTRY(cox_agent_run) link;
};

struct cox_agent {
    struct event_base *base;
    char *dir;
    int lock_fd;
    json_t *settings; /* written by whoever deploys the agent; see docs/architecture.md */
    struct cox_hardware hardware;
    struct cox_slots slots;
    struct cox_ledger *ledger;

    struct cox_conn *uplink; /* NULL while there is no server */
    bool welcomed;
    bool quitting;
    bool server_needed;    /* by jobs that may be on other hosts */
    bool clearing;         /* and will leave nothing behind */
    bool newcomer;         /* no server has ever known this directory */
    bool forsaken;         /* has been without a server for too long */
    struct cox_gate *gate; /* of an agent started over ssh */
    struct cox_relays *relays;
    struct cox_depot *depot; /* of a --via pool's relay */
    int64_t alone_since_ms;
    int64_t server_started_ms;
    struct cox_timer *redial, *heartbeat;

    struct cox_map runs, jobs_by_id;
    TAILQ_HEAD(, cox_agent_job) jobs; /* in the order of their arrival */
    uint64_t revisions;
    struct cox_agent_runs unsent;
    int64_t unsent_count;
    struct cox_timer *send_results, *retry_launch;
    char *trouble; /* why nothing can start, or NULL */

    LIST_HEAD(, cox_agent_keeper) keepers;
    struct cox_map streams;
    struct cox_fanout *fanout;              /* exec and copy */
    int64_t service_count, last_own_stream; /* the agent numbers its own streams below zero */
    struct cox_peers *peers;
    struct cox_volunteer *volunteer; /* of an agent started by `cox join` */
    struct cox_tenant *tenant;       /* of an agent inside a pilot */
    struct cox_owner *owner;
    struct cox_sampling *sampling;
};

/* agent.c */
void cox_agent_leave_if_done(struct cox_agent *agent);
bool cox_agent_has_dir(const struct cox_agent *agent); /* false once that has been removed */
void cox_agent_make_way(struct cox_agent *agent); /* leave now; the next agent adopts the runs */
/* End every run, and leave. A remote agent removes its directory and its settings' `own_dirs`. */
void cox_agent_clear(struct cox_agent *agent, const char *reason);

/* uplink.c */
void cox_uplink_start(struct cox_agent *agent);
void cox_uplink_stop(struct cox_agent *agent);
/* Say HELLO on a new link, in place of any other. Takes the descriptors, which may be the same. */
void cox_uplink_attach(struct cox_agent *agent, int input_fd, int output_fd);
/* Dropped if there is no server, since all that matters is said again to the next one. */
void cox_uplink_send(struct cox_agent *agent, uint32_t type, int64_t id, const void *data,
                     size_t size);
void cox_uplink_send_error(struct cox_agent *agent, uint32_t type, int64_t id,
                           const struct cox_error *err);
void cox_uplink_drop(struct cox_agent *agent); /* as if the link had closed */
void cox_uplink_heartbeat(struct cox_agent *agent);

/* runs.c */
void cox_runs_start(struct cox_agent *agent); /* takes up what the ledger holds */
void cox_runs_stop(struct cox_agent *agent);
bool cox_runs_busy(const struct cox_agent *agent);
json_t *cox_runs_list(const struct cox_agent *agent);
void cox_runs_repeat_reports(struct cox_agent *agent);
void cox_runs_send_results(struct cox_agent *agent);    /* those that wait for a bunch */
void cox_runs_release_results(struct cox_agent *agent); /* those that are withheld */
void cox_runs_launch(struct cox_agent *agent);
void cox_runs_on_order(struct cox_agent *agent, const struct cox_frame *frame);
void cox_run_on_report(struct cox_agent *agent, struct cox_agent_run *run,
                       const struct cox_frame *frame);
/* For a run whose keeper has been taken from it. */
void cox_run_ended(struct cox_agent *agent, struct cox_agent_run *run, const void *result,
                   size_t size);
void cox_run_lost(struct cox_agent *agent, struct cox_agent_run *run, const char *reason);
void cox_run_never_started(struct cox_agent *agent, struct cox_agent_run *run);

/* keepers.c */
void cox_keepers_adopt(struct cox_agent *agent); /* those of the ledger's runs, and any others */
void cox_keepers_stop(struct cox_agent *agent);
void cox_keepers_retire_idle(struct cox_agent *agent);
void cox_keepers_list(struct cox_agent *agent, struct cox_map *pids); /* adds theirs as keys */
pid_t cox_keeper_pid(const struct cox_agent_keeper *keeper);
int64_t cox_keeper_latest_job(const struct cox_agent_keeper *keeper); /* or 0 */
/* An idle keeper, by preference one that has the job already, or a new one. */
struct cox_agent_keeper *cox_keeper_for(struct cox_agent *agent, const struct cox_agent_job *job,
                                        struct cox_error *err);
void cox_keeper_launch(struct cox_agent_keeper *keeper, const struct cox_agent_job *job,
                       struct cox_agent_run *run, const struct cox_launch *launch);
/* False if it is out of reach for the moment. */
bool cox_keeper_send(struct cox_agent_keeper *keeper, const struct cox_frame *frame);

/* streams.c */
void cox_streams_on_frame(struct cox_agent *agent, const struct cox_frame *frame);
void cox_streams_close_all(struct cox_agent *agent);

#endif

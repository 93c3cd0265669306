/* core.h - the server's state, shared by its own files.
 *
 * Unfinished jobs live in memory, which is the truth about them; every change is also queued for
 * the store, and nobody outside hears of it until that commit is on disk. Functions marked "reads"
 * may be called only when store/store.h allows reading. */
#ifndef COX_SERVER_CORE_H
#define COX_SERVER_CORE_H

#include "base/map.h"
#include "base/timer.h"
#include "base/worker.h"
#include "link/home.h"
#include "server/config.h"
#include "store/store.h"

struct cox_job;
struct cox_run;
struct cox_host;
TAILQ_HEAD(cox_jobs, cox_job);

struct cox_server {
    struct event_base *base;
    struct cox_home home;
    struct cox_config config;
    struct cox_reload *reload;
    struct cox_mirror *mirror;
    struct cox_lending *lending;
    struct cox_store *store;
    struct cox_workers *workers;
    struct cox_api *api;
    struct cox_pool *local;
    struct cox_collector *collector;
    struct cox_monitor *monitor;
    struct cox_accounts *accounts;
    struct cox_access *access;
    struct cox_users *users;
    struct cox_audit_log *audit;
    struct cox_catalogue *catalogue;
    struct cox_shares *shares;
    struct cox_notifier *notifier;
    struct cox_booths *booths;
    struct cox_map unwritten_mail; /* by context; see context/mail.h */
    int64_t last_message_id;
    struct cox_map mpi_rooms; /* see context/mpi.c */
    struct cox_strv problems; /* found at start-up, or in cox.ini since */
    size_t problems_told;
    int64_t started_us;
    bool ending_all;  /* `server stop --all` is under way */
    bool ended;       /* it has done what it can */
    bool needed_afar; /* as the local agent was last told */

    struct cox_map jobs;     /* unfinished, or finished and not stored yet */
    struct cox_jobs queue;   /* with tasks that may start, oldest first */
    struct cox_jobs blocked; /* by their dependencies */
    struct cox_jobs changed; /* since they were last written */
    struct cox_jobs saving;  /* written, and not stored yet */
    struct cox_doom *dooms;  /* see context/context.h */
    bool dependencies_changed;
    bool pass_unfinished; /* the scheduler has stopped short, to let the loop turn */

    struct cox_map runs;
    TAILQ_HEAD(cox_outbox, cox_run) outbox; /* whose host is to hear of them after a commit */

    TAILQ_HEAD(, cox_pool) pools; /* the local one first, and so too with the hosts */
    TAILQ_HEAD(, cox_host) hosts;
    struct cox_map hosts_by_name, hosts_by_key;
    struct cox_blame *blame;    /* made when it is first needed */
    struct cox_timer *removals; /* set while a host or a pool is being removed */
    int64_t cleared_ms;         /* when an agent last left as it was told */
    int64_t host_event_count;
    LIST_HEAD(, cox_link) links;
    int64_t last_remote_id;
    struct cox_map operations; /* of exec and copy */
    int64_t last_operation_id;
    struct cox_trips *trips;   /* see trip.h */
    struct cox_map waits;      /* open asks, by context; see context/wait.c */
    struct cox_map watches;    /* by job */
    struct cox_map live_feeds; /* see api/live_feed.h */
};

/* The local host has an agent, or there is no use in waiting longer for one: open the API. */
void cox_server_ready(struct cox_server *server);
/* Leave jobs running, or with `all` cancel them and end the agents first. */
void cox_server_stop(struct cox_server *server, bool all);
/* Look again at whether a stop with `all` has come to its next stage. */
void cox_server_continue_stopping(struct cox_server *server);

#endif

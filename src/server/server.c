/* Starting and stopping. The API opens only once the local agent has said what it has, so that the
 * first request already sees the machine as it is. */
#include "server/server.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/listener.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/sock.h"
#include "server/absence.h"
#include "server/accounts.h"
#include "server/api/api.h"
#include "server/context/booth.h"
#include "server/context/lending.h"
#include "server/control.h"
#include "server/dispatch.h"
#include "server/gc.h"
#include "server/lease.h"
#include "server/local.h"
#include "server/mirror.h"
#include "server/monitor.h"
#include "server/notify/notifier.h"
#include "server/portal/apps.h"
#include "server/portal/audit.h"
#include "server/portal/shares.h"
#include "server/portal/users.h"
#include "server/queues.h"
#include "server/reload.h"
#include "server/watch.h"
#include "store/events.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    VERDICT_FD = 3,
    WORKER_THREADS = 8,
    FIRST_AGENT_WAIT_MS = 20000,
    KNOWN_AGENT_WAIT_MS = 3000,
    AGENT_EXIT_WAIT_MS = 10000,
    REVIEW_EVERY_MS = 1000,
    CANCEL_WAIT_MS = 20000 /* beyond the longest grace period */
};

struct process {
    struct cox_server server; /* first, so that either pointer leads to the other */
    struct cox_lease *lease;
    struct cox_listener *link_listener;
    struct cox_timer *renewal, *patience, *review;
    size_t agents_left; /* the fewest so far, while they are being dismissed */
    struct cox_waiter farewell;
    struct event *signals[2];
    bool answered, lease_held, dismissing, cleared;
};

static void give_verdict(struct process *process, const struct cox_error *err)
{
    if (process->answered)
        return;
    process->answered = true;
    if (err)
        cox_log("the server cannot start: %s", err->message);
    struct cox_buf text = {0};
    json_t *verdict = err ? cox_json_from_error(err) : json_object();
    cox_json_dump(verdict, &text);
    json_decref(verdict);
    cox_write_all(VERDICT_FD, text.data, text.size);
    cox_buf_free(&text);
    close(VERDICT_FD);
}

void cox_server_ready(struct cox_server *server)
{
    struct process *process = (struct process *)server;
    if (process->answered)
        return;
    cox_timer_stop(process->patience);
    struct cox_error err;
    bool open = cox_api_open(server->api, &err) == 0;
    give_verdict(process, open ? NULL : &err);
    if (!open)
        cox_server_stop(server, false);
}

/* The local agent's directory is ours to remove, and the other agents wait for the next server. */
static void dismiss_local_agent(struct cox_server *server)
{
    struct cox_host *host = cox_local_host(server->local);
    host->dismissed = true;
    cox_host_send(host, COX_MSG_QUIT, 0, NULL, 0);
}

/* With `all`, every host's; otherwise those that cannot be told to end them. */
static void give_up_runs(struct cox_server *server, bool all)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (!LIST_EMPTY(&host->grants) && (all || !cox_host_within_reach(host)))
            cox_runs_lose_all(host, "cancelled while its host was out of reach");
    }
}

/* Returns how many agents are still to leave. */
static size_t dismiss_agents(struct process *process)
{
    struct cox_host *local = cox_local_host(process->server.local);
    if (local->conn && !local->dismissed)
        dismiss_local_agent(&process->server);
    process->cleared = local->dismissed && !local->conn;
    size_t left = !process->cleared;
    for (struct cox_host *host = local; (host = TAILQ_NEXT(host, link));) {
        cox_host_dismiss(host);
        left += cox_host_within_reach(host);
    }
    return left;
}

static void leave(void *server)
{
    cox_server_stop(server, false);
}

/* Whoever asked for the stop is answered first. */
static void conclude(struct process *process)
{
    process->server.ended = true;
    cox_watches_wake_all(&process->server);
    process->farewell.run = leave;
    process->farewell.arg = &process->server;
    cox_store_when_readable(process->server.store, &process->farewell);
}

static void on_review(void *arg)
{
    struct process *process = arg;
    struct cox_server *server = &process->server;
    cox_timer_set(process->review, REVIEW_EVERY_MS); /* hope for a host can just run out */
    give_up_runs(server, false);
    if (server->jobs.count && !process->dismissing)
        return;
    bool pools_left = !cox_pools_wind_up(server); /* which bound their own wait */
    size_t left = dismiss_agents(process) + pools_left;
    if (left < process->agents_left || pools_left) {
        process->agents_left = left;
        cox_timer_set(process->patience, AGENT_EXIT_WAIT_MS);
    }
    process->dismissing = true;
    if (!left)
        conclude(process);
}

void cox_server_continue_stopping(struct cox_server *server)
{
    if (server->ending_all)
        cox_timer_set(((struct process *)server)->review, 0);
}

void cox_server_stop(struct cox_server *server, bool all)
{
    struct process *process = (struct process *)server;
    if (!all) {
        dismiss_local_agent(server);
        event_base_loopexit(server->base, NULL);
        return;
    }
    if (server->ending_all)
        return;
    server->ending_all = true;
    process->agents_left = SIZE_MAX;
    struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &server->pools, link)
        cox_pool_seek_lost_hosts(pool);
    int64_t grace_ms = 0;
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        cox_job_cancel(job, -1, "cancelled by `cox server stop --all`");
        grace_ms = COX_MAX(grace_ms, job->spec->grace_ms);
    }
    cox_timer_set(process->patience, grace_ms + CANCEL_WAIT_MS);
    cox_store_commit_now(server->store);
}

static void on_patience_ended(void *arg)
{
    struct process *process = arg;
    struct cox_server *server = &process->server;
    if (!process->answered) {
        cox_server_ready(server);
    } else if (process->dismissing) {
        conclude(process);
    } else { /* a task that will not end must not keep the other hosts from being cleared */
        give_up_runs(server, true);
        process->dismissing = true;
        cox_server_continue_stopping(server);
    }
}

static void on_signal(evutil_socket_t number, short what, void *server)
{
    (void)number;
    (void)what;
    cox_server_stop(server, false);
}

static void renew(void *arg)
{
    struct process *process = arg;
    process->lease_held = cox_lease_renew(process->lease);
    malloc_trim(0);
}

static void on_renewed(void *arg)
{
    struct process *process = arg;
    cox_timer_set(process->renewal, COX_LEASE_RENEWAL_MS);
    /* With its socket gone, as after a cleaning of /tmp, no client could ever reach this server. */
    if (process->lease_held && (!process->answered || cox_api_reachable(process->server.api)))
        return;
    cox_log("stopping, since the home or the socket has been removed or taken over");
    cox_server_stop(&process->server, false);
}

static void on_renewal_due(void *arg)
{
    struct process *process = arg;
    cox_workers_submit(process->server.workers, renew, on_renewed, process);
}

static void on_settle(void *server)
{
    cox_dispatch_settle(server);
    cox_accounts_save(server);
}

static void on_committed(void *server)
{
    cox_dispatch_committed(server);
    cox_booths_committed(server);
    cox_removals_continue(server);
}

/* Clients and the agent start another server, and that one repairs the file. */
static void on_damaged(void *server)
{
    (void)server;
    _exit(1);
}

static void on_link(void *server, int fd)
{
    cox_link_accept(server, fd);
}

static int open_store(struct cox_server *server, struct cox_error *err)
{
    static const struct cox_store_hooks hooks = {on_settle, on_committed, on_damaged};
    server->store =
        cox_store_open(server->base, server->home.dir, &hooks, server, &server->problems, err);
    if (!server->store)
        return -1;
    bool damaged = server->problems.count > 0;
    cox_reload_start(server);
    cox_booths_start(server);
    cox_dispatch_start(server);
    cox_lending_start(server);
    server->collector = cox_gc_create(server);
    cox_monitor_start(server);
    cox_accounts_start(server);
    cox_users_start(server);
    cox_shares_start(server);
    cox_notifier_start(server);
    if (cox_pools_load(server, err) < 0)
        return -1;
    cox_jobs_load(server, damaged);
    cox_booths_load(server);
    cox_apps_start(server);
    cox_queues_follow(server);
    cox_queues_load_usage(server);
    for (size_t i = 0; i < server->problems.count; i++) {
        const char *text = server->problems.items[i];
        cox_log("%s", text);
        cox_store_add_event(
            server->store,
            &(struct cox_event){.kind = "server", .task = -1, .state = -1, .text = text});
    }
    return 0;
}

static int start(struct process *process, struct cox_error *err)
{
    static const int stop_signals[] = {SIGTERM, SIGINT};
    struct cox_server *server = &process->server;
    server->started_us = server->last_remote_id = cox_wall_us(); /* above an earlier server's ids */
    server->workers = cox_workers_create(server->base, WORKER_THREADS);
    process->renewal = cox_timer_create(server->base, on_renewal_due, process);
    process->patience = cox_timer_create(server->base, on_patience_ended, process);
    process->review = cox_timer_create(server->base, on_review, process);
    for (size_t i = 0; i < COX_COUNT(stop_signals); i++) {
        process->signals[i] = evsignal_new(server->base, stop_signals[i], on_signal, server);
        event_add(process->signals[i], NULL);
    }
    if (open_store(server, err) < 0 || !(server->api = cox_api_create(server, err)))
        return -1;
    int fd = cox_unix_listen(server->home.link_socket, err);
    if (fd < 0)
        return -1;
    process->link_listener = cox_listener_create(server->base, fd, on_link, server);
    cox_pools_start(server);
    cox_timer_set(process->renewal, COX_LEASE_RENEWAL_MS);
    bool known = cox_local_host(server->local)->record.detected.cpus > 0;
    cox_timer_set(process->patience, known ? KNOWN_AGENT_WAIT_MS : FIRST_AGENT_WAIT_MS);
    return 0;
}

static void shut_down(struct process *process)
{
    struct cox_server *server = &process->server;
    cox_api_destroy(server->api);
    server->api = NULL;
    process->answered = false; /* for a renewal that ends below */
    cox_workers_destroy(server->workers);
    cox_monitor_stop(server);
    if (process->link_listener)
        unlink(server->home.link_socket);
    cox_listener_destroy(process->link_listener);
    cox_links_close(server);
    cox_pools_stop(server);
    cox_gc_destroy(server->collector);
    cox_reload_stop(server);
    if (server->local) {
        cox_queues_save_usage(server, true);
        cox_jobs_save(server);
    }
    cox_accounts_stop(server);
    cox_jobs_unload(server);
    cox_lending_stop(server);
    cox_booths_stop(server);
    cox_apps_stop(server);
    cox_notifier_stop(server);
    cox_shares_stop(server);
    cox_users_stop(server);
    cox_audit_stop(server);
    cox_store_close(server->store);
    cox_pools_destroy(server);
    cox_mirror_destroy(server->mirror);
    if (process->cleared) {
        struct cox_error ignored;
        cox_tree_remove(server->home.agent_dir, &ignored);
    }
    cox_timer_destroy(process->renewal);
    cox_timer_destroy(process->patience);
    cox_timer_destroy(process->review);
    for (size_t i = 0; i < COX_COUNT(process->signals); i++)
        event_free(process->signals[i]);
    cox_map_free(&server->watches);
    cox_config_free(&server->config);
    cox_strv_free(&server->problems);
}

static int serve(struct process *process)
{
    struct cox_server *server = &process->server;
    TAILQ_INIT(&server->queue);
    TAILQ_INIT(&server->blocked);
    TAILQ_INIT(&server->changed);
    TAILQ_INIT(&server->saving);
    TAILQ_INIT(&server->outbox);
    TAILQ_INIT(&server->pools);
    TAILQ_INIT(&server->hosts);
    server->base = event_base_new();
    /* systemd's cleaning of /tmp passes over a directory that is locked this way. */
    int runtime_fd = open(server->home.runtime_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(runtime_fd, LOCK_SH | LOCK_NB);

    struct cox_error err;
    int result = start(process, &err);
    if (result == 0)
        event_base_dispatch(server->base);
    else
        give_verdict(process, &err);
    shut_down(process);
    close(runtime_fd);
    event_base_free(server->base);
    return result;
}

int cox_server_main(const char *config_path)
{
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    cox_raise_limits();
    mallopt(M_ARENA_MAX, 1); /* threads allocate little, and an arena each would keep it all */
    fcntl(VERDICT_FD, F_SETFD, FD_CLOEXEC);

    struct process process = {0};
    struct cox_home *home = &process.server.home;
    struct cox_error err;
    int result = -1;
    if (cox_home_open(home, &err) == 0) {
        cox_str_replace(&home->config_path, config_path);
        process.lease = cox_lease_take(home, &err);
    }
    if (process.lease)
        result = serve(&process);
    else
        give_verdict(&process, err.code == EALREADY ? NULL : &err);
    cox_lease_release(process.lease);
    cox_home_free(home);
    return result == 0 ? 0 : 1;
}

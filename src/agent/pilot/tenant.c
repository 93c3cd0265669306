#include "agent/pilot/tenant.h"

#include "agent/dirs.h"
#include "agent/peers.h"
#include "agent/service.h"
#include "base/address.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/membership.h"
#include "link/ticket.h"
#include "model/task.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_MS = 250,
    LONGEST_PAUSE_MS = 4000,
    DOUBT_MS = 1000,
    WATCH_MS = 5000,
    TOLERANCE_MS = 1000, /* so that we never refuse what the server has just found to fit */
    MAX_WHEREABOUTS_BYTES = 65536
};

static const char verdict_name[] = "left";
static const char notice_name[] = "notice";

struct cox_tenant {
    struct cox_agent *agent;
    struct cox_dial *dial;
    struct cox_tls *tls;
    int64_t dial_at_ms, pause_ms;
    char *trouble; /* why the last dial failed */
    bool has_notice;
    struct cox_timer *doubt, *watch;
};

static void drop_tunnel(struct cox_tenant *tenant)
{
    cox_tls_destroy(tenant->tls);
    tenant->tls = NULL;
}

/* The link then finds its end closed, and redials. */
static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    (void)why;
    drop_tunnel(arg);
}

static void on_dialled(void *arg, struct cox_tls *tls, const struct cox_error *err)
{
    struct cox_tenant *tenant = arg;
    tenant->dial = NULL;
    int pair[2];
    struct cox_error failure;
    if (!tls || cox_socket_pair(pair, &failure) < 0) {
        const char *trouble = (err ? err : &failure)->message;
        if (!cox_streq(trouble, tenant->trouble))
            cox_log("no server: %s", trouble);
        cox_str_replace(&tenant->trouble, trouble);
        cox_tls_destroy(tls);
        return;
    }
    union cox_address own; /* where the other nodes can reach us too */
    if (cox_tls_own_address(tls, &own))
        cox_json_set_str(tenant->agent->settings, "address", cox_address_endpoint(&own).host);
    tenant->tls = tls;
    cox_tls_carry(tls, pair[0], on_tunnel_closed, tenant);
    cox_uplink_attach(tenant->agent, pair[1], pair[1]);
    cox_peers_shrink_soon(tenant->agent);
}

/* A server that has moved, as to another login node, says so on the shared disk. */
static void reread_whereabouts(json_t *settings)
{
    char *path = cox_json_dup(settings, "whereabouts_path");
    struct cox_buf text = {0};
    struct cox_error ignored;
    json_t *news = path && cox_file_read(path, MAX_WHEREABOUTS_BYTES, &text, &ignored) == 0
                       ? cox_json_parse(text.data, text.size, &ignored)
                       : NULL;
    if (json_array_size(json_object_get(news, "addresses")))
        json_object_set(settings, "whereabouts", news);
    json_decref(news);
    cox_buf_free(&text);
    free(path);
}

void cox_tenant_dial(struct cox_tenant *tenant)
{
    if (!tenant || tenant->dial || cox_monotonic_ms() < tenant->dial_at_ms)
        return;
    json_t *settings = tenant->agent->settings;
    tenant->dial_at_ms = cox_monotonic_ms() + tenant->pause_ms;
    tenant->pause_ms = COX_MIN(tenant->pause_ms * 2, LONGEST_PAUSE_MS);
    if (tenant->trouble)
        reread_whereabouts(settings);
    drop_tunnel(tenant);
    tenant->dial = cox_whereabouts_dial(
        tenant->agent->base, json_object_get(settings, "whereabouts"),
        cox_json_word(settings, "identity"), cox_json_word(settings, "key"), on_dialled, tenant);
}

void cox_tenant_welcomed(struct cox_tenant *tenant, const json_t *welcome)
{
    if (!tenant)
        return;
    if (tenant->trouble)
        cox_log("connected to the server");
    cox_str_replace(&tenant->trouble, NULL);
    tenant->pause_ms = FIRST_PAUSE_MS;
    if (cox_json_word(welcome, "host")) /* the node's own name may be another host's */
        json_object_set(tenant->agent->settings, "host", json_object_get(welcome, "host"));
}

void cox_tenant_give_notice(struct cox_tenant *tenant)
{
    if (!tenant || tenant->has_notice)
        return;
    tenant->has_notice = true;
    /* The engine's KILL may miss a keeper, which then starts another agent. */
    char *path = cox_path_join(tenant->agent->dir, notice_name);
    cox_file_replace(path, "", 0, 0600, false, &(struct cox_error){0});
    free(path);
    cox_timer_stop(tenant->doubt);
    cox_runs_send_results(tenant->agent);
    cox_str_replace(&tenant->agent->trouble, "its pilot is being ended");
    cox_uplink_heartbeat(tenant->agent);
    if (tenant->agent->welcomed)
        cox_conn_send(tenant->agent->uplink, COX_MSG_NOTICE, 0, NULL, 0);
    cox_agent_clear(tenant->agent, "its pilot is being ended");
}

bool cox_tenant_admits(const struct cox_tenant *tenant, int64_t least_ms)
{
    if (!tenant)
        return true;
    int64_t end_us = cox_json_int(tenant->agent->settings, "end_us", 0);
    return !tenant->has_notice &&
           (!end_us || least_ms <= (end_us - cox_wall_us()) / 1000 + TOLERANCE_MS);
}

bool cox_tenant_owns_cpus(const struct cox_tenant *tenant)
{
    if (!tenant)
        return true;
    int64_t found = tenant->agent->hardware.cpus;
    return found <= cox_json_int(json_object_get(tenant->agent->settings, "pilot"), "cpus", found);
}

/* An engine signals all of a job's processes, in any order, so a task may die of it before we are
 * told. */
static bool may_be_the_engines(const struct cox_agent_run *run)
{
    struct cox_result result;
    struct cox_frame frame = {.data = run->entry->result, .size = run->entry->result_size};
    return !run->cancel_reason && cox_result_decode(&frame, &result) &&
           (result.state == COX_CANCELLED || result.state == COX_LOST ||
            result.exit_code == COX_EXIT_SIGNAL_BASE + SIGTERM ||
            result.exit_code == COX_EXIT_SIGNAL_BASE + SIGKILL);
}

bool cox_tenant_withholds(struct cox_tenant *tenant, const struct cox_agent_run *run)
{
    if (!tenant || tenant->has_notice)
        return tenant != NULL;
    struct cox_agent *agent = tenant->agent;
    if (!agent->welcomed && !agent->clearing) { /* its wait for a server starts again */
        agent->alone_since_ms = cox_monotonic_ms();
        agent->quitting = agent->quitting && !agent->forsaken;
    }
    if (!may_be_the_engines(run))
        return false;
    cox_timer_ensure(tenant->doubt, DOUBT_MS);
    return true;
}

static void on_doubt_over(void *arg)
{
    const struct cox_tenant *tenant = arg;
    cox_runs_release_results(tenant->agent);
}

static bool has_lost_warden(const struct cox_tenant *tenant)
{
    pid_t warden = (pid_t)cox_json_int(tenant->agent->settings, "warden", 0);
    return warden > 0 && kill(warden, 0) < 0;
}

static void watch_warden(void *arg)
{
    struct cox_tenant *tenant = arg;
    char *path = cox_path_join(tenant->agent->dir, notice_name);
    bool had_notice = access(path, F_OK) == 0;
    free(path);
    if (had_notice || has_lost_warden(tenant))
        cox_tenant_give_notice(tenant);
    else
        cox_timer_set(tenant->watch, WATCH_MS);
}

struct cox_tenant *cox_tenant_create(struct cox_agent *agent)
{
    if (!json_object_get(agent->settings, "pilot"))
        return NULL;
    struct cox_tenant *tenant = cox_alloc(1, sizeof(*tenant));
    *tenant = (struct cox_tenant){.agent = agent,
                                  .pause_ms = FIRST_PAUSE_MS,
                                  .doubt = cox_timer_create(agent->base, on_doubt_over, tenant),
                                  .watch = cox_timer_create(agent->base, watch_warden, tenant)};
    cox_timer_set(tenant->watch, 0);
    return tenant;
}

static void write_file(const char *path, const struct cox_buf *text)
{
    struct cox_error err;
    if (cox_file_replace(path, text->data, text->size, 0600, false, &err) < 0)
        cox_log("%s", err.message);
}

static void write_json(const char *path, const json_t *json)
{
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    write_file(path, &text);
    cox_buf_free(&text);
}

/* The legacy names the copies only once they are whole, since the engine's KILL may come first. */
static void keep_files(const struct cox_agent *agent, const json_t *runs, const char *path,
                       json_t *legacy)
{
    char *from = cox_json_dup(agent->settings, "scratch_dir");
    char *to = cox_strdupf("%s.files", path);
    struct cox_error err;
    if (cox_service_copy_runs(runs, from, to, &err) < 0) {
        cox_log("cannot keep the output and results of its tasks: %s", err.message);
    } else {
        cox_json_set_str(legacy, "kept_dir", to);
        write_json(path, legacy);
    }
    free(to);
    free(from);
}

/* What no server has stored is left on the shared disk, with which other runs ever started. The
 * scratch directory of one that was cut short is not worth the little time that is left. */
static void leave_legacy(const struct cox_tenant *tenant, const char *path)
{
    json_t *runs = json_array();
    json_t *with_files = json_array();
    size_t cursor = 0;
    for (const struct cox_agent_run *run; (run = cox_map_next(&tenant->agent->runs, &cursor));) {
        if (!run->entry)
            continue;
        json_t *item = json_pack("{s:I, s:i, s:I, s:I}", "run", (json_int_t)run->order.run,
                                 "manner", (int)run->entry->manner, "job",
                                 (json_int_t)run->order.job, "task", (json_int_t)run->order.task);
        bool has_result = !run->keeper && !(run->withheld && tenant->has_notice);
        if (has_result)
            json_object_set_new(item, "result",
                                cox_json_bytes(run->entry->result, run->entry->result_size));
        if (run->entry->manner == COX_SPOOLED || (run->entry->manner == COX_STAGED && has_result))
            json_array_append(with_files, item);
        json_array_append_new(runs, item);
    }
    json_t *legacy = json_pack("{s:i, s:o}", "version", COX_TICKET_VERSION, "runs", runs);
    write_json(path, legacy);
    if (json_array_size(with_files) && cox_json_bool(tenant->agent->settings, "keeps_files"))
        keep_files(tenant->agent, with_files, path, legacy);
    json_decref(with_files);
    json_decref(legacy);
}

void cox_tenant_destroy(struct cox_tenant *tenant)
{
    if (!tenant)
        return;
    const struct cox_agent *agent = tenant->agent;
    char *legacy_path = cox_json_dup(agent->settings, "legacy_path");
    if (legacy_path && (agent->forsaken || tenant->has_notice))
        leave_legacy(tenant, legacy_path);
    free(legacy_path);
    bool failed = agent->newcomer && agent->forsaken;
    if (agent->forsaken)
        cox_log(failed ? "leaving, since the server cannot be reached from this node"
                       : "leaving, since there is no server and no work");
    char *path = cox_path_join(agent->dir, verdict_name);
    write_file(path, &(struct cox_buf){.data = failed ? "1" : "0", .size = 1});
    free(path);
    if (has_lost_warden(tenant))
        cox_dirs_clear(agent->dir, agent->settings);
    cox_dial_cancel(tenant->dial);
    cox_tls_destroy(tenant->tls);
    cox_timer_destroy(tenant->doubt);
    cox_timer_destroy(tenant->watch);
    free(tenant->trouble);
    free(tenant);
}

int cox_tenant_verdict(const char *agent_dir)
{
    char *path = cox_path_join(agent_dir, verdict_name);
    char *line = cox_file_first_line(path);
    int verdict = line ? !cox_streq(line, "0") : -1;
    free(line);
    free(path);
    return verdict;
}

/* The agent dials the server, or is reached by a bridge. It says what it has, and takes orders
 * until the link breaks. */
#include "agent/core.h"

#include "agent/asks.h"
#include "agent/facts.h"
#include "agent/fanout.h"
#include "agent/gate.h"
#include "agent/loans.h"
#include "agent/owner.h"
#include "agent/peers.h"
#include "agent/pilot/tenant.h"
#include "agent/relay.h"
#include "agent/sampling.h"
#include "agent/via/depot.h"
#include "agent/volunteer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/sock.h"
#include "link/home.h"
#include "link/loan.h"
#include "link/peer.h"
#include "link/sample.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    HEARTBEAT_MS = 5000,
    REDIAL_MS = 1000,
    RESTART_SERVER_AFTER_MS = 5000,
    RESTART_SERVER_EVERY_MS = 30000,
    LINGER_MS = 10 * 60 * 1000,
    NEWCOMER_LINGER_MS = 30000
};

void cox_uplink_send(struct cox_agent *agent, uint32_t type, int64_t id, const void *data,
                     size_t size)
{
    if (agent->welcomed)
        cox_conn_send(agent->uplink, type, id, data, size);
}

void cox_uplink_send_error(struct cox_agent *agent, uint32_t type, int64_t id,
                           const struct cox_error *err)
{
    if (agent->welcomed)
        cox_conn_send_json(agent->uplink, type, id, cox_json_from_error(err));
}

void cox_uplink_heartbeat(struct cox_agent *agent)
{
    if (!agent->welcomed || cox_conn_unsent(agent->uplink) > COX_MAX_FRAME_BYTES)
        return;
    struct sysinfo info;
    json_t *beat = json_object();
    if (sysinfo(&info) == 0)
        cox_json_set_real(beat, "load", (double)info.loads[0] / (1 << SI_LOAD_SHIFT));
    cox_json_set_int(beat, "mem_available_bytes", cox_available_memory());
    cox_json_set_str(beat, "trouble", agent->trouble);
    cox_json_set_str(beat, "owner", cox_owner_presence(agent));
    cox_conn_send_json(agent->uplink, COX_MSG_HEARTBEAT, 0, beat);
}

static void on_heartbeat(void *arg)
{
    struct cox_agent *agent = arg;
    cox_owner_look(agent);
    cox_uplink_heartbeat(agent);
    cox_sampling_on_heartbeat(agent);
    cox_keepers_retire_idle(agent);
    if (agent->gate && !agent->uplink)
        cox_timer_set(agent->redial, 0);
    cox_peers_on_heartbeat(agent);
    malloc_trim(0);
    cox_timer_set(agent->heartbeat, HEARTBEAT_MS);
}

static void on_welcome(struct cox_agent *agent, const struct cox_frame *frame)
{
    json_t *welcome = cox_frame_json(frame);
    agent->slots.total = (struct cox_resources){cox_json_int(welcome, "cpus", 0),
                                                cox_json_int(welcome, "mem_bytes", 0),
                                                cox_json_int(welcome, "gpus", 0)};
    cox_owner_set_terms(agent, json_object_get(welcome, "when_idle"));
    agent->server_needed = cox_json_bool(welcome, "needed");
    cox_tenant_welcomed(agent->tenant, welcome);
    json_decref(welcome);
    if (!agent->welcomed) {
        agent->welcomed = true;
        agent->quitting = agent->clearing;
        agent->newcomer = agent->forsaken = false;
        cox_uplink_heartbeat(agent);
        cox_runs_repeat_reports(agent);
        cox_agent_ask_again(agent);
        cox_peers_welcomed(agent);
    }
    cox_runs_launch(agent);
}

static void on_quit(struct cox_agent *agent, const struct cox_frame *frame)
{
    json_t *order = cox_frame_json(frame);
    bool clear = cox_json_bool(order, "clear");
    if (agent->volunteer && cox_json_bool(order, "removed"))
        cox_volunteer_removed(agent->volunteer);
    json_decref(order);
    agent->quitting = true;
    if (clear)
        cox_agent_clear(agent, "its host was removed");
    else
        cox_agent_leave_if_done(agent);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_agent *agent = arg;
    if (cox_depot_on_frame(agent, frame))
        return;
    if (frame->type == COX_MSG_WELCOME) {
        on_welcome(agent, frame);
    } else if (frame->type == COX_MSG_NAME_SLOTS) {
        cox_loans_on_name_slots(agent, frame->id);
    } else if (frame->type == COX_MSG_ASK_ANSWER) {
        cox_agent_pass_answer(agent, frame);
    } else if (frame->type == COX_MSG_QUIT) {
        on_quit(agent, frame);
    } else if (frame->type >= COX_MSG_OPEN && frame->type <= COX_MSG_RESET) {
        if (!cox_relays_on_frame(agent->relays, frame))
            cox_streams_on_frame(agent, frame);
    } else if (frame->type >= COX_MSG_DIAL && frame->type <= COX_MSG_LAST_OF_PEERS) {
        cox_peers_on_frame(agent, frame);
    } else if (cox_is_fanout_message(frame->type)) {
        cox_fanout_on_order(agent, frame);
    } else if (cox_is_monitor_message(frame->type)) {
        cox_sampling_on_frame(agent, frame);
    } else {
        cox_runs_on_order(agent, frame);
    }
}

static void hang_up(struct cox_agent *agent)
{
    cox_depot_uplink_lost(agent->depot);
    cox_fanout_uplink_lost(agent);
    cox_sampling_uplink_lost(agent);
    cox_streams_close_all(agent);
    cox_relays_close_all(agent->relays);
    cox_conn_destroy(agent->uplink);
    cox_gate_release_bridge(agent->gate);
    agent->uplink = NULL;
    agent->welcomed = false;
}

static void on_closed(void *arg)
{
    struct cox_agent *agent = arg;
    if (agent->welcomed)
        agent->alone_since_ms = cox_monotonic_ms();
    hang_up(agent);
    cox_timer_set(agent->redial, agent->gate || agent->tenant ? 0 : REDIAL_MS);
    if (agent->gate && agent->newcomer) /* the server has given up on us, and will not be back */
        cox_agent_clear(agent, "");
}

void cox_uplink_drop(struct cox_agent *agent)
{
    on_closed(agent);
}

static void say_hello(struct cox_agent *agent)
{
    json_t *hello = json_object();
    cox_json_set_int(hello, "version", COX_PROTOCOL_VERSION);
    json_object_set(hello, "key", json_object_get(agent->settings, "key"));
    json_object_set(hello, "name", json_object_get(agent->settings, "host"));
    cox_json_set_str(hello, "instance", cox_ledger_instance(agent->ledger));
    cox_json_set_int(hello, "pid", getpid());
    cox_json_set_int(hello, "cpus", agent->hardware.cpus);
    cox_json_set_int(hello, "mem_bytes", agent->hardware.mem_bytes);
    cox_json_set_int(hello, "gpus", (int64_t)agent->hardware.gpus.count);
    json_object_set(hello, "offer", json_object_get(agent->settings, "offer"));
    cox_facts_add(hello, agent->settings);
    json_object_set_new(hello, "runs", cox_runs_list(agent));
    cox_conn_send_json(agent->uplink, COX_MSG_HELLO, 0, hello);
}

/* A server on this host that died in the night would leave the rest of a sweep waiting. */
static void restart_server(const struct cox_agent *agent)
{
    if (!json_object_get(agent->settings, "home") || fork() != 0)
        return;
    cox_close_from(3);
    struct cox_home home = {.dir = cox_json_dup(agent->settings, "home"),
                            .config_path = cox_json_dup(agent->settings, "config"),
                            .log_path = cox_json_dup(agent->settings, "server_log")};
    struct cox_error err;
    if (access(home.dir, F_OK) == 0 && cox_home_start_server(&home, &err) < 0)
        cox_log("cannot restart the server: %s", err.message);
    _exit(0);
}

static void carry_on_alone(struct cox_agent *agent)
{
    int64_t now = cox_monotonic_ms();
    int64_t alone_ms = now - agent->alone_since_ms;
    int64_t linger_ms = cox_json_int(agent->settings, "linger_ms", LINGER_MS);
    if (agent->gate && agent->newcomer && alone_ms > NEWCOMER_LINGER_MS) {
        cox_agent_clear(agent, "");
    } else if ((alone_ms > linger_ms && !cox_json_bool(agent->settings, "volunteer") &&
                !cox_depot_is_needed(agent->depot)) ||
               !cox_agent_has_dir(agent)) {
        agent->quitting = agent->forsaken = true;
        cox_agent_leave_if_done(agent);
    } else if ((agent->runs.count || agent->server_needed) && !agent->quitting &&
               alone_ms > RESTART_SERVER_AFTER_MS &&
               now - agent->server_started_ms > RESTART_SERVER_EVERY_MS) {
        agent->server_started_ms = now;
        restart_server(agent);
    }
    if (!agent->gate) /* one that waits for a bridge looks again at its heartbeat */
        cox_timer_set(agent->redial, REDIAL_MS);
}

void cox_uplink_attach(struct cox_agent *agent, int input_fd, int output_fd)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = on_closed};
    if (agent->welcomed)
        agent->alone_since_ms = cox_monotonic_ms();
    hang_up(agent);
    agent->uplink = cox_conn_create(agent->base, input_fd, &ops, agent);
    if (output_fd != input_fd)
        cox_conn_set_output(agent->uplink, output_fd);
    cox_conn_trust(agent->uplink);
    say_hello(agent);
}

static void dial(void *arg)
{
    struct cox_agent *agent = arg;
    if (agent->uplink)
        return;
    if (agent->volunteer && access(agent->dir, F_OK) == 0) {
        cox_volunteer_dial(agent->volunteer);
        return;
    }
    cox_tenant_dial(agent->tenant);
    struct cox_error err;
    char *address = cox_json_dup(agent->settings, "server");
    int fd = address ? cox_unix_connect(address, &err) : -1;
    free(address);
    if (fd < 0)
        carry_on_alone(agent);
    else
        cox_uplink_attach(agent, fd, fd);
}

void cox_uplink_start(struct cox_agent *agent)
{
    agent->alone_since_ms = cox_monotonic_ms();
    agent->server_started_ms = agent->alone_since_ms - RESTART_SERVER_EVERY_MS;
    agent->redial = cox_timer_create(agent->base, dial, agent);
    agent->heartbeat = cox_timer_create(agent->base, on_heartbeat, agent);
    cox_timer_set(agent->redial, 0);
    cox_timer_set(agent->heartbeat, HEARTBEAT_MS);
}

void cox_uplink_stop(struct cox_agent *agent)
{
    cox_depot_destroy(agent->depot); /* before the link closes, which says that all is cleared */
    agent->depot = NULL;
    hang_up(agent);
    cox_timer_destroy(agent->redial);
    cox_timer_destroy(agent->heartbeat);
}

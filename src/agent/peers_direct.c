/* A call asks the server for a route unless one is known, connects, and then is a tunnel. Its
 * socket is not read before that, so at any earlier stage it can still be carried by the server
 * instead. */
#include "agent/peers_direct.h"

#include "agent/peers.h"
#include "agent/streams.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/dial.h"
#include "link/peer.h"
#include "link/tls_port.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROUTE_MS = 2000,
    MOST_ASKS = 2, /* one is lost if the far agent dies just then */
    CONNECT_MS = 700,
    HANDSHAKE_MS = 5000,
    AVOID_MS = 5 * 60 * 1000,
    MAX_REMEMBERED = 256
};

struct call {
    struct cox_direct *direct;
    int64_t number;
    char *host;
    struct cox_tls *tls;

    /* Of one that we make, until it is a tunnel. */
    json_t *request;
    int fd;
    int asks;
    struct cox_timer *asking; /* while the server has yet to answer */
    struct cox_dial *dial;
};

struct cox_direct {
    struct cox_agent *agent;
    struct cox_map calls;
    int64_t last_number;
    json_t *routes;  /* by scope, with the far host in it: `address` and `ticket` */
    json_t *avoided; /* hosts that could not be reached, and until when */
    struct cox_tls_port *port;
    int port_number;
};

static void remember(json_t *table, const char *key, json_t *value)
{
    json_object_del(table, key);
    if (json_object_size(table) == MAX_REMEMBERED)
        json_object_del(table, json_object_iter_key(json_object_iter(table)));
    json_object_set_new(table, key, value);
}

static struct call *add_call(struct cox_direct *direct, const char *host)
{
    struct call *call = cox_alloc(1, sizeof(*call));
    *call = (struct call){
        .direct = direct, .number = ++direct->last_number, .host = cox_strdup(host), .fd = -1};
    cox_map_put(&direct->calls, call->number, call);
    return call;
}

static void destroy(struct call *call)
{
    if (call->fd >= 0)
        close(call->fd);
    cox_tls_destroy(call->tls);
    cox_dial_cancel(call->dial);
    cox_timer_destroy(call->asking);
    json_decref(call->request);
    free(call->host);
    free(call);
}

static void end_call(struct call *call)
{
    cox_map_remove(&call->direct->calls, call->number);
    destroy(call);
}

static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    (void)why;
    end_call(arg);
}

/* The kernel notices a dead host or a cut link, but only the server a stopped or hung agent. */
static void watch(const struct call *call)
{
    struct cox_agent *agent = call->direct->agent;
    if (agent->welcomed)
        cox_conn_send_json(agent->uplink, COX_MSG_WATCH, 0, json_pack("{s:s}", "host", call->host));
}

static void open_tunnel(struct call *call, struct cox_tls *tls, int fd)
{
    call->tls = tls;
    cox_tls_carry(tls, fd, on_tunnel_closed, call);
    watch(call);
    cox_peers_shrink_soon(call->direct->agent);
}

static void go_by_server(void *arg)
{
    struct call *call = arg;
    cox_streams_dial(call->direct->agent, json_incref(call->request), call->fd);
    call->fd = -1;
    end_call(call);
}

static char *scope_with(const struct call *call, const char *host)
{
    return cox_peer_scope(host, cox_json_word(call->request, "service"),
                          cox_json_int(call->request, "id", 0));
}

static void ask(void *arg)
{
    struct call *call = arg;
    struct cox_agent *agent = call->direct->agent;
    if (!agent->welcomed || call->asks++ == MOST_ASKS) {
        go_by_server(call);
        return;
    }
    if (!call->asking)
        call->asking = cox_timer_create(agent->base, ask, call);
    cox_timer_set(call->asking, ROUTE_MS);
    cox_conn_send_json(agent->uplink, COX_MSG_ROUTE, call->number, json_incref(call->request));
}

static void on_dialled(void *arg, struct cox_tls *tls, const struct cox_error *err)
{
    struct call *call = arg;
    call->dial = NULL;
    if (tls) {
        json_object_del(call->direct->avoided, call->host);
        open_tunnel(call, tls, call->fd);
        call->fd = -1;
    } else if (!call->asks && err->code != ETIMEDOUT) {
        ask(call); /* a new agent there has another port */
    } else {
        cox_log("%s will be reached through the server: %s", call->host, err->message);
        remember(call->direct->avoided, call->host, json_integer(cox_monotonic_ms() + AVOID_MS));
        go_by_server(call);
    }
}

static void follow(struct call *call, const json_t *route)
{
    struct cox_agent *agent = call->direct->agent;
    struct cox_strv addresses = {0};
    cox_strv_add(&addresses, cox_json_word(route, "address"));
    char *scope = scope_with(call, cox_json_word(agent->settings, "host"));
    struct cox_dial_plan plan = {.addresses = &addresses,
                                 .identity = scope,
                                 .key = cox_json_word(route, "ticket"),
                                 .connect_ms = CONNECT_MS,
                                 .handshake_ms = HANDSHAKE_MS};
    call->dial = cox_dial_start(agent->base, &plan, on_dialled, call);
    free(scope);
    cox_strv_free(&addresses);
}

void cox_direct_dial(struct cox_direct *direct, json_t *request, int fd)
{
    const struct cox_agent *agent = direct->agent;
    struct call *call = add_call(direct, cox_json_word(request, "host"));
    call->request = request;
    call->fd = fd;
    char *scope = scope_with(call, call->host);
    const json_t *route = json_object_get(direct->routes, scope);
    free(scope);
    bool avoided = cox_json_int(direct->avoided, call->host, INT64_MIN) > cox_monotonic_ms();
    if (!cox_json_word(agent->settings, "address") || (avoided && agent->welcomed))
        go_by_server(call);
    else if (route)
        follow(call, route);
    else
        ask(call);
}

static void on_route(struct cox_direct *direct, int64_t number, json_t *route)
{
    struct call *call = cox_map_get(&direct->calls, number);
    if (!call || !call->asking)
        return;
    cox_timer_destroy(call->asking);
    call->asking = NULL;
    if (cox_json_bool(route, "refused")) {
        end_call(call);
        return;
    }
    if (!cox_json_word(route, "address") || !cox_json_word(route, "ticket")) {
        go_by_server(call);
        return;
    }
    char *scope = scope_with(call, call->host);
    remember(direct->routes, scope, json_incref(route));
    free(scope);
    follow(call, route);
}

static bool find_ticket(void *arg, const char *scope, char ticket[COX_HASH_SIZE])
{
    const struct cox_direct *direct = arg;
    json_t *request = cox_peer_scope_parse(scope);
    if (!request)
        return false;
    json_decref(request);
    cox_hmac(cox_json_word(direct->agent->settings, "key"), scope, ticket);
    return true;
}

static void on_admitted(void *arg, struct cox_tls *tls, const union cox_address *from)
{
    (void)from;
    struct cox_direct *direct = arg;
    json_t *request = cox_peer_scope_parse(cox_tls_identity(tls));
    struct cox_error ignored;
    int fd = cox_peers_answer(direct->agent, request, &ignored);
    if (fd < 0)
        cox_tls_destroy(tls);
    else
        open_tunnel(add_call(direct, cox_json_word(request, "from")), tls, fd);
    json_decref(request);
}

static void on_listen(struct cox_direct *direct, int64_t number, json_t *order)
{
    static const struct cox_tls_port_ops ops = {find_ticket, on_admitted};
    struct cox_agent *agent = direct->agent;
    const char *own = cox_json_word(agent->settings, "address");
    union cox_address address;
    if (!direct->port && own && cox_address_parse(own, 0, &address)) {
        struct cox_error err;
        direct->port = cox_tls_port_open(agent->base, &address, &ops, direct, &err);
        if (direct->port)
            direct->port_number = cox_address_endpoint(&address).port;
        else
            cox_log("peers will reach this host through the server: %s", err.message);
    }
    cox_json_set_int(order, "port", direct->port_number);
    cox_conn_send_json(agent->uplink, COX_MSG_LISTEN, number, json_incref(order));
}

static void on_host_down(struct cox_direct *direct, const char *host)
{
    size_t cursor = 0;
    for (struct call *call; (call = cox_map_next(&direct->calls, &cursor));) {
        if (cox_streq(call->host, host)) {
            end_call(call);
            cursor = 0;
        }
    }
}

void cox_direct_on_frame(struct cox_direct *direct, const struct cox_frame *frame)
{
    json_t *message = cox_frame_json(frame);
    if (frame->type == COX_MSG_ROUTE)
        on_route(direct, frame->id, message);
    else if (frame->type == COX_MSG_LISTEN && message)
        on_listen(direct, frame->id, message);
    else if (frame->type == COX_MSG_WATCH)
        on_host_down(direct, cox_json_word(message, "host"));
    json_decref(message);
}

void cox_direct_welcomed(struct cox_direct *direct)
{
    size_t cursor = 0;
    for (const struct call *call; (call = cox_map_next(&direct->calls, &cursor));) {
        if (call->tls)
            watch(call);
    }
}

struct cox_direct *cox_direct_create(struct cox_agent *agent)
{
    struct cox_direct *direct = cox_alloc(1, sizeof(*direct));
    *direct =
        (struct cox_direct){.agent = agent, .routes = json_object(), .avoided = json_object()};
    return direct;
}

void cox_direct_destroy(struct cox_direct *direct)
{
    cox_tls_port_close(direct->port);
    size_t cursor = 0;
    for (struct call *call; (call = cox_map_next(&direct->calls, &cursor));)
        destroy(call);
    cox_map_free(&direct->calls);
    json_decref(direct->routes);
    json_decref(direct->avoided);
    free(direct);
}

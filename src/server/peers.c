/* One end's bytes are acknowledged only while the other end's window is open, so the server never
 * holds more than the two windows. */
#include "server/peers.h"

#include "base/address.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/remote.h"
#include "server/run.h"

#include <stdlib.h>

enum { MAX_STREAMS = 16384, MAX_STREAMS_OF_VOLUNTEER = 512, MAX_REQUEST_BYTES = 4096 };

struct end {
    struct relay *relay;
    struct end *other;
    struct cox_remote remote;
};

struct relay {
    struct end ends[2];
};

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct end *end = arg;
    struct cox_stream *own = &end->remote.stream;
    struct cox_stream *other = &end->other->remote.stream;
    if (frame->type == COX_MSG_DATA && cox_stream_send(other, frame->data, frame->size)) {
        cox_stream_acknowledge(own);
    } else if (frame->type == COX_MSG_CREDIT && cox_stream_credit(own, frame)) {
        cox_stream_acknowledge(other);
    } else if (frame->type == COX_MSG_END) {
        cox_remote_close(&end->other->remote);
        free(end->relay);
    }
}

static bool may_dial(const struct cox_host *from, const struct cox_host *to, const json_t *request)
{
    const char *service = cox_json_word(request, "service");
    if (cox_streq(service, "tree") || cox_streq(service, "fold"))
        return from->pool->kind->trusted && to->pool->kind->trusted;
    return cox_streq(service, "keeper") &&
           cox_runs_are_mates(from, to, cox_json_int(request, "id", 0));
}

static void carry(struct cox_host *from, int64_t stream, struct cox_host *to, const json_t *request)
{
    struct relay *relay = cox_alloc(1, sizeof(*relay));
    for (int i = 0; i < 2; i++) {
        struct end *end = &relay->ends[i];
        *end = (struct end){relay, &relay->ends[1 - i], {.frame = on_frame, .arg = end}};
    }
    json_t *order = json_pack("{s:s}", "op", "peer");
    cox_json_set_str(order, "from", from->record.name);
    cox_json_set_str(order, "service", cox_json_word(request, "service"));
    cox_json_set_int(order, "id", cox_json_int(request, "id", 0));
    cox_remote_accept(&relay->ends[0].remote, from, stream);
    cox_remote_open(&relay->ends[1].remote, to, order);
}

static void on_dial(struct cox_host *from, int64_t stream, const json_t *request)
{
    if (stream >= 0 || cox_map_get(&from->remotes, stream))
        return;
    struct cox_host *to = cox_host_find(from->server, cox_json_word(request, "host"));
    size_t most = from->pool->kind->trusted ? MAX_STREAMS : MAX_STREAMS_OF_VOLUNTEER;
    if (to && to->conn && from->remotes.count < most && may_dial(from, to, request))
        carry(from, stream, to, request);
    else
        cox_host_send(from, COX_MSG_RESET, stream, NULL, 0);
}

/* Only the user's own hosts listen, and only their word is taken for where to connect. */
static bool find_address(const struct cox_host *from, const struct cox_host *to, int port,
                         union cox_address *address)
{
    const char *text = cox_json_word(to->facts, "address");
    if (!from->pool->kind->trusted || !to->pool->kind->trusted || !text ||
        !cox_address_parse(text, port, address) || cox_address_is_wildcard(address))
        return false;
    return !cox_address_is_loopback(address) ||
           cox_streq(cox_json_word(from->facts, "network"), cox_json_word(to->facts, "network"));
}

/* The request travels to the far host and back with its port, so the server keeps nothing. */
static void on_route(struct cox_host *from, int64_t call, json_t *request)
{
    struct cox_host *to = cox_host_find(from->server, cox_json_word(request, "host"));
    union cox_address address;
    bool refused = !to || !to->conn || !may_dial(from, to, request);
    if (!refused && find_address(from, to, 0, &address)) {
        cox_json_set_str(request, "from", from->record.name);
        cox_conn_send_json(to->conn, COX_MSG_LISTEN, call, json_incref(request));
    } else {
        cox_conn_send_json(from->conn, COX_MSG_ROUTE, call, json_pack("{s:b}", "refused", refused));
    }
}

static void on_listening(struct cox_host *to, int64_t call, const json_t *request)
{
    struct cox_host *from = cox_host_find(to->server, cox_json_word(request, "from"));
    int64_t port = cox_json_int(request, "port", 0);
    if (!from || !from->conn || !to->pool->kind->trusted)
        return;
    json_t *route = json_object();
    union cox_address address;
    if (port > 0 && port <= UINT16_MAX && find_address(from, to, (int)port, &address) &&
        may_dial(from, to, request)) {
        struct cox_endpoint endpoint = cox_address_endpoint(&address);
        char *text = cox_endpoint_format(&endpoint);
        char *scope = cox_peer_scope(from->record.name, cox_json_word(request, "service"),
                                     cox_json_int(request, "id", 0));
        char ticket[COX_HASH_SIZE];
        cox_hmac(to->key, scope, ticket);
        cox_json_set_str(route, "address", text);
        cox_json_set_str(route, "ticket", ticket);
        free(scope);
        free(text);
    }
    cox_conn_send_json(from->conn, COX_MSG_ROUTE, call, route);
}

static void on_watch(const struct cox_host *watcher, const json_t *request)
{
    struct cox_host *host = cox_host_find(watcher->server, cox_json_word(request, "host"));
    if (!host || !watcher->pool->kind->trusted)
        return;
    if (!host->watchers)
        host->watchers = json_object();
    json_object_set_new(host->watchers, watcher->record.name, json_true());
}

void cox_relay_host_down(struct cox_host *host)
{
    const char *name = NULL;
    const json_t *unused = NULL;
    json_object_foreach (host->watchers, name, unused) {
        const struct cox_host *watcher = cox_host_find(host->server, name);
        if (watcher && watcher->conn)
            cox_conn_send_json(watcher->conn, COX_MSG_WATCH, 0,
                               json_pack("{s:s}", "host", host->record.name));
    }
    json_object_clear(host->watchers);
}

void cox_relay_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    json_t *request = frame->size <= MAX_REQUEST_BYTES ? cox_frame_json(frame) : NULL;
    if (frame->type == COX_MSG_DIAL)
        on_dial(host, frame->id, request);
    else if (frame->type == COX_MSG_ROUTE)
        on_route(host, frame->id, request);
    else if (frame->type == COX_MSG_LISTEN)
        on_listening(host, frame->id, request);
    else if (frame->type == COX_MSG_WATCH)
        on_watch(host, request);
    json_decref(request);
}

/* The relay does for its own hosts what src/server/peers.c does for others, whether or not there is
 * a server, so nothing between two of them depends on one. */
#include "agent/via/parts.h"

#include "base/address.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"

#include <stdlib.h>

enum { MAX_CARRIED = 16384 };

/* The other end of a stream. Both ends keep their windows, so frames only change their ids. */
struct far_end {
    struct cox_proxy *proxy;
    int64_t stream;
};

static void add_end(struct cox_proxy *proxy, int64_t stream, struct far_end other)
{
    struct far_end *end = cox_alloc(1, sizeof(*end));
    *end = other;
    cox_map_put(&proxy->carried, stream, end);
}

static void on_dial(struct cox_proxy *from, int64_t stream, struct cox_proxy *to, json_t *request)
{
    if (stream >= 0 || cox_map_get(&from->carried, stream))
        return;
    if (!to || !to->hello || to == from || from->carried.count >= MAX_CARRIED) {
        cox_conn_send(from->node, COX_MSG_RESET, stream, NULL, 0);
        return;
    }
    int64_t far_stream = COX_FIRST_RELAY_STREAM + ++from->depot->last_stream;
    add_end(from, stream, (struct far_end){to, far_stream});
    add_end(to, far_stream, (struct far_end){from, stream});
    cox_json_set_str(request, "op", "peer");
    cox_json_set_str(request, "from", from->name);
    cox_conn_send_json(to->node, COX_MSG_OPEN, far_stream, json_incref(request));
}

static bool find_address(const struct cox_proxy *from, const struct cox_proxy *to, int64_t port,
                         union cox_address *address)
{
    const char *text = cox_json_word(to->hello, "address");
    if (!text || port < 0 || port > UINT16_MAX || !cox_address_parse(text, (int)port, address) ||
        cox_address_is_wildcard(address))
        return false;
    return !cox_address_is_loopback(address) ||
           cox_streq(cox_json_word(from->hello, "network"), cox_json_word(to->hello, "network"));
}

static void on_route(struct cox_proxy *from, int64_t call, struct cox_proxy *to, json_t *request)
{
    union cox_address address;
    bool refused = !to || !to->hello;
    if (refused || !find_address(from, to, 0, &address)) {
        cox_conn_send_json(from->node, COX_MSG_ROUTE, call, json_pack("{s:b}", "refused", refused));
        return;
    }
    cox_json_set_str(request, "from", from->name);
    cox_conn_send_json(to->node, COX_MSG_LISTEN, call, json_incref(request));
}

static void on_listening(const struct cox_proxy *to, int64_t call, const struct cox_proxy *from,
                         const json_t *request)
{
    if (!from || !from->hello)
        return;
    json_t *route = json_object();
    int64_t port = cox_json_int(request, "port", 0);
    const char *service = cox_json_word(request, "service");
    union cox_address address;
    if (port && service && find_address(from, to, port, &address)) {
        struct cox_endpoint endpoint = cox_address_endpoint(&address);
        char *text = cox_endpoint_format(&endpoint);
        char *scope = cox_peer_scope(from->name, service, cox_json_int(request, "id", 0));
        char ticket[COX_HASH_SIZE];
        cox_hmac(cox_json_word(to->file.book.facts, "key"), scope, ticket);
        cox_json_set_str(route, "address", text);
        cox_json_set_str(route, "ticket", ticket);
        free(scope);
        free(text);
    }
    cox_conn_send_json(from->node, COX_MSG_ROUTE, call, route);
}

static bool carry(struct cox_proxy *proxy, const struct cox_frame *frame)
{
    struct far_end *end = cox_map_get(&proxy->carried, frame->id);
    if (!end)
        return frame->id >= COX_FIRST_RELAY_STREAM;
    cox_conn_send(end->proxy->node, frame->type, end->stream, frame->data, frame->size);
    if (frame->type == COX_MSG_END || frame->type == COX_MSG_RESET) {
        free(cox_map_remove(&end->proxy->carried, end->stream));
        free(cox_map_remove(&proxy->carried, frame->id));
    }
    return true;
}

bool cox_routes_on_frame(struct cox_proxy *proxy, const struct cox_frame *frame)
{
    if (frame->type >= COX_MSG_HEAD && frame->type <= COX_MSG_RESET)
        return carry(proxy, frame);
    if (frame->type < COX_MSG_DIAL || frame->type > COX_MSG_LISTEN)
        return false;
    json_t *request = cox_frame_json(frame);
    struct cox_proxy *other = cox_depot_find(
        proxy->depot, cox_json_word(request, frame->type == COX_MSG_LISTEN ? "from" : "host"));
    bool ours = other || !proxy->server;
    if (ours && frame->type == COX_MSG_DIAL)
        on_dial(proxy, frame->id, other, request);
    else if (ours && frame->type == COX_MSG_ROUTE)
        on_route(proxy, frame->id, other, request);
    else if (ours)
        on_listening(proxy, frame->id, other, request);
    json_decref(request);
    return ours;
}

void cox_routes_close(struct cox_proxy *proxy)
{
    size_t cursor = 0;
    for (struct far_end *end; (end = cox_map_next(&proxy->carried, &cursor));) {
        cox_conn_send(end->proxy->node, COX_MSG_RESET, end->stream, NULL, 0);
        free(cox_map_remove(&end->proxy->carried, end->stream));
        free(end);
    }
    cox_map_free(&proxy->carried);
}

/* A proxy's link to the server, which is a stream of the relay's own link. Before the node has
 * come, and after it has gone, the proxy stands in for its agent here. While the node is only out
 * of touch, the server gets no link. */
#include "agent/via/parts.h"

#include "agent/facts.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/pipe.h"
#include "link/via.h"

#include <errno.h>
#include <unistd.h>

enum { RETRY_MS = 1000 };

void cox_upstream_pass_on(struct cox_proxy *proxy, const struct cox_frame *frame)
{
    if (proxy->server)
        cox_conn_send(proxy->server, frame->type, frame->id, frame->data, frame->size);
}

void cox_upstream_send_all(struct cox_proxy *proxy, struct cox_buf *frames)
{
    struct cox_frame frame;
    for (size_t at = 0; at < frames->size; at += COX_FRAME_HEADER_BYTES + frame.size) {
        cox_frame_decode(frames->data + at, frames->size - at, COX_MAX_FRAME_BYTES, &frame);
        cox_upstream_pass_on(proxy, &frame);
    }
    cox_buf_free(frames);
}

void cox_upstream_close(struct cox_proxy *proxy)
{
    if (!proxy->server)
        return;
    struct cox_depot *depot = proxy->depot;
    cox_streams_close_all(&proxy->stand_in);
    cox_conn_destroy(proxy->server);
    cox_buf_free(&proxy->decisions);
    cox_pipe_destroy(proxy->pipe);
    cox_map_remove(&depot->by_stream, proxy->stream);
    cox_uplink_send(depot->agent, COX_MSG_RESET, proxy->stream, NULL, 0);
    proxy->server = proxy->stand_in.uplink = NULL;
    proxy->pipe = NULL;
}

static void on_server_closed(void *arg)
{
    struct cox_proxy *proxy = arg;
    cox_upstream_close(proxy);
    cox_proxy_drop_node(proxy);
    cox_timer_set(proxy->relink, RETRY_MS);
}

void cox_upstream_beat(struct cox_proxy *proxy, json_t *beat)
{
    if (proxy->trouble)
        cox_json_set_str(beat, "trouble", proxy->trouble);
    if (proxy->server)
        cox_conn_send_json(proxy->server, COX_MSG_HEARTBEAT, 0, json_incref(beat));
    json_decref(beat);
}

static void refuse(struct cox_proxy *proxy, uint32_t type, int64_t id, bool yet_to_start)
{
    struct cox_error err;
    cox_fail(&err, yet_to_start ? EAGAIN : ESRCH, "the task has %s",
             yet_to_start ? "not started yet" : "ended");
    cox_conn_send_json(proxy->server, type, id, cox_json_from_error(&err));
}

static void stand_in(struct cox_proxy *proxy, const struct cox_frame *frame)
{
    json_t *request = frame->type == COX_MSG_OPEN ? cox_frame_json(frame) : NULL;
    bool promised = cox_proxy_standing(proxy) == COX_PROMISED;
    if (frame->type == COX_MSG_QUIT)
        cox_upstream_close(proxy);
    else if (frame->type == COX_MSG_CALL)
        refuse(proxy, COX_MSG_REPLY, frame->id, promised);
    else if (cox_streq(cox_json_word(request, "op"), "peer"))
        refuse(proxy, COX_MSG_END, frame->id, promised);
    else if (frame->type >= COX_MSG_OPEN && frame->type <= COX_MSG_RESET)
        cox_streams_on_frame(&proxy->stand_in, frame);
    json_decref(request);
}

static bool is_held(const struct cox_proxy *proxy, int64_t id)
{
    const struct cox_book_run *run = cox_map_get(&proxy->file.book.runs, id);
    return run && !run->handed;
}

static void on_server_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_proxy *proxy = arg;
    struct cox_reader reader = cox_frame_reader(frame);
    uint32_t type = frame->type;
    bool is_order = type == COX_MSG_JOB || type == COX_MSG_WIDTH || type == COX_MSG_RUN;
    if (type == COX_MSG_STORED)
        cox_ferry_note_stored(proxy, frame->id);
    if (is_order || type == COX_MSG_FORGET || type == COX_MSG_STORED)
        cox_proxy_enter(proxy, frame);
    if (type == COX_MSG_RECALL ||
        (type == COX_MSG_RUN && cox_proxy_standing(proxy) == COX_DEPARTED))
        cox_proxy_give_back(proxy, type == COX_MSG_RECALL ? frame->id : 0);
    proxy->told_to_quit |= type == COX_MSG_QUIT && proxy->hello;
    if (type == COX_MSG_CANCEL && is_held(proxy, frame->id)) {
        struct cox_buf entry = {0};
        cox_book_encode(&(struct cox_frame){.type = COX_MSG_RETURNED, .id = frame->id}, &entry);
        cox_proxy_decide(proxy, &entry);
    } else if (type == COX_MSG_CALL && is_held(proxy, cox_get_i64(&reader))) {
        refuse(proxy, COX_MSG_REPLY, frame->id, true);
    } else if (!is_order && proxy->hello) {
        cox_conn_send(proxy->node, type, frame->id, frame->data, frame->size);
    } else if (!is_order) {
        stand_in(proxy, frame);
    }
}

static json_t *hello_for_server(struct cox_proxy *proxy)
{
    const json_t *facts = proxy->file.book.facts;
    json_t *hello = json_copy(proxy->hello ? proxy->hello : json_object_get(facts, "hello"));
    if (!hello) {
        hello = json_pack("{s:i}", "version", COX_PROTOCOL_VERSION);
        json_object_update(hello, json_object_get(facts, "size"));
        json_object_set(hello, "offer", json_object_get(facts, "size"));
        cox_facts_add(hello, proxy->stand_in.settings);
    }
    if (!proxy->hello)
        cox_json_set_int(hello, "pid", getpid());
    json_object_set(hello, "key", json_object_get(facts, "key"));
    json_object_set(hello, "instance", json_object_get(facts, "instance"));
    json_object_set_new(hello, "runs", cox_book_run_ids(&proxy->file.book));
    json_object_del(hello, "address"); /* of no use outside the cluster */
    return hello;
}

void cox_upstream_offer(void *arg)
{
    static const struct cox_conn_ops ops = {.frame = on_server_frame, .closed = on_server_closed};
    struct cox_proxy *proxy = arg;
    struct cox_depot *depot = proxy->depot;
    struct cox_agent *agent = depot->agent;
    int pair[2];
    if (!depot->attended || proxy->server ||
        (cox_proxy_standing(proxy) == COX_JOINED && !proxy->hello))
        return;
    if (cox_socket_pair(pair, &(struct cox_error){0}) < 0) {
        cox_timer_set(proxy->relink, RETRY_MS);
        return;
    }
    cox_proxy_save(proxy, NULL, true); /* the server gives what the HELLO lacks to other hosts */
    proxy->stream = --agent->last_own_stream;
    cox_map_put(&depot->by_stream, proxy->stream, proxy);
    cox_conn_send_json(agent->uplink, COX_MSG_HOST_LINK, proxy->stream, cox_proxy_describe(proxy));
    proxy->pipe = cox_pipe_create(agent->base, pair[0], agent->uplink, proxy->stream,
                                  on_server_closed, proxy);
    proxy->server = proxy->stand_in.uplink = cox_conn_create(agent->base, pair[1], &ops, proxy);
    cox_conn_trust(proxy->server);
    cox_conn_send_json(proxy->server, COX_MSG_HELLO, 0, hello_for_server(proxy));
    struct cox_buf reports = {0};
    cox_book_reports(&proxy->file.book, &reports);
    cox_upstream_send_all(proxy, &reports);
}

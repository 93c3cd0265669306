/* One end's bytes are acknowledged only while the other end's window is open, so the server never
 * holds more than the two windows. */
#include "server/peers.h"

#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"
#include "server/parts.h"
#include "server/pool.h"
#include "server/remote.h"
#include "server/run.h"

#include <stdlib.h>

enum { MAX_STREAMS_OF_HOST = 16384 };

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
    if (cox_streq(service, "tree"))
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

static void on_dial(struct cox_host *from, const struct cox_frame *frame)
{
    if (frame->id >= 0 || cox_map_get(&from->remotes, frame->id))
        return;
    json_t *request = cox_frame_json(frame);
    const char *name = cox_json_word(request, "host");
    struct cox_host *to = name ? cox_host_find(from->server, name) : NULL;
    if (to && to->conn && from->remotes.count < MAX_STREAMS_OF_HOST && may_dial(from, to, request))
        carry(from, frame->id, to, request);
    else
        cox_host_send(from, COX_MSG_RESET, frame->id, NULL, 0);
    json_decref(request);
}

void cox_relay_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    if (frame->type == COX_MSG_DIAL)
        on_dial(host, frame);
}

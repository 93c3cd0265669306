/* A side's bytes are acknowledged only while the other side's window is open, so the server never
 * holds more than the two windows. */
#include "server/splice.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

struct side {
    struct cox_splice *splice;
    struct side *other;
    struct cox_remote remote;
    bool window_full;
};

struct cox_splice {
    struct side sides[2];
    json_t *heads[2];
    int failed;
    struct cox_error error;
    struct cox_timer *conclusion; /* a remote's callback may not change jobs, and `done` may */
    cox_splice_done *done;
    void *arg;
};

void cox_splice_abandon(struct cox_splice *splice)
{
    if (!splice)
        return;
    for (int i = 0; i < 2; i++) {
        cox_remote_close(&splice->sides[i].remote);
        json_decref(splice->heads[i]);
    }
    cox_timer_destroy(splice->conclusion);
    free(splice);
}

static void conclude(void *arg)
{
    struct cox_splice *splice = arg;
    splice->done(splice->arg, splice->heads, splice->failed,
                 splice->failed < 0 ? NULL : &splice->error);
    cox_splice_abandon(splice);
}

static void on_end(struct side *side, const struct cox_frame *frame)
{
    struct cox_splice *splice = side->splice;
    struct cox_remote *other = &side->other->remote;
    if (frame->size) {
        json_t *failure = cox_frame_json(frame);
        if (!failure || cox_json_to_error(failure, &splice->error) == 0)
            cox_fail(&splice->error, EPROTO, "a host sent an error that cannot be read");
        json_decref(failure);
        splice->failed = (int)(side - splice->sides);
        cox_remote_close(other);
    }
    if (other->host) {
        cox_host_send(other->host, COX_MSG_END, other->stream.id, NULL, 0);
        cox_stream_acknowledge(&other->stream);
    } else {
        cox_timer_set(splice->conclusion, 0);
    }
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct side *side = arg;
    struct side *other = side->other;
    json_t **head = &side->splice->heads[side - side->splice->sides];
    if (frame->type == COX_MSG_END) {
        on_end(side, frame);
    } else if (frame->type == COX_MSG_HEAD && !*head) {
        *head = cox_frame_json(frame);
    } else if (frame->type == COX_MSG_CREDIT) {
        side->window_full = !cox_stream_credit(&side->remote.stream, frame);
        if (!side->window_full && other->remote.host)
            cox_stream_acknowledge(&other->remote.stream);
    } else if (frame->type == COX_MSG_DATA) {
        other->window_full =
            other->remote.host && !cox_stream_send(&other->remote.stream, frame->data, frame->size);
        if (!other->window_full)
            cox_stream_acknowledge(&side->remote.stream);
    }
}

struct cox_splice *cox_splice_start(struct cox_splice_end first, struct cox_splice_end second,
                                    cox_splice_done *done, void *arg)
{
    const struct cox_splice_end ends[2] = {first, second};
    struct cox_splice *splice = cox_alloc(1, sizeof(*splice));
    splice->failed = -1;
    splice->done = done;
    splice->arg = arg;
    splice->conclusion = cox_timer_create(first.host->server->base, conclude, splice);
    for (int i = 0; i < 2; i++) {
        struct side *side = &splice->sides[i];
        *side = (struct side){.splice = splice,
                              .other = &splice->sides[1 - i],
                              .remote = {.frame = on_frame, .arg = side}};
        cox_remote_open(&side->remote, ends[i].host, ends[i].request);
    }
    return splice;
}

#include "link/pipe.h"

#include "base/channel.h"
#include "base/mem.h"
#include "base/timer.h"
#include "link/message.h"
#include "link/stream.h"

#include <stdlib.h>

enum { LINGER_MS = 60000 };

struct cox_pipe {
    struct event_base *base;
    struct cox_channel *channel;
    struct cox_stream stream;
    struct cox_timer *linger; /* once the far end has closed, and ours has yet to read all */
    void (*done)(void *arg);
    void *arg;
};

static void finish(void *arg)
{
    struct cox_pipe *pipe = arg;
    if (!pipe->linger)
        cox_conn_send(pipe->stream.conn, COX_MSG_END, pipe->stream.id, NULL, 0);
    pipe->done(pipe->arg);
}

static void on_readable(void *arg)
{
    struct cox_pipe *pipe = arg;
    struct cox_buf *input = cox_channel_input(pipe->channel);
    if (!pipe->linger)
        cox_channel_pause(pipe->channel, !cox_stream_send(&pipe->stream, input->data, input->size));
    cox_buf_truncate(input, 0);
}

static void on_drained(void *arg)
{
    struct cox_pipe *pipe = arg;
    if (pipe->linger)
        finish(pipe);
    else
        cox_stream_acknowledge(&pipe->stream);
}

static void on_closed(void *arg, int code)
{
    (void)code;
    finish(arg);
}

static void on_far_end_closed(struct cox_pipe *pipe)
{
    pipe->linger = cox_timer_create(pipe->base, finish, pipe);
    cox_timer_set(pipe->linger, cox_channel_unsent(pipe->channel) ? LINGER_MS : 0);
    cox_channel_pause(pipe->channel, false); /* our end may not read until it has written */
}

void cox_pipe_on_frame(struct cox_pipe *pipe, const struct cox_frame *frame)
{
    if (pipe->linger)
        return;
    if (frame->type == COX_MSG_CREDIT)
        cox_channel_pause(pipe->channel, !cox_stream_credit(&pipe->stream, frame));
    else if (frame->type == COX_MSG_END || frame->type == COX_MSG_RESET)
        on_far_end_closed(pipe);
    else if (frame->type == COX_MSG_DATA && cox_stream_receive(&pipe->stream, frame))
        cox_channel_write(pipe->channel, frame->data, frame->size);
    else if (frame->type == COX_MSG_DATA)
        finish(pipe);
}

struct cox_pipe *cox_pipe_create(struct event_base *base, int fd, struct cox_conn *conn, int64_t id,
                                 void (*done)(void *arg), void *arg)
{
    static const struct cox_channel_ops ops = {on_readable, on_drained, on_closed};
    struct cox_pipe *pipe = cox_alloc(1, sizeof(*pipe));
    *pipe = (struct cox_pipe){
        .base = base, .stream = {.conn = conn, .id = id}, .done = done, .arg = arg};
    pipe->channel = cox_channel_create(base, fd, &ops, pipe);
    return pipe;
}

void cox_pipe_destroy(struct cox_pipe *pipe)
{
    if (!pipe)
        return;
    cox_channel_destroy(pipe->channel);
    cox_timer_destroy(pipe->linger);
    free(pipe);
}

#include "link/stream.h"

#include "link/message.h"

/* A sender stops at the first piece that fills the window, so it may overshoot by one. */
enum { WINDOW_BYTES = 1 << 20, OVERSHOOT_BYTES = 2 << 20 };

bool cox_stream_send(struct cox_stream *stream, const void *data, size_t size)
{
    cox_conn_send(stream->conn, COX_MSG_DATA, stream->id, data, size);
    stream->unacknowledged_bytes += (int64_t)size;
    return stream->unacknowledged_bytes < WINDOW_BYTES;
}

bool cox_stream_credit(struct cox_stream *stream, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    int64_t taken = cox_get_i64(&reader);
    if (taken > 0 && taken <= stream->unacknowledged_bytes)
        stream->unacknowledged_bytes -= taken;
    return stream->unacknowledged_bytes < WINDOW_BYTES;
}

bool cox_stream_receive(struct cox_stream *stream, const struct cox_frame *frame)
{
    stream->owed_bytes += (int64_t)frame->size;
    return stream->owed_bytes <= WINDOW_BYTES + OVERSHOOT_BYTES;
}

void cox_stream_acknowledge(struct cox_stream *stream)
{
    if (stream->owed_bytes < WINDOW_BYTES / 4)
        return; /* the sender is far from stopping, so save the frame */
    cox_conn_send_i64(stream->conn, COX_MSG_CREDIT, stream->id, stream->owed_bytes);
    stream->owed_bytes = 0;
}

/* stream.h - flow control for one of the many streams that share a connection. */
#ifndef COX_STREAM_H
#define COX_STREAM_H

#include "link/conn.h"

struct cox_stream {
    struct cox_conn *conn;
    int64_t id;
    int64_t unacknowledged_bytes; /* sent, and not yet taken by the peer */
    int64_t owed_bytes;           /* received, and not yet acknowledged */
};

/* Send DATA. Returns false once the window is full: send no more until a CREDIT reopens it. */
bool cox_stream_send(struct cox_stream *stream, const void *data, size_t size);
/* Apply a CREDIT frame. Returns whether the window is open. */
bool cox_stream_credit(struct cox_stream *stream, const struct cox_frame *frame);

/* Count a DATA frame. Returns false if the peer has ignored its window. */
bool cox_stream_receive(struct cox_stream *stream, const struct cox_frame *frame);
/* Say that all that was received has been passed on. */
void cox_stream_acknowledge(struct cox_stream *stream);

#endif

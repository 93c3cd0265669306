/* Frames are numbered by where they end in the stream of all that were ever sent, so the numbers
 * need not travel with them. */
#include "keeper/session.h"

#include "base/mem.h"
#include "base/timer.h"
#include "link/gang_message.h"

#include <stdlib.h>

enum { ACK_BYTES = 256 << 10, ACK_MS = 200 };

struct cox_session {
    struct cox_conn *conn;
    struct cox_buf log; /* frames as they travel */
    size_t log_start;   /* of the first that is not acknowledged */
    int64_t acknowledged;
    int64_t received, confirmed; /* the peer knows of the second */
    struct cox_timer *confirm_timer;
};

static void confirm(void *arg)
{
    struct cox_session *session = arg;
    if (session->conn && session->confirmed != session->received)
        cox_conn_send(session->conn, COX_GANG_ACK, session->received, NULL, 0);
    session->confirmed = session->received;
}

struct cox_session *cox_session_create(struct event_base *base)
{
    struct cox_session *session = cox_alloc(1, sizeof(*session));
    session->confirm_timer = cox_timer_create(base, confirm, session);
    return session;
}

void cox_session_destroy(struct cox_session *session)
{
    if (!session)
        return;
    cox_timer_destroy(session->confirm_timer);
    cox_buf_free(&session->log);
    free(session);
}

/* The size of the logged frame at `offset`. */
static size_t read_log(const struct cox_session *session, size_t offset, struct cox_frame *frame)
{
    return (size_t)cox_frame_decode(session->log.data + offset, session->log.size - offset,
                                    COX_MAX_FRAME_BYTES, frame);
}

/* False unless a frame ends at `position`. */
static bool forget_until(struct cox_session *session, int64_t position)
{
    while (session->acknowledged < position && session->log_start < session->log.size) {
        struct cox_frame frame;
        size_t size = read_log(session, session->log_start, &frame);
        session->log_start += size;
        session->acknowledged += (int64_t)size;
    }
    if (session->log_start > session->log.size / 2) {
        cox_buf_consume(&session->log, session->log_start);
        session->log_start = 0;
    }
    return session->acknowledged == position;
}

bool cox_session_attach(struct cox_session *session, struct cox_conn *conn, int64_t peer_received)
{
    if (!forget_until(session, peer_received))
        return false;
    session->conn = conn;
    for (size_t offset = session->log_start; offset < session->log.size;) {
        struct cox_frame frame;
        offset += read_log(session, offset, &frame);
        cox_conn_send(conn, frame.type, frame.id, frame.data, frame.size);
    }
    return true;
}

void cox_session_detach(struct cox_session *session)
{
    confirm(session);
    session->conn = NULL;
}

void cox_session_send(struct cox_session *session, const struct cox_frame *frame)
{
    cox_put_u32(&session->log, (uint32_t)frame->size);
    cox_put_u32(&session->log, frame->type);
    cox_put_i64(&session->log, frame->id);
    cox_buf_add(&session->log, frame->data, frame->size);
    if (session->conn)
        cox_conn_send(session->conn, frame->type, frame->id, frame->data, frame->size);
}

int cox_session_receive(struct cox_session *session, const struct cox_frame *frame)
{
    if (frame->type == COX_GANG_ACK)
        return forget_until(session, frame->id) ? 0 : -1;
    session->received += (int64_t)(COX_FRAME_HEADER_BYTES + frame->size);
    if (session->received - session->confirmed >= ACK_BYTES)
        confirm(session);
    else
        cox_timer_ensure(session->confirm_timer, ACK_MS);
    return 1;
}

int64_t cox_session_received(const struct cox_session *session)
{
    return session->received;
}

int64_t cox_session_acknowledged(const struct cox_session *session)
{
    return session->acknowledged;
}

size_t cox_session_unacknowledged(const struct cox_session *session)
{
    return session->log.size - session->log_start;
}

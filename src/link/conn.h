/* conn.h - typed frames over a socket. docs/protocol.md has the format and the messages. */
#ifndef COX_CONN_H
#define COX_CONN_H

#include "base/json.h"
#include "link/wire.h"

enum {
    COX_FRAME_HEADER_BYTES = 16,
    COX_MAX_FRAME_BYTES = 32 << 20,
    COX_MAX_GREETING_BYTES = 1 << 20 /* until the peer has proved its key */
};

struct cox_frame {
    uint32_t type;
    int64_t id; /* the run, job, call or stream that it is about; 0 if none */
    const char *data;
    size_t size;
};

/* The payload as a JSON object that the caller releases, or NULL if it is not one. */
json_t *cox_frame_json(const struct cox_frame *frame);
struct cox_reader cox_frame_reader(const struct cox_frame *frame);

/* Decode the frame at the start of `data`. Returns the bytes that it takes, 0 if it is not whole
 * yet, or -1 if its payload is over `limit_bytes`. */
int64_t cox_frame_decode(const char *data, size_t size, size_t limit_bytes,
                         struct cox_frame *frame);

/* For a process with no event loop. Both return -1 with errno; the end of input is ECONNRESET. A
 * received frame points into `storage`. */
int cox_frame_write(int fd, uint32_t type, int64_t id, const void *data, size_t size);
int cox_frame_write_json(int fd, uint32_t type, int64_t id, const json_t *json);
int cox_frame_read(int fd, struct cox_buf *storage, struct cox_frame *frame);

struct event_base;
struct cox_conn;

/* Any callback may destroy the connection. A frame is valid during its callback only. */
struct cox_conn_ops {
    void (*frame)(void *arg, const struct cox_frame *frame);
    void (*drained)(void *arg); /* may be NULL */
    void (*closed)(void *arg);  /* after the last whole frame; the owner destroys it */
};

/* Takes `fd`. Frames are limited to COX_MAX_GREETING_BYTES until cox_conn_trust. */
struct cox_conn *cox_conn_create(struct event_base *base, int fd, const struct cox_conn_ops *ops,
                                 void *arg);
void cox_conn_destroy(struct cox_conn *conn);            /* accepts NULL */
void cox_conn_set_output(struct cox_conn *conn, int fd); /* see cox_channel_set_output */
void cox_conn_trust(struct cox_conn *conn);
void cox_conn_pause(struct cox_conn *conn, bool paused);
void cox_conn_read_now(struct cox_conn *conn); /* see cox_channel_read_now */

/* Frames leave together at the end of the loop's turn, or at cox_conn_flush. */
void cox_conn_send(struct cox_conn *conn, uint32_t type, int64_t id, const void *data, size_t size);
void cox_conn_send_json(struct cox_conn *conn, uint32_t type, int64_t id, json_t *json); /* takes */
void cox_conn_send_i64(struct cox_conn *conn, uint32_t type, int64_t id, int64_t value);
void cox_conn_flush(struct cox_conn *conn);
size_t cox_conn_unsent(const struct cox_conn *conn);
bool cox_conn_went_unread(const struct cox_conn *conn); /* see cox_channel_went_unread */

#endif

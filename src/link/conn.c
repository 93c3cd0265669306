#include "link/conn.h"

#include "base/channel.h"
#include "base/fs.h"
#include "base/mem.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct header {
    uint32_t size;
    uint32_t type;
    uint64_t id;
};
_Static_assert(sizeof(struct header) == COX_FRAME_HEADER_BYTES, "the header has no padding");

struct cox_conn {
    struct cox_channel *channel;
    const struct cox_conn_ops *ops;
    void *arg;
    size_t limit_bytes;
    bool paused, delivering, destroyed;
};

static struct header make_header(uint32_t type, int64_t id, size_t size)
{
    return (struct header){htole32((uint32_t)size), htole32(type), htole64((uint64_t)id)};
}

json_t *cox_frame_json(const struct cox_frame *frame)
{
    struct cox_error ignored;
    json_t *json = cox_json_parse(frame->data, frame->size, &ignored);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

struct cox_reader cox_frame_reader(const struct cox_frame *frame)
{
    return (struct cox_reader){.data = frame->data, .size = frame->size};
}

int64_t cox_frame_decode(const char *data, size_t size, size_t limit_bytes, struct cox_frame *frame)
{
    struct header header;
    if (size < sizeof(header))
        return 0;
    memcpy(&header, data, sizeof(header));
    *frame = (struct cox_frame){.type = le32toh(header.type),
                                .id = (int64_t)le64toh(header.id),
                                .data = data + sizeof(header),
                                .size = le32toh(header.size)};
    if (frame->size > limit_bytes)
        return -1;
    return size - sizeof(header) < frame->size ? 0 : (int64_t)(sizeof(header) + frame->size);
}

int cox_frame_write(int fd, uint32_t type, int64_t id, const void *data, size_t size)
{
    struct header header = make_header(type, id, size);
    return cox_write_all(fd, &header, sizeof(header)) < 0 ? -1 : cox_write_all(fd, data, size);
}

int cox_frame_write_json(int fd, uint32_t type, int64_t id, const json_t *json)
{
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    int result = cox_frame_write(fd, type, id, text.data, text.size);
    cox_buf_free(&text);
    return result;
}

static int read_exactly(int fd, struct cox_buf *storage, size_t size)
{
    ssize_t count = cox_read_all(fd, cox_buf_reserve(storage, size), size);
    if (count < 0)
        return -1;
    cox_buf_commit(storage, (size_t)count);
    if ((size_t)count == size)
        return 0;
    errno = ECONNRESET;
    return -1;
}

int cox_frame_read(int fd, struct cox_buf *storage, struct cox_frame *frame)
{
    *frame = (struct cox_frame){0};
    cox_buf_truncate(storage, 0);
    if (read_exactly(fd, storage, COX_FRAME_HEADER_BYTES) < 0)
        return -1;
    if (cox_frame_decode(storage->data, storage->size, COX_MAX_FRAME_BYTES, frame) < 0) {
        errno = EMSGSIZE;
        return -1;
    }
    if (read_exactly(fd, storage, frame->size) < 0)
        return -1;
    frame->data = storage->data + COX_FRAME_HEADER_BYTES;
    return 0;
}

static void on_readable(void *arg)
{
    struct cox_conn *conn = arg;
    struct cox_buf *input = cox_channel_input(conn->channel);
    size_t used = 0;
    int64_t size = 0;
    conn->delivering = true;
    while (!conn->destroyed && !conn->paused) {
        struct cox_frame frame;
        size = cox_frame_decode(input->data + used, input->size - used, conn->limit_bytes, &frame);
        if (size <= 0)
            break;
        used += (size_t)size;
        conn->ops->frame(conn->arg, &frame);
    }
    conn->delivering = false;
    if (conn->destroyed) {
        cox_conn_destroy(conn);
        return;
    }
    cox_buf_consume(input, used);
    if (size < 0) {
        cox_channel_pause(conn->channel, true);
        conn->ops->closed(conn->arg);
    }
}

static void on_drained(void *arg)
{
    struct cox_conn *conn = arg;
    if (conn->ops->drained)
        conn->ops->drained(conn->arg);
}

static void on_closed(void *arg, int code)
{
    (void)code;
    struct cox_conn *conn = arg;
    conn->ops->closed(conn->arg);
}

struct cox_conn *cox_conn_create(struct event_base *base, int fd, const struct cox_conn_ops *ops,
                                 void *arg)
{
    static const struct cox_channel_ops channel_ops = {on_readable, on_drained, on_closed};
    struct cox_conn *conn = cox_alloc(1, sizeof(*conn));
    *conn = (struct cox_conn){.ops = ops, .arg = arg, .limit_bytes = COX_MAX_GREETING_BYTES};
    conn->channel = cox_channel_create(base, fd, &channel_ops, conn);
    return conn;
}

void cox_conn_destroy(struct cox_conn *conn)
{
    if (!conn)
        return;
    conn->destroyed = true;
    if (conn->delivering)
        return;
    cox_channel_destroy(conn->channel);
    free(conn);
}

void cox_conn_set_output(struct cox_conn *conn, int fd)
{
    cox_channel_set_output(conn->channel, fd);
}

void cox_conn_trust(struct cox_conn *conn)
{
    conn->limit_bytes = COX_MAX_FRAME_BYTES;
}

void cox_conn_pause(struct cox_conn *conn, bool paused)
{
    conn->paused = paused;
    cox_channel_pause(conn->channel, paused);
}

void cox_conn_read_now(struct cox_conn *conn)
{
    cox_channel_read_now(conn->channel);
}

void cox_conn_send(struct cox_conn *conn, uint32_t type, int64_t id, const void *data, size_t size)
{
    struct header header = make_header(type, id, size);
    cox_channel_write(conn->channel, &header, sizeof(header));
    if (size)
        cox_channel_write(conn->channel, data, size);
}

void cox_conn_send_json(struct cox_conn *conn, uint32_t type, int64_t id, json_t *json)
{
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    json_decref(json);
    cox_conn_send(conn, type, id, text.data, text.size);
    cox_buf_free(&text);
}

void cox_conn_send_i64(struct cox_conn *conn, uint32_t type, int64_t id, int64_t value)
{
    uint64_t bits = htole64((uint64_t)value);
    cox_conn_send(conn, type, id, &bits, sizeof(bits));
}

void cox_conn_flush(struct cox_conn *conn)
{
    cox_channel_flush(conn->channel);
}

size_t cox_conn_unsent(const struct cox_conn *conn)
{
    return cox_channel_unsent(conn->channel);
}

bool cox_conn_went_unread(const struct cox_conn *conn)
{
    return cox_channel_went_unread(conn->channel);
}

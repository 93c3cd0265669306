#include "server/serving/wire.h"

#include "base/mem.h"
#include "base/timer.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { HANDSHAKE_RECORD = 0x16, BULK_BYTES = 16 << 10, PIECE_BYTES = 64 << 10 };

enum stage {
    PLAIN,
    UNDECIDED,
    SHAKING,
    AT_WORK, /* a thread has `secure`, `received` and `to_send` */
    ENCRYPTED
};

struct cox_wire {
    struct event_base *base;
    int fd;
    struct cox_channel *channel;
    const struct cox_channel_ops *ops;
    void *arg;
    int64_t written_bytes;

    enum stage stage;
    struct cox_secure *secure;
    struct cox_workers *workers;
    struct cox_buf received, to_send;
    int verdict;
    atomic_bool abandoned;
    struct cox_buf input;
    struct cox_buf gathered; /* the small writes of one turn, which leave as one record */
    struct cox_timer *turn_end;
    bool ended, output_ended;
};

static void release(struct cox_wire *wire)
{
    cox_secure_destroy(wire->secure);
    cox_buf_free(&wire->received);
    cox_buf_free(&wire->to_send);
    cox_buf_free(&wire->input);
    cox_buf_free(&wire->gathered);
    free(wire);
}

static void send_raw(struct cox_wire *wire, const void *data, size_t size)
{
    wire->written_bytes += (int64_t)size;
    cox_channel_write(wire->channel, data, size);
}

static void send_records(struct cox_wire *wire)
{
    if (wire->to_send.size)
        send_raw(wire, wire->to_send.data, wire->to_send.size);
    cox_buf_free(&wire->to_send);
}

static void encrypt(struct cox_wire *wire, const char *data, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        cox_secure_write(wire->secure, data + done, COX_MIN(size - done, PIECE_BYTES),
                         &wire->to_send);
        send_records(wire);
    }
}

static void send_gathered(struct cox_wire *wire)
{
    encrypt(wire, wire->gathered.data, wire->gathered.size);
    cox_buf_free(&wire->gathered);
}

static void on_turn_end(void *arg)
{
    struct cox_wire *wire = arg;
    send_gathered(wire);
    if (wire->ended)
        wire->ops->closed(wire->arg, 0);
    else if (!wire->input.size)
        cox_buf_free(&wire->input);
}

static void decrypt(struct cox_wire *wire, struct cox_buf *received)
{
    wire->ended |= !cox_secure_read(wire->secure, received, &wire->input, &wire->to_send);
    if (received == &wire->received)
        cox_buf_free(received);
    /* A client may ask for answers below HTTP, such as new keys, and never read them. */
    wire->ended |=
        wire->to_send.size && cox_channel_unsent(wire->channel) > (size_t)PIECE_BYTES * 64;
    send_records(wire);
    cox_timer_set(wire->turn_end, 0);
    if (wire->input.size)
        wire->ops->readable(wire->arg);
}

static void shake(void *arg)
{
    struct cox_wire *wire = arg;
    if (!wire->abandoned)
        wire->verdict = cox_secure_shake(wire->secure, &wire->received, &wire->to_send);
}

static void on_shaken(void *arg)
{
    struct cox_wire *wire = arg;
    if (wire->abandoned) {
        release(wire);
        return;
    }
    wire->stage = wire->verdict > 0 ? ENCRYPTED : SHAKING;
    send_records(wire);
    cox_channel_pause(wire->channel, false);
    if (wire->verdict < 0)
        wire->ops->closed(wire->arg, EPROTO);
    else if (wire->verdict > 0)
        decrypt(wire, &wire->received);
}

static void on_readable(void *arg)
{
    struct cox_wire *wire = arg;
    struct cox_buf *received = cox_channel_input(wire->channel);
    if (wire->stage == UNDECIDED)
        wire->stage = *received->data == HANDSHAKE_RECORD ? SHAKING : PLAIN;
    if (wire->stage == PLAIN) {
        cox_secure_destroy(wire->secure);
        wire->secure = NULL;
        wire->ops->readable(wire->arg);
    } else if (wire->stage == ENCRYPTED) {
        decrypt(wire, received);
    } else {
        cox_buf_add(&wire->received, received->data, received->size);
        cox_buf_truncate(received, 0);
        cox_channel_pause(wire->channel, true);
        wire->stage = AT_WORK;
        cox_workers_submit(wire->workers, shake, on_shaken, wire);
    }
}

static void on_drained(void *arg)
{
    struct cox_wire *wire = arg;
    if ((wire->stage == PLAIN || wire->stage == ENCRYPTED) && !wire->gathered.size)
        wire->ops->drained(wire->arg);
}

static void on_closed(void *arg, int code)
{
    struct cox_wire *wire = arg;
    wire->ops->closed(wire->arg, code);
}

struct cox_wire *cox_wire_create(struct event_base *base, int fd, const struct cox_channel_ops *ops,
                                 void *arg)
{
    static const struct cox_channel_ops own_ops = {on_readable, on_drained, on_closed};
    struct cox_wire *wire = cox_alloc(1, sizeof(*wire));
    *wire = (struct cox_wire){.base = base, .fd = fd, .ops = ops, .arg = arg};
    wire->channel = cox_channel_create(base, fd, &own_ops, wire);
    return wire;
}

void cox_wire_offer_tls(struct cox_wire *wire, struct cox_secure *secure,
                        struct cox_workers *workers)
{
    wire->stage = UNDECIDED;
    wire->secure = secure;
    wire->workers = workers;
    wire->turn_end = cox_timer_create(wire->base, on_turn_end, wire);
}

void cox_wire_destroy(struct cox_wire *wire)
{
    if (wire->stage == ENCRYPTED && !wire->output_ended) {
        send_gathered(wire);
        cox_secure_end(wire->secure, &wire->to_send);
        send_records(wire);
    }
    cox_channel_destroy(wire->channel);
    cox_timer_destroy(wire->turn_end);
    if (wire->stage == AT_WORK)
        wire->abandoned = true;
    else
        release(wire);
}

bool cox_wire_is_tls(const struct cox_wire *wire)
{
    return wire->stage == ENCRYPTED;
}

struct cox_buf *cox_wire_input(struct cox_wire *wire)
{
    return wire->stage == PLAIN ? cox_channel_input(wire->channel) : &wire->input;
}

void cox_wire_pause(struct cox_wire *wire, bool paused)
{
    if (wire->stage != AT_WORK)
        cox_channel_pause(wire->channel, paused);
}

void cox_wire_write(struct cox_wire *wire, const void *data, size_t size)
{
    if (wire->stage == PLAIN) {
        send_raw(wire, data, size);
    } else if (wire->stage == ENCRYPTED && size >= BULK_BYTES) {
        send_gathered(wire);
        encrypt(wire, data, size);
    } else if (wire->stage == ENCRYPTED) {
        cox_buf_add(&wire->gathered, data, size);
        cox_timer_set(wire->turn_end, 0);
    }
}

void cox_wire_end_output(struct cox_wire *wire)
{
    if (wire->stage == ENCRYPTED && !wire->output_ended) {
        cox_secure_end(wire->secure, &wire->to_send);
        send_records(wire);
        cox_channel_flush(wire->channel);
    }
    if (!wire->output_ended)
        shutdown(wire->fd, SHUT_WR);
    wire->output_ended = true;
}

size_t cox_wire_unsent(const struct cox_wire *wire)
{
    return wire->gathered.size + cox_channel_unsent(wire->channel);
}

/* The kernel's buffer is megabytes, and a slow reader may take minutes to make room in it. */
int64_t cox_wire_delivered(const struct cox_wire *wire)
{
    int in_kernel = 0;
    ioctl(wire->fd, SIOCOUTQ, &in_kernel);
    return wire->written_bytes - (int64_t)cox_channel_unsent(wire->channel) - in_kernel;
}

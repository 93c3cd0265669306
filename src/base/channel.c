/* libevent's own bufferevent reads 4 KiB at a time and pays two epoll_ctl calls for each write,
 * which is too dear both for bulk transfers and for thousands of tasks a second. */
#include "base/channel.h"

#include "base/mem.h"
#include "base/timer.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SMALL_READ = 16 << 10,
    LARGE_READ = 256 << 10,
    BULK_BYTES = 32 << 10,
    KEPT_CAPACITY = 2 << 20,
    IDLE_CAPACITY = 128 << 10,
    SHRINK_AFTER_MS = 1000
};

struct cox_channel {
    int fd, output_fd;
    const struct cox_channel_ops *ops;
    void *arg;
    struct event *read_event, *write_event, *resume_event;
    struct cox_timer *shrink; /* made once a buffer has grown */
    struct cox_buf input, output;
    size_t sent; /* of `output` */
    size_t read_size;
    bool paused;
    bool ended;   /* `closed` has been called */
    bool blocked; /* waiting for the socket to take more */
    bool reset;   /* the peer closed with our output unread */
    bool broken;  /* a write failed: output is dropped, and reading finds the end */
};

static void shrink_if_empty(struct cox_buf *buf)
{
    if (!buf->size && buf->capacity > KEPT_CAPACITY)
        cox_buf_free(buf);
}

static void shrink(void *arg)
{
    struct cox_channel *channel = arg;
    if (!channel->output.size)
        cox_buf_free(&channel->output);
    if (!channel->input.size) {
        cox_buf_free(&channel->input);
        channel->read_size = SMALL_READ;
    }
}

/* Or a connection that has once carried a file would hold its megabytes for good. */
static void shrink_later(struct cox_channel *channel)
{
    if (channel->input.capacity <= IDLE_CAPACITY && channel->output.capacity <= IDLE_CAPACITY)
        return;
    if (!channel->shrink)
        channel->shrink = cox_timer_create(event_get_base(channel->read_event), shrink, channel);
    cox_timer_ensure(channel->shrink, SHRINK_AFTER_MS);
}

static void on_read(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_channel *channel = arg;
    shrink_if_empty(&channel->input);
    size_t room = channel->read_size;
    ssize_t count = read(fd, cox_buf_reserve(&channel->input, room), room);
    if (count > 0) {
        cox_buf_commit(&channel->input, (size_t)count);
        if ((size_t)count == room)
            channel->read_size = LARGE_READ;
        shrink_later(channel);
        channel->ops->readable(channel->arg);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        int code = count == 0 ? 0 : errno;
        channel->reset = code == ECONNRESET;
        channel->ended = true;
        event_del(channel->read_event);
        channel->ops->closed(channel->arg, code);
    }
}

void cox_channel_read_now(struct cox_channel *channel)
{
    if (!channel->paused && !channel->ended)
        on_read(channel->fd, EV_READ, channel);
}

static void on_resume(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_channel *channel = arg;
    if (channel->paused || channel->ended)
        return;
    event_add(channel->read_event, NULL);
    shrink_later(channel);
    if (channel->input.size)
        channel->ops->readable(channel->arg);
}

static ssize_t write_some(const struct cox_channel *channel, const void *data, size_t size)
{
    return channel->output_fd == channel->fd ? send(channel->fd, data, size, MSG_NOSIGNAL)
                                             : write(channel->output_fd, data, size);
}

void cox_channel_flush(struct cox_channel *channel)
{
    struct cox_buf *output = &channel->output;
    while (channel->sent < output->size && !channel->broken) {
        ssize_t count =
            write_some(channel, output->data + channel->sent, output->size - channel->sent);
        if (count >= 0) {
            channel->sent += (size_t)count;
        } else if (errno == EAGAIN) {
            if (channel->sent > output->size / 2) {
                cox_buf_consume(output, channel->sent);
                channel->sent = 0;
            }
            return;
        } else if (errno != EINTR) {
            channel->broken = true;
            shutdown(channel->fd, SHUT_RD);
        }
    }
    channel->sent = 0;
    cox_buf_truncate(output, 0);
    shrink_if_empty(output);
}

static void on_write(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_channel *channel = arg;
    cox_channel_flush(channel);
    shrink_later(channel);
    channel->blocked = channel->output.size > 0;
    if (channel->blocked) {
        event_add(channel->write_event, NULL);
    } else if (channel->broken) {
        if ((channel->paused || channel->output_fd != channel->fd) && !channel->ended) {
            channel->ended = true;
            event_del(channel->read_event);
            channel->ops->closed(channel->arg, EPIPE);
        }
    } else if (channel->ops->drained) {
        channel->ops->drained(channel->arg);
    }
}

struct cox_channel *cox_channel_create(struct event_base *base, int fd,
                                       const struct cox_channel_ops *ops, void *arg)
{
    struct cox_channel *channel = cox_alloc(1, sizeof(*channel));
    *channel = (struct cox_channel){
        .fd = fd, .output_fd = fd, .ops = ops, .arg = arg, .read_size = SMALL_READ};
    evutil_make_socket_nonblocking(fd);
    channel->read_event = event_new(base, fd, EV_READ | EV_PERSIST, on_read, channel);
    channel->write_event = event_new(base, fd, EV_WRITE, on_write, channel);
    channel->resume_event = event_new(base, -1, 0, on_resume, channel);
    event_add(channel->read_event, NULL);
    return channel;
}

void cox_channel_set_output(struct cox_channel *channel, int fd)
{
    channel->output_fd = fd;
    evutil_make_socket_nonblocking(fd);
    event_assign(channel->write_event, event_get_base(channel->read_event), fd, EV_WRITE, on_write,
                 channel);
}

void cox_channel_destroy(struct cox_channel *channel)
{
    if (!channel)
        return;
    cox_channel_flush(channel);
    event_free(channel->read_event);
    event_free(channel->write_event);
    event_free(channel->resume_event);
    cox_timer_destroy(channel->shrink);
    if (channel->output_fd != channel->fd)
        close(channel->output_fd);
    close(channel->fd);
    cox_buf_free(&channel->input);
    cox_buf_free(&channel->output);
    free(channel);
}

struct cox_buf *cox_channel_input(struct cox_channel *channel)
{
    return &channel->input;
}

void cox_channel_pause(struct cox_channel *channel, bool paused)
{
    if (channel->paused == paused)
        return;
    channel->paused = paused;
    if (paused)
        event_del(channel->read_event);
    else
        event_active(channel->resume_event, 0, 0);
}

void cox_channel_write(struct cox_channel *channel, const void *data, size_t size)
{
    ssize_t sent = 0;
    if (size >= BULK_BYTES && !channel->blocked) { /* what the socket takes now is never copied */
        cox_channel_flush(channel);
        sent = channel->output.size || channel->broken ? 0 : write_some(channel, data, size);
        sent = COX_MAX(sent, 0);
    }
    if (size > (size_t)sent)
        cox_buf_add(&channel->output, (const char *)data + sent, size - (size_t)sent);
    if (!channel->blocked)
        event_active(channel->write_event, EV_WRITE, 0);
}

size_t cox_channel_unsent(const struct cox_channel *channel)
{
    return channel->output.size - channel->sent;
}

bool cox_channel_went_unread(const struct cox_channel *channel)
{
    return channel->reset || channel->broken || cox_channel_unsent(channel);
}

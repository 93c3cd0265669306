#include "keeper/sink.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RETRY_MS = 250 };

enum kind {
    REGULAR,
    SOCKET,
    STREAM,         /* a pipe or a device, through a non-blocking description of our own */
    BLOCKING_STREAM /* the same where we could not get one */
};

struct cox_sink {
    struct cox_sink_owner owner;
    char *path;
    mode_t mask;
    bool truncate;
    int fd;
    enum kind kind;
    int64_t start;
    bool written;
    struct cox_buf held;
    struct event *retry;
    enum { WELL, TROUBLED, FAILED } health;
    struct cox_error error;
};

static int open_path(const struct cox_sink *sink)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    return open(sink->path, flags | (sink->truncate ? O_TRUNC : 0), 0666);
}

static int open_with_directory(const struct cox_sink *sink)
{
    int fd = open_path(sink);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    struct cox_error err;
    char *dir = cox_path_dir(sink->path);
    int made = cox_dir_make(dir, 0777, &err);
    free(dir);
    if (made == 0)
        return open_path(sink);
    errno = err.code;
    return -1;
}

static bool is_fifo(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* Decide from errno whether waiting can help. */
static void diagnose(struct cox_sink *sink)
{
    cox_fail_errno(&sink->error, "cannot write output to '%s'", sink->path);
    int code = sink->error.code;
    sink->health = TROUBLED;
    if (code == ENOSPC || code == EDQUOT)
        cox_fail(&sink->error, code,
                 "cannot write output to '%s': %s; the task waits until there is room", sink->path,
                 strerror(code));
    else if (code == ENXIO && is_fifo(sink->path))
        cox_fail(&sink->error, code, "output waits for a reader of '%s'", sink->path);
    else if (code == EAGAIN || code == EINTR)
        sink->health = WELL;
    else
        sink->health = FAILED;
}

static void open_file(struct cox_sink *sink)
{
    mode_t own_mask = umask(sink->mask);
    sink->fd = open_with_directory(sink);
    umask(own_mask);
    struct stat status;
    if (sink->fd < 0 || fstat(sink->fd, &status) < 0) {
        diagnose(sink);
        return;
    }
    sink->kind = S_ISREG(status.st_mode) ? REGULAR : STREAM;
    sink->start = status.st_size;
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all, so other writers cannot tear a line. */
static size_t atomic_size(const char *data, size_t size)
{
    if (size <= PIPE_BUF)
        return size;
    const char *line_end = memrchr(data, '\n', PIPE_BUF);
    return line_end ? (size_t)(line_end + 1 - data) : PIPE_BUF;
}

static ssize_t write_once(const struct cox_sink *sink, const char *data, size_t size)
{
    if (sink->kind == SOCKET)
        return send(sink->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    struct pollfd room = {.fd = sink->fd, .events = POLLOUT};
    if (sink->kind == BLOCKING_STREAM && poll(&room, 1, 0) <= 0) {
        errno = EAGAIN;
        return -1;
    }
    return write(sink->fd, data, sink->kind == REGULAR ? size : atomic_size(data, size));
}

/* Returns how many bytes are dealt with. */
static size_t write_some(struct cox_sink *sink, const char *data, size_t size)
{
    if (sink->fd < 0 && sink->health != FAILED)
        open_file(sink);
    size_t done = 0;
    while (done < size && sink->fd >= 0 && sink->health != FAILED) {
        ssize_t count = write_once(sink, data + done, size - done);
        if (count < 0) {
            diagnose(sink);
            break;
        }
        done += (size_t)count;
        sink->written = true;
        sink->health = WELL;
    }
    return sink->health == FAILED ? size : done;
}

static void on_retry(evutil_socket_t fd, short what, void *arg);

static void retry_later(struct cox_sink *sink)
{
    bool await_room = sink->health == WELL && sink->fd >= 0 && sink->kind != REGULAR;
    struct timeval delay = cox_timeval_ms(RETRY_MS);
    if (sink->retry)
        event_free(sink->retry);
    sink->retry = event_new(sink->owner.base, await_room ? sink->fd : -1, await_room ? EV_WRITE : 0,
                            on_retry, sink);
    if (event_add(sink->retry, &delay) < 0) { /* a device that cannot be polled */
        event_assign(sink->retry, sink->owner.base, -1, 0, on_retry, sink);
        event_add(sink->retry, &delay);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_sink *sink = arg;
    cox_buf_consume(&sink->held, write_some(sink, sink->held.data, sink->held.size));
    if (sink->held.size || (sink->fd < 0 && sink->health != FAILED))
        retry_later(sink);
    sink->owner.changed(sink->owner.arg);
}

void cox_sink_write(struct cox_sink *sink, const char *data, size_t size)
{
    bool stalled = cox_sink_stalled(sink);
    size_t done = stalled ? 0 : write_some(sink, data, size);
    if (done == size)
        return;
    cox_buf_add(&sink->held, data + done, size - done);
    if (!stalled)
        retry_later(sink);
}

struct cox_sink *cox_sink_to_file(struct cox_sink_owner owner, const char *path, mode_t mask,
                                  bool truncate, bool lazy)
{
    struct cox_sink *sink = cox_alloc(1, sizeof(*sink));
    sink->owner = owner;
    sink->path = cox_strdup(path);
    sink->mask = mask;
    sink->truncate = truncate;
    sink->fd = -1;
    if (!lazy)
        open_file(sink);
    if (sink->health == TROUBLED)
        retry_later(sink);
    return sink;
}

struct cox_sink *cox_sink_to_descriptor(struct cox_sink_owner owner, int fd)
{
    char link[32];
    char target[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, target, sizeof(target));
    struct cox_sink *sink = cox_alloc(1, sizeof(*sink));
    sink->owner = owner;
    sink->path = cox_memdup(target, (size_t)COX_MAX(length, 0));
    sink->fd = fd;

    struct stat status;
    if (fstat(fd, &status) < 0 || S_ISREG(status.st_mode))
        return sink;
    sink->kind = S_ISSOCK(status.st_mode) ? SOCKET : BLOCKING_STREAM;
    /* Opening it anew gives a description whose flags are ours alone. */
    bool writable = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    int own = writable && (S_ISFIFO(status.st_mode) || isatty(fd))
                  ? open(link, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)
                  : -1;
    if (own >= 0) {
        close(fd);
        sink->fd = own;
        sink->kind = STREAM;
    } else if (!writable) {
        errno = EBADF;
        diagnose(sink);
    }
    return sink;
}

int cox_sink_destroy(struct cox_sink *sink, struct cox_error *err)
{
    if (!sink)
        return 0;
    if (sink->retry)
        event_free(sink->retry);
    int result = 0;
    if (sink->fd >= 0 && close(sink->fd) < 0 && errno != EINTR)
        result = cox_fail_errno(err, "cannot write output to '%s'", sink->path);
    else if (sink->held.size)
        result = cox_fail(err, EIO, "the last output could not be written to '%s'", sink->path);
    cox_buf_free(&sink->held);
    free(sink->path);
    free(sink);
    return result;
}

bool cox_sink_stalled(const struct cox_sink *sink)
{
    return sink && sink->held.size;
}

const char *cox_sink_trouble(const struct cox_sink *sink)
{
    return cox_sink_stalled(sink) && sink->health == TROUBLED ? sink->error.message : NULL;
}

const struct cox_error *cox_sink_failure(const struct cox_sink *sink)
{
    return sink && sink->health == FAILED ? &sink->error : NULL;
}

/* Others may append to the file, or empty it, so the kernel is asked where our last write ended. */
struct cox_extent cox_sink_extent(const struct cox_sink *sink)
{
    if (!sink || sink->fd < 0 || sink->kind != REGULAR)
        return (struct cox_extent){0};
    int64_t end = sink->written ? lseek(sink->fd, 0, SEEK_CUR) : sink->start;
    return (struct cox_extent){end < sink->start ? 0 : sink->start, COX_MAX(end, 0)};
}

/* Each pipe is a tap, and each of the two streams has one or two sinks. A tap is read only while
 * its sinks are not stalled, so memory is bounded and a full disk blocks the program's own write.
 * Where several write to one file, a tap holds back an unfinished line for a moment. */
#include "keeper/output.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "keeper/sink.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    USUAL_PIPE_BYTES = 64 << 10,
    CHUNK_BYTES = 256 << 10,
    LONGEST_LINE_BYTES = 1 << 20,
    PARTIAL_LINE_MS = 100,
    PRIVATE_MASK = 077
};

/* A stream's own file and the one that a sweep's tasks share, for each of the two streams. */
enum { OWN = 0, SHARED = 2, SINK_COUNT = 4 };

struct tap {
    TAILQ_ENTRY(tap) link;
    struct cox_output_relay *relay;
    enum cox_output stream;
    uint32_t rank;
    int fd;
    struct event *readable;    /* NULL after the end of input */
    struct cox_timer *overdue; /* NULL unless it assembles lines */
    struct cox_buf partial;
    bool partial_is_old, in_line, enlarged;
};

struct cox_output_relay {
    struct event_base *base;
    const struct cox_output_ops *ops;
    void *arg;
    struct cox_sink *sinks[SINK_COUNT];
    struct cox_output_remote remote; /* in place of sinks, if it has `send` */
    void (*changed)(void *arg);
    void *changed_arg;
    TAILQ_HEAD(, tap) taps;
    int write_fds[2]; /* of the rank being started, or kept for the next run */
    struct cox_timer *review;
    char *trouble;
    bool merged, whole_lines, label, lone, to_descriptors;
    bool held, paused, grown, failed, finishing;
};

static bool stream_stalled(const struct cox_output_relay *relay, enum cox_output stream)
{
    return relay->held || cox_sink_stalled(relay->sinks[OWN + stream]) ||
           cox_sink_stalled(relay->sinks[SHARED + stream]);
}

static void review_soon(void *arg)
{
    struct cox_output_relay *relay = arg;
    cox_timer_set(relay->review, 0);
}

static void add_labels(struct tap *tap, const char *data, size_t size, struct cox_buf *out)
{
    while (size) {
        const char *line_end = memchr(data, '\n', size);
        size_t length = line_end ? (size_t)(line_end + 1 - data) : size;
        if (!tap->in_line)
            cox_buf_addf(out, "%u: ", tap->rank);
        cox_buf_add(out, data, length);
        tap->in_line = !line_end;
        data += length;
        size -= length;
    }
}

void cox_output_inject(struct cox_output_relay *relay, enum cox_output stream, const char *data,
                       size_t size)
{
    if (relay->remote.send)
        relay->remote.send(relay->remote.arg, stream, data, size);
    for (size_t i = stream; i < SINK_COUNT; i += SHARED) {
        if (relay->sinks[i])
            cox_sink_write(relay->sinks[i], data, size);
    }
    relay->grown = true;
    review_soon(relay);
}

static void emit(struct tap *tap, const char *data, size_t size)
{
    struct cox_output_relay *relay = tap->relay;
    struct cox_buf labelled = {0};
    if (relay->label) {
        add_labels(tap, data, size, &labelled);
        data = labelled.data;
        size = labelled.size;
    }
    cox_output_inject(relay, tap->stream, data, size);
    cox_buf_free(&labelled);
}

static void emit_partial(struct tap *tap)
{
    if (!tap->partial.size)
        return;
    emit(tap, tap->partial.data, tap->partial.size);
    cox_buf_free(&tap->partial);
    tap->partial_is_old = false;
    cox_timer_stop(tap->overdue);
}

static void assemble_lines(struct tap *tap, const char *data, size_t size)
{
    const char *line_end = memrchr(data, '\n', size);
    size_t whole = line_end ? (size_t)(line_end + 1 - data) : 0;
    if (whole && tap->partial.size) {
        cox_buf_add(&tap->partial, data, whole);
        emit_partial(tap);
    } else if (whole) {
        emit(tap, data, whole);
    }
    if (whole == size)
        return;
    if (!tap->partial.size)
        cox_timer_set(tap->overdue, PARTIAL_LINE_MS);
    cox_buf_add(&tap->partial, data + whole, size - whole);
    if (tap->partial.size >= LONGEST_LINE_BYTES)
        emit_partial(tap);
}

static void shut(struct tap *tap)
{
    if (!tap->readable)
        return;
    event_free(tap->readable);
    tap->readable = NULL;
    close(tap->fd);
}

/* Read once. Returns whether there may be more. */
static bool pump(struct tap *tap)
{
    static char chunk[CHUNK_BYTES];
    if (!tap->readable)
        return false;
    if (stream_stalled(tap->relay, tap->stream)) {
        event_del(tap->readable);
        tap->relay->paused = true;
        return false;
    }
    ssize_t count = read(tap->fd, chunk, sizeof(chunk));
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN) {
            emit_partial(tap);
            shut(tap);
        }
        return false;
    }
    if (count >= USUAL_PIPE_BYTES && !tap->enlarged && tap->relay->lone) {
        fcntl(tap->fd, F_SETPIPE_SZ, 4 * CHUNK_BYTES); /* fewer switches; may be refused */
        tap->enlarged = true;
    }
    if (tap->overdue)
        assemble_lines(tap, chunk, (size_t)count);
    else
        emit(tap, chunk, (size_t)count);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct tap *tap = arg;
    if (!pump(tap))
        return;
    /* Taps resume in order, so that under a slow reader each rank gets its turn. */
    TAILQ_REMOVE(&tap->relay->taps, tap, link);
    TAILQ_INSERT_TAIL(&tap->relay->taps, tap, link);
}

/* The rest of the line may be in the pipe already, if it is we who are late. */
static void on_overdue(void *arg)
{
    struct tap *tap = arg;
    if (stream_stalled(tap->relay, tap->stream)) {
        cox_timer_set(tap->overdue, PARTIAL_LINE_MS);
        return;
    }
    tap->partial_is_old = true;
    pump(tap);
    if (tap->partial_is_old)
        emit_partial(tap);
}

static void add_tap(struct cox_output_relay *relay, int fd, enum cox_output stream, uint32_t rank,
                    bool whole_lines)
{
    struct tap *tap = cox_alloc(1, sizeof(*tap));
    *tap = (struct tap){.relay = relay, .stream = stream, .rank = rank, .fd = fd};
    tap->readable = event_new(relay->base, fd, EV_READ | EV_PERSIST, on_readable, tap);
    if (whole_lines)
        tap->overdue = cox_timer_create(relay->base, on_overdue, tap);
    event_add(tap->readable, NULL);
    TAILQ_INSERT_TAIL(&relay->taps, tap, link);
}

static void close_write_ends(struct cox_output_relay *relay)
{
    for (int i = 0; i < 2; i++) {
        if (relay->write_fds[i] >= 0)
            close(relay->write_fds[i]);
        relay->write_fds[i] = -1;
    }
}

static void remove_taps(struct cox_output_relay *relay)
{
    for (struct tap *tap = TAILQ_FIRST(&relay->taps), *next; tap; tap = next) {
        next = TAILQ_NEXT(tap, link);
        shut(tap);
        cox_timer_destroy(tap->overdue);
        cox_buf_free(&tap->partial);
        free(tap);
    }
    TAILQ_INIT(&relay->taps);
    close_write_ends(relay);
}

void cox_output_shut(struct cox_output_relay *relay, enum cox_output stream)
{
    struct tap *tap = NULL;
    TAILQ_FOREACH (tap, &relay->taps, link) {
        if (tap->stream == stream)
            shut(tap);
    }
}

bool cox_output_reader_left(const struct cox_output_relay *relay, enum cox_output stream)
{
    const struct cox_error *failure = cox_sink_failure(relay->sinks[OWN + stream]);
    return failure && failure->code == EPIPE && relay->to_descriptors;
}

static void review_failures(struct cox_output_relay *relay)
{
    for (size_t i = 0; i < SINK_COUNT; i++) {
        const struct cox_error *failure = cox_sink_failure(relay->sinks[i]);
        if (i < SHARED && cox_output_reader_left(relay, (enum cox_output)i)) {
            cox_output_shut(relay, (enum cox_output)i);
        } else if (failure && !relay->failed) {
            relay->failed = true;
            relay->ops->failed(relay->arg, failure);
        }
    }
}

static void review_trouble(struct cox_output_relay *relay)
{
    const char *trouble = NULL;
    for (size_t i = 0; i < SINK_COUNT && !trouble; i++)
        trouble = cox_sink_trouble(relay->sinks[i]);
    if (trouble == relay->trouble || cox_streq(trouble, relay->trouble))
        return;
    cox_str_replace(&relay->trouble, trouble);
    relay->ops->trouble(relay->arg, trouble);
}

static void resume(struct cox_output_relay *relay)
{
    struct tap *tap = NULL;
    relay->paused = cox_output_stalled(relay);
    TAILQ_FOREACH (tap, &relay->taps, link) {
        if (tap->readable && !stream_stalled(relay, tap->stream))
            event_add(tap->readable, NULL);
    }
}

static void drain(struct cox_output_relay *relay)
{
    struct tap *tap = NULL;
    TAILQ_FOREACH (tap, &relay->taps, link) {
        while (pump(tap))
            continue;
        if (!stream_stalled(relay, tap->stream))
            emit_partial(tap);
    }
}

static void on_review(void *arg)
{
    struct cox_output_relay *relay = arg;
    if (!relay->ops)
        return;
    if (relay->paused)
        resume(relay);
    if (relay->finishing)
        drain(relay);
    if (relay->grown && relay->ops->grew)
        relay->ops->grew(relay->arg);
    relay->grown = false;
    review_failures(relay);
    review_trouble(relay);
    if (relay->changed)
        relay->changed(relay->changed_arg);
    if (relay->finishing && !cox_output_stalled(relay)) {
        relay->finishing = false;
        relay->ops->drained(relay->arg);
    }
}

static void on_sink_changed(void *arg)
{
    struct cox_output_relay *relay = arg;
    relay->grown = true;
    review_soon(relay);
}

struct cox_output_relay *cox_output_create(struct event_base *base)
{
    struct cox_output_relay *relay = cox_alloc(1, sizeof(*relay));
    *relay = (struct cox_output_relay){.base = base, .write_fds = {-1, -1}};
    TAILQ_INIT(&relay->taps);
    relay->review = cox_timer_create(base, on_review, relay);
    return relay;
}

void cox_output_destroy(struct cox_output_relay *relay)
{
    if (!relay)
        return;
    struct cox_error ignored;
    cox_output_close(relay, false, &ignored);
    cox_timer_destroy(relay->review);
    free(relay);
}

int cox_output_open_files(struct cox_output_relay *relay, const struct cox_task *task,
                          uint32_t processes, const struct cox_output_ops *ops, void *arg,
                          struct cox_error *err)
{
    struct cox_sink_owner owner = {relay->base, on_sink_changed, relay};
    mode_t mask = task->spec->inherited.umask;
    relay->ops = ops;
    relay->arg = arg;
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR; stream++) {
        struct cox_output_plan plan = cox_task_output(task, stream);
        if (plan.path)
            relay->sinks[OWN + stream] = cox_sink_to_file(
                owner, plan.path, plan.lazy ? PRIVATE_MASK : mask, plan.truncate, plan.lazy);
        if (plan.shared)
            relay->sinks[SHARED + stream] =
                cox_sink_to_file(owner, plan.shared, mask, false, false);
        cox_output_plan_free(&plan);
    }
    relay->merged = !relay->sinks[OWN + COX_STDERR];
    relay->lone = processes == 1 && !task->spec->pty;
    relay->whole_lines =
        processes > 1 || relay->sinks[SHARED + COX_STDOUT] || relay->sinks[SHARED + COX_STDERR];
    for (size_t i = 0; i < SINK_COUNT; i++) {
        if (cox_sink_failure(relay->sinks[i])) {
            *err = *cox_sink_failure(relay->sinks[i]);
            relay->failed = true;
            return -1;
        }
    }
    return 0;
}

static bool same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void cox_output_open_descriptors(struct cox_output_relay *relay, const int fds[2], bool label,
                                 const struct cox_output_ops *ops, void *arg)
{
    struct cox_sink_owner owner = {relay->base, on_sink_changed, relay};
    relay->ops = ops;
    relay->arg = arg;
    relay->to_descriptors = relay->whole_lines = true;
    relay->label = label;
    relay->merged = same_file(fds[COX_STDOUT], fds[COX_STDERR]);
    relay->sinks[COX_STDOUT] = cox_sink_to_descriptor(owner, fds[COX_STDOUT]);
    if (relay->merged)
        close(fds[COX_STDERR]);
    else
        relay->sinks[COX_STDERR] = cox_sink_to_descriptor(owner, fds[COX_STDERR]);
}

void cox_output_open_remote(struct cox_output_relay *relay, const struct cox_output_remote *remote,
                            const struct cox_output_ops *ops, void *arg)
{
    remove_taps(relay); /* kept from a run that this keeper led */
    relay->remote = *remote;
    relay->ops = ops;
    relay->arg = arg;
    relay->merged = remote->merged;
    relay->label = remote->label;
    relay->whole_lines = true;
    relay->lone = false;
}

void cox_output_hold(struct cox_output_relay *relay, bool held)
{
    if (relay->held && !held)
        review_soon(relay);
    relay->held = held;
}

void cox_output_watch(struct cox_output_relay *relay, void (*changed)(void *arg), void *arg)
{
    relay->changed = changed;
    relay->changed_arg = arg;
}

bool cox_output_is_merged(const struct cox_output_relay *relay)
{
    return relay->merged;
}

bool cox_output_is_labelled(const struct cox_output_relay *relay)
{
    return relay->label;
}

int cox_output_connect(struct cox_output_relay *relay, uint32_t rank, int fds[2],
                       struct cox_error *err)
{
    enum cox_output last = relay->merged ? COX_STDOUT : COX_STDERR;
    for (enum cox_output stream = COX_STDOUT; stream <= last; stream++) {
        if (relay->write_fds[stream] < 0) {
            int ends[2];
            if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
                return cox_fail_errno(err, "cannot make a pipe for the output of rank %u", rank);
            add_tap(relay, ends[0], stream, rank, relay->whole_lines);
            relay->write_fds[stream] = ends[1];
        }
        fcntl(relay->write_fds[stream], F_SETFL, 0); /* whatever the last task made of it */
    }
    fds[COX_STDOUT] = relay->write_fds[COX_STDOUT];
    fds[COX_STDERR] = relay->write_fds[last];
    return 0;
}

/* While we hold a write end, the rank's exit does not wake us a second time. */
void cox_output_connected(struct cox_output_relay *relay)
{
    if (!relay->lone)
        close_write_ends(relay);
}

void cox_output_add_terminal(struct cox_output_relay *relay, int master_fd)
{
    add_tap(relay, master_fd, COX_STDOUT, 0, false);
}

bool cox_output_stalled(const struct cox_output_relay *relay)
{
    return stream_stalled(relay, COX_STDOUT) || stream_stalled(relay, COX_STDERR);
}

void cox_output_extents(const struct cox_output_relay *relay, struct cox_extent extents[2])
{
    extents[COX_STDOUT] = cox_sink_extent(relay->sinks[OWN + COX_STDOUT]);
    extents[COX_STDERR] = cox_sink_extent(relay->sinks[OWN + COX_STDERR]);
}

void cox_output_finish(struct cox_output_relay *relay)
{
    relay->finishing = true;
    review_soon(relay);
}

int cox_output_close(struct cox_output_relay *relay, bool keep_pipes, struct cox_error *err)
{
    if (!keep_pipes || !relay->lone || relay->paused || relay->finishing)
        remove_taps(relay);
    int result = 0;
    for (size_t i = 0; i < SINK_COUNT; i++) {
        if (cox_sink_destroy(relay->sinks[i], err) < 0)
            result = -1;
        relay->sinks[i] = NULL;
    }
    if (relay->trouble)
        relay->ops->trouble(relay->arg, NULL);
    cox_str_replace(&relay->trouble, NULL);
    relay->ops = NULL;
    relay->remote = (struct cox_output_remote){0};
    relay->held = relay->paused = relay->grown = relay->failed = relay->finishing = false;
    return result;
}

/* The pipe is shrunk to one page, so "writable" means "empty": we learn without polling when the
 * program has read everything, and at most a page is ever in doubt. */
#include "keeper/input.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/timer.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { MOST_HELD_BYTES = 4 << 20, RECHECK_MS = 5 };

struct cox_input {
    int fd; /* -1 once closed */
    bool terminal;
    cox_input_taken *taken;
    void *arg;
    struct event *writable;
    struct cox_timer *recheck;
    struct cox_buf held;
    size_t sent;     /* of `held` */
    int64_t offered; /* the offsets that the client and the pipe have reached */
    int64_t written;
    bool begun, ending, in_line;
};

static int64_t unread_bytes(const struct cox_input *input)
{
    int count = 0;
    return input->fd < 0 || input->terminal || ioctl(input->fd, FIONREAD, &count) < 0 ? 0 : count;
}

static void shut(struct cox_input *input)
{
    if (input->fd < 0)
        return;
    input->written -= unread_bytes(input);
    event_del(input->writable);
    close(input->fd);
    input->fd = -1;
    cox_buf_free(&input->held);
}

/* In the middle of a line, the first end-of-file character only ends the line. */
static bool type_eof(struct cox_input *input)
{
    struct termios modes;
    if (tcgetattr(input->fd, &modes) < 0)
        return true;
    cc_t keys[2] = {modes.c_cc[VEOF], modes.c_cc[VEOF]};
    size_t count = input->in_line && (modes.c_lflag & ICANON) ? 2 : 1;
    return write(input->fd, keys, count) >= 0 || errno != EAGAIN;
}

/* Returns false if it has to wait for the program. */
static bool feed(struct cox_input *input)
{
    while (input->sent < input->held.size) {
        const char *data = input->held.data + input->sent;
        ssize_t count = write(input->fd, data, input->held.size - input->sent);
        if (count <= 0 && errno == EAGAIN)
            return false;
        if (count <= 0) {
            shut(input);
            return true;
        }
        input->sent += (size_t)count;
        input->written += count;
        input->in_line = data[count - 1] != '\n';
    }
    if (unread_bytes(input))
        return false;
    if (input->ending && input->terminal && !type_eof(input))
        return false;
    if (input->ending)
        shut(input);
    return true;
}

static void on_ready(void *arg)
{
    struct cox_input *input = arg;
    if (input->fd >= 0 && !feed(input)) {
        struct pollfd state = {.fd = input->fd, .events = POLLOUT};
        poll(&state, 1, 0);
        if (!(state.revents & (POLLERR | POLLHUP))) {
            /* Room in a pipe that is not empty means that the program has enlarged it. */
            if (state.revents && input->sent == input->held.size && unread_bytes(input))
                cox_timer_set(input->recheck, RECHECK_MS);
            else
                event_add(input->writable, NULL);
            return;
        }
        shut(input);
    }
    input->taken(input->arg);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    on_ready(arg);
}

static struct cox_input *create(struct event_base *base, int fd, cox_input_taken *taken, void *arg)
{
    struct cox_input *input = cox_alloc(1, sizeof(*input));
    *input = (struct cox_input){.fd = fd, .taken = taken, .arg = arg};
    input->writable = event_new(base, fd, EV_WRITE, on_writable, input);
    input->recheck = cox_timer_create(base, on_ready, input);
    return input;
}

struct cox_input *cox_input_to_pipe(struct event_base *base, int *read_fd, cox_input_taken *taken,
                                    void *arg, struct cox_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        cox_fail_errno(err, "cannot make a pipe for standard input");
        return NULL;
    }
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    fcntl(ends[1], F_SETPIPE_SZ, 1);
    *read_fd = ends[0];
    return create(base, ends[1], taken, arg);
}

struct cox_input *cox_input_to_terminal(struct event_base *base, int master_fd,
                                        cox_input_taken *taken, void *arg)
{
    struct cox_input *input = create(base, master_fd, taken, arg);
    input->terminal = true;
    return input;
}

void cox_input_destroy(struct cox_input *input)
{
    if (!input)
        return;
    shut(input);
    event_free(input->writable);
    cox_timer_destroy(input->recheck);
    free(input);
}

int cox_input_offer(struct cox_input *input, int64_t offset, const char *data, size_t size,
                    bool eof, struct cox_error *err)
{
    if (!input->begun)
        input->offered = input->written = offset;
    input->begun = true;
    if (input->fd >= 0 && !input->ending) {
        if (offset > input->offered)
            return cox_fail(err, EINVAL,
                            "input at offset %" PRId64 " would leave a gap after %" PRId64, offset,
                            input->offered);
        cox_buf_consume(&input->held, input->sent);
        input->sent = 0;
        size_t known = (size_t)COX_MIN(input->offered - offset, (int64_t)size);
        if (input->held.size + size - known > MOST_HELD_BYTES)
            return cox_fail(err, ENOBUFS, "the program has not read the earlier input yet");
        cox_buf_add(&input->held, data + known, size - known);
        input->offered += (int64_t)(size - known);
        input->ending = eof;
    }
    cox_timer_set(input->recheck, 0);
    return 0;
}

int64_t cox_input_consumed(const struct cox_input *input)
{
    return input ? input->written - unread_bytes(input) : 0;
}

bool cox_input_closed(const struct cox_input *input)
{
    return !input || input->fd < 0;
}

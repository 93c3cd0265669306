/* The head *peeks* at a piece of its input and sends it. When the guest says how much the rank has
 * read, the head takes that much from the input, and peeks again. */
#include "keeper/step_input.h"

#include "base/mem.h"
#include "keeper/input.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 256 << 10 };

struct cox_step_input {
    struct cox_span *span;
    struct cox_input *pipe; /* the guest's; the rest is the head's */
    int fd;
    mode_t kind;
    int copy_fds[2]; /* a pipe of ours, through which to look into a pipe */
    struct event *readable;
    struct cox_buf message;
    int64_t sent, taken; /* offsets */
    bool ended;
};

/* The flags of the descriptor are shared with its other readers, so they are left alone. */
static ssize_t read_input(struct cox_step_input *input, char *data, size_t size, bool peek)
{
    if (input->kind == S_IFSOCK)
        return recv(input->fd, data, size, MSG_DONTWAIT | (peek ? MSG_PEEK : 0));
    if (input->kind == S_IFREG && peek)
        return pread(input->fd, data, size, lseek(input->fd, 0, SEEK_CUR));
    if (input->kind == S_IFREG)
        return lseek(input->fd, (off_t)size, SEEK_CUR) < 0 ? -1 : (ssize_t)size;
    if (input->kind != S_IFIFO) /* what is read from a device cannot be put back */
        return peek ? read(input->fd, data, size) : (ssize_t)size;
    int copy_fd = input->copy_fds[1];
    ssize_t count = peek ? tee(input->fd, copy_fd, size, SPLICE_F_NONBLOCK)
                         : splice(input->fd, NULL, copy_fd, NULL, size, SPLICE_F_NONBLOCK);
    return count <= 0 ? count : read(input->copy_fds[0], data, (size_t)count);
}

static void send_piece(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_step_input *input = arg;
    struct cox_buf *message = &input->message;
    cox_buf_truncate(message, 0);
    cox_put_i64(message, input->sent);
    ssize_t count = read_input(input, cox_buf_reserve(message, PIECE_BYTES), PIECE_BYTES, true);
    if (count < 0 && errno == EAGAIN && event_add(input->readable, NULL) == 0)
        return;
    input->ended = count <= 0;
    input->sent += COX_MAX(count, 0);
    cox_buf_commit(message, (size_t)COX_MAX(count, 0));
    cox_span_send(input->span, cox_span_first_part(input->span), COX_GANG_INPUT, message);
}

static void on_taken(struct cox_step_input *input, int64_t offset, bool closed)
{
    offset = COX_MIN(offset, input->sent);
    bool advanced = offset > input->taken;
    cox_buf_truncate(&input->message, 0);
    char *scrap = cox_buf_reserve(&input->message, PIECE_BYTES);
    while (input->taken < offset) {
        ssize_t count = read_input(input, scrap, (size_t)(offset - input->taken), false);
        input->taken = count > 0 ? input->taken + count : offset;
    }
    input->ended |= closed;
    if (input->ended)
        event_del(input->readable);
    else if (advanced && input->taken == input->sent)
        send_piece(input->fd, EV_READ, input);
}

/* Opening a device anew gives a description that is ours to make non-blocking. It must give no more
 * than that: a confined task can get an O_PATH descriptor of any device. */
static int reopen(int fd)
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    int access_mode = fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH);
    bool readable = access_mode == O_RDONLY || access_mode == O_RDWR;
    int own = readable ? open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY) : -1;
    close(fd);
    return own;
}

struct cox_step_input *cox_step_input_send(struct event_base *base, struct cox_span *span, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    struct cox_step_input *input = cox_alloc(1, sizeof(*input));
    *input = (struct cox_step_input){
        .span = span, .fd = fd, .kind = status.st_mode & S_IFMT, .copy_fds = {-1, -1}};
    if (input->kind == S_IFIFO && pipe2(input->copy_fds, O_CLOEXEC | O_NONBLOCK) < 0)
        input->kind = S_IFCHR;
    if (input->kind == S_IFCHR)
        input->fd = reopen(fd);
    input->readable = event_new(base, input->fd, EV_READ, send_piece, input);
    send_piece(input->fd, EV_READ, input);
    return input;
}

static void report_taken(const struct cox_step_input *input, bool closed)
{
    struct cox_buf message = {0};
    cox_put_i64(&message, cox_input_consumed(input->pipe));
    cox_put_u32(&message, closed);
    cox_span_send(input->span, cox_span_layout(input->span)->head, COX_GANG_TAKEN, &message);
    cox_buf_free(&message);
}

static void on_read(void *arg)
{
    const struct cox_step_input *input = arg;
    report_taken(input, cox_input_closed(input->pipe));
}

struct cox_step_input *cox_step_input_receive(struct event_base *base, struct cox_span *span,
                                              int *read_fd, struct cox_error *err)
{
    struct cox_step_input *input = cox_alloc(1, sizeof(*input));
    *input = (struct cox_step_input){.span = span, .fd = -1, .copy_fds = {-1, -1}};
    input->pipe = cox_input_to_pipe(base, read_fd, on_read, input, err);
    if (input->pipe)
        return input;
    free(input);
    return NULL;
}

void cox_step_input_hear(struct cox_step_input *input, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    int64_t offset = cox_get_i64(&reader);
    struct cox_error ignored;
    if (!input || offset < 0 || offset > INT64_MAX / 2)
        return;
    if (frame->type == COX_GANG_INPUT && input->pipe)
        cox_input_offer(input->pipe, offset, reader.data, reader.size, !reader.size, &ignored);
    else if (frame->type == COX_GANG_TAKEN && !input->pipe)
        on_taken(input, offset, cox_get_u32(&reader));
}

void cox_step_input_destroy(struct cox_step_input *input)
{
    if (!input)
        return;
    if (input->pipe)
        report_taken(input, true);
    cox_input_destroy(input->pipe);
    if (input->readable)
        event_free(input->readable);
    const int fds[] = {input->fd, input->copy_fds[0], input->copy_fds[1]};
    for (size_t i = 0; i < COX_COUNT(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    cox_buf_free(&input->message);
    free(input);
}

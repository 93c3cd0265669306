#include "link/shell.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/probe/commands.h"
#include "cli/probe/job_path.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct session {
    struct cox_client *client;
    struct cox_buf frames; /* from the shell, not yet whole */
    size_t untaken_bytes;  /* of our input */
    bool input_ended;
    int resizes;   /* a signalfd, or -1 without a terminal */
    int exit_code; /* -1 until the shell has ended */
};

static int send_frame(const struct session *session, enum cox_shell_frame type, const void *data,
                      size_t size, struct cox_error *err)
{
    struct cox_buf frame = {0};
    cox_shell_frame_add(&frame, type, data, size);
    int result = cox_client_send(session->client, frame.data, frame.size, err);
    cox_buf_free(&frame);
    return result;
}

static int send_input(struct session *session, struct cox_error *err)
{
    char chunk[COX_SHELL_WINDOW_BYTES];
    ssize_t count = read(STDIN_FILENO, chunk, sizeof(chunk) - session->untaken_bytes);
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    size_t size = count > 0 ? (size_t)count : 0;
    session->input_ended = size == 0;
    session->untaken_bytes += size;
    return send_frame(session, COX_SHELL_INPUT, chunk, size, err);
}

static int send_size(const struct session *session, struct cox_error *err)
{
    struct signalfd_siginfo info;
    struct cox_terminal_size size;
    if (read(session->resizes, &info, sizeof(info)) < 0 || !cox_terminal_size(STDIN_FILENO, &size))
        return 0;
    struct cox_buf payload = {0};
    cox_put_u32(&payload, size.rows);
    cox_put_u32(&payload, size.columns);
    int result = send_frame(session, COX_SHELL_RESIZE, payload.data, payload.size, err);
    cox_buf_free(&payload);
    return result;
}

static int take_frame(struct session *session, const struct cox_frame *frame, struct cox_error *err)
{
    struct cox_reader reader = cox_frame_reader(frame);
    if (frame->type == COX_SHELL_OUTPUT || frame->type == COX_SHELL_ERROR_OUTPUT) {
        int fd = frame->type == COX_SHELL_OUTPUT ? STDOUT_FILENO : STDERR_FILENO;
        if (cox_write_all(fd, frame->data, frame->size) < 0)
            return cox_fail_errno(err, "cannot write the shell's output");
    } else if (frame->type == COX_SHELL_TAKEN) {
        size_t taken = cox_get_u32(&reader);
        session->untaken_bytes -= COX_MIN(taken, session->untaken_bytes);
    } else if (frame->type == COX_SHELL_EXIT) {
        session->exit_code = (int)(cox_get_u32(&reader) & 0xff);
    }
    return 0;
}

static int take_frames(struct session *session, struct cox_error *err)
{
    struct cox_buf *frames = &session->frames;
    ssize_t count = cox_client_read(session->client, cox_buf_reserve(frames, COX_TRANSFER_CHUNK),
                                    COX_TRANSFER_CHUNK, err);
    if (count <= 0)
        return count < 0 ? -1 : cox_fail(err, ECONNRESET, "it gave no exit code");
    cox_buf_commit(frames, (size_t)count);
    struct cox_frame frame;
    int64_t used = 0;
    while ((used = cox_frame_decode(frames->data, frames->size, COX_TRANSFER_CHUNK, &frame)) > 0) {
        if (take_frame(session, &frame, err) < 0)
            return -1;
        cox_buf_consume(frames, (size_t)used);
    }
    return used < 0 ? cox_fail(err, EPROTO, "the shell's output is malformed") : 0;
}

static int take_turn(struct session *session, struct cox_error *err)
{
    bool buffered = cox_client_buffered(session->client);
    bool wants_input = !session->input_ended && session->untaken_bytes < COX_SHELL_WINDOW_BYTES;
    struct pollfd ready[] = {{.fd = cox_client_fd(session->client), .events = POLLIN},
                             {.fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN},
                             {.fd = session->resizes, .events = POLLIN}};
    if (buffered)
        return take_frames(session, err);
    if (poll(ready, COX_COUNT(ready), -1) < 0 && errno != EINTR)
        return cox_fail_errno(err, "cannot wait for the shell");
    /* Input goes first, so that Ctrl-C gets through a flood of output. */
    if ((ready[1].revents && send_input(session, err) < 0) ||
        (ready[2].revents && send_size(session, err) < 0))
        return -1;
    return ready[0].revents && !cox_client_buffered(session->client)
               ? cox_client_receive(session->client, err)
               : 0;
}

static int watch_resizes(void)
{
    sigset_t resize;
    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resize, NULL);
    return signalfd(-1, &resize, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int open_shell(const struct cox_job_path *remote, const struct cox_args *args,
                      bool on_terminal, struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(remote, "shell");
    struct cox_buf command = {0};
    for (size_t i = 1; i < args->word_count; i++) {
        cox_buf_add_str(&command, i > 1 ? " " : "exec ");
        cox_text_shell_quote(&command, args->words[i]);
    }
    cox_route_param(&route, "command", command.data);
    if (on_terminal) {
        struct cox_terminal_size size;
        cox_terminal_size(STDIN_FILENO, &size);
        cox_route_param_int(&route, "rows", size.rows);
        cox_route_param_int(&route, "columns", size.columns);
        cox_route_param(&route, "term", getenv("TERM"));
    }
    int result = cox_client_begin(remote->client, "POST", route.data, COX_BODY_CHUNKED, err);
    cox_buf_free(&command);
    cox_buf_free(&route);
    return result < 0 ? -1 : cox_client_await(remote->client, err);
}

static int converse(const struct cox_job_path *remote, const struct cox_args *args,
                    struct cox_error *err)
{
    bool may_read = cox_terminal_foreground(STDIN_FILENO);
    bool on_terminal = may_read && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    struct session session = {.client = remote->client,
                              .input_ended = !may_read,
                              .resizes = on_terminal ? watch_resizes() : -1,
                              .exit_code = -1};
    int result = open_shell(remote, args, on_terminal, err);
    bool opened = result == 0;
    if (opened && on_terminal)
        cox_terminal_raw();
    if (opened && !may_read)
        result = send_frame(&session, COX_SHELL_INPUT, NULL, 0, err);
    while (result == 0 && session.exit_code < 0)
        result = take_turn(&session, err);
    cox_terminal_restore();
    if (opened && result < 0 && err->code == ECONNRESET)
        cox_error_prefix(err, "the shell was cut off");
    if (session.resizes >= 0)
        close(session.resizes);
    cox_buf_free(&session.frames);
    return result < 0 ? -1 : session.exit_code;
}

int cox_command_shell(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t rank = -1;
    if (cox_args_int(args, "rank", 0, INT32_MAX, &rank))
        return COX_EXIT_USAGE;
    struct cox_job_path remote;
    int result = cox_job_path_parse(client, args->words[0], &remote, err);
    if (rank >= 0)
        cox_str_replace(&remote.rank, cox_args_value(args, "rank"));
    if (result == 0)
        result = converse(&remote, args, err);
    cox_job_path_free(&remote);
    return result;
}

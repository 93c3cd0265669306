/* Passes bytes between a client and its shell, in the frames of link/shell.h. */
#include "link/shell.h"
#include "agent/service/shell_start.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* More than a pipe or terminal holds, so that a background process cannot keep the end waiting. */
enum { READ_BYTES = 64 << 10, MAX_LAST_READS = 32 };

struct session {
    struct cox_service_request *request;
    struct cox_shell shell;
    int signals;
    struct cox_buf frames; /* from the client, not yet whole */
    struct cox_buf input;  /* for the shell */
    bool input_ended;
    int exit_code; /* -1 while it runs */
};

static int send_frame(const struct session *session, enum cox_shell_frame type, const void *data,
                      size_t size, struct cox_error *err)
{
    struct cox_buf frame = {0};
    cox_shell_frame_add(&frame, type, data, size);
    int result = cox_service_send(session->request, frame.data, frame.size, err);
    cox_buf_free(&frame);
    return result;
}

static int send_number(const struct session *session, enum cox_shell_frame type, size_t number,
                       struct cox_error *err)
{
    struct cox_buf payload = {0};
    cox_put_u32(&payload, (uint32_t)number);
    int result = send_frame(session, type, payload.data, payload.size, err);
    cox_buf_free(&payload);
    return result;
}

static void take_frame(struct session *session, const struct cox_frame *frame)
{
    if (frame->type == COX_SHELL_INPUT) {
        cox_buf_add(&session->input, frame->data, frame->size);
        session->input_ended |= frame->size == 0;
    } else if (frame->type == COX_SHELL_RESIZE && session->shell.on_terminal) {
        struct cox_reader reader = cox_frame_reader(frame);
        struct winsize size = {.ws_row = (uint16_t)cox_get_u32(&reader)};
        size.ws_col = (uint16_t)cox_get_u32(&reader);
        ioctl(session->shell.fds[STDOUT_FILENO], TIOCSWINSZ, &size);
    }
}

static int read_client(struct session *session, struct cox_error *err)
{
    const char *data = NULL;
    ssize_t count = cox_service_receive(session->request, &data, err);
    if (count <= 0) {
        session->input_ended = true;
        return (int)count;
    }
    struct cox_buf *frames = &session->frames;
    cox_buf_add(frames, data, (size_t)count);
    struct cox_frame frame;
    int64_t used = 0;
    while ((used = cox_frame_decode(frames->data, frames->size, COX_SHELL_WINDOW_BYTES, &frame)) >
           0) {
        take_frame(session, &frame);
        cox_buf_consume(frames, (size_t)used);
    }
    if (used < 0 || session->input.size > COX_SHELL_WINDOW_BYTES)
        return cox_fail(err, EPROTO, "the client sent more input than the shell has taken");
    return 0;
}

static int feed_shell(struct session *session, struct cox_error *err)
{
    struct cox_buf *input = &session->input;
    int fd = session->shell.fds[STDIN_FILENO];
    ssize_t count = input->size && fd >= 0 ? write(fd, input->data, input->size) : 0;
    if (count > 0)
        cox_buf_consume(input, (size_t)count);
    if ((count < 0 && errno != EAGAIN) || (session->input_ended && !input->size))
        cox_shell_close(&session->shell, STDIN_FILENO);
    return count > 0 ? send_number(session, COX_SHELL_TAKEN, (size_t)count, err) : 0;
}

/* Returns 1 if there was something to pass on. */
static int pass_output(struct session *session, int stream, struct cox_error *err)
{
    char chunk[READ_BYTES];
    int fd = session->shell.fds[stream];
    ssize_t count = fd < 0 ? 0 : read(fd, chunk, sizeof(chunk));
    if (count == 0 || (count < 0 && errno != EAGAIN))
        cox_shell_close(&session->shell, stream);
    if (count <= 0)
        return 0;
    enum cox_shell_frame type = stream == STDOUT_FILENO ? COX_SHELL_OUTPUT : COX_SHELL_ERROR_OUTPUT;
    return send_frame(session, type, chunk, (size_t)count, err) < 0 ? -1 : 1;
}

static int take_signal(struct session *session, struct cox_error *err)
{
    struct signalfd_siginfo info;
    if (read(session->signals, &info, sizeof(info)) > 0 && info.ssi_signo != SIGCHLD)
        return cox_fail(err, ECANCELED, "the shell was told to end");
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == session->shell.pid)
            session->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return 0;
}

static int take_turn(struct session *session, struct cox_error *err)
{
    enum { CLIENT = 3, SIGNALS, WAITED };
    const int *fds = session->shell.fds;
    struct pollfd ready[WAITED] = {
        [STDIN_FILENO] = {.fd = session->input.size ? fds[STDIN_FILENO] : -1, .events = POLLOUT},
        [STDOUT_FILENO] = {.fd = fds[STDOUT_FILENO], .events = POLLIN},
        [STDERR_FILENO] = {.fd = fds[STDERR_FILENO], .events = POLLIN},
        [CLIENT] = {.fd = session->request->fd, .events = POLLIN},
        [SIGNALS] = {.fd = session->signals, .events = POLLIN}};
    if (poll(ready, WAITED, -1) < 0 && errno != EINTR)
        return cox_fail_errno(err, "cannot wait for the shell");
    if ((ready[CLIENT].revents && read_client(session, err) < 0) || feed_shell(session, err) < 0)
        return -1;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (ready[stream].revents && pass_output(session, stream, err) < 0)
            return -1;
    }
    return ready[SIGNALS].revents ? take_signal(session, err) : 0;
}

static int converse(struct session *session, struct cox_error *err)
{
    int result = cox_service_begin(session->request, "application/octet-stream", -1, NULL, err);
    while (result == 0 && session->exit_code < 0)
        result = take_turn(session, err);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO && result >= 0; stream++) {
        result = 1;
        for (int reads = 0; reads < MAX_LAST_READS && result > 0; reads++)
            result = pass_output(session, stream, err);
    }
    return result < 0 ? -1 : 0;
}

int cox_serve_shell(struct cox_service_request *request, struct cox_error *err)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGHUP);
    sigprocmask(SIG_BLOCK, &watched, NULL);
    struct session session = {.request = request,
                              .signals = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC),
                              .exit_code = -1};
    if (session.signals < 0)
        return cox_fail_errno(err, "cannot start a shell");
    int result = cox_shell_start(request, &session.shell, err);
    if (result == 0)
        result = converse(&session, err);
    cox_shell_end(&session.shell);
    if (result == 0)
        result = send_number(&session, COX_SHELL_EXIT, (size_t)session.exit_code, err);
    close(session.signals);
    cox_buf_free(&session.frames);
    cox_buf_free(&session.input);
    return result;
}

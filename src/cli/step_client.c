/* The keeper starts the ranks, as children of its own, on the descriptors that we hand it. We only
 * stand in for them: our signals become theirs, and their end ours. If we die, so does the step. */
#include "cli/step_client.h"

#include "base/mem.h"
#include "cli/ask.h"
#include "cli/inherited.h"
#include "cli/print.h"
#include "cli/step.h"
#include "cli/step_streams.h"
#include "link/message.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RUNNING = -2 };

bool cox_inside_job(void)
{
    struct cox_error ignored;
    int fd = cox_keeper_connect(&ignored);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* `streams` may be NULL. */
static int send_first_byte(int fd, const int *streams)
{
    char byte = 0;
    struct iovec data = {.iov_base = &byte, .iov_len = 1};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(COX_STEP_STREAMS * sizeof(int))];
    } control = {.space = {0}};
    if (streams) {
        control.header.cmsg_len = CMSG_LEN(COX_STEP_STREAMS * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), streams, COX_STEP_STREAMS * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) == 1 ? 0 : -1;
}

/* Takes `request`. Returns the connection. */
static int ask_keeper(enum cox_message type, json_t *request, const int *streams,
                      struct cox_error *err)
{
    struct cox_inherited inherited;
    cox_inherited_capture(&inherited); /* before we change any of it */
    signal(SIGPIPE, SIG_IGN);
    int fd = cox_keeper_connect(err);
    cox_json_set_str(request, "key", getenv("COX_KEY"));
    cox_json_set_int(request, "pid", getpid());
    if (fd >= 0 &&
        (send_first_byte(fd, streams) < 0 || cox_frame_write_json(fd, type, 0, request) < 0)) {
        cox_fail_errno(err, "cannot write to the job's keeper");
        close(fd);
        fd = -1;
    }
    json_decref(request);
    return fd;
}

/* The next message, or NULL if it is an error. */
static json_t *receive(int fd, uint32_t *type, struct cox_error *err)
{
    struct cox_buf storage = {0};
    struct cox_frame frame;
    json_t *reply = NULL;
    if (cox_frame_read(fd, &storage, &frame) < 0) {
        cox_fail_errno(err, "the job's keeper has gone");
    } else {
        *type = frame.type;
        reply = cox_frame_json(&frame);
        reply = reply ? reply : json_object();
        if (cox_json_to_error(reply, err) < 0) {
            json_decref(reply);
            reply = NULL;
        }
    }
    cox_buf_free(&storage);
    return reply;
}

int cox_step_set_status(const char *text, struct cox_error *err)
{
    int fd = ask_keeper(COX_MSG_STATUS, json_pack("{s:o}", "text", cox_json_str(text)), NULL, err);
    if (fd < 0)
        return -1;
    uint32_t type = 0;
    json_t *reply = receive(fd, &type, err);
    int result = reply ? 0 : -1;
    json_decref(reply);
    close(fd);
    return result;
}

static void print_field(const json_t *message, const char *key)
{
    char *text = cox_json_dup(message, key);
    if (text && *text)
        cox_print_note("%s", text);
    free(text);
}

/* Returns the exit code, RUNNING or -1. */
static int hear_keeper(int fd, struct cox_error *err)
{
    uint32_t type = 0;
    json_t *message = receive(fd, &type, err);
    int result = message ? RUNNING : -1;
    if (message && type == COX_MSG_STEP_NOTE) {
        print_field(message, "text");
    } else if (message && type == COX_MSG_STEP_ENDED) {
        print_field(message, "reason");
        result = (uint8_t)cox_json_int(message, "exit_code", 1);
    }
    json_decref(message);
    return result;
}

/* Should this fail, the signals simply end us, and so the step. */
static int catch_signals(void)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COX_COUNT(forwarded); i++) {
        if (!cox_inherited_ignores(forwarded[i]))
            sigaddset(&set, forwarded[i]);
    }
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd >= 0)
        sigprocmask(SIG_BLOCK, &set, NULL);
    return fd;
}

static void forward_signal(int signal_fd, int fd)
{
    struct signalfd_siginfo caught;
    if (read(signal_fd, &caught, sizeof(caught)) != sizeof(caught))
        return;
    json_t *order = json_pack("{s:i}", "signal", (int)caught.ssi_signo);
    cox_frame_write_json(fd, COX_MSG_STEP_SIGNAL, 0, order);
    json_decref(order);
}

static int await_end(int fd, int signal_fd, struct cox_error *err)
{
    int result = RUNNING;
    while (result == RUNNING) {
        struct pollfd polled[] = {{.fd = signal_fd, .events = POLLIN},
                                  {.fd = fd, .events = POLLIN}};
        if (poll(polled, COX_COUNT(polled), -1) < 0 && errno != EINTR)
            result = cox_fail_errno(err, "cannot wait for the step");
        else if (polled[0].revents)
            forward_signal(signal_fd, fd);
        else if (polled[1].revents)
            result = hear_keeper(fd, err);
    }
    return result;
}

int cox_step_execute(struct cox_step_request *request, struct cox_error *err)
{
    for (size_t i = 0; i < request->ignored.count; i++)
        cox_print_note("ignoring %s: it has no effect on a step", request->ignored.items[i]);
    int streams[COX_STEP_STREAMS];
    json_t *step = NULL;
    if (cox_step_streams_open(request, streams, err) == 0)
        step = cox_step_request_to_json(request, err);
    int signal_fd = step ? catch_signals() : -1; /* before any rank runs */
    int fd = step ? ask_keeper(COX_MSG_STEP, step, streams, err) : -1;
    for (size_t i = 0; i < COX_STEP_STREAMS; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    int result = fd < 0 ? -1 : await_end(fd, signal_fd, err);
    if (fd >= 0)
        close(fd);
    if (signal_fd >= 0)
        close(signal_fd);
    return result;
}

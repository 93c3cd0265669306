/* A thread with a connection of its own does this, so that Ctrl-C works while the main thread is
 * blocked on a reader that has stopped. */
#include "cli/run/relay.h"

#include "base/clock.h"
#include "base/mem.h"
#include "cli/inherited.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/run/stdin.h"
#include "cli/run/thread.h"
#include "cli/terminal.h"
#include "model/state.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    ANSWER_MS = 10000, /* after which we leave without the server's word */
    HANGUP_MS = 1000,
    DRAIN_MS = 2000, /* for the output of a job that we have ended */
    ATTACH_PAUSE_MS = 2,
};

/* Signals belong to the process, and the thread may be in use until the process ends. */
static struct {
    int signal_fd;
    bool pty;
    _Atomic int64_t job;
    atomic_bool raw;
    atomic_int ending; /* SIGINT or SIGTERM, once we have been told to end */

    /* The thread's own. */
    struct cox_client *client;
    char reference[24];
    bool watching, job_ended;
    int64_t leave_ms;
} relay;

/* The default action, in this thread, at once. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    cox_terminal_restore();
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

_Noreturn void cox_relay_die(int number)
{
    suffer(number);
    _exit(COX_EXIT_SIGNAL_BASE + number);
}

/* Standard error may be the very pipe that is stuck. */
static _Noreturn void leave(int number, const char *why)
{
    cox_terminal_restore();
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0)
        cox_print_note("%s; see `cox show %s`", why, relay.job ? relay.reference : "last");
    cox_relay_die(number);
}

/* Takes `body`. Fails only if the server did not answer: a refusal means there is nothing to do. */
static bool order(const char *action, json_t *body, bool repeatable)
{
    struct cox_error err;
    cox_client_set_deadline(relay.client, cox_monotonic_ms() + ANSWER_MS);
    json_t *reply = repeatable
                        ? cox_job_insist(relay.client, relay.reference, action, body, &err)
                        : cox_job_call(relay.client, "POST", relay.reference, action, body, &err);
    bool answered = reply || (err.code != ETIMEDOUT && err.code != ECONNREFUSED);
    json_decref(reply);
    json_decref(body);
    relay.watching = false;
    return answered;
}

static void forward(int number, bool repeatable)
{
    order("signal", json_pack("{s:s}", "signal", cox_signal_label(number).text), repeatable);
}

static void end_job(int number)
{
    if (relay.job_ended)
        cox_relay_die(number);
    bool gently = number == SIGINT && !relay.ending;
    relay.ending = number;
    json_t *body = gently ? json_pack("{s:s,s:b}", "signal", "INT", "interrupt", true) : NULL;
    if (!order(gently ? "signal" : "cancel", body, true))
        leave(number, "the server does not answer, so the job may still be running");
}

static void resize(void)
{
    struct cox_terminal_size size;
    if (relay.pty && cox_terminal_size(STDIN_FILENO, &size))
        order("resize", json_pack("{s:i,s:i}", "rows", size.rows, "columns", size.columns), true);
}

static void handle(int number)
{
    switch (number) {
    case SIGINT:
    case SIGTERM:
        end_job(number);
        break;
    case SIGHUP:
        cox_client_set_deadline(relay.client, cox_monotonic_ms() + HANGUP_MS);
        cox_stdin_close(relay.client);
        cox_relay_die(number);
    case SIGTSTP:
        forward(SIGSTOP, true); /* the kernel drops SIGTSTP for a job with no terminal */
        suffer(number);
        forward(SIGCONT, true);
        break;
    case SIGCONT:
        cox_relay_set_raw(relay.raw);
        resize();
        break;
    case SIGWINCH:
        resize();
        break;
    default:
        forward(number, false);
    }
}

static void await_job(int number)
{
    for (int64_t deadline_ms = cox_monotonic_ms() + ANSWER_MS; !relay.job;) {
        if (cox_monotonic_ms() > deadline_ms && (number == SIGINT || number == SIGTERM))
            leave(number, "the server does not answer, and may yet start the job");
        poll(NULL, 0, ATTACH_PAUSE_MS);
    }
    snprintf(relay.reference, sizeof(relay.reference), "%" PRId64, relay.job);
    struct cox_error err;
    if (!relay.client && !(relay.client = cox_client_create(&err)))
        leave(number, err.message);
}

static void start_watching(void)
{
    struct cox_error err;
    struct cox_buf path = {0};
    cox_route_job(&path, relay.reference, "wait");
    cox_client_set_deadline(relay.client, 0);
    do
        relay.watching = cox_client_begin(relay.client, "GET", path.data, 0, &err) == 0;
    while (!relay.watching && cox_client_should_repeat(relay.client, &err));
    cox_buf_free(&path);
}

/* A program that caught the signal and ended in order has all its output shown, however slowly. */
static void finish_watching(void)
{
    struct cox_error err;
    json_t *job = NULL;
    bool alive = cox_client_receive(relay.client, &err) == 0;
    if (alive && !cox_client_buffered(relay.client))
        return; /* TLS has words of its own */
    if (alive && cox_client_await(relay.client, &err) == 0)
        job = cox_client_read_json(relay.client, &err);
    relay.watching = false;
    relay.job_ended = job || !cox_client_should_repeat(relay.client, &err);
    if (cox_json_int(job, "exit_code", 0) > COX_EXIT_SIGNAL_BASE)
        relay.leave_ms = cox_monotonic_ms() + DRAIN_MS;
    json_decref(job);
}

static void *serve(void *unused)
{
    for (;;) {
        if (relay.ending && !relay.job_ended && !relay.watching)
            start_watching();
        struct pollfd fds[] = {
            {.fd = relay.signal_fd, .events = POLLIN},
            {.fd = relay.watching ? cox_client_fd(relay.client) : -1, .events = POLLIN},
        };
        int64_t left_ms = COX_MAX(relay.leave_ms - cox_monotonic_ms(), 0);
        if (poll(fds, COX_COUNT(fds), relay.leave_ms ? (int)left_ms : -1) == 0)
            leave(relay.ending, "the job has ended, and not all its output was shown");
        if (fds[1].revents)
            finish_watching();
        struct signalfd_siginfo info;
        if (fds[0].revents && read(relay.signal_fd, &info, sizeof(info)) == sizeof(info)) {
            await_job((int)info.ssi_signo);
            handle((int)info.ssi_signo);
        }
    }
    return unused;
}

int cox_relay_start(bool pty, struct cox_error *err)
{
    static const int relayed[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COX_COUNT(relayed); i++) {
        if (!cox_inherited_ignores(relayed[i]))
            sigaddset(&signals, relayed[i]);
    }
    relay.pty = pty;
    relay.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (relay.signal_fd < 0)
        return cox_fail_errno(err, "cannot watch for signals");
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return cox_thread_start(serve, err);
}

void cox_relay_attach(int64_t job)
{
    relay.job = job;
}

void cox_relay_set_raw(bool raw)
{
    relay.raw = raw;
    if (raw)
        cox_terminal_raw();
    else
        cox_terminal_restore();
}

bool cox_relay_interrupted(void)
{
    return relay.ending == SIGINT;
}

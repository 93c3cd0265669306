/* `cox run`: a job that stands in for the same command typed at the shell. This thread copies its
 * output; relay.c passes on signals and stdin.c standard input. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/feed.h"
#include "cli/graph/report.h"
#include "cli/graph/request.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/run/relay.h"
#include "cli/run/stdin.h"
#include "cli/step.h"
#include "cli/submit.h"
#include "cli/terminal.h"
#include "model/graph_job.h"
#include "model/state.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOTICE_MS = 700, BROKEN_PIPE_MS = 1000 };

struct outlet {
    int fd;            /* -1 if this stream is not shown */
    int failure;       /* an errno, once a write has failed */
    int64_t broken_ms; /* when its reader went away */
};

struct attachment {
    struct cox_client *orders; /* made if one is needed, since the feed occupies its own client */
    struct cox_label job;
    struct cox_feed feed;
    struct outlet out, err;
    bool pty, cancelled;
    json_t *waiting; /* the job, while it waits and we have not yet said why */
    int64_t notice_ms;
};

static bool same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool has_option(const json_t *submission, const char *name)
{
    return json_object_get(json_object_get(submission, "options"), name) != NULL;
}

/* Where the stream that would go to `fd` is shown, or -1 if the option sends it to a file. */
static int shown_on(const json_t *submission, const char *option, int fd)
{
    const char *file = cox_json_word(json_object_get(submission, "options"), option);
    if (cox_streq(file, "/dev/stderr"))
        return STDERR_FILENO;
    return !file || cox_streq(file, "/dev/stdout") ? fd : -1;
}

static void describe_streams(json_t *submission)
{
    cox_json_set_str(submission, "mode", "run");
    bool many = has_option(submission, "array") || json_object_get(submission, "sweep_text") ||
                cox_submit_is_graph(submission);
    cox_json_set_bool(submission, "stdin",
                      !many && !has_option(submission, "input") && cox_stdin_exists());
    cox_json_set_bool(submission, "separate_stderr", !same_file(STDOUT_FILENO, STDERR_FILENO));
    if (has_option(submission, "pty")) {
        struct cox_terminal_size size;
        if (!cox_terminal_size(STDIN_FILENO, &size))
            cox_terminal_size(STDOUT_FILENO, &size);
        cox_json_set_int(submission, "pty_rows", size.rows);
        cox_json_set_int(submission, "pty_columns", size.columns);
    }
}

/* Takes `body`. A job that has ended meanwhile refuses, which is as good. */
static void order(struct attachment *run, const char *action, json_t *body)
{
    struct cox_error err;
    if (run->orders || (run->orders = cox_client_create(&err)))
        json_decref(cox_job_insist(run->orders, run->job.text, action, body, &err));
    json_decref(body);
}

/* A program that ignores SIGPIPE, as Python does, would have met EPIPE in the shell. Here it would
 * write for ever, so it is cancelled if it keeps on. */
static void show_output(struct attachment *run, struct outlet *outlet,
                        const struct cox_log_frame *frame)
{
    if (outlet->broken_ms && !run->cancelled &&
        cox_monotonic_ms() - outlet->broken_ms > BROKEN_PIPE_MS) {
        run->cancelled = true;
        order(run, "cancel", NULL);
    }
    if (outlet->fd < 0 || outlet->failure ||
        cox_write_all(outlet->fd, frame->data, frame->size) == 0)
        return;
    outlet->failure = errno;
    if (outlet->failure == EPIPE) {
        order(run, "signal", json_pack("{s:s,s:b}", "signal", "PIPE", "interrupt", true));
        outlet->broken_ms = cox_monotonic_ms();
    } else {
        cox_print_note("cannot write the job's output: %s; `cox logs %s` will have it",
                       strerror(outlet->failure), run->job.text);
    }
}

/* A job that runs has a reason only when something holds it up, such as a full disk; or, in a
 * sweep, to count the failures so far, which are reported at the end. */
static bool is_held_up(const json_t *job)
{
    char *reason = cox_json_dup(job, "reason");
    bool held_up = reason && *reason && !isdigit((unsigned char)*reason);
    free(reason);
    return held_up;
}

/* While the job waits the terminal is not raw, so that Ctrl-C cancels it. */
static void note_state(struct attachment *run, const struct cox_log_frame *frame)
{
    struct cox_error ignored;
    json_t *job = cox_json_parse(frame->data, frame->size, &ignored);
    const char *state = cox_json_word(job, "state");
    bool waits = cox_streq(state, "queued") || cox_streq(state, "held");
    if (run->pty)
        cox_relay_set_raw(!waits);
    if (!run->waiting)
        run->notice_ms = cox_monotonic_ms() + NOTICE_MS;
    json_decref(run->waiting);
    run->waiting = waits || is_held_up(job) ? json_incref(job) : NULL;
    json_decref(job);
}

/* Returns the job once it has ended and all its output is shown. */
static json_t *follow(struct attachment *run, struct cox_error *err)
{
    for (;;) {
        struct cox_log_frame frame;
        int count = cox_feed_frame(&run->feed, run->waiting ? run->notice_ms : 0, &frame, err);
        if (count < 0)
            return NULL;
        if (count == 0) {
            cox_job_report(run->waiting);
            json_decref(run->waiting);
            run->waiting = NULL;
        } else if (frame.kind == COX_FRAME_END) {
            return cox_json_parse(frame.data, frame.size, err);
        } else if (frame.kind == COX_FRAME_JOB) {
            note_state(run, &frame);
        } else if (frame.kind == COX_FRAME_WARN) {
            cox_print_note("%.*s", (int)frame.size, frame.data);
        } else {
            show_output(run, frame.kind == COX_FRAME_OUT ? &run->out : &run->err, &frame);
        }
    }
}

/* The shell says nothing about a lone process's own exit code. */
static bool exited_plainly(const json_t *job)
{
    const char *reason = cox_json_word(job, "reason");
    const char *code = reason ? strrchr(reason, ' ') : NULL;
    int64_t number = 0;
    return !cox_job_is_sweep(job) && code && cox_starts_with(reason, "exited with ") &&
           cox_parse_int(code + 1, 1, 255, &number);
}

static int conclude(const struct attachment *run, const json_t *job)
{
    int code = (int)cox_json_int(job, "exit_code", COX_EXIT_REFUSED);
    bool cancelled = cox_streq(cox_json_word(job, "state"), "cancelled");
    if (cox_relay_interrupted() && (cancelled || code == COX_EXIT_SIGNAL_BASE + SIGINT))
        cox_relay_die(SIGINT);
    if (run->out.broken_ms || run->err.broken_ms)
        return cancelled ? COX_EXIT_SIGNAL_BASE + SIGPIPE : code;
    bool has_remark = (cox_json_bool(job, "trace") || cox_json_bool(job, "live")) &&
                      json_string_length(json_object_get(job, "reason"));
    if ((code || has_remark) && !exited_plainly(job))
        cox_job_report(job);
    return !code && (run->out.failure || run->err.failure) ? COX_EXIT_REFUSED : code;
}

static int attach(struct cox_client *client, const json_t *submission, const json_t *reply,
                  int out_fd, struct cox_error *err)
{
    struct attachment run = {
        .job = cox_job_label(reply),
        .feed = {.client = client},
        .out = {.fd = shown_on(submission, "output", out_fd)},
        .err = {.fd = shown_on(submission, "error", STDERR_FILENO)},
        .pty = has_option(submission, "pty"),
    };
    cox_route_job(&run.feed.path, run.job.text, "logs?follow=1&format=frames&brief=1");
    if (run.out.fd < 0 || run.err.fd < 0)
        cox_route_param(&run.feed.path, "stream", run.out.fd < 0 ? "err" : "out");

    int64_t id = cox_json_int(reply, "id", 0);
    cox_relay_attach(id);
    cox_relay_set_raw(run.pty);
    bool feeds =
        cox_json_bool(submission, "stdin") && !cox_job_is_sweep(json_object_get(reply, "job"));
    json_t *job = feeds && cox_stdin_start(id, err) < 0 ? NULL : follow(&run, err);
    cox_relay_set_raw(false);
    cox_stdin_settle(cox_json_int(job, "stdin_bytes", 0));
    int code = job ? conclude(&run, job)
                   : cox_error_prefix(err, "no longer attached to job %s", run.job.text);
    json_decref(job);
    json_decref(run.waiting);
    cox_feed_free(&run.feed);
    cox_client_destroy(run.orders);
    return code;
}

static int refusal_code(const struct cox_error *err)
{
    cox_print_error(err);
    if (err->code == ENOENT)
        return COX_EXIT_NOT_FOUND;
    return err->code == ENOEXEC ? COX_EXIT_CANNOT_EXECUTE : COX_EXIT_REFUSED;
}

/* Standard output is then for the report alone. */
static int attach_for_report(struct cox_client *client, const json_t *submission,
                             const json_t *reply, struct cox_error *err)
{
    int code = attach(client, submission, reply, STDERR_FILENO, err);
    cox_client_disconnect(client);
    if (code >= 0 && cox_graph_report_fetch(client, cox_job_label(reply).text, err) < 0 && !code)
        return -1;
    return code;
}

static int run_job(json_t *submission, struct cox_error *err)
{
    bool as_json = has_option(submission, "json");
    if (cox_submit_complete(submission, err) < 0)
        return -1;
    describe_streams(submission);
    struct cox_client *client = cox_client_create(err);
    int code = -1;
    bool ready = client && (!cox_submit_is_graph(submission) ||
                            cox_graph_request(client, submission, err) == 0);
    if (ready && cox_relay_start(has_option(submission, "pty"), err) == 0) {
        json_t *reply = cox_submit_send(client, submission, err);
        if (!reply) {
            code = refusal_code(err);
        } else if (cox_json_int(reply, "id", 0)) {
            code = as_json ? attach_for_report(client, submission, reply, err)
                           : attach(client, submission, reply, STDOUT_FILENO, err);
        } else if (as_json) {
            cox_print_json(reply);
            code = 0;
        } else {
            cox_submit_print_dry_run(reply);
            code = 0;
        }
        json_decref(reply);
    }
    cox_client_destroy(client);
    return code;
}

static int run_command(struct cox_client *client, const struct cox_args *args,
                       struct cox_error *err)
{
    (void)client;
    int code = 0;
    json_t *submission = cox_submit_parse(args, &code);
    bool is_graph = cox_submit_is_graph(submission);
    if (has_option(submission, "json") && !is_graph)
        code = cox_usage_error(args, "--json needs --graph, since a program's output is its own");
    else if (is_graph && cox_inside_job())
        code = cox_usage_error(args, "a graph is a job and not a step: use `cox submit --graph`");
    else if (submission)
        code = cox_inside_job() ? cox_step_run(submission) : run_job(submission, err);
    json_decref(submission);
    return code;
}

const struct cox_command cox_run_commands[] = {
    {
        .name = "run",
        .group = "Running jobs",
        .summary = "run a job and stay attached to it",
        .usage = "PROGRAM [ARG...] [: [-n N] PROGRAM [ARG...]]...",
        .description =
            "The program starts once for each rank, as under srun, with your environment, "
            "directory and standard input. Its output and exit code become ours: 128+N for a "
            "signal, 124 for a time limit and 125 for a refusal.\n"
            "Ctrl-C interrupts the job and a second one cancels it. If the terminal goes away, the "
            "job carries on. Inside a job, this starts a step on that job's own slots.\n"
            "With --graph it runs the subtasks of a graph, and ends with their predicted and "
            "measured time and cost, which --json is for.",
        .options = cox_graph_options,
        .example = "cox run -n 4 ./solver wing.cfg\n"
                   "cox run -n 1 ./master : -n 3 ./worker\n"
                   "cox run --pty -c 2 --mem 4G python3\n"
                   "cox run --graph graph.ini --scenario 4",
        .json = true,
        .job_options = true,
        .offline = true,
        .failure_code = COX_EXIT_REFUSED,
        .run = run_command,
    },
    {0},
};

/* `cox wait`, `cox logs` and `cox events`. All of them carry on through a restart of the server. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/feed.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/spawn.h"
#include "model/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECENT_EVENTS = 50 };

static int wait_for(struct cox_client *client, const char *reference, json_t *ended,
                    struct cox_error *err)
{
    json_t *job = cox_job_call(client, "GET", reference, "wait", NULL, err);
    if (!job)
        return -1;
    int code = (int)cox_json_int(job, "exit_code", COX_EXIT_REFUSED);
    if (code)
        cox_job_report(job);
    if (ended)
        json_array_append(ended, job);
    json_decref(job);
    return code;
}

static int wait_all(struct cox_client *client, const struct cox_args *args, int64_t deadline_ms,
                    struct cox_error *err)
{
    cox_client_set_deadline(client, deadline_ms);
    struct cox_strv jobs = {0};
    json_t *ended = cox_args_flag(args, "json") ? json_array() : NULL;
    int code = cox_jobs_pin(client, args->words, &jobs, err);
    size_t next = 0;
    for (; code >= 0 && next < jobs.count; next++) {
        int own = wait_for(client, jobs.items[next], ended, err);
        code = own < 0 || !code ? own : code;
    }
    if (code < 0 && deadline_ms && err->code == ETIMEDOUT) {
        cox_print_note("gave up waiting for job %s, which has not ended",
                       args->words[next ? next - 1 : 0]);
        code = COX_EXIT_TIMEOUT;
    }
    if (ended && code >= 0)
        cox_print_json(ended);
    json_decref(ended);
    cox_strv_free(&jobs);
    return code;
}

static int wait_command(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    const char *timeout = cox_args_value(args, "timeout");
    int64_t timeout_ms = 0;
    if (timeout && cox_timeout_parse(timeout, &timeout_ms, err) < 0)
        return cox_error_prefix(err, "--timeout");
    if (!client)
        return cox_wait_own_tasks(args, timeout_ms, err);
    if (!args->word_count)
        return cox_usage_error(args, "usage: cox wait JOB...");
    if (cox_args_flag(args, "any"))
        return cox_usage_error(args, "--any works only inside a job, for that job's tasks");
    return wait_all(client, args, timeout_ms ? cox_monotonic_ms() + timeout_ms : 0, err);
}

static int copy_frames(struct cox_feed *feed, struct cox_error *err)
{
    for (;;) {
        struct cox_log_frame frame;
        if (cox_feed_frame(feed, 0, &frame, err) < 0)
            return -1;
        if (frame.kind == COX_FRAME_END)
            return 0;
        if (frame.kind == COX_FRAME_WARN)
            cox_print_note("%.*s", (int)frame.size, frame.data);
        if ((frame.kind == COX_FRAME_OUT || frame.kind == COX_FRAME_ERR) &&
            cox_write_all(STDOUT_FILENO, frame.data, frame.size) < 0)
            return cox_fail_errno(err, "cannot write to standard output");
    }
}

/* Or else an empty answer would pass for "no errors". */
static void note_if_merged(struct cox_client *client, const char *reference)
{
    struct cox_error ignored; /* the request for the output will meet it too */
    json_t *job = cox_job_call(client, "GET", reference, NULL, NULL, &ignored);
    const json_t *out = json_object_get(job, "stdout");
    const json_t *errors = json_object_get(job, "stderr");
    if (json_is_string(out) && (!json_is_string(errors) || json_equal(out, errors)))
        cox_print_note("job %s keeps standard error with its output; leave out --stderr",
                       reference);
    json_decref(job);
}

static int logs(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t tail_bytes = -1;
    int code = cox_args_int(args, "tail", 0, INT64_MAX, &tail_bytes);
    if (code)
        return code;
    char *job = cox_job_pin(client, args->words[0], err);
    if (!job)
        return -1;
    if (cox_args_flag(args, "stderr") && !cox_args_flag(args, "stdout"))
        note_if_merged(client, job);
    struct cox_feed feed = {.client = client};
    cox_route_job(&feed.path, job, "logs?format=frames");
    free(job);
    cox_route_param(&feed.path, "follow", cox_args_flag(args, "follow") ? "1" : NULL);
    if (cox_args_flag(args, "stdout") != cox_args_flag(args, "stderr"))
        cox_route_param(&feed.path, "stream", cox_args_flag(args, "stdout") ? "out" : "err");
    if (tail_bytes >= 0)
        cox_route_param_int(&feed.path, "tail", tail_bytes);
    code = copy_frames(&feed, err);
    cox_feed_free(&feed);
    return code;
}

static void print_event(const json_t *event)
{
    const char *kind = cox_json_word(event, "kind");
    const char *state = cox_json_word(event, "state");
    bool about_job = cox_json_int(event, "job", 0) != 0;
    char *host = cox_json_dup(event, "host");
    char *text = cox_json_dup(event, "text");
    char *subject = cox_strdupf("  %-8s  ", about_job ? cox_job_label(event).text
                                            : host    ? host
                                                      : "");
    bool changes_state = state && !cox_streq(kind, "action") && !cox_streq(kind, "status");
    const char *what = changes_state ? state : kind ? kind : "";

    cox_print_text(stdout, COX_DIM, cox_moment_label(event, "time").text);
    cox_print_text(stdout, COX_PLAIN_TEXT, subject);
    cox_print_text(stdout, cox_state_colour(what), what);
    const char *detail = text && *text ? text : about_job ? host : NULL;
    if (detail && *detail) {
        printf("%*s%s", COX_MAX(11 - (int)strlen(what), 2), "", detail == host ? "on " : "");
        cox_print_text(stdout, COX_PLAIN_TEXT, detail);
    }
    putchar('\n');
    free(subject);
    free(text);
    free(host);
}

static int copy_events(struct cox_feed *feed, bool as_json, struct cox_error *err)
{
    json_t *event = NULL;
    int count = 0;
    while ((count = cox_feed_event(feed, &event, err)) > 0) {
        if (as_json) {
            struct cox_buf line = {0};
            cox_json_format(event, false, &line);
            puts(cox_buf_str(&line));
            cox_buf_free(&line);
        } else {
            print_event(event);
        }
        json_decref(event);
        if (cox_feed_drained(feed) && cox_print_flush(err) < 0)
            return -1;
    }
    return count;
}

/* The number of the latest event. Unlike "none back", it means the same after a restart. */
static int find_latest(struct cox_client *client, int64_t *seq, struct cox_error *err)
{
    json_t *jobs = cox_client_call(client, "GET", "/jobs?limit=1", NULL, err);
    cox_parse_int(cox_client_header(client, "Cox-Seq"), 0, INT64_MAX, seq);
    json_decref(jobs);
    return jobs ? 0 : -1;
}

static int events(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool everything =
        args->word_count || cox_args_flag(args, "all") || cox_args_flag(args, "after");
    int64_t last = everything ? -1 : RECENT_EVENTS;
    int64_t after = 0;
    int code = cox_args_int(args, "last", 0, INT32_MAX, &last);
    if (code || (code = cox_args_int(args, "after", 0, INT64_MAX, &after)))
        return code;
    if (last == 0 && find_latest(client, &after, err) < 0)
        return -1;
    char *job = NULL;
    if (args->word_count && !(job = cox_job_pin(client, args->words[0], err)))
        return -1;

    struct cox_feed feed = {.client = client};
    cox_buf_add_str(&feed.path, "/events");
    cox_route_param(&feed.path, "job", job);
    cox_route_param(&feed.path, "follow", cox_args_flag(args, "follow") ? "1" : NULL);
    cox_route_param(&feed.path, "until_end", job ? "1" : NULL);
    cox_route_param_int(&feed.path, last > 0 ? "last" : "after", last > 0 ? last : after);
    code = copy_events(&feed, cox_args_flag(args, "json"), err);
    cox_feed_free(&feed);
    free(job);
    return code;
}

const struct cox_command cox_watch_commands[] = {
    {
        .name = "logs",
        .group = "Watching jobs",
        .summary = "print what a job has written",
        .usage = "JOB",
        .description = "Every attempt of every task is printed, byte for byte. The two streams "
                       "are one unless the job kept them apart, as -e does.",
        .options =
            (const struct cox_option[]){
                {.name = "follow", .letter = 'f', .help = "go on until the job ends"},
                {.name = "tail", .value = "BYTES", .help = "start this far from each file's end"},
                {.name = "stdout", .help = "only standard output"},
                {.name = "stderr", .help = "only standard error"},
                {0},
            },
        .example = "cox logs -f last\ncox logs 7.3 --tail 2000",
        .min_words = 1,
        .max_words = 1,
        .run = logs,
    },
    {
        .name = "wait",
        .group = "Watching jobs",
        .summary = "wait for jobs or tasks to end",
        .usage = "JOB...",
        .description =
            "It waits for all of them, and exits with the code of the first that failed.\n"
            "Inside a job, with no JOB, it waits for the tasks that this one has spawned and not "
            "yet waited for. With --any it exits 127 if there is none.",
        .options =
            (const struct cox_option[]){
                {.name = "timeout",
                 .value = "TIME",
                 .help = "give up and exit 124 after so many seconds, or 5m, 2h..."},
                {.name = "any",
                 .help = "inside a job: wait for one of its tasks, and print the id"},
                {0},
            },
        .example = "cox wait 7 8 && cox archive 7 results.tar.zst",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .failure_code = COX_EXIT_REFUSED,
        .asks = true,
        .run = wait_command,
    },
    {
        .name = "events",
        .group = "Watching jobs",
        .summary = "print the history of a job, or the latest events of all",
        .usage = "[JOB]",
        .description = "With --json each event is one line.",
        .options =
            (const struct cox_option[]){
                {.name = "follow",
                 .letter = 'f',
                 .help = "go on as more happen, until JOB has ended"},
                {.name = "last", .letter = 'n', .value = "N", .help = "start N events back"},
                {.name = "after", .value = "SEQ", .help = "start after the event with this `seq`"},
                {.name = "all", .letter = 'a', .help = "start with the oldest"},
                {0},
            },
        .example = "cox events 7\ncox events -f --json",
        .max_words = 1,
        .json = true,
        .run = events,
    },
    {0},
};

/* The commands that change what a job does. They are silent when they succeed. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/spawn.h"
#include "cli/step.h"
#include "model/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { HIGHEST_PRIORITY = -20, LOWEST_PRIORITY = 19 };

static void tell_if_out_of_reach(const char *job, const json_t *reply)
{
    char *reason = cox_json_bool(reply, "unreachable") ? cox_json_dup(reply, "reason") : NULL;
    if (reason)
        cox_print_note("job %s: %s", job, reason);
    free(reason);
}

/* Give each job the order that the command is named after, and list those that took it. One that is
 * refused does not keep the rest from getting it. */
static int order_each(struct cox_client *client, const struct cox_args *args,
                      struct cox_strv *ordered)
{
    int code = 0;
    for (size_t i = 0; i < args->word_count; i++) {
        struct cox_error err;
        char *job = cox_job_pin(client, args->words[i], &err);
        json_t *reply = job ? cox_job_insist(client, job, args->command->name, NULL, &err) : NULL;
        if (reply) {
            cox_strv_add(ordered, job);
            tell_if_out_of_reach(job, reply);
        } else {
            cox_print_error(&err);
            code = COX_EXIT_FAILURE;
        }
        json_decref(reply);
        free(job);
    }
    return code;
}

static int hold_or_release(struct cox_client *client, const struct cox_args *args,
                           struct cox_error *err)
{
    (void)err;
    struct cox_strv ordered = {0};
    int code = order_each(client, args, &ordered);
    cox_strv_free(&ordered);
    return code;
}

static int cancel(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (!client)
        return cox_cancel_own_tasks(args, err);
    struct cox_strv ordered = {0};
    int code = order_each(client, args, &ordered);
    for (size_t i = 0; code >= 0 && i < ordered.count && !cox_args_flag(args, "no-wait"); i++) {
        json_t *job = cox_job_call(client, "GET", ordered.items[i], "wait?below=1", NULL, err);
        code = job ? code : -1;
        json_decref(job);
    }
    cox_strv_free(&ordered);
    return code;
}

/* Takes `body`. */
static int order_one(struct cox_client *client, const struct cox_args *args, json_t *body,
                     struct cox_error *err)
{
    json_t *reply = cox_job_call(client, "POST", args->words[0], args->command->name, body, err);
    json_decref(body);
    json_decref(reply);
    return reply ? 0 : -1;
}

static int send_signal(struct cox_client *client, const struct cox_args *args,
                       struct cox_error *err)
{
    int number = 0;
    if (cox_signal_parse(args->words[1], &number, err) < 0)
        return cox_usage_failure(args, err);
    int64_t rank = -1;
    int code = cox_args_int(args, "rank", 0, INT32_MAX, &rank);
    if (code)
        return code;
    json_t *body = json_object();
    cox_json_set_str(body, "signal", args->words[1]);
    if (rank >= 0)
        cox_json_set_int(body, "rank", rank);
    return order_one(client, args, body, err);
}

static int renice(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t nice = 0;
    if (!cox_parse_int(args->words[1], HIGHEST_PRIORITY, LOWEST_PRIORITY, &nice))
        return cox_usage_error(args, "a nice value is a whole number from %d to %d, not '%s'",
                               HIGHEST_PRIORITY, LOWEST_PRIORITY, args->words[1]);
    return order_one(client, args, json_pack("{s:i}", "nice", (int)nice), err);
}

static int retry(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = json_pack("{s:o}", "options", cox_args_to_json(args));
    if (cox_settings_check(json_object_get(body, "options"), err) < 0) {
        json_decref(body);
        return cox_usage_failure(args, err);
    }
    json_t *job = cox_job_call(client, "POST", args->words[0], "retry", body, err);
    json_decref(body);
    if (!job)
        return -1;
    int64_t count = cox_json_int(job, "retried", 0);
    if (cox_args_flag(args, "json"))
        cox_print_json(job);
    else
        cox_print_note("%" PRId64 " task%s of job %" PRId64 " will run again", count,
                       cox_plural((uint64_t)count), cox_json_int(job, "id", 0));
    json_decref(job);
    return 0;
}

static int set_status(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    struct cox_buf text = {0};
    for (size_t i = 0; i < args->word_count; i++)
        cox_buf_addf(&text, "%s%s", i ? " " : "", args->words[i]);
    int result = cox_step_set_status(cox_buf_str(&text), err);
    if (result < 0 && !cox_inside_job())
        cox_error_hint(err, "to see how a job is doing, use `cox show JOB`");
    cox_buf_free(&text);
    return result;
}

static const char *const retry_options[] = {
    "ntasks",    "cpus-per-task", "mem",          "mem-per-cpu",
    "gpus",      "gres",          "nodes",        "ntasks-per-node",
    "partition", "nodelist",      "exclusive",    "oversubscribe",
    "nice",      "time",          "signal",       "grace",
    "retries",   "max-running",   "max-failures", "priority",
    NULL};

const struct cox_command cox_control_commands[] = {
    {
        .name = "cancel",
        .group = "Controlling jobs",
        .summary = "end jobs or tasks",
        .usage = "JOB...",
        .description = "Every process of the job gets SIGTERM, and SIGKILL after the job's grace "
                       "period. The command returns once none is left. A task takes with it all "
                       "that it has spawned.",
        .options =
            (const struct cox_option[]){
                {.name = "no-wait", .help = "return as soon as the order is stored"},
                {0},
            },
        .example = "cox cancel 7\ncox cancel 8.3 8.4",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .asks = true,
        .run = cancel,
    },
    {
        .name = "signal",
        .group = "Controlling jobs",
        .summary = "send a signal to a running job",
        .usage = "JOB SIGNAL",
        .options =
            (const struct cox_option[]){
                {.name = "rank", .value = "R", .help = "only to this rank"},
                {0},
            },
        .example = "cox signal 7 USR1",
        .min_words = 2,
        .max_words = 2,
        .run = send_signal,
    },
    {
        .name = "renice",
        .group = "Controlling jobs",
        .summary = "change the priority of a job's processes",
        .usage = "JOB N",
        .description = "N is a nice value: 0 is normal and 19 the lowest priority. As with "
                       "renice(1), an ordinary user can only raise it.",
        .example = "cox renice 7 10",
        .min_words = 2,
        .max_words = 2,
        .run = renice,
    },
    {
        .name = "hold",
        .group = "Controlling jobs",
        .summary = "keep a job's waiting tasks from starting",
        .usage = "JOB...",
        .example = "cox hold 7",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .run = hold_or_release,
    },
    {
        .name = "release",
        .group = "Controlling jobs",
        .summary = "let a held job start",
        .usage = "JOB...",
        .example = "cox release 7",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .run = hold_or_release,
    },
    {
        .name = "retry",
        .group = "Controlling jobs",
        .summary = "run a job's failed tasks again",
        .usage = "JOB",
        .description =
            "Tasks that are done are left alone, and earlier output is kept. The options "
            "replace what the job asked for.",
        .borrowed = retry_options,
        .example = "cox retry 7 --mem 8G",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = retry,
    },
    {
        .name = "status",
        .group = "Controlling jobs",
        .summary = "inside a job: say how it is doing",
        .usage = "TEXT...",
        .description = "The text appears in `cox jobs`, `cox show` and the console.",
        .example = "cox status \"mesh $i of 40\"",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .offline = true,
        .run = set_status,
    },
    {0},
};

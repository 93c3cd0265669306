/* The commands with which a task asks what is free, and holds processors for tasks to come. */
#include "cli/command.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "cli/step.h"
#include "model/state.h"

#include <errno.h>

static json_t *ask_in_job(const struct cox_args *args, const char *op, json_t *request,
                          struct cox_error *err)
{
    if (cox_inside_job())
        return cox_ask(op, request, NULL, 0, NULL, err);
    json_decref(request);
    cox_fail(err, EINVAL, "`cox %s` works only inside a job", args->command->name);
    cox_error_hint(err, "`cox queues` shows what is free, and `cox submit --dry-run` the wait");
    return NULL;
}

static json_t *request_of(const struct cox_args *args)
{
    json_t *options = cox_args_to_json(args);
    json_object_del(options, "timeout");
    json_object_del(options, "if_free");
    return json_pack("{s:o}", "options", options);
}

static int tell_free(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    json_t *answer = ask_in_job(args, "free", request_of(args), err);
    if (!answer)
        return -1;
    int64_t wait_ms = cox_json_int(answer, "wait_ms", -1);
    if (cox_args_flag(args, "json"))
        cox_print_json(answer);
    else
        printf("cpus    %lld\nmemory  %s\ngpus    %lld\ntasks   %lld\nwait    %s\n",
               (long long)cox_json_int(answer, "cpus", 0),
               cox_size_label(cox_json_int(answer, "mem_bytes", 0)).text,
               (long long)cox_json_int(answer, "gpus", 0),
               (long long)cox_json_int(answer, "tasks", 0),
               wait_ms < 0 ? "unknown"
               : wait_ms   ? cox_duration_label(wait_ms).text
                           : "none");
    json_decref(answer);
    return 0;
}

static int allocate(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    const char *timeout = cox_args_value(args, "timeout");
    int64_t timeout_ms = 0;
    if (timeout && cox_args_flag(args, "if-free"))
        return cox_usage_error(args, "--if-free does not wait, so it takes no --timeout");
    if (timeout && cox_timeout_parse(timeout, &timeout_ms, err) < 0)
        return cox_usage_failure(args, err);
    json_t *request = request_of(args);
    if (timeout_ms || cox_args_flag(args, "if-free"))
        cox_json_set_int(request, "timeout_ms", timeout_ms);
    json_t *answer = ask_in_job(args, "allocate", request, err);
    if (!answer && (err->code == ETIMEDOUT || err->code == EAGAIN)) {
        cox_print_error(err);
        return COX_EXIT_TIMEOUT;
    }
    if (!answer)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(answer);
    else
        printf("%lld\n", (long long)cox_json_int(answer, "allocation", 0));
    json_decref(answer);
    return 0;
}

static int deallocate(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    for (size_t i = 0; i < args->word_count; i++) {
        int64_t number = 0;
        if (!cox_parse_int(args->words[i], 1, INT32_MAX, &number))
            return cox_usage_error(args, "'%s' is not a number that `cox allocate` printed",
                                   args->words[i]);
        json_t *answer =
            ask_in_job(args, "release", json_pack("{s:I}", "allocation", (json_int_t)number), err);
        if (!answer)
            return -1;
        json_decref(answer);
    }
    return 0;
}

static const char *const size_options[] = {
    "ntasks",   "cpus-per-task", "nodes",      "ntasks-per-node", "mem",  "mem-per-cpu",
    "gpus",     "gpus-per-node", "exclusive",  "oversubscribe",   "time", "partition",
    "nodelist", "exclude",       "constraint", "priority",        NULL};

const struct cox_command cox_processor_commands[] = {
    {
        .name = "free",
        .group = "Inside a job",
        .summary = "say what is free, and how long a spawn of this size would wait",
        .description = "It counts the hosts that such a task could use, and how many of them fit "
                       "there now. The wait is unknown if it depends on a task with no time limit.",
        .borrowed = size_options,
        .example = "cox free -n 4\ncox free --json | jq .cpus",
        .json = true,
        .offline = true,
        .run = tell_free,
    },
    {
        .name = "allocate",
        .group = "Inside a job",
        .summary = "hold processors to spawn tasks on, and print their number",
        .description = "They come through the queue, and are this job's until `cox deallocate` or "
                       "the end of this task. It exits with 124 if they are not granted in time.",
        .options =
            (const struct cox_option[]){
                {.name = "timeout", .value = "TIME", .help = "give up after this long"},
                {.name = "if-free", .help = "give up unless they are free now"},
                {0},
            },
        .borrowed = size_options,
        .example = "a=$(cox allocate -n 8) && cox spawn --allocation \"$a\" -n 4 ./cell 17",
        .json = true,
        .offline = true,
        .run = allocate,
    },
    {
        .name = "deallocate",
        .group = "Inside a job",
        .summary = "give back what `cox allocate` holds",
        .usage = "ALLOCATION...",
        .description = "Tasks that run there keep their processors, and those that wait for them "
                       "join the queue.",
        .example = "cox deallocate \"$a\"",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .offline = true,
        .run = deallocate,
    },
    {0},
};

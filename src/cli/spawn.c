/* The commands with which a job's tasks start others and learn how they fared. */
#include "cli/spawn.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/describe.h"
#include "cli/help.h"
#include "cli/print.h"
#include "cli/step.h"
#include "model/spawn.h"
#include "model/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *own_job(void)
{
    const char *job = cox_inside_job() ? getenv("COX_JOB") : NULL;
    return job ? job : "";
}

/* The 3 of "7.3" in job 7, or -1. */
static int64_t own_task(const char *word)
{
    size_t length = strlen(own_job());
    int64_t number = -1;
    if (length && cox_starts_with(word, own_job()) && word[length] == '.')
        cox_parse_int(word + length + 1, 0, UINT32_MAX, &number);
    return number;
}

bool cox_names_own_tasks(const struct cox_args *args)
{
    for (size_t i = 0; i < args->word_count; i++) {
        if (own_task(args->words[i]) < 0)
            return false;
    }
    return cox_inside_job();
}

static int require_job(const struct cox_args *args, const char *instead, struct cox_error *err)
{
    if (cox_inside_job())
        return 0;
    cox_fail(err, EINVAL, "`cox %s` works only inside a job", args->command->name);
    return cox_error_hint(err, "%s", instead);
}

/* Where no job can be meant, the number alone will do. */
static int read_task(const char *word, int64_t *number, struct cox_error *err)
{
    *number = own_task(word);
    if (*number >= 0 || cox_parse_int(word, 0, UINT32_MAX, number))
        return 0;
    cox_fail(err, EINVAL, "'%s' is not a task of this job", word);
    return cox_error_hint(err, "a task reaches only its own job's, such as %s.1", own_job());
}

static void print_id(const json_t *task)
{
    printf("%s.%lld\n", own_job(), (long long)cox_json_int(task, "task", 0));
}

static int send_spawn(json_t *request, struct cox_error *err)
{
    bool as_json = json_object_del(json_object_get(request, "options"), "json") == 0;
    json_t *env = json_array();
    for (char **variable = environ; *variable; variable++)
        json_array_append_new(env, cox_json_str(*variable));
    json_object_set_new(request, "env", env);
    char *cwd = get_current_dir_name();
    if (!cwd)
        return cox_fail_errno(err, "cannot spawn from the present directory");
    cox_json_set_str(request, "cwd", cwd);
    free(cwd);

    json_t *answer = cox_ask("spawn", json_incref(request), NULL, 0, NULL, err);
    if (!answer) {
        cox_print_error(err);
        return err->code == ENOENT    ? COX_EXIT_NOT_FOUND
               : err->code == ENOEXEC ? COX_EXIT_CANNOT_EXECUTE
                                      : COX_EXIT_REFUSED;
    }
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(answer, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        cox_print_note("%s", warnings.items[i]);
    cox_strv_free(&warnings);
    if (as_json)
        cox_print_json(answer);
    else
        print_id(answer);
    json_decref(answer);
    return 0;
}

static json_t *parse_spawn(const struct cox_args *args, struct cox_error *err)
{
    struct cox_option own[8] = {{.name = "json"}, {.name = "help", .letter = 'h'}};
    for (size_t i = 0; cox_spawn_own_options[i].name && i + 3 < COX_COUNT(own); i++)
        own[i + 2] = cox_spawn_own_options[i];
    return cox_options_parse(args->words, args->word_count, own, err);
}

static int spawn(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    json_t *request = parse_spawn(args, err);
    const json_t *options = json_object_get(request, "options");
    int code = 0;
    if (!request)
        code = cox_usage_failure(args, err);
    else if (cox_json_bool(options, "help"))
        cox_help_print(args->command);
    else if (json_object_size(request) < 2 && !json_object_get(options, "wrap") &&
             !json_object_get(options, "app"))
        code = cox_usage_error(args, "name a program to run");
    else if ((code = require_job(args, "`cox run` or `cox submit` starts one", err)) == 0)
        code = send_spawn(request, err);
    json_decref(request);
    return code;
}

/* The exit code of the first that did not end well, which is reported. */
static int judge(const json_t *tasks)
{
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);
        const char *state = cox_json_word(task, "state");
        if (cox_streq(state, "done"))
            continue;
        char *reason = cox_json_dup(task, "reason");
        cox_print_note("task %s.%lld %s: %s", own_job(), (long long)cox_json_int(task, "task", 0),
                       cox_streq(state, "failed")    ? "failed"
                       : cox_streq(state, "timeout") ? "ran out of time"
                       : cox_streq(state, "lost")    ? "was lost"
                                                     : "did not finish",
                       reason ? reason : "");
        free(reason);
        int code = (int)cox_json_int(task, "exit_code", 0);
        return code ? code : COX_EXIT_REFUSED;
    }
    return 0;
}

static json_t *numbers_of(const struct cox_args *args)
{
    json_t *tasks = args->word_count ? json_array() : NULL;
    for (size_t i = 0; i < args->word_count; i++)
        json_array_append_new(tasks, json_integer(own_task(args->words[i])));
    return tasks;
}

/* With the fields that `cox wait --json` has outside the job. */
static int print_in_full(const json_t *tasks, struct cox_error *err)
{
    json_t *views = json_array();
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(tasks); i++) {
        json_t *number = json_object_get(json_array_get(tasks, i), "task");
        json_t *request = json_pack("{s:O, s:b}", "task", number, "shown", true);
        result = json_array_append_new(views, cox_ask("task", request, NULL, 0, NULL, err));
    }
    if (result == 0)
        cox_print_json(views);
    json_decref(views);
    return result;
}

int cox_wait_own_tasks(const struct cox_args *args, int64_t timeout_ms, struct cox_error *err)
{
    bool any = cox_args_flag(args, "any");
    json_t *request = json_pack("{s:o*, s:b}", "tasks", numbers_of(args), "any", any);
    if (timeout_ms)
        cox_json_set_int(request, "timeout_ms", timeout_ms);
    json_t *answer = cox_ask("wait", request, NULL, 0, NULL, err);
    if (!answer && err->code == ETIMEDOUT) {
        cox_print_error(err);
        return COX_EXIT_TIMEOUT;
    }
    if (!answer) /* as from the shell's `wait -n`, which is silent too */
        return err->code == ECHILD ? COX_EXIT_NOT_FOUND : -1;
    const json_t *tasks = json_object_get(answer, "tasks");
    int code = judge(tasks);
    if (cox_args_flag(args, "json"))
        code = print_in_full(tasks, err) < 0 ? -1 : code;
    else if (any)
        print_id(json_array_get(tasks, 0));
    json_decref(answer);
    return code;
}

static int ask_quietly(const char *op, json_t *request, struct cox_error *err)
{
    json_t *answer = cox_ask(op, request, NULL, 0, NULL, err);
    json_decref(answer);
    return answer ? 0 : -1;
}

int cox_cancel_own_tasks(const struct cox_args *args, struct cox_error *err)
{
    int code = 0;
    json_t *others = json_array();
    for (size_t i = 0; i < args->word_count; i++) {
        json_int_t number = own_task(args->words[i]);
        if (ask_quietly("cancel", json_pack("{s:I}", "task", number), err) < 0) {
            cox_print_error(err);
            code = COX_EXIT_FAILURE;
        } else if (!cox_streq(strchr(args->words[i], '.') + 1, getenv("COX_TASK"))) {
            json_array_append_new(others, json_integer(number));
        }
    }
    if (!cox_args_flag(args, "no-wait") &&
        ask_quietly("wait", json_pack("{s:O}", "tasks", others), err) < 0)
        code = -1;
    json_decref(others);
    return code;
}

static int copy_output(json_int_t number, const char *stream, struct cox_error *err)
{
    struct cox_buf piece = {0};
    int result = 0;
    for (json_int_t offset = 0, size = 1; result == 0 && offset < size;) {
        cox_buf_truncate(&piece, 0);
        json_t *answer = cox_ask(
            "result",
            json_pack("{s:I, s:s, s:I}", "task", number, "stream", stream, "offset", offset), NULL,
            0, &piece, err);
        size = cox_json_int(answer, "size", 0);
        offset += (json_int_t)piece.size;
        if (!answer)
            result = -1;
        else if (cox_write_all(STDOUT_FILENO, piece.data, piece.size) < 0)
            result = cox_fail_errno(err, "cannot write to standard output");
        json_decref(answer);
    }
    cox_buf_free(&piece);
    return result;
}

static int result(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    if (require_job(args, "`cox logs --stdout 7.3` prints a task's output", err) < 0)
        return -1;
    int code = 0;
    for (size_t i = 0; code >= 0 && i < args->word_count; i++) {
        int64_t number = 0;
        json_t *answer = read_task(args->words[i], &number, err) == 0
                             ? cox_ask("wait", json_pack("{s:[I]}", "tasks", (json_int_t)number),
                                       NULL, 0, NULL, err)
                             : NULL;
        if (!answer || copy_output(number, cox_args_flag(args, "stderr") ? "err" : "out", err) < 0)
            code = -1;
        else if (!code)
            code = judge(json_object_get(answer, "tasks"));
        json_decref(answer);
    }
    return code;
}

static void print_fields(const json_t *task)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)task, key, value) {
        struct cox_buf text = {0};
        if (cox_streq(key, "hosts"))
            cox_job_hosts(task, &text);
        else if (!json_is_null(value) && !cox_json_to_buf(value, &text))
            cox_json_dump(value, &text);
        printf("%-*s", text.size ? 12 : 0, key);
        cox_print_text(stdout, COX_PLAIN_TEXT, cox_buf_str(&text));
        putchar('\n');
        cox_buf_free(&text);
    }
}

static int task(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    int64_t number = 0;
    if (require_job(args, "`cox show 7.3` describes a task", err) < 0 ||
        (args->word_count && read_task(args->words[0], &number, err) < 0))
        return -1;
    json_t *answer =
        args->word_count
            ? cox_ask("task", json_pack("{s:I}", "task", (json_int_t)number), NULL, 0, NULL, err)
            : cox_ask("self", NULL, NULL, 0, NULL, err);
    if (!answer)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(answer);
    else
        print_fields(answer);
    json_decref(answer);
    return 0;
}

const struct cox_command cox_spawn_commands[] = {
    {
        .name = "spawn",
        .group = "Inside a job",
        .summary = "start another task of this job, and print its id",
        .usage = "PROGRAM [ARG...]",
        .description =
            "The task goes through the queue, and starts as under `cox run`, with this task's "
            "queue, environment and directory. The id, such as 7.3, is printed once the task is on "
            "disk. Its output is part of the job's, and `cox wait` gives its exit code.\n"
            "The options for sweeps, notices and dependencies are for whole jobs only.",
        .options = cox_spawn_own_options,
        .example = "id=$(cox spawn -n 4 ./cell 17) && cox wait \"$id\"\n"
                   "cox spawn --app jacobi size=512",
        .json = true,
        .job_options = true,
        .offline = true,
        .failure_code = COX_EXIT_REFUSED,
        .run = spawn,
    },
    {
        .name = "result",
        .group = "Inside a job",
        .summary = "wait for tasks of this job, and print their output",
        .usage = "TASK...",
        .description = "It exits with the code of the first that failed.",
        .options =
            (const struct cox_option[]){
                {.name = "stderr", .help = "their standard error instead"},
                {0},
            },
        .example = "area=$(cox result \"$(cox spawn --capture ./integrate 0 1)\")",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .offline = true,
        .failure_code = COX_EXIT_REFUSED,
        .run = result,
    },
    {
        .name = "task",
        .group = "Inside a job",
        .summary = "describe this task's place in its job, or another task",
        .usage = "[TASK]",
        .description = "Alone, it gives this task's number, parent and depth, and how many tasks "
                       "the job has. Of a TASK it gives the state, exit code and use of resources.",
        .example = "cox task --json\ncox task 7.3",
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = task,
    },
    {0},
};

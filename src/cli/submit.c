#include "cli/submit.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "cli/afar.h"
#include "cli/allocation.h"
#include "cli/describe.h"
#include "cli/graph/request.h"
#include "cli/help.h"
#include "cli/inherited.h"
#include "cli/pilots.h"
#include "cli/print.h"
#include "model/graph_job.h"
#include "model/settings.h"
#include "model/submission.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10 };

/* A new table of the command's options that are not a job's. */
static struct cox_option *own_options(const struct cox_command *command)
{
    size_t first = 0;
    while (cox_job_options[first].name)
        first++;
    size_t count = 0;
    while (cox_command_option(command, first + count))
        count++;
    struct cox_option *own = cox_alloc(count + 1, sizeof(*own));
    for (size_t i = 0; i < count; i++)
        own[i] = *cox_command_option(command, first + i);
    return own;
}

json_t *cox_submit_parse(const struct cox_args *args, int *exit_code)
{
    struct cox_error err;
    struct cox_option *own = own_options(args->command);
    json_t *submission = cox_options_parse(args->words, args->word_count, own, &err);
    free(own);
    const json_t *options = json_object_get(submission, "options");
    *exit_code = 0;
    if (cox_json_bool(options, "help"))
        cox_help_print(args->command);
    else if (!submission || cox_graph_check_usage(submission, &err) < 0)
        *exit_code = cox_usage_failure(args, &err);
    else if (!json_object_get(submission, "argv") && !json_object_get(submission, "programs") &&
             !json_object_get(options, "wrap") && !cox_submit_is_graph(submission))
        *exit_code = cox_usage_error(args, "name a program to run");
    else
        return submission;
    json_decref(submission);
    return NULL;
}

bool cox_submit_is_graph(const json_t *submission)
{
    return json_object_get(json_object_get(submission, "options"), "graph");
}

/* The descriptor of ours that `path` stands for, or -1. */
static int descriptor_named(const char *path)
{
    if (cox_streq(path, "-") || cox_streq(path, "/dev/stdin"))
        return STDIN_FILENO;
    int64_t fd = -1;
    if (cox_starts_with(path, "/dev/fd/") || cox_starts_with(path, "/proc/self/fd/"))
        cox_parse_int(cox_path_base(path), 0, INT_MAX, &fd);
    return (int)fd;
}

static int read_descriptor(int fd, const char *path, size_t limit_bytes, struct cox_buf *text,
                           struct cox_error *err)
{
    for (ssize_t count = READ_BYTES; count == READ_BYTES;) {
        count = cox_read_all(fd, cox_buf_reserve(text, READ_BYTES), READ_BYTES);
        if (count < 0)
            return cox_fail_errno(err, "cannot read '%s'", path);
        cox_buf_commit(text, (size_t)count);
        if (text->size > limit_bytes)
            return cox_fail(err, EFBIG, "'%s' is over the limit of %zu bytes", path, limit_bytes);
    }
    return 0;
}

int cox_submit_read(const char *path, size_t limit_bytes, struct cox_buf *text,
                    struct cox_error *err)
{
    int fd = descriptor_named(path);
    int result = fd < 0 ? cox_file_read(path, limit_bytes, text, err)
                        : read_descriptor(fd, path, limit_bytes, text, err);
    if (result < 0)
        err->code = EINVAL; /* ENOENT would mean that the program is missing */
    return result;
}

static int attach_file(json_t *submission, const char *key, const char *path, size_t limit_bytes,
                       struct cox_error *err)
{
    struct cox_buf text = {0};
    int result = cox_submit_read(path, limit_bytes, &text, err);
    if (result == 0)
        json_object_set_new(submission, key, cox_json_bytes(text.data, text.size));
    cox_buf_free(&text);
    return result;
}

static int attach_files(json_t *submission, struct cox_error *err)
{
    const json_t *options = json_object_get(submission, "options");
    char *sweep = cox_json_dup(options, json_object_get(options, "sweep") ? "sweep" : "each_line");
    char *program = cox_json_to_str(json_array_get(json_object_get(submission, "argv"), 0));
    int script_fd = program ? descriptor_named(program) : -1;
    int result = 0;
    if (sweep && script_fd >= 0 && descriptor_named(sweep) == script_fd)
        result =
            cox_fail(err, EINVAL, "the script and the sweep cannot both come from '%s'", sweep);
    if (result == 0 && sweep)
        result = attach_file(submission, "sweep_text", sweep, COX_MAX_SWEEP_BYTES, err);
    if (result == 0 && script_fd >= 0)
        result = attach_file(submission, "script", program, COX_MAX_SCRIPT_BYTES, err);
    free(sweep);
    free(program);
    return result;
}

/* As the shell names it, through symbolic links, if $PWD is still true. */
static int attach_directory(json_t *submission, struct cox_error *err)
{
    char *cwd = get_current_dir_name();
    if (cwd && *cwd != '/') {
        free(cwd);
        cwd = getcwd(NULL, 0);
    }
    if (!cwd) {
        cox_fail_errno(err, "cannot find the current directory");
        err->code = EINVAL;
        return cox_error_hint(err, "if it has been removed, change to one that exists");
    }
    cox_json_set_str(submission, "cwd", cwd);
    free(cwd);
    return 0;
}

int cox_submit_complete(json_t *submission, struct cox_error *err)
{
    json_t *env = json_array();
    for (char **variable = environ; *variable; variable++)
        json_array_append_new(env, cox_json_str(*variable));
    json_object_set_new(submission, "env", env);
    const char *user = getenv("USER") ? getenv("USER") : getenv("LOGNAME");
    if (user && *user)
        cox_json_set_str(submission, "user", user);

    struct cox_inherited inherited;
    cox_inherited_capture(&inherited);
    json_object_set_new(submission, "inherited", cox_inherited_to_json(&inherited));

    char request_id[COX_KEY_SIZE];
    cox_key_generate(request_id);
    cox_json_set_str(submission, "request_id", request_id);
    return attach_directory(submission, err) < 0 ? -1 : attach_files(submission, err);
}

json_t *cox_submit_post(struct cox_client *client, const json_t *submission, struct cox_error *err)
{
    if (cox_allocation_ready(client, err) < 0)
        return NULL;
    json_t *far = cox_client_portal(client) ? cox_submission_for_afar(submission) : NULL;
    json_t *reply = cox_client_insist(client, "POST", "/jobs", far ? far : submission, err);
    json_decref(far);
    return reply;
}

json_t *cox_submit_send(struct cox_client *client, const json_t *submission, struct cox_error *err)
{
    json_t *reply = cox_submit_post(client, submission, err);
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(reply, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        cox_print_note("%s", warnings.items[i]);
    cox_strv_free(&warnings);
    return reply;
}

void cox_submit_print_dry_run(const json_t *reply)
{
    cox_job_print(json_object_get(reply, "job"));
    const json_t *pilots = json_object_get(reply, "pilots");
    for (size_t i = 0; i < json_array_size(pilots); i++) {
        putchar('\n');
        cox_pilot_print_rehearsal(json_array_get(pilots, i));
    }
}

static int submit(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int code = 0;
    json_t *submission = cox_submit_parse(args, &code);
    if (!submission)
        return code;
    bool as_json = json_object_del(json_object_get(submission, "options"), "json") == 0;
    json_t *reply = NULL;
    bool is_graph = cox_submit_is_graph(submission);
    if (!is_graph && cox_settings_check(json_object_get(submission, "options"), err) < 0)
        code = cox_usage_failure(args, err);
    else if (cox_submit_complete(submission, err) == 0 && (client = cox_client_create(err)) &&
             (!is_graph || cox_graph_request(client, submission, err) == 0))
        reply = cox_submit_send(client, submission, err);
    cox_client_destroy(client);
    json_decref(submission);
    if (!reply)
        return code ? code : -1;

    if (as_json)
        cox_print_json(reply);
    else if (cox_json_int(reply, "id", 0))
        puts(cox_job_label(reply).text);
    else
        cox_submit_print_dry_run(reply);
    json_decref(reply);
    return 0;
}

const struct cox_command cox_submit_commands[] = {
    {
        .name = "submit",
        .group = "Running jobs",
        .summary = "queue a job and print its id",
        .usage = "PROGRAM [ARG...]",
        .description =
            "The id is printed once the job is on disk. A script runs once and holds all the "
            "job's slots, as under sbatch, and its #COX, #SBATCH and #PBS lines count. A binary "
            "runs once for each rank. With `-` as PROGRAM, the script is read from standard input.",
        .example = "cox submit -n 8 -t 2h ./solver wing.cfg\n"
                   "cox submit --array 1-500%20 --retries 1 -o 'out/%a.log' sweep.sh\n"
                   "cox submit --sweep points.csv ./model --reynolds {re}\n"
                   "cox submit -p hpc --graph graph.ini",
        .options = cox_graph_options,
        .json = true,
        .job_options = true,
        .offline = true,
        .run = submit,
    },
    {0},
};

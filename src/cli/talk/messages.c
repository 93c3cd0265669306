/* cox send and cox recv. */
#include "cli/talk/common.h"

#include "base/fs.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/print.h"
#include "model/mailbox.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* "3", "7.3" as `cox spawn` prints it, or "parent". Returns 0, or the exit code. */
static int read_task(const struct cox_args *args, const char *word, int64_t *task)
{
    const char *job = getenv("COX_JOB");
    const char *dot = strchr(word, '.');
    const char *number = dot ? dot + 1 : word;
    if (cox_streq(word, "parent") && !(number = getenv("COX_PARENT")))
        return cox_usage_error(args, "this is no spawned task, so it has no parent");
    if (!cox_parse_int(number, 0, INT32_MAX, task))
        return cox_usage_error(args, "'%.80s' is not a task: write 3, 7.3 or parent", word);
    if (dot && job && (strlen(job) != (size_t)(dot - word) || !cox_starts_with(word, job)))
        return cox_usage_error(args, "%.80s is not of job %s, and a task reaches only its own job",
                               word, job);
    return 0;
}

/* Returns 0, or the exit code. `task_field` is set from the first operand, if there is one. */
static int read_request(const struct cox_args *args, const char *task_field, json_t *request)
{
    int64_t task = -1;
    int64_t tag = -1;
    int64_t timeout_ms = -1;
    int code = args->word_count ? read_task(args, args->words[0], &task) : 0;
    code = code ? code : cox_args_int(args, "tag", 0, INT32_MAX, &tag);
    code = code ? code : cox_talk_timeout(args, &timeout_ms);
    if (task >= 0)
        cox_json_set_int(request, task_field, task);
    if (tag >= 0)
        cox_json_set_int(request, "tag", tag);
    if (timeout_ms >= 0)
        cox_json_set_int(request, "timeout_ms", timeout_ms);
    return code;
}

static int send_on(int fd, const struct cox_args *args, json_t *request, struct cox_error *err)
{
    struct cox_buf body = {0};
    json_t *answer = NULL;
    if (cox_talk_read_value(args->words[1], COX_MAX_MESSAGE_BYTES, &body, err) == 0 &&
        cox_message_check_size(body.size, err) == 0)
        answer = cox_ask_on(fd, "send", json_incref(request),
                            (struct cox_ask_bytes){body.data, body.size}, NULL, err);
    cox_buf_free(&body);
    json_decref(answer);
    return answer ? 0 : -1;
}

static int print_envelope(const struct cox_args *args, json_t *envelope, struct cox_error *err)
{
    json_object_del(envelope, "origin");
    if (cox_args_flag(args, "json"))
        cox_print_json(envelope);
    else
        printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", cox_json_int(envelope, "from", 0),
               cox_json_int(envelope, "tag", 0), cox_json_int(envelope, "size", 0));
    return cox_print_flush(err);
}

static int write_file(const char *path, const struct cox_buf *body, struct cox_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int result = fd < 0 ? -1 : cox_write_all(fd, body->data, body->size);
    if (fd >= 0 && close(fd) < 0)
        result = -1;
    return result < 0 ? cox_fail_errno(err, "cannot write '%s'", path) : 0;
}

static int put_out(const struct cox_args *args, json_t *envelope, const struct cox_buf *body,
                   struct cox_error *err)
{
    const char *path = cox_args_value(args, "output");
    if (path && write_file(path, body, err) < 0)
        return -1;
    if (path || cox_args_flag(args, "probe"))
        return print_envelope(args, envelope, err);
    if (!cox_args_flag(args, "json"))
        return cox_talk_write_value(body, err);
    json_object_set_new(envelope, "data", cox_json_bytes(cox_buf_str(body), body->size));
    return print_envelope(args, envelope, err);
}

/* Until the message has been written out, it goes back to the mailbox if we fail or are killed. */
static int receive_on(int fd, const struct cox_args *args, json_t *request, struct cox_error *err)
{
    struct cox_buf body = {0};
    json_t *envelope = cox_ask_on(fd, cox_args_flag(args, "probe") ? "probe" : "recv",
                                  json_incref(request), (struct cox_ask_bytes){0}, &body, err);
    int result = envelope ? put_out(args, envelope, &body, err) : cox_talk_failure(err);
    if (result == 0)
        cox_ask_confirm(fd);
    json_decref(envelope);
    cox_buf_free(&body);
    return result;
}

static int run_connected(const struct cox_args *args, const char *task_field,
                         int (*run)(int, const struct cox_args *, json_t *, struct cox_error *),
                         struct cox_error *err)
{
    json_t *request = json_object();
    int code = read_request(args, task_field, request);
    int fd = code ? -1 : cox_ask_connect(err);
    if (!code)
        code = fd < 0 ? -1 : run(fd, args, request, err);
    if (fd >= 0)
        close(fd);
    json_decref(request);
    return code;
}

static int send_message(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    (void)client;
    return run_connected(args, "to", send_on, err);
}

static int receive(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    if (cox_args_flag(args, "probe") && cox_args_value(args, "output"))
        return cox_usage_error(args, "--probe takes no message, so there is nothing for --output");
    return run_connected(args, "from", receive_on, err);
}

const struct cox_command cox_message_commands[] = {
    {
        .name = "send",
        .group = cox_talk_group,
        .summary = "send a message to a task of this job",
        .usage = "TASK [TEXT]",
        .description =
            "TASK is a number, an id such as 7.3, or `parent`. It need not have started, "
            "or been spawned. Without TEXT the message is standard input, up to 4 MiB of "
            "any bytes. The command returns once the message is stored.",
        .options =
            (const struct cox_option[]){
                {.name = "tag", .value = "N", .help = "a number for the receiver to choose by (0)"},
                {.name = "timeout",
                 .value = "TIME",
                 .help = "wait this long for room in a full mailbox"},
                {0}},
        .example = "cox send parent \"$estimate\"\ncox send 3 --tag 1 < mesh.bin",
        .min_words = 1,
        .max_words = 2,
        .offline = true,
        .run = send_message,
    },
    {
        .name = "recv",
        .group = cox_talk_group,
        .summary = "wait for a message to this task, and print it",
        .usage = "[TASK]",
        .description =
            "It takes the oldest message from TASK, or from any task. It fails once none "
            "can come because the sender has ended, and exits with 124 at the timeout. "
            "A message that it could not write out stays in the mailbox.",
        .options =
            (const struct cox_option[]){
                {.name = "tag", .value = "N", .help = "only a message with this tag"},
                {.name = "timeout",
                 .value = "TIME",
                 .help = "wait this long, or with 0 not at all"},
                {.name = "output",
                 .letter = 'o',
                 .value = "FILE",
                 .help = "write the message there, and print its sender, tag and size"},
                {.name = "probe", .help = "print only those three, and leave the message"},
                {0}},
        .example = "estimate=$(cox recv 3 --timeout 10m)\n"
                   "read -r from tag size < <(cox recv -o piece.bin)",
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = receive,
    },
    {0},
};

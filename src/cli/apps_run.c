#include "cli/apps_run.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/print.h"
#include "cli/submit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 256 << 10 };

struct input {
    const char *path;
    int fd;
    int64_t size_bytes;
};

struct run {
    json_t *request;
    struct input *inputs;
    size_t input_count;
};

char *cox_app_route(const char *name, const char *suffix)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/apps/");
    cox_text_url_encode(&path, name);
    cox_buf_add_str(&path, suffix);
    return cox_buf_take(&path);
}

void cox_app_print_warnings(const json_t *reply)
{
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(reply, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        cox_print_note("%s", warnings.items[i]);
    cox_strv_free(&warnings);
}

/* Set the field that FIELD=... names. Takes `value`. */
static int set_field(const struct cox_args *args, json_t *fields, const char *word, json_t *value)
{
    char *name = cox_memdup(word, strcspn(word, "="));
    bool repeated = json_object_get(fields, name);
    bool is_set = json_object_set_new(fields, name, value) == 0;
    int code = repeated  ? cox_usage_error(args, "'%s' is given twice", name)
               : !is_set ? cox_usage_error(args, "'%s' is not a field's name", name)
                         : 0;
    free(name);
    return code;
}

static int open_input(struct input *input, struct cox_error *err)
{
    struct stat status;
    input->fd = open(input->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (input->fd < 0 || fstat(input->fd, &status) < 0)
        return cox_fail_errno(err, "cannot read '%s'", input->path);
    input->size_bytes = status.st_size;
    if (S_ISREG(status.st_mode))
        return 0;
    return cox_fail(err, EINVAL, "cannot send '%s': it is not a regular file", input->path);
}

static int read_args(const struct cox_args *args, struct run *run, struct cox_error *err)
{
    json_t *values = json_object_get(run->request, "values");
    json_t *inputs = json_object_get(run->request, "inputs");
    int code = 0;
    for (size_t i = 1; !code && i < args->word_count; i++) {
        const char *word = args->words[i];
        const char *equals = strchr(word, '=');
        code = equals ? set_field(args, values, word, cox_json_str(equals + 1))
                      : cox_usage_error(args, "'%s' is not FIELD=VALUE", word);
    }
    for (size_t i = 0; !code && i < args->option_count; i++) {
        const char *word = args->options[i].value;
        if (!cox_streq(args->options[i].option->name, "in"))
            continue;
        if (!strchr(word, '='))
            return cox_usage_error(args, "--in takes FIELD=FILE, not '%s'", word);
        struct input *input = &run->inputs[run->input_count++];
        input->path = strchr(word, '=') + 1;
        code = open_input(input, err) < 0
                   ? -1
                   : set_field(args, inputs, word, json_integer(input->size_bytes));
    }
    return code;
}

static int send_input(struct cox_client *client, const struct input *input, struct cox_error *err)
{
    char *piece = cox_alloc(PIECE_BYTES, 1);
    int result = 0;
    for (int64_t sent = 0; result == 0 && sent < input->size_bytes;) {
        ssize_t count =
            pread(input->fd, piece, (size_t)COX_MIN(input->size_bytes - sent, PIECE_BYTES), sent);
        result = count < 0    ? cox_fail_errno(err, "cannot read '%s'", input->path)
                 : count == 0 ? cox_fail(err, EIO, "'%s' shrank while it was sent", input->path)
                              : cox_client_send(client, piece, (size_t)count, err);
        sent += count;
    }
    free(piece);
    return result;
}

static json_t *send_with_files(struct cox_client *client, const char *path, const struct run *run,
                               struct cox_error *err)
{
    struct cox_buf head = {0};
    cox_json_dump(run->request, &head);
    cox_buf_add_char(&head, '\0');
    int64_t size_bytes = (int64_t)head.size;
    for (size_t i = 0; i < run->input_count; i++)
        size_bytes += run->inputs[i].size_bytes;
    int result = cox_client_begin(client, "POST", path, size_bytes, err);
    if (result == 0)
        result = cox_client_send(client, head.data, head.size, err);
    cox_buf_free(&head);
    for (size_t i = 0; result == 0 && i < run->input_count; i++)
        result = send_input(client, &run->inputs[i], err);
    return result == 0 && cox_client_await(client, err) == 0 ? cox_client_read_json(client, err)
                                                             : NULL;
}

static json_t *send_request(struct cox_client *client, const char *app, const struct run *run,
                            struct cox_error *err)
{
    char *path = cox_app_route(app, "/jobs");
    json_t *reply = NULL;
    if (!run->input_count || cox_json_bool(run->request, "dry_run"))
        reply = cox_client_insist(client, "POST", path, run->request, err);
    else
        while (!(reply = send_with_files(client, path, run, err)) &&
               cox_client_should_repeat(client, err))
            continue;
    free(path);
    return reply;
}

int cox_app_run(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    char id[COX_KEY_SIZE];
    cox_key_generate(id);
    struct run run = {.request =
                          json_pack("{s:{}, s:{}, s:s, s:b}", "values", "inputs", "request_id", id,
                                    "dry_run", cox_args_flag(args, "dry-run")),
                      .inputs = cox_alloc(args->option_count + 1, sizeof(*run.inputs))};
    int code = read_args(args, &run, err);
    json_t *reply = code ? NULL : send_request(client, args->words[0], &run, err);
    for (size_t i = 0; i < run.input_count; i++) {
        if (run.inputs[i].fd >= 0)
            close(run.inputs[i].fd);
    }
    free(run.inputs);
    json_decref(run.request);
    if (!reply)
        return code ? code : -1;
    cox_app_print_warnings(reply);
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else if (cox_json_int(reply, "id", 0))
        puts(cox_job_label(reply).text);
    else
        cox_submit_print_dry_run(reply);
    json_decref(reply);
    return 0;
}

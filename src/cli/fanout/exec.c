/* `cox exec`. Output is printed a whole line at a time, or kept to the end for -b and --json. */
#include "cli/fanout/commands.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/fanout/input.h"
#include "cli/fanout/roll.h"
#include "cli/print.h"
#include "cli/route.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 1 << 20, MAX_KEPT_BYTES = 1 << 30 };

struct exec {
    struct cox_roll roll;
    struct cox_exec_input input;
    bool keeps_output, prefixed;
    size_t kept_bytes;
    struct cox_buf lines; /* on their way out */
};

/* Print the lines of `text`, of which the last need not end in a newline. */
static void print_lines(struct exec *exec, int stream, const char *prefix, const char *text,
                        size_t size)
{
    struct cox_buf *lines = &exec->lines;
    cox_buf_truncate(lines, 0);
    for (size_t at = 0; at < size;) {
        const char *newline = memchr(text + at, '\n', size - at);
        size_t length = newline ? (size_t)(newline - text) - at : size - at;
        if (prefix) {
            cox_buf_add_str(lines, prefix);
            cox_buf_add_str(lines, ": ");
        }
        cox_buf_add(lines, text + at, length);
        if (newline || prefix || exec->roll.count > 1 || exec->keeps_output)
            cox_buf_add_char(lines, '\n');
        at += length + 1;
    }
    if (stream && size)
        fflush(stdout);
    fwrite(cox_buf_str(lines), 1, lines->size, stream ? stderr : stdout);
}

static void print_start(struct exec *exec, struct cox_host_outcome *host, int stream, size_t size)
{
    struct cox_buf *output = &host->output[stream];
    if (!size)
        return;
    print_lines(exec, stream, exec->prefixed ? host->name : NULL, output->data, size);
    cox_buf_consume(output, size);
}

static int on_output(void *arg, struct cox_host_outcome *host, int stream, const char *data,
                     size_t size, struct cox_error *err)
{
    struct exec *exec = arg;
    struct cox_buf *output = &host->output[stream];
    if (exec->keeps_output && (exec->kept_bytes += size) > MAX_KEPT_BYTES) {
        cox_fail(err, E2BIG, "the hosts have written more than the 1 GiB that can be kept");
        return cox_error_hint(err, "without -b and --json, output is printed as it comes");
    }
    cox_buf_add(output, data, size);
    const char *newline = exec->keeps_output ? NULL : memrchr(data, '\n', size);
    if (newline)
        print_start(exec, host, stream, output->size - (size_t)(data + size - newline - 1));
    else if (!exec->keeps_output && output->size >= MAX_LINE_BYTES)
        print_start(exec, host, stream, output->size);
    return 0;
}

static int on_ended(void *arg, struct cox_host_outcome *host, struct cox_error *err)
{
    (void)err;
    struct exec *exec = arg;
    for (int stream = 0; stream < 2 && !exec->keeps_output; stream++) {
        print_start(exec, host, stream, host->output[stream].size);
        cox_buf_free(&host->output[stream]);
    }
    return 0;
}

static int on_idle(void *arg, struct cox_error *err)
{
    struct exec *exec = arg;
    if (exec->roll.input_read)
        cox_exec_input_claim(&exec->input);
    return cox_print_flush(err);
}

static int input_ready(void *arg)
{
    const struct exec *exec = arg;
    return exec->input.peeked_bytes ? -1 : STDIN_FILENO;
}

static int read_input(void *arg, struct cox_buf *out, struct cox_error *err)
{
    struct exec *exec = arg;
    return cox_exec_input_read(&exec->input, out, err);
}

static int compare_bytes(const struct cox_buf *a, const struct cox_buf *b)
{
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(cox_buf_str(a), cox_buf_str(b), a->size);
}

static int compare_stdout(const struct cox_host_outcome *a, const struct cox_host_outcome *b)
{
    return compare_bytes(&a->output[0], &b->output[0]);
}

static int compare_stderr(const struct cox_host_outcome *a, const struct cox_host_outcome *b)
{
    return compare_bytes(&a->output[1], &b->output[1]);
}

static int compare_all(const struct cox_host_outcome *a, const struct cox_host_outcome *b)
{
    int order = cox_compare_endings(a, b);
    order = order ? order : compare_stdout(a, b);
    return order ? order : compare_stderr(a, b);
}

/* As dshbak -c and clush -b lay it out. */
static void print_folded(struct exec *exec)
{
    static const char rule[] = "---------------";
    struct cox_host_set *sets = cox_roll_fold(&exec->roll, compare_stdout);
    for (const struct cox_host_set *set = sets; set->first; set++) {
        const struct cox_buf *output = &set->first->output[0];
        if (!output->size)
            continue;
        printf("%s\n", rule);
        cox_print_text(stdout, COX_BOLD, set->names);
        if (set->count > 1)
            printf(" (%zu)", set->count);
        printf("\n%s\n", rule);
        print_lines(exec, 0, NULL, output->data, output->size);
    }
    cox_host_sets_free(sets);
    sets = cox_roll_fold(&exec->roll, compare_stderr);
    for (const struct cox_host_set *set = sets; set->first; set++)
        print_lines(exec, 1, set->names, set->first->output[1].data, set->first->output[1].size);
    cox_host_sets_free(sets);
}

/* Takes `item`. */
static void print_json_item(json_t *item, const struct cox_host_outcome *host, size_t *count)
{
    json_object_update_new(item, cox_host_outcome_to_json(host));
    json_object_set_new(item, "exit_code",
                        host->exit_code < 0 ? json_null() : json_integer(host->exit_code));
    for (int i = 0; i < 2; i++)
        json_object_set_new(item, i ? "stderr" : "stdout",
                            cox_json_bytes(cox_buf_str(&host->output[i]), host->output[i].size));
    cox_print_json_item(item, count);
    json_decref(item);
}

static void print_json(const struct cox_roll *roll, bool folded)
{
    size_t count = 0;
    if (folded) {
        struct cox_host_set *sets = cox_roll_fold(roll, compare_all);
        for (const struct cox_host_set *set = sets; set->first; set++)
            print_json_item(json_pack("{s:o, s:I}", "hosts", cox_json_str(set->names), "count",
                                      (json_int_t)set->count),
                            set->first, &count);
        cox_host_sets_free(sets);
    }
    for (size_t i = 0; !folded && i < roll->count; i++) {
        const struct cox_host_outcome *host = &roll->hosts[i];
        print_json_item(json_pack("{s:o, s:o}", "host", cox_json_str(host->name), "via",
                                  cox_json_str(host->via)),
                        host, &count);
    }
    cox_print_json_end(count);
}

static int make_route(const struct cox_args *args, struct cox_buf *route)
{
    struct cox_buf command = {0};
    for (size_t i = 0; i < args->word_count; i++)
        cox_buf_addf(&command, "%s%s", i ? " " : "", args->words[i]);
    cox_buf_add_str(route, "/exec");
    cox_route_param(route, "command", command.data);
    cox_buf_free(&command);
    int code = cox_roll_route_hosts(route, args);
    return code ? code : cox_roll_route_options(route, args);
}

static int execute(struct cox_client *client, const struct cox_args *args, const char *route,
                   struct cox_error *err)
{
    bool json = cox_args_flag(args, "json"), folded = cox_args_flag(args, "fold");
    struct exec exec = {.keeps_output = json || folded,
                        .prefixed = !cox_args_flag(args, "no-prefix")};
    struct cox_roll_ops ops = {on_output, on_ended, on_idle, read_input, input_ready};
    if (cox_args_flag(args, "no-stdin") || !cox_exec_input_exists())
        ops.input = NULL;
    cox_roll_init(&exec.roll, client);
    int result = cox_roll_run(&exec.roll, route, &ops, &exec, err);
    if (result < 0 && err->code == ECONNRESET)
        cox_error_hint(err, "the command is not run again; where it still runs, it is ended "
                            "within 30 s");
    if (exec.roll.input_read)
        cox_exec_input_claim(&exec.input);
    for (size_t i = 0; i < exec.roll.count; i++)
        on_ended(&exec, &exec.roll.hosts[i], err);
    if (json && exec.roll.count)
        print_json(&exec.roll, folded);
    else if (folded)
        print_folded(&exec);
    result = cox_roll_conclude(&exec.roll, result, err);
    cox_roll_free(&exec.roll);
    cox_buf_free(&exec.lines);
    return result;
}

int cox_command_exec(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct cox_buf route = {0};
    int code = make_route(args, &route);
    if (!code)
        code = execute(client, args, route.data, err);
    cox_buf_free(&route);
    return code;
}

#include "base/mem.h"
#include "cli/print.h"
#include "cli/probe/commands.h"
#include "cli/route.h"

#include <stdlib.h>
#include <string.h>

static void print_frame(const json_t *frame)
{
    char *text = cox_json_to_str(frame);
    if (!text)
        return;
    const char *source = strstr(text, " at ");
    char *function = cox_memdup(text, source ? (size_t)(source - text) : strlen(text));
    fputs("    ", stdout);
    cox_print_text(stdout, COX_PLAIN_TEXT, function);
    cox_print_text(stdout, COX_DIM, source ? source : "");
    putchar('\n');
    free(function);
    free(text);
}

static void print_group(const json_t *group, bool name_step)
{
    const char *ranks = cox_json_word(group, "ranks");
    struct cox_buf title = {0};
    if (name_step)
        cox_buf_addf(&title, "step %lld, ", (long long)cox_json_int(group, "step", 0));
    cox_buf_addf(&title, "rank%s %s", ranks && strpbrk(ranks, ",-") ? "s" : "", ranks ? ranks : "");
    cox_print_text(stdout, COX_BOLD, title.data);
    putchar('\n');
    cox_buf_free(&title);

    const json_t *frames = json_object_get(group, "frames");
    for (size_t i = 0; i < json_array_size(frames); i++)
        print_frame(json_array_get(frames, i));
    char *trouble = cox_json_dup(group, "error");
    if (trouble) {
        fputs("    no stack: ", stdout);
        cox_print_text(stdout, COX_RED, trouble);
        putchar('\n');
    }
    free(trouble);
}

int cox_command_stack(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *reply = cox_job_call(client, "GET", args->words[0], "stack", NULL, err);
    if (!reply)
        return -1;
    const json_t *groups = json_object_get(reply, "groups");
    size_t count = json_array_size(groups);
    bool as_json = cox_args_flag(args, "json");
    bool several_steps = cox_json_int(json_array_get(groups, 0), "step", 0) !=
                         cox_json_int(json_array_get(groups, count - 1), "step", 0);
    bool any_stack = false;
    for (size_t i = 0; i < count; i++) {
        const json_t *group = json_array_get(groups, i);
        any_stack |= json_array_size(json_object_get(group, "frames")) > 0;
        if (!as_json) {
            fputs(i ? "\n" : "", stdout);
            print_group(group, several_steps);
        }
    }
    if (as_json)
        cox_print_json(reply);
    json_decref(reply);
    return any_stack ? 0 : COX_EXIT_FAILURE;
}

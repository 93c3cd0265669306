/* cox attr. */
#include "cli/talk/attributes.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/table.h"
#include "cli/talk/common.h"
#include "model/attribute.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef int verb(const struct cox_attributes *attributes, const struct cox_args *args,
                 struct cox_error *err);

/* Takes `attribute`, which is NULL after a failure. */
static int print_value(const struct cox_args *args, json_t *attribute, struct cox_error *err)
{
    if (!attribute)
        return cox_talk_failure(err);
    struct cox_buf value = {0};
    int result = 0;
    if (cox_args_flag(args, "json"))
        cox_print_json(attribute);
    else if (cox_json_to_buf(json_object_get(attribute, "value"), &value))
        result = cox_talk_write_value(&value, err);
    cox_buf_free(&value);
    json_decref(attribute);
    return result;
}

static int get(const struct cox_attributes *attributes, const struct cox_args *args,
               struct cox_error *err)
{
    return print_value(args, cox_attributes_get(attributes, args->words[0], err), err);
}

static int test(const struct cox_attributes *attributes, const struct cox_args *args,
                struct cox_error *err)
{
    json_t *attribute = cox_attributes_get(attributes, args->words[0], err);
    json_decref(attribute);
    if (attribute)
        return 0;
    return err->code == ENODATA ? COX_EXIT_FAILURE : -1;
}

static int wait_for(const struct cox_attributes *attributes, const struct cox_args *args,
                    struct cox_error *err)
{
    int64_t after = 0;
    int64_t timeout_ms = -1;
    int code = cox_args_int(args, "after", 0, INT64_MAX, &after);
    code = code ? code : cox_talk_timeout(args, &timeout_ms);
    if (code)
        return code;
    return print_value(
        args, cox_attributes_wait(attributes, args->words[0], after, timeout_ms, err), err);
}

static int change(const struct cox_attributes *attributes, const struct cox_args *args,
                  bool conditional, struct cox_error *err)
{
    const char *old = conditional ? cox_args_value(args, "expect") : NULL;
    struct cox_buf value = {0};
    struct cox_buf expected = {0};
    json_t *outcome = NULL;
    cox_buf_add_str(&expected, old ? old : "");
    if (cox_talk_read_value(args->words[1], COX_MAX_ATTRIBUTE_BYTES, &value, err) == 0 &&
        cox_attribute_check_size(value.size, err) == 0)
        outcome = cox_attributes_set(attributes, args->words[0], &value, conditional,
                                     old ? &expected : NULL, err);
    cox_buf_free(&value);
    cox_buf_free(&expected);
    bool swapped = cox_json_bool(outcome, "swapped");
    if (swapped)
        json_object_del(outcome, "value");
    int result = print_value(args, outcome, err);
    return result == 0 && !swapped ? COX_EXIT_FAILURE : result;
}

static int set(const struct cox_attributes *attributes, const struct cox_args *args,
               struct cox_error *err)
{
    return change(attributes, args, false, err);
}

static int swap(const struct cox_attributes *attributes, const struct cox_args *args,
                struct cox_error *err)
{
    return change(attributes, args, true, err);
}

static void add_row(struct cox_table *table, const json_t *attribute)
{
    struct cox_buf value = {0};
    int64_t size = cox_json_int(attribute, "size", 0);
    int64_t task = cox_json_int(attribute, "task", -1);
    cox_table_add_field(table, COX_BOLD, attribute, "name");
    cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(attribute, "version", 0));
    if (task < 0)
        cox_table_add(table, COX_PLAIN_TEXT, "outside");
    else
        cox_table_add(table, COX_PLAIN_TEXT, "task %" PRId64, task);
    cox_table_add(table, COX_PLAIN_TEXT, "%s",
                  cox_time_label(cox_json_real(attribute, "time", 0)).text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_size_label(size).text);
    cox_json_to_buf(json_object_get(attribute, "value"), &value);
    bool is_whole = (int64_t)strlen(cox_buf_str(&value)) == size;
    if (is_whole && cox_ends_with(cox_buf_str(&value), "\n"))
        cox_buf_truncate(&value, value.size - 1);
    cox_table_add(table, COX_PLAIN_TEXT, "%s%s", cox_buf_str(&value), is_whole ? "" : "...");
    cox_buf_free(&value);
}

static int list(const struct cox_attributes *attributes, const struct cox_args *args,
                struct cox_error *err)
{
    static const struct cox_column columns[] = {{.title = "NAME"},       {"VERSION", .right = true},
                                                {.title = "SET BY"},     {.title = "AT"},
                                                {"SIZE", .right = true}, {"VALUE", .cut = true}};
    bool as_json = cox_args_flag(args, "json");
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    char *after = NULL;
    size_t printed = 0;
    int result = 0;
    for (size_t count = COX_ATTRIBUTES_IN_A_PAGE; count == COX_ATTRIBUTES_IN_A_PAGE;) {
        json_t *page = cox_attributes_page(attributes, after, err);
        result = page ? 0 : -1;
        count = json_array_size(page);
        for (size_t i = 0; i < count; i++) {
            if (as_json)
                cox_print_json_item(json_array_get(page, i), &printed);
            else
                add_row(table, json_array_get(page, i));
        }
        if (page && !count && !after && !as_json)
            cox_print_note("no attribute is set");
        free(after);
        after = count ? cox_json_dup(json_array_get(page, count - 1), "name") : NULL;
        cox_table_flush(table);
        json_decref(page);
    }
    if (as_json && result == 0)
        cox_print_json_end(printed);
    cox_table_finish(table);
    free(after);
    return result;
}

static int run(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    static const struct {
        const char *name;
        verb *run;
    } verbs[] = {{"attr set", set},       {"attr get", get},   {"attr test", test},
                 {"attr wait", wait_for}, {"attr swap", swap}, {"attr list", list}};
    (void)client;
    if (args->word_count && cox_attribute_check_name(args->words[0], err) < 0)
        return cox_usage_failure(args, err);
    struct cox_attributes attributes;
    int result = cox_attributes_open(&attributes, cox_args_value(args, "job"), err);
    for (size_t i = 0; result == 0 && i < COX_COUNT(verbs); i++) {
        if (cox_streq(verbs[i].name, args->command->name))
            result = verbs[i].run(&attributes, args, err);
    }
    cox_attributes_close(&attributes);
    return result;
}

#define JOB_OPTION                                                                                 \
    {                                                                                              \
        .name = "job", .letter = 'j', .value = "JOB", .help = "that job's, from outside it"        \
    }

static const struct cox_option job_only[] = {JOB_OPTION, {0}};

const struct cox_command cox_attr_commands[] = {
    {
        .name = "attr set",
        .group = cox_talk_group,
        .summary = "set an attribute, which all the job's tasks share",
        .usage = "NAME [VALUE]",
        .description = "Without VALUE it is standard input, up to 1 MiB of any bytes. The command "
                       "returns once it is stored, and it is kept for as long as the job's record.",
        .options = job_only,
        .example = "cox attr set error 3.2e-7\ncox attr set --job 7 stop yes",
        .min_words = 1,
        .max_words = 2,
        .json = true,
        .offline = true,
        .run = run,
    },
    {
        .name = "attr get",
        .group = cox_talk_group,
        .summary = "print an attribute's value",
        .usage = "NAME",
        .description = "It fails if the attribute is not set.",
        .options = job_only,
        .example = "cox attr get --job 3 error",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = run,
    },
    {
        .name = "attr test",
        .group = cox_talk_group,
        .summary = "exit with 0 if an attribute is set, and quietly with 1 if not",
        .usage = "NAME",
        .options = job_only,
        .example = "until cox attr test stop; do ./refine; done",
        .min_words = 1,
        .max_words = 1,
        .offline = true,
        .run = run,
    },
    {
        .name = "attr wait",
        .group = cox_talk_group,
        .summary = "wait until an attribute is set, and print its value",
        .usage = "NAME",
        .description = "It exits with 124 at the timeout. From outside, it fails if the job ends "
                       "without setting the attribute.",
        .options =
            (const struct cox_option[]){
                JOB_OPTION,
                {.name = "timeout", .value = "TIME", .help = "wait this long at most"},
                {.name = "after",
                 .value = "VERSION",
                 .help = "wait until it has been set more than this many times"},
                {0}},
        .example = "mesh=$(cox attr wait mesh --timeout 1h)\ncox attr wait --job 7 error --after 3",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = run,
    },
    {
        .name = "attr swap",
        .group = cox_talk_group,
        .summary = "set an attribute only if it has the value expected",
        .usage = "NAME [VALUE]",
        .description =
            "Without --expect, only if it is not set. Otherwise it prints the value that "
            "the attribute has, and exits with 1.",
        .options =
            (const struct cox_option[]){
                JOB_OPTION,
                {.name = "expect", .value = "OLD", .help = "the value that it must have"},
                {0}},
        .example = "cox attr swap leader \"$COX_TASK\" && echo 'I lead'\n"
                   "until now=$(cox attr swap count $((n + 1)) --expect \"$n\"); do n=$now; done",
        .min_words = 1,
        .max_words = 2,
        .json = true,
        .offline = true,
        .run = run,
    },
    {
        .name = "attr list",
        .group = cox_talk_group,
        .summary = "list a job's attributes",
        .description = "It shows the first 256 bytes of each value.",
        .options = job_only,
        .example = "cox attr list --job last",
        .json = true,
        .offline = true,
        .run = run,
    },
    {0},
};

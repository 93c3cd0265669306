#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/script/standin.h"
#include "model/knob.h"

#include <cox.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char group[] = "Inside a steered script";

/* Takes `request`. */
static json_t *ask(json_t *request, struct cox_error *err)
{
    json_t *reply = cox_standin_ask(request, err);
    char *warning = cox_json_dup(reply, "warning");
    if (warning)
        cox_print_note("this script cannot be steered: %s", warning);
    free(warning);
    if (cox_json_to_error(reply, err) == 0)
        return reply;
    json_decref(reply);
    return NULL;
}

static int check_name(const struct cox_args *args)
{
    if (cox_is_knob_name(args->words[0]))
        return 0;
    return cox_usage_error(
        args,
        "'%s' is no name: use up to 63 letters, digits, '_', '-' and '.', with a letter first",
        args->words[0]);
}

static json_t *take(const json_t *knob, const char *text, struct cox_error *err)
{
    json_t *given = cox_json_str(text);
    json_t *value = cox_knob_take(knob, given, err);
    json_decref(given);
    return value;
}

static json_t *take_as(const char *name, const char *type, const char *text, struct cox_error *err)
{
    json_t *knob = json_pack("{s:s, s:s}", "name", name, "type", type);
    json_t *value = take(knob, text, err);
    json_decref(knob);
    return value;
}

static bool is_a(const char *type, const char *text)
{
    struct cox_error ignored;
    json_t *value = text ? take_as("", type, text, &ignored) : json_null();
    json_decref(value);
    return value;
}

static const char *guess_type(const struct cox_args *args)
{
    const char *first = args->words[1];
    const char *min = cox_args_value(args, "min");
    const char *max = cox_args_value(args, "max");
    if (cox_args_value(args, "choices"))
        return "choice";
    if (is_a("int", first) && is_a("int", min) && is_a("int", max) && !strpbrk(first, ".eE") &&
        !(min && strpbrk(min, ".eE")) && !(max && strpbrk(max, ".eE")))
        return "int";
    if (is_a("double", first) || min || max)
        return "double";
    return cox_streq(first, "true") || cox_streq(first, "false") ? "bool" : "text";
}

static int set_limit(json_t *knob, const struct cox_args *args, const char *key,
                     struct cox_error *err)
{
    const char *type = cox_json_word(knob, "type");
    const char *text = cox_args_value(args, key);
    if (text && !cox_streq(type, "int") && !cox_streq(type, "double"))
        return cox_fail(err, EINVAL, "--%s is for numbers", key);
    return text ? json_object_set_new(knob, key, take_as(key, type, text, err)) : 0;
}

static int fill_knob(json_t *knob, const struct cox_args *args, struct cox_error *err)
{
    const char *type = cox_args_value(args, "type");
    const char *choices = cox_args_value(args, "choices");
    if (type && choices)
        return cox_fail(err, EINVAL, "--choices and --type exclude each other");
    if (type && !cox_streq(type, "double") && !cox_streq(type, "int") && !cox_streq(type, "bool") &&
        !cox_streq(type, "text"))
        return cox_fail(err, EINVAL, "--type is double, int, bool or text, not '%s'", type);
    cox_json_set_str(knob, "name", args->words[0]);
    cox_json_set_str(knob, "type", type ? type : guess_type(args));
    cox_json_set_str(knob, "help", cox_args_value(args, "describe"));
    if (set_limit(knob, args, "min", err) < 0 || set_limit(knob, args, "max", err) < 0 ||
        (choices && json_object_set_new(knob, "choices", cox_choices_parse(choices, err)) < 0))
        return -1;
    return json_object_set_new(knob, "value", take(knob, args->words[1], err));
}

/* As it is, for $(...), except that JSON and a terminal get it escaped. */
static void print_value(const struct cox_args *args, const json_t *answer)
{
    const json_t *typed = json_object_get(answer, "typed");
    json_t *value = json_object_get(answer, "value");
    struct cox_buf text = {0};
    if (cox_args_flag(args, "json") && !json_is_real(value))
        cox_json_format(value, false, &text);
    else
        cox_knob_spell(typed && !cox_args_flag(args, "json") ? typed : value, &text);
    puts(cox_buf_str(&text));
    cox_buf_free(&text);
}

static int param(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    int code = check_name(args);
    if (code)
        return code;
    if (args->word_count == 1 && !cox_standin_is_in_job())
        return cox_usage_error(args, "outside a job, '%s' needs its value", args->words[0]);
    json_t *request = json_pack("{s:s, s:s}", "op", "param", "name", args->words[0]);
    if (args->word_count > 1) {
        json_t *knob = json_object();
        json_object_set_new(request, "knob", knob);
        if (fill_knob(knob, args, err) < 0) {
            json_decref(request);
            return cox_usage_failure(args, err);
        }
        json_object_set(request, "value", json_object_get(knob, "value"));
        cox_json_set_str(request, "typed", args->words[1]);
    }
    json_t *answer = cox_standin_is_in_job() ? ask(request, err) : request;
    if (!answer)
        return -1;
    print_value(args, answer);
    json_decref(answer);
    return 0;
}

/* Takes `request`. */
static int tell(json_t *request, struct cox_error *err)
{
    json_t *reply = cox_standin_is_in_job() ? ask(request, err) : request;
    int result = reply ? 0 : -1;
    json_decref(reply);
    return result;
}

static int step(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    bool finishes = cox_args_flag(args, "finish");
    if (finishes && !(cox_standin_is_in_job() && cox_standin_runs()))
        return 0;
    return tell(json_pack("{s:s}", "op", finishes ? "finish" : "step"), err);
}

static int series(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    static const char *const reductions[] = {[COX_SUM] = "sum",
                                             [COX_MIN] = "min",
                                             [COX_MAX] = "max",
                                             [COX_MEAN] = "mean",
                                             [COX_EACH] = "each"};
    const char *word = cox_args_value(args, "reduce");
    size_t reduction = word ? 0 : COX_MEAN;
    while (word && reduction < COX_COUNT(reductions) && !cox_streq(word, reductions[reduction]))
        reduction++;
    if (reduction == COX_COUNT(reductions))
        return cox_usage_error(args, "--reduce is sum, min, max, mean or each, not '%s'", word);
    char *end = NULL;
    (void)strtod(args->words[1], &end);
    if (end == args->words[1] || end[strspn(end, " \t\n")])
        return cox_usage_error(args, "'%s' is not a number", args->words[1]);
    int code = check_name(args);
    return code
               ? code
               : tell(json_pack("{s:s, s:s, s:o, s:i}", "op", "series", "name", args->words[0],
                                "value", cox_json_str(args->words[1]), "reduction", (int)reduction),
                      err);
}

const struct cox_command cox_script_commands[] = {
    {
        .name = "param",
        .group = group,
        .summary = "offer a parameter, and print its present value",
        .usage = "NAME [FIRST-VALUE]",
        .description = "The first call offers it to `cox steer` and the console, and its value "
                       "then changes only during `cox step`. Outside a job it is always the first "
                       "value. The type is that of the first value and the limits, so write 1.0 "
                       "for a number that may have a fraction.",
        .options =
            (const struct cox_option[]){
                {.name = "min", .value = "X", .help = "the lowest value"},
                {.name = "max", .value = "X", .help = "the highest value"},
                {.name = "choices", .value = "A|B", .help = "the words that it may be"},
                {.name = "type", .value = "TYPE", .help = "double, int, bool or text"},
                {.name = "describe", .value = "TEXT", .help = "a sentence for whoever steers"},
                {0}},
        .example = "omega=$(cox param omega 1.0 --min 0.1 --max 1.9)\n"
                   "method=$(cox param method sor --choices 'jacobi|sor')",
        .min_words = 1,
        .max_words = 2,
        .json = true,
        .offline = true,
        .run = param,
    },
    {
        .name = "step",
        .group = group,
        .summary = "take the changes that are due, or pause",
        .description = "Call it equally often on every rank. A change lands in the same call on "
                       "all of them, is journalled, and is made again by --replay. Outside a job "
                       "it does nothing.",
        .options =
            (const struct cox_option[]){
                {.name = "finish", .help = "stop being steered, so that another program can be"},
                {0}},
        .example = "for case in *.cfg; do ./solve \"$case\" \"$(cox param tol 1e-6)\"; cox step; "
                   "done",
        .offline = true,
        .run = step,
    },
    {
        .name = "series",
        .group = group,
        .summary = "publish this rank's number for the present step",
        .usage = "NAME VALUE",
        .description = "`cox watch` and the console show it after the next `cox step`. Outside a "
                       "job it does nothing.",
        .options =
            (const struct cox_option[]){
                {.name = "reduce",
                 .value = "HOW",
                 .help = "over the ranks: sum, min, max, mean (the default) or each"},
                {0}},
        .example = "cox series residual \"$(tail -n 1 residuals)\" --reduce max",
        .min_words = 2,
        .max_words = 2,
        .offline = true,
        .run = series,
    },
    {0},
};

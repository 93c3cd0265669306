#include "cli/command.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    char *const *words;
    size_t count, next;
    struct cox_args *args;
};

/* A `length` of 0 asks for the option with the letter `*name`. */
static bool is_named(const struct cox_option *option, const char *name, size_t length)
{
    if (!length)
        return option->letter == *name;
    return strlen(option->name) == length && memcmp(option->name, name, length) == 0;
}

static const struct cox_option *find(const struct cox_command *command, const char *name,
                                     size_t length)
{
    const struct cox_option *option = NULL;
    for (size_t i = 0; (option = cox_command_option(command, i)); i++) {
        if (is_named(option, name, length))
            break;
    }
    return option;
}

/* `attached` is a value in the same word, or NULL. */
static int record(struct parser *parser, const struct cox_option *option, const char *attached,
                  struct cox_error *err)
{
    if (!option->value && attached)
        return cox_fail(err, EINVAL, "--%s takes no value", option->name);
    const char *value = option->value ? attached : "";
    if (!value && parser->next == parser->count)
        return cox_fail(err, EINVAL, "--%s needs a value: %s", option->name, option->value);
    if (!value)
        value = parser->words[parser->next++];
    struct cox_args *args = parser->args;
    args->options = cox_realloc(args->options, args->option_count + 1, sizeof(*args->options));
    args->options[args->option_count++] = (struct cox_given_option){option, value};
    return 0;
}

static int parse_long(struct parser *parser, const char *name, struct cox_error *err)
{
    size_t length = strcspn(name, "=");
    const struct cox_option *option = length ? find(parser->args->command, name, length) : NULL;
    if (!option)
        return cox_fail(err, EINVAL, "unknown option '--%.*s'", (int)length, name);
    return record(parser, option, name[length] ? name + length + 1 : NULL, err);
}

static int parse_letters(struct parser *parser, const char *letters, struct cox_error *err)
{
    for (; *letters; letters++) {
        const struct cox_option *option = find(parser->args->command, letters, 0);
        if (!option)
            return cox_fail(err, EINVAL, "unknown option '-%c'", *letters);
        if (option->value)
            return record(parser, option, letters[1] ? letters + 1 : NULL, err);
        record(parser, option, NULL, err);
    }
    return 0;
}

int cox_args_parse(const struct cox_command *command, char *const words[], size_t count,
                   struct cox_args *args, struct cox_error *err)
{
    *args = (struct cox_args){.command = command, .words = cox_alloc(count + 1, sizeof(char *))};
    struct parser parser = {.words = words, .count = count, .args = args};
    bool operands_only = command->job_options;
    int result = 0;
    while (result == 0 && parser.next < count) {
        char *word = words[parser.next++];
        args->ends_with_dashes = !operands_only && cox_streq(word, "--");
        if (operands_only || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
            args->words[args->word_count++] = word;
        else if (cox_streq(word, "--"))
            operands_only = true;
        else if (word[1] == '-')
            result = parse_long(&parser, word + 2, err);
        else
            result = parse_letters(&parser, word + 1, err);
        operands_only |= command->options_first && args->word_count;
    }
    return result;
}

void cox_args_free(struct cox_args *args)
{
    free(args->words);
    free(args->options);
    *args = (struct cox_args){0};
}

const char *cox_args_value(const struct cox_args *args, const char *name)
{
    for (size_t i = args->option_count; i-- > 0;) {
        if (cox_streq(args->options[i].option->name, name))
            return args->options[i].value;
    }
    return NULL;
}

bool cox_args_flag(const struct cox_args *args, const char *name)
{
    return cox_args_value(args, name) != NULL;
}

int cox_args_int(const struct cox_args *args, const char *name, int64_t min, int64_t max,
                 int64_t *value)
{
    const char *text = cox_args_value(args, name);
    if (!text || cox_parse_int(text, min, max, value))
        return 0;
    if (max == INT64_MAX)
        return cox_usage_error(args, "--%s takes a whole number of %" PRId64 " or more, not '%s'",
                               name, min, text);
    return cox_usage_error(args,
                           "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                           name, min, max, text);
}

json_t *cox_args_to_json(const struct cox_args *args)
{
    json_t *options = json_object();
    for (size_t i = 0; i < args->option_count; i++) {
        const struct cox_given_option *given = &args->options[i];
        char *key = cox_strdup(given->option->name);
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        json_object_set_new(options, key,
                            given->option->value ? cox_json_str(given->value) : json_true());
        free(key);
    }
    json_object_del(options, "json");
    return options;
}

int cox_usage_failure(const struct cox_args *args, struct cox_error *err)
{
    if (!err->hint[0])
        cox_error_hint(err, "see `cox %s --help`", args->command->name);
    cox_print_error(err);
    return args->command->failure_code ? args->command->failure_code : COX_EXIT_USAGE;
}

int cox_usage_error(const struct cox_args *args, const char *fmt, ...)
{
    struct cox_error err = {.code = EINVAL};
    va_list values;
    va_start(values, fmt);
    vsnprintf(err.message, sizeof(err.message), fmt, values);
    va_end(values);
    return cox_usage_failure(args, &err);
}

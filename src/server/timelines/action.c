#include "server/timelines/action.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "base/words.h"
#include "server/config.h"
#include "server/timelines/subject.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_TIMEOUT_MS = 30000, MOST_TIMEOUT_MS = 600000, MOST_ACTIONS = 100 };

/* The next {name} in `*text`, as a new string; `*text` moves to its brace. Other braces, as in a
 * shell's ${NAME} or awk's {print $1}, are only text. */
static char *next_placeholder(const char **text, const char *whole)
{
    for (const char *at = *text; (at = strchr(at, '{')); at++) {
        size_t word = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz");
        size_t size = word + (at[1 + word] == '.' ? strcspn(at + 1 + word, "{}") : 0);
        if (word && at[1 + size] == '}' && (at == whole || at[-1] != '$')) {
            *text = at;
            return cox_memdup(at + 1, size);
        }
    }
    return NULL;
}

/* Append `text`, filled in. Returns how many placeholders it has, or -1 if the subject lacks one.
 */
static int fill(const char *text, const struct cox_subject *subject, struct cox_buf *out)
{
    int count = 0;
    bool lacking = false;
    const char *rest = text;
    const char *at = text;
    for (char *name; (name = next_placeholder(&at, text)); count++) {
        const char *value = cox_subject_get(subject, name);
        lacking |= !value;
        cox_buf_add(out, rest, (size_t)(at - rest));
        cox_buf_add_str(out, value ? value : "?");
        rest = at += strlen(name) + 2;
        free(name);
    }
    cox_buf_add_str(out, rest);
    return lacking ? -1 : count;
}

char *cox_action_fill(const char *text, const struct cox_subject *subject)
{
    struct cox_buf out = {0};
    fill(text, subject, &out);
    return cox_buf_take(&out);
}

/* How many it has, or -1 for one that means nothing. */
static int check_placeholders(const char *text, struct cox_error *err)
{
    int count = 0;
    const char *at = text;
    for (char *name; count >= 0 && (name = next_placeholder(&at, text)); at++) {
        count = cox_is_placeholder(name)
                    ? count + 1
                    : cox_fail(err, EINVAL,
                               "{%s} is not one of {value}, {container}, {type}, {kind}, {start}, "
                               "{end}, {source}, {field.NAME} and {in.TYPE}",
                               name);
        free(name);
    }
    return count;
}

static bool is_shell(const char *word)
{
    static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"};
    for (size_t i = 0; i < COX_COUNT(shells); i++) {
        if (cox_streq(cox_path_base(word), shells[i]))
            return true;
    }
    return false;
}

static int check_command(const struct cox_strv *words, struct cox_error *err)
{
    bool after_shell = false;
    bool script_is_due = false;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        int placeholders = check_placeholders(word, err);
        if (placeholders < 0)
            return -1;
        if (placeholders && !i)
            return cox_fail(err, EINVAL, "the program's name cannot come from a trace");
        if (placeholders && word[strspn(word, "-")] == '{' && *word == '-')
            return cox_fail(err, EINVAL, "a trace would choose the option '%s'", word);
        if (placeholders && script_is_due)
            return cox_fail(err, EINVAL,
                            "a shell would run what a trace puts in this script; give it as an "
                            "argument, or use \"$COX_ENTITY_VALUE\" and the like");
        bool option = *word == '-';
        script_is_due = option && (script_is_due || (after_shell && strchr(word, 'c')));
        after_shell |= is_shell(word);
    }
    return 0;
}

static int read_command(struct cox_strv *words, const char *text, struct cox_error *err)
{
    cox_strv_free(words);
    if (cox_words_split(text, words, err) < 0)
        return -1;
    const char *program = words->count ? words->items[0] : "";
    if (!*program || (strchr(program, '/') && *program != '/'))
        return cox_fail(err, EINVAL, "a command begins with a program's name or its absolute path");
    return 0;
}

/* Names of types may hold blanks, so only commas part them. */
static void read_list(struct cox_strv *list, const char *text)
{
    while (*(text += strspn(text, ", \t"))) {
        size_t whole = strcspn(text, ",");
        size_t size = whole;
        while (strchr(" \t", text[size - 1]))
            size--;
        bool quoted = size >= 2 && strchr("\"'", *text) && text[size - 1] == *text;
        cox_strv_take(list, quoted ? cox_memdup(text + 1, size - 2) : cox_memdup(text, size));
        text += whole;
    }
}

static int read_sources(struct cox_strv *sources, const char *text, struct cox_error *err)
{
    read_list(sources, text);
    for (size_t i = 0; i < sources->count; i++) {
        char *kind = sources->items[i];
        for (char *at = kind; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        if (!cox_streq(kind, "hosts") && !cox_streq(kind, "job") && !cox_streq(kind, "file"))
            return cox_fail(err, EINVAL, "'in' takes hosts, job and file, not '%s'", kind);
    }
    return 0;
}

static int read_timeout(int64_t *timeout_ms, const char *text, struct cox_error *err)
{
    if (cox_timeout_parse(text, timeout_ms, err) < 0)
        return -1;
    if (*timeout_ms <= 0 || *timeout_ms > MOST_TIMEOUT_MS)
        return cox_fail(err, EINVAL, "an action's timeout is above 0 and at most 10m, not '%s'",
                        text);
    return 0;
}

static int apply(struct cox_action *action, const struct cox_setting *setting,
                 struct cox_error *err)
{
    const char *key = setting->key;
    const char *value = setting->value;
    if (cox_streq(setting->section, "filter"))
        return cox_streq(key, "command")
                   ? read_command(&action->command, value, err)
                   : cox_fail(err, EINVAL, "a filter has only a command, and no '%s'", key);
    if (cox_streq(key, "command"))
        return read_command(&action->command, value, err) < 0
                   ? -1
                   : check_command(&action->command, err);
    if (cox_streq(key, "label") || cox_streq(key, "confirm")) {
        cox_str_replace(*key == 'l' ? &action->label : &action->confirm, *value ? value : NULL);
        return check_placeholders(value, err);
    }
    if (cox_streq(key, "on") || cox_streq(key, "value")) {
        read_list(*key == 'o' ? &action->types : &action->values, value);
        return 0;
    }
    if (cox_streq(key, "in"))
        return read_sources(&action->sources, value, err);
    if (cox_streq(key, "timeout"))
        return read_timeout(&action->timeout_ms, value, err);
    return cox_fail(err, EINVAL,
                    "'%s' is not one of command, on, value, in, label, confirm and timeout", key);
}

static int check_whole(const struct cox_action *action, struct cox_error *err)
{
    const char *section = action->first->section;
    bool is_action = cox_streq(section, "action");
    if (is_action &&
        (cox_streq(action->name, COX_CANCEL_ACTION) || cox_streq(action->name, COX_DRAIN_ACTION)))
        return cox_fail(err, EINVAL, "the action '%s' is built in; choose another name",
                        action->name);
    if (!action->command.count)
        return cox_fail(err, EINVAL, "[%s %s] has no command", section, action->name);
    if (is_action && !action->types.count)
        return cox_fail(err, EINVAL, "[action %s] does not say which types it is 'on'",
                        action->name);
    return 0;
}

static void free_action(struct cox_action *action)
{
    free(action->name);
    free(action->label);
    free(action->confirm);
    cox_strv_free(&action->types);
    cox_strv_free(&action->values);
    cox_strv_free(&action->sources);
    cox_strv_free(&action->command);
}

static void drop_faulty(struct cox_actions *actions, const struct cox_config *config,
                        struct cox_strv *problems)
{
    size_t kept = 0;
    for (size_t i = 0; i < actions->count; i++) {
        struct cox_action *action = &actions->items[i];
        struct cox_error err;
        if (!action->faulty && check_whole(action, &err) < 0) {
            cox_config_complain(config, action->first, problems, err.message);
            action->faulty = true;
        }
        if (action->faulty)
            free_action(action);
        else
            actions->items[kept++] = *action;
    }
    actions->count = kept;
}

void cox_actions_read(struct cox_actions *actions, const struct cox_config *config,
                      const char *section, struct cox_strv *problems)
{
    *actions = (struct cox_actions){0};
    for (size_t i = 0; i < config->setting_count; i++) {
        const struct cox_setting *setting = &config->settings[i];
        if (!cox_streq(setting->section, section))
            continue;
        struct cox_action *action = (struct cox_action *)cox_actions_find(actions, setting->name);
        struct cox_error err;
        if (!action && actions->count == MOST_ACTIONS) {
            cox_fail(&err, E2BIG, "there can be %d sections [%s NAME]", MOST_ACTIONS, section);
            cox_config_complain(config, setting, problems, err.message);
            continue;
        }
        if (!action) {
            actions->items = cox_realloc(actions->items, actions->count + 1, sizeof(*action));
            action = &actions->items[actions->count++];
            *action = (struct cox_action){.name = cox_strdup(setting->name),
                                          .timeout_ms = USUAL_TIMEOUT_MS,
                                          .first = setting};
        }
        if (apply(action, setting, &err) < 0) {
            cox_config_complain(config, setting, problems, err.message);
            action->faulty = true;
        }
    }
    drop_faulty(actions, config, problems);
}

void cox_actions_free(struct cox_actions *actions)
{
    for (size_t i = 0; i < actions->count; i++)
        free_action(&actions->items[i]);
    free(actions->items);
}

const struct cox_action *cox_actions_find(const struct cox_actions *actions, const char *name)
{
    for (size_t i = 0; i < actions->count; i++) {
        if (cox_streq(actions->items[i].name, name))
            return &actions->items[i];
    }
    return NULL;
}

static bool allows(const struct cox_strv *patterns, const char *text)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (cox_streq(patterns->items[i], text) || fnmatch(patterns->items[i], text, 0) == 0)
            return true;
    }
    return !patterns->count;
}

bool cox_action_applies(const struct cox_action *action, const struct cox_subject *subject,
                        const char *source_kind)
{
    bool applies = allows(&action->types, subject->type) &&
                   allows(&action->values, subject->value) && allows(&action->sources, source_kind);
    struct cox_buf scratch = {0};
    for (size_t i = 0; applies && i < action->command.count; i++)
        applies = fill(action->command.items[i], subject, &scratch) >= 0;
    cox_buf_free(&scratch);
    return applies;
}

static int add_argument(struct cox_strv *argv, const char *text, bool may_be_option,
                        struct cox_error *err)
{
    if (*text == '-' && !may_be_option) {
        cox_fail(err, EINVAL, "'%.200s' would be taken for an option of %s", text, argv->items[0]);
        return cox_error_hint(err, "if the program knows `--`, put that in the action's command");
    }
    cox_strv_add(argv, text);
    return 0;
}

int cox_action_argv(const struct cox_action *action, const struct cox_subject *subject,
                    struct cox_strv *argv, struct cox_error *err)
{
    bool options_ended = false;
    bool placed = false;
    int result = 0;
    for (size_t i = 0; i < action->command.count && result == 0; i++) {
        const char *word = action->command.items[i];
        struct cox_buf filled = {0};
        placed |= fill(word, subject, &filled) != 0;
        result = add_argument(argv, cox_buf_str(&filled), options_ended || *word == '-', err);
        options_ended |= cox_streq(word, "--");
        cox_buf_free(&filled);
    }
    if (!placed && result == 0 && !cox_streq(subject->kind, "container"))
        result = add_argument(argv, subject->value, options_ended, err);
    for (size_t i = 1; !placed && i < subject->hierarchy.count && result == 0; i += 2)
        result = add_argument(argv, subject->hierarchy.items[i], options_ended, err);
    return result;
}

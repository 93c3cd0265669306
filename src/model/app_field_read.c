/* A field from its section of an entry's file. */
#include "model/app_field.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/knob.h"
#include "model/settings.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_TEXT_LENGTH = 200, MAX_TEXT_LENGTH = 1000, DEFAULT_INPUT_BYTES = 10 << 20 };
enum { MAX_PATTERN_BYTES = 200, MAX_PATTERN_WEIGHT = 1000, MAX_CHOICES = 200 };

static const struct limit {
    const char *name, *label, *option;
    enum cox_app_type type;
    int least, most; /* of a count */
} limits[COX_APP_LIMIT_COUNT] = {
    {"ranks", "Ranks", "ntasks", COX_APP_INTEGER, 1, COX_MAX_RANKS},
    {"cpus", "CPUs for each rank", "cpus_per_task", COX_APP_INTEGER, 1, COX_MAX_CPUS},
    {"gpus", "GPUs", "gpus", COX_APP_INTEGER, 0, COX_MAX_GPUS},
    {"memory", "Memory", "mem", COX_APP_SIZE, 0, 0},
    {"time", "Time limit", "time", COX_APP_DURATION, 0, 0},
};

static json_t *make_knob(const char *name, enum cox_app_type type)
{
    static const char *const types[] = {"int", "double", "bool", "choice"};
    return json_pack("{s:s, s:s*}", "name", name, "type",
                     type < COX_COUNT(types) ? types[type] : NULL);
}

/* Set `*value` to that of the key, as the field takes it, if there is one. */
static int read_value(const struct cox_app_field *field, struct cox_app_section *section,
                      const char *key, json_t **value, struct cox_error *err)
{
    const char *text = cox_app_text(section, key);
    if (!text)
        return 0;
    json_t *given = cox_json_str(text);
    *value = cox_app_field_take(field, given, err);
    json_decref(given);
    if (*value)
        return 0;
    struct cox_error reason = *err;
    return cox_fail(err, EINVAL, "%s = %.80s: this %.600s", key, text, reason.message);
}

/* Each bound is checked against those before it. */
static int read_bound(struct cox_app_field *field, struct cox_app_section *section, const char *key,
                      const char *bound, struct cox_error *err)
{
    json_t *value = NULL;
    int result = read_value(field, section, key, &value, err);
    if (value)
        json_object_set_new(field->knob, bound, value);
    return result;
}

static int read_range(struct cox_app_field *field, struct cox_app_section *section,
                      struct cox_error *err)
{
    if (read_bound(field, section, "min", "min", err) < 0 ||
        read_bound(field, section, "max", "max", err) < 0)
        return -1;
    return cox_app_flag(section, "signed", &field->is_signed, err);
}

static int read_choices(struct cox_app_field *field, struct cox_app_section *section,
                        struct cox_error *err)
{
    struct cox_strv choices = {0};
    int result = cox_app_list(section, "choices", &choices, err);
    if (result == 0 && (!choices.count || choices.count > MAX_CHOICES))
        result = cox_fail(err, EINVAL, "a choice needs from 1 to %d words, as in choices = a, b",
                          MAX_CHOICES);
    json_object_set_new(field->knob, "choices", cox_json_strv(&choices));
    cox_strv_free(&choices);
    return result;
}

/* What follows the bracket expression that opens at `at`. */
static const char *skip_brackets(const char *at)
{
    at += 1 + (at[1] == '^');
    at += *at == ']';
    while (*at && *at != ']') {
        bool class = *at == '[' && at[1] && strchr(":.=", at[1]);
        const char *end = class ? strstr(at + 2, (char[]){at[1], ']', '\0'}) : NULL;
        at = end ? end + 2 : at + 1;
    }
    return at + (*at == ']');
}

/* How many copies of its subject the repetition at `*at`, which is passed over, stands for. */
static long read_repetition(const char **at)
{
    char mark = *(*at)++;
    if (mark != '{')
        return mark == '?' ? 1 : 2;
    long copies = 1;
    while (isdigit((unsigned char)**at) || **at == ',') {
        char *end = NULL;
        long count = strtol(*at + (**at == ','), &end, 10);
        copies = COX_MAX(copies, COX_MIN(count, MAX_PATTERN_WEIGHT + 1));
        *at = end;
    }
    *at += **at == '}';
    return copies;
}

/* The C library takes exponential time over back-references and repetitions within repetitions,
 * and would take the rest of a stray ) out of our anchors. */
static const char *fault_of_pattern(const char *at)
{
    long groups = 1;
    long atoms = 0;
    int depth = 0;
    for (char before = '('; *at;) {
        char mark = *at;
        if (strchr("*+?{", mark)) {
            long copies = read_repetition(&at);
            if (strchr("*+?{", before))
                return "it repeats a repetition";
            groups *= before == ')' ? COX_MAX(copies, 2) : 1;
            atoms += before == ')' ? 0 : copies;
        } else if (mark == '\\' && (!ispunct((unsigned char)at[1]) || strchr("<>`'", at[1]))) {
            return "\\ only makes a sign plain; write [0-9] for \\d";
        } else if (mark == '^' || mark == '$') {
            return "it has ^ or $ inside it";
        } else {
            depth += (mark == '(') - (mark == ')');
            at = mark == '[' ? skip_brackets(at) : at + 1 + (mark == '\\');
            atoms++;
        }
        if (depth < 0)
            return "a ) has no (";
        if (groups * atoms > (groups > 1 ? MAX_PATTERN_WEIGHT / 4 : MAX_PATTERN_WEIGHT))
            return "it repeats too much; max_length limits the length";
        before = mark;
    }
    return NULL;
}

static int read_pattern(struct cox_app_field *field, const char *pattern, struct cox_error *err)
{
    const char *start = pattern + (*pattern == '^');
    bool anchored = cox_ends_with(start, "$") && !cox_ends_with(start, "\\$");
    char *bare = cox_memdup(start, strlen(start) - anchored);
    field->pattern = cox_strdup(pattern);
    field->anchored = cox_strdupf("^(%s)$", bare);
    const char *fault =
        strlen(bare) > MAX_PATTERN_BYTES ? "it is too long" : fault_of_pattern(bare);
    free(bare);
    regex_t regex;
    char complaint[100];
    int code = fault ? 0 : regcomp(&regex, field->anchored, REG_EXTENDED | REG_NOSUB);
    if (code) {
        regerror(code, &regex, complaint, sizeof(complaint));
        fault = complaint;
    }
    if (fault)
        return cox_fail(err, EINVAL, "the pattern cannot be used: %s", fault);
    regfree(&regex);
    return 0;
}

static int read_text(struct cox_app_field *field, struct cox_app_section *section,
                     struct cox_error *err)
{
    uint32_t length = DEFAULT_TEXT_LENGTH;
    const char *text = cox_app_text(section, "max_length");
    if (text && cox_count_parse(text, 1, MAX_TEXT_LENGTH, &length, err) < 0)
        return -1;
    cox_json_set_int(field->knob, "max", length);
    text = cox_app_text(section, "pattern");
    return text ? read_pattern(field, text, err) : 0;
}

static int read_type(struct cox_app_field *field, struct cox_app_section *section,
                     struct cox_error *err)
{
    const char *type = cox_app_text(section, "type");
    for (field->type = 0; type && field->type <= COX_APP_TEXT; field->type++) {
        if (strcasecmp(type, cox_app_type_name(field->type)) == 0)
            return 0;
    }
    return cox_fail(err, EINVAL,
                    "a parameter needs type = integer, number, boolean, choice or text");
}

static int read_parameter(struct cox_app_field *field, struct cox_app_section *section,
                          struct cox_error *err)
{
    if (read_type(field, section, err) < 0)
        return -1;
    field->knob = make_knob(field->name, field->type);
    int result = field->type <= COX_APP_NUMBER   ? read_range(field, section, err)
                 : field->type == COX_APP_CHOICE ? read_choices(field, section, err)
                 : field->type == COX_APP_TEXT   ? read_text(field, section, err)
                                                 : 0;
    if (result < 0)
        return -1;
    for (size_t i = 0; field->type == COX_APP_BOOLEAN && i < COX_COUNT(field->words); i++) {
        const char *key = i ? "true" : "false";
        const char *word = cox_app_text(section, key);
        bool is_flag = cox_app_text(section, i ? "false" : "true");
        field->words[i] = cox_strdup(word ? word : is_flag ? "" : key);
    }
    if (field->type == COX_APP_TEXT && cox_streq(cox_app_text(section, "default"), ""))
        field->fallback = json_string("");
    else if (read_value(field, section, "default", &field->fallback, err) < 0)
        return -1;
    if (field->type == COX_APP_BOOLEAN && !field->fallback)
        field->fallback = json_false();
    return 0;
}

static int read_input(struct cox_app_field *field, struct cox_app_section *section,
                      struct cox_error *err)
{
    field->type = COX_APP_FILE;
    const char *text = cox_app_text(section, "file");
    field->file = cox_strdup(text ? text : field->name);
    if (!cox_app_is_name(field->file, "._-"))
        return cox_fail(err, EINVAL,
                        "an input's file is a name of letters, digits, '.', '_' and '-'");
    int64_t most = DEFAULT_INPUT_BYTES;
    if ((text = cox_app_text(section, "max_size")) && cox_size_parse(text, &most, err) < 0)
        return -1;
    if (most <= 0 || most > COX_MAX_UPLOAD_BYTES)
        return cox_fail(err, EINVAL, "max_size must be above 0 and at most %s",
                        cox_size_label(COX_MAX_UPLOAD_BYTES).text);
    field->knob = json_pack("{s:I}", "max", (json_int_t)most);
    bool required = true;
    int result = cox_app_flag(section, "required", &required, err);
    field->fallback = required ? NULL : json_null();
    return result;
}

static bool is_reserved(const char *name)
{
    static const char *const others[] = {"name", "queue", "host", "quota", "values", "inputs"};
    bool found = false;
    for (size_t i = 0; i < COX_COUNT(others); i++)
        found |= cox_streq(name, others[i]);
    for (size_t i = 0; i < COX_COUNT(limits); i++)
        found |= cox_streq(name, limits[i].name);
    return found;
}

int cox_app_field_read(struct cox_app_field *field, struct cox_app_section *section,
                       struct cox_error *err)
{
    const char *name = section->name;
    if (!cox_app_is_name(name, "_") || isdigit((unsigned char)*name))
        return cox_fail(err, EINVAL, "write [%s NAME], with a name of letters, digits and _",
                        section->kind);
    if (is_reserved(name))
        return cox_fail(err, EINVAL, "every form has a field '%s'; choose another name", name);
    const char *label = cox_app_text(section, "label");
    field->name = cox_strdup(name);
    field->label = cox_strdup(label && *label ? label : name);
    field->help = cox_strdup(cox_app_text(section, "help"));
    bool is_input = cox_streq(section->kind, "input");
    if ((is_input ? read_input : read_parameter)(field, section, err) < 0)
        return -1;
    return cox_app_section_end(section, err);
}

static int64_t amount_of(const struct cox_app_field *field, const json_t *value)
{
    int64_t amount = json_integer_value(value);
    struct cox_error checked_before;
    if (json_is_string(value))
        (field->type == COX_APP_SIZE ? cox_size_parse : cox_duration_parse)(
            json_string_value(value), &amount, &checked_before);
    return amount;
}

/* NAME is the default, and max_NAME lets the member choose. With neither, the field gets no
 * default, and so is left out, unless a job always has some. */
static int read_limit(struct cox_app_field *field, const struct limit *limit,
                      struct cox_app_section *section, struct cox_error *err)
{
    bool is_count = limit->type == COX_APP_INTEGER;
    *field = (struct cox_app_field){.name = cox_strdup(limit->name),
                                    .label = cox_strdup(limit->label),
                                    .type = limit->type,
                                    .knob = make_knob(limit->name, limit->type),
                                    .option = limit->option};
    cox_json_set_int(field->knob, "min", limit->least);
    cox_json_set_int(field->knob, "max",
                     is_count                      ? limit->most
                     : limit->type == COX_APP_SIZE ? INT64_C(1) << 50
                                                   : INT64_C(3650) * 24 * 3600 * 1000);
    char key[32];
    json_t *most = NULL;
    snprintf(key, sizeof(key), "min_%s", limit->name);
    if (is_count && read_bound(field, section, key, "min", err) < 0)
        return -1;
    snprintf(key, sizeof(key), "max_%s", limit->name);
    if (read_value(field, section, key, &most, err) < 0)
        return -1;
    if (most)
        cox_json_set_int(field->knob, "max", amount_of(field, most));
    int result = read_value(field, section, limit->name, &field->fallback, err);
    if (!field->fallback && !is_count)
        field->fallback = json_incref(most);
    else if (!field->fallback && (most || cox_json_int(field->knob, "min", 0)))
        field->fallback = json_incref(json_object_get(field->knob, "min"));
    field->fixed = !most;
    if (field->fixed)
        cox_json_set_int(field->knob, "min", amount_of(field, field->fallback));
    if (field->fixed)
        cox_json_set_int(field->knob, "max", amount_of(field, field->fallback));
    json_decref(most);
    return result;
}

int cox_app_limits_read(struct cox_app_field *fields, size_t *count,
                        struct cox_app_section *section, struct cox_error *err)
{
    for (size_t i = 0; i < COX_COUNT(limits); i++) {
        struct cox_app_field *field = &fields[(*count)++];
        if (read_limit(field, &limits[i], section, err) < 0)
            return -1;
        if (!field->fallback)
            cox_app_field_free(&fields[--*count]);
    }
    return 0;
}

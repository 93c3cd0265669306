/* What a field takes. app_field_read.c makes one from its section. */
#include "model/app_field.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/knob.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_BYTES = 64 };

const char *cox_app_type_name(enum cox_app_type type)
{
    static const char *const names[] = {"integer", "number", "boolean",  "choice",
                                        "text",    "file",   "duration", "size"};
    return names[type];
}

bool cox_app_looks_like_option(const char *word)
{
    return *word && strchr("-+@", *word);
}

bool cox_app_is_name(const char *text, const char *others)
{
    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == text || !strchr(others, *at)))
            return false;
    }
    return *text && strlen(text) <= MAX_NAME_BYTES;
}

static int64_t most_of(const struct cox_app_field *field)
{
    return cox_json_int(field->knob, "max", INT64_MAX);
}

void cox_app_field_explain(const struct cox_app_field *field, struct cox_buf *out)
{
    int64_t most = most_of(field);
    if (field->fixed) {
        cox_knob_spell(field->fallback, out);
    } else if (field->type == COX_APP_TEXT) {
        cox_buf_addf(out, "text of up to %lld characters", (long long)most);
        if (field->pattern)
            cox_buf_addf(out, " that matches %s", field->pattern);
    } else if (field->type == COX_APP_DURATION) {
        cox_buf_addf(out, "a time of up to %s", cox_duration_label(most).text);
    } else if (field->type == COX_APP_FILE || field->type == COX_APP_SIZE) {
        cox_buf_addf(out, "a %s of up to %s", cox_app_type_name(field->type),
                     cox_size_label(most).text);
    } else {
        cox_knob_explain(field->knob, out);
    }
}

static json_t *misfit(const struct cox_app_field *field, const char *lead, struct cox_error *err)
{
    struct cox_buf wanted = {0};
    cox_app_field_explain(field, &wanted);
    cox_fail(err, EINVAL, "%s %.600s", lead, wanted.data);
    cox_buf_free(&wanted);
    return NULL;
}

static const char *danger_in(const char *text)
{
    char *shown = cox_text_escaped(text);
    bool plain = cox_streq(shown, text);
    free(shown);
    if (!plain)
        return "must be one line, with no control characters";
    if (cox_app_looks_like_option(text) || *text == ' ')
        return "cannot begin with -, +, @ or a blank, which a program may take for an option";
    return cox_streq(text, ":") ? "cannot be a colon alone, which mpirun takes for a separator"
                                : NULL;
}

/* It is compiled each time, since a compiled one grows with every text that it is shown. */
static bool matches(const char *pattern, const char *text)
{
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

static json_t *take_text(const struct cox_app_field *field, const char *text, struct cox_error *err)
{
    int64_t characters = 0;
    for (const char *at = text; *at; at++)
        characters += (*at & 0xc0) != 0x80;
    if (characters > most_of(field))
        return misfit(field, "is too long: it must be", err);
    if (!*text && !json_is_string(field->fallback))
        return misfit(field, "must be given: it is", err);
    const char *danger = danger_in(text);
    if (danger) {
        cox_fail(err, EINVAL, "%s", danger);
        return NULL;
    }
    if (*text && field->anchored && !matches(field->anchored, text))
        return misfit(field, "must be", err);
    return cox_json_str(text);
}

/* It stays text, as the job's option takes it. */
static json_t *take_amount(const struct cox_app_field *field, const char *text,
                           struct cox_error *err)
{
    int64_t amount = 0;
    if ((field->type == COX_APP_SIZE ? cox_size_parse : cox_duration_parse)(text, &amount, err) < 0)
        return misfit(field,
                      field->type == COX_APP_SIZE ? "must be written as 512M or 2G, and be"
                                                  : "must be written as 90s or 2h, and be",
                      err);
    bool fits =
        amount > 0 && amount >= cox_json_int(field->knob, "min", 0) && amount <= most_of(field);
    return fits ? cox_json_str(text) : misfit(field, "must be", err);
}

static json_t *take_file(const struct cox_app_field *field, const json_t *size,
                         struct cox_error *err)
{
    json_int_t bytes = json_is_integer(size) ? json_integer_value(size) : -1;
    if (bytes < 0)
        return misfit(field, "must be", err);
    if (bytes <= most_of(field))
        return json_integer(bytes);
    cox_fail(err, E2BIG, "is over the limit of %s, by %s", cox_size_label(most_of(field)).text,
             cox_size_label(bytes - most_of(field)).text);
    return NULL;
}

static json_t *take_knob(const struct cox_app_field *field, const json_t *value,
                         struct cox_error *err)
{
    json_t *taken = cox_knob_take(field->knob, value, err);
    if (json_is_real(taken) && json_real_value(taken) == 0)
        json_real_set(taken, 0); /* -0 is within a range that begins at 0, and has a sign */
    return taken ? taken : misfit(field, "must be", err);
}

json_t *cox_app_field_take(const struct cox_app_field *field, const json_t *value,
                           struct cox_error *err)
{
    if (field->type == COX_APP_FILE)
        return take_file(field, value, err);
    if (field->type < COX_APP_CHOICE)
        return take_knob(field, value, err);
    struct cox_buf text = {0};
    json_t *taken = NULL;
    if (json_is_string(value) || json_is_number(value))
        cox_knob_spell(value, &text);
    if ((!text.size && !json_is_string(value)) || strlen(cox_buf_str(&text)) != text.size) {
        misfit(field, "must be", err);
    } else if (field->type == COX_APP_CHOICE) {
        json_t *word = cox_json_str(cox_buf_str(&text));
        taken = take_knob(field, word, err);
        json_decref(word);
    } else {
        taken =
            (field->type == COX_APP_TEXT ? take_text : take_amount)(field, cox_buf_str(&text), err);
    }
    cox_buf_free(&text);
    return taken;
}

json_t *cox_app_field_describe(const struct cox_app_field *field)
{
    struct cox_buf takes = {0};
    cox_app_field_explain(field, &takes);
    json_t *view = json_pack("{s:s, s:s, s:O?}", "name", field->name, "type",
                             cox_app_type_name(field->type), "default", field->fallback);
    cox_json_set_str(view, "label", field->label);
    cox_json_set_str(view, "help", field->help);
    cox_json_set_str(view, "takes", takes.data);
    cox_json_set_bool(view, "required", !field->fallback);
    cox_json_set_bool(view, "limit", field->option);
    cox_json_set_bool(view, "fixed", field->fixed);
    cox_buf_free(&takes);
    if (field->type == COX_APP_DURATION) {
        cox_json_set_real(view, "max", (double)most_of(field) / 1000);
        return view;
    }
    static const char *const limits[] = {"min", "max", "choices"};
    for (size_t i = 0; i < COX_COUNT(limits); i++)
        json_object_set(view, limits[i], json_object_get(field->knob, limits[i]));
    if (field->pattern)
        cox_json_set_str(view, "pattern", field->pattern);
    return view;
}

void cox_app_field_free(struct cox_app_field *field)
{
    free(field->name);
    free(field->label);
    free(field->help);
    json_decref(field->knob);
    json_decref(field->fallback);
    free(field->pattern);
    free(field->anchored);
    free(field->words[0]);
    free(field->words[1]);
    free(field->file);
}

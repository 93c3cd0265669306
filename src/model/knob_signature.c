/* The lists in which a program declares choices and arguments. */
#include "model/knob.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 64, LONGEST_NAME = 63 };

static const char blanks[] = " \t\n";

/* What stands before the first of `stops`, as a new string without blanks around it. */
static char *cut(const char **cursor, const char *stops, const char *spaces)
{
    const char *start = *cursor + strspn(*cursor, spaces);
    size_t size = strcspn(start, stops);
    *cursor = start + size;
    while (size && strchr(spaces, start[size - 1]))
        size--;
    return cox_memdup(start, size);
}

static bool skip(const char **cursor, const char *word)
{
    *cursor += strspn(*cursor, blanks);
    bool found = cox_starts_with(*cursor, word);
    *cursor += found ? strlen(word) : 0;
    return found;
}

bool cox_is_knob_name(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (name[size] && strchr("_-.", name[size])))
        size++;
    return isalpha((unsigned char)*name) && !name[size] && size <= LONGEST_NAME;
}

json_t *cox_choices_parse(const char *text, struct cox_error *err)
{
    json_t *choices = json_array();
    for (const char *cursor = text;; cursor++) {
        char *word = cut(&cursor, "|", " ");
        bool is_empty = !*word;
        json_array_append_new(choices, cox_json_str(word));
        free(word);
        if (is_empty) {
            cox_fail(err, EINVAL, "'%.80s' has an empty choice; write them as a|b|c", text);
            json_decref(choices);
            return NULL;
        }
        if (!*cursor)
            return choices;
    }
}

static int set_bound(json_t *knob, const char *key, const char *text, struct cox_error *err)
{
    bool is_real = cox_streq(cox_json_word(knob, "type"), "double");
    json_t *plain = json_pack("{s:s, s:s}", "name", key, "type", is_real ? "double" : "int");
    json_t *value = cox_json_str(text);
    int result = *text ? json_object_set_new(knob, key, cox_knob_take(plain, value, err)) : 0;
    json_decref(plain);
    json_decref(value);
    return result;
}

static int set_range(json_t *knob, const char *text, struct cox_error *err)
{
    const char *dots = strstr(text, "..");
    if (!dots)
        return cox_fail(err, EINVAL, "'%.80s' is not a range such as 1..4", text);
    char *low = cox_memdup(text, (size_t)(dots - text));
    int result = set_bound(knob, "min", low, err) < 0 ? -1 : set_bound(knob, "max", dots + 2, err);
    free(low);
    const json_t *min = json_object_get(knob, "min");
    const json_t *max = json_object_get(knob, "max");
    if (result == 0 && min && max && json_number_value(min) > json_number_value(max))
        return cox_fail(err, EINVAL, "the range %.80s is empty", text);
    return result;
}

static int set_subject(json_t *knob, const char *rest, struct cox_error *err)
{
    if (!skip(&rest, "("))
        return *rest ? cox_fail(err, EINVAL, "'%.80s' is not a name in brackets", rest) : 0;
    char *name = cut(&rest, ")", blanks);
    bool fits = cox_is_knob_name(name) && cox_streq(rest, ")");
    cox_json_set_str(knob, "of", name);
    free(name);
    return fits ? 0 : cox_fail(err, EINVAL, "the brackets must hold one name");
}

static int set_type(json_t *knob, const char *text, struct cox_error *err)
{
    if (strchr(text, '|')) {
        cox_json_set_str(knob, "type", "choice");
        return json_object_set_new(knob, "choices", cox_choices_parse(text, err));
    }
    const char *rest = text;
    char *type = cut(&rest, " \t\n(", blanks);
    rest += strspn(rest, blanks);
    cox_json_set_str(knob, "type", type);
    int result = 0;
    if (cox_streq(type, "double") || cox_streq(type, "int") || cox_streq(type, "ints"))
        result = *rest ? set_range(knob, rest, err) : 0;
    else if (cox_streq(type, "region") || cox_streq(type, "particles"))
        result = set_subject(knob, rest, err);
    else if (*rest || !(cox_streq(type, "bool") || cox_streq(type, "text")))
        result = cox_fail(err, EINVAL,
                          "'%.80s' is not a type: use double, int, bool, text, a|b, ints, "
                          "particles(NAME) or region(NAME)",
                          text);
    free(type);
    return result;
}

/* One that holds a comma stands in quotes. */
static int set_default(json_t *knob, const char **cursor, struct cox_error *err)
{
    const char *quote = skip(cursor, "'") ? "'" : skip(cursor, "\"") ? "\"" : NULL;
    char *text = quote ? cut(cursor, quote, "") : cut(cursor, ",", blanks);
    json_t *value = cox_json_str(text);
    int result = quote && !skip(cursor, quote)
                     ? cox_fail(err, EINVAL, "a quote is not closed")
                     : json_object_set_new(knob, "default", cox_knob_take(knob, value, err));
    json_decref(value);
    free(text);
    return result;
}

static int read_argument(json_t *knobs, const char **cursor, struct cox_error *err)
{
    char *name = cut(cursor, ":,", blanks);
    char *type = cox_is_knob_name(name) && skip(cursor, ":") ? cut(cursor, "=,", blanks) : NULL;
    json_t *knob = json_object();
    cox_json_set_str(knob, "name", name);
    int result = type ? set_type(knob, type, err) : cox_fail(err, EINVAL, "write NAME: TYPE");
    if (result == 0 && skip(cursor, "="))
        result = set_default(knob, cursor, err);
    if (result == 0 && !skip(cursor, ",") && **cursor)
        result = cox_fail(err, EINVAL, "a comma must come before '%.80s'", *cursor);
    for (size_t i = 0; result == 0 && i < json_array_size(knobs); i++) {
        if (cox_streq(cox_json_word(json_array_get(knobs, i), "name"), name))
            result = cox_fail(err, EINVAL, "it is there twice");
    }
    if (result < 0)
        cox_error_prefix(err, "argument '%.80s'", name);
    json_array_append_new(knobs, knob);
    free(name);
    free(type);
    return result;
}

json_t *cox_signature_parse(const char *text, bool *all_ranks, struct cox_error *err)
{
    json_t *knobs = json_array();
    *all_ranks = skip(&text, "all ranks;") || skip(&text, "all ranks");
    int result = 0;
    while (result == 0 && text[strspn(text, blanks)]) {
        result = json_array_size(knobs) < MOST_ARGUMENTS
                     ? read_argument(knobs, &text, err)
                     : cox_fail(err, EINVAL, "there are over %d arguments", MOST_ARGUMENTS);
    }
    if (result == 0)
        return knobs;
    json_decref(knobs);
    return NULL;
}

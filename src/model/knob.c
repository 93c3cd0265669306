#include "model/knob.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/ranges.h"
#include "model/suggest.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { CORNERS = 4 };

/* Each taker is given the value, and its text if it is a string. It returns NULL for a misfit. */

static json_t *real_from(const json_t *value, const char *text)
{
    char *end = NULL;
    double real = text ? strtod(text, &end) : json_number_value(value);
    bool is_number = text ? end != text && !end[strspn(end, " ")] : json_is_number(value);
    return is_number && isfinite(real) ? json_real(real) : NULL;
}

static json_t *take_double(const json_t *knob, const json_t *value, const char *text)
{
    json_t *real = real_from(value, text);
    if (json_real_value(real) >= cox_json_real(knob, "min", -INFINITY) &&
        json_real_value(real) <= cox_json_real(knob, "max", INFINITY))
        return real;
    json_decref(real);
    return NULL;
}

static bool is_within(const json_t *knob, int64_t whole)
{
    return whole >= cox_json_int(knob, "min", INT64_MIN) &&
           whole <= cox_json_int(knob, "max", INT64_MAX);
}

/* 1e6 and 3.0 are whole, too. */
static json_t *take_int(const json_t *knob, const json_t *value, const char *text)
{
    int64_t whole = json_integer_value(value);
    if (!json_is_integer(value) && !(text && cox_parse_int(text, INT64_MIN, INT64_MAX, &whole))) {
        json_t *parsed = real_from(value, text);
        double real = parsed ? json_real_value(parsed) : NAN;
        json_decref(parsed);
        if (!(fabs(real) < 0x1p53) || real != trunc(real))
            return NULL;
        whole = (int64_t)real;
    }
    return is_within(knob, whole) ? json_integer(whole) : NULL;
}

static json_t *take_bool(const json_t *knob, const json_t *value, const char *text)
{
    static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1"};
    (void)knob;
    for (size_t i = 0; text && i < COX_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return json_boolean(i % 2);
    }
    return json_is_boolean(value) ? json_boolean(json_is_true(value)) : NULL;
}

static json_t *take_choice(const json_t *knob, const json_t *value, const char *text)
{
    const json_t *choices = json_object_get(knob, "choices");
    (void)text;
    for (size_t i = 0; i < json_array_size(choices); i++) {
        if (json_equal(json_array_get(choices, i), value))
            return json_incref(json_array_get(choices, i));
    }
    return NULL;
}

static json_t *take_text(const json_t *knob, const json_t *value, const char *text)
{
    (void)value;
    bool fits =
        text && (int64_t)strlen(text) <= cox_json_int(knob, "max_bytes", COX_MAX_KNOB_TEXT_BYTES);
    return fits ? cox_json_str(text) : NULL;
}

/* Takes `item`. False if there is none, or no room. */
static bool add_item(json_t *list, json_t *item)
{
    return json_array_append_new(list, item) == 0 && json_array_size(list) <= COX_MAX_KNOB_ITEMS;
}

static json_t *list_if(bool fits, json_t *list)
{
    if (fits)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *take_ints(const json_t *knob, const json_t *value, const char *text)
{
    json_t *list = json_array();
    bool fits = text || json_is_array(value);
    if (json_is_number(value))
        fits = add_item(list, take_int(knob, value, NULL));
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = add_item(list, take_int(knob, json_array_get(value, i), NULL));
    for (int64_t first = 0, last = 0; fits && text && *text;) {
        fits = cox_range_next(&text, &first, &last) > 0 && is_within(knob, first) &&
               is_within(knob, last);
        while (fits && (fits = add_item(list, json_integer(first))) && first < last)
            first++;
    }
    return list_if(fits, list);
}

static json_t *rectangle_from(const json_t *numbers, size_t start)
{
    double at[CORNERS];
    for (size_t i = 0; i < CORNERS; i++) {
        if (!json_is_number(json_array_get(numbers, start + i)))
            return NULL;
        at[i] = json_number_value(json_array_get(numbers, start + i));
    }
    return json_pack("[ffff]", fmin(at[0], at[2]), fmin(at[1], at[3]), fmax(at[0], at[2]),
                     fmax(at[1], at[3]));
}

static json_t *reals_in(const char *text)
{
    json_t *reals = json_array();
    for (bool more = *text; more; text++) {
        char *word = cox_memdup(text, strcspn(text, ",;"));
        json_t *real = real_from(NULL, word);
        json_array_append_new(reals, real ? real : json_null());
        text += strlen(word);
        more = *text;
        free(word);
    }
    return reals;
}

/* The numbers may stand in one list, or in a list for each rectangle. */
static json_t *take_region(const json_t *knob, const json_t *value, const char *text)
{
    (void)knob;
    json_t *given = text ? reals_in(text) : json_incref((json_t *)value);
    json_t *list = json_array();
    bool fits = json_is_array(given);
    bool nested = json_is_array(json_array_get(given, 0));
    for (size_t i = 0; fits && i < json_array_size(given); i += nested ? 1 : CORNERS) {
        const json_t *item = json_array_get(given, i);
        fits = nested ? json_array_size(item) == CORNERS && add_item(list, rectangle_from(item, 0))
                      : add_item(list, rectangle_from(given, i));
    }
    json_decref(given);
    return list_if(fits, list);
}

static const struct type {
    const char *name, *noun;
    json_t *(*take)(const json_t *knob, const json_t *value, const char *text);
} types[] = {
    {"double", "a number", take_double},
    {"int", "a whole number", take_int},
    {"bool", "true or false", take_bool},
    {"choice", "one of", take_choice},
    {"ints", "up to 100,000 whole numbers, as in 1,5-9", take_ints},
    {"particles", "the ids of up to 100,000 particles, as in 1,5-9", take_ints},
    {"region", "rectangles, as in X0,Y0,X1,Y1", take_region},
    {"text", "text", take_text},
};

static const struct type *type_of(const json_t *knob)
{
    const struct type *type = types;
    while (type < &types[COX_COUNT(types) - 1] &&
           !cox_streq(type->name, cox_json_word(knob, "type")))
        type++;
    return type;
}

void cox_knob_spell(const json_t *value, struct cox_buf *out)
{
    size_t start = out->size;
    if (json_is_real(value)) {
        cox_buf_addf(out, "%.15g", json_real_value(value));
        if (strtod(out->data + start, NULL) == json_real_value(value))
            return;
        cox_buf_truncate(out, start);
        cox_json_dump_exact(value, out);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            cox_buf_add_str(out, i ? "," : "");
            cox_knob_spell(json_array_get(value, i), out);
        }
    } else if (!cox_json_to_buf(value, out)) {
        cox_json_dump(value, out);
    }
}

void cox_knob_explain(const json_t *knob, struct cox_buf *out)
{
    const json_t *choices = json_object_get(knob, "choices");
    const json_t *min = json_object_get(knob, "min");
    const json_t *max = json_object_get(knob, "max");
    cox_buf_add_str(out, type_of(knob)->noun);
    for (size_t i = 0; i < json_array_size(choices); i++) {
        cox_buf_add_str(out, i ? ", " : " ");
        cox_knob_spell(json_array_get(choices, i), out);
    }
    if (type_of(knob)->take == take_ints && (min || max))
        cox_buf_add_str(out, ", each");
    if (min) {
        cox_buf_add_str(out, max ? " from " : " of at least ");
        cox_knob_spell(min, out);
    }
    if (max) {
        cox_buf_add_str(out, min ? " to " : " of at most ");
        cox_knob_spell(max, out);
    }
    if (type_of(knob)->take == take_text)
        cox_buf_addf(out, " of up to %d bytes",
                     (int)cox_json_int(knob, "max_bytes", COX_MAX_KNOB_TEXT_BYTES));
}

json_t *cox_knob_take(const json_t *knob, const json_t *value, struct cox_error *err)
{
    char *text = cox_json_to_str(value);
    json_t *taken = type_of(knob)->take(knob, value, text);
    if (!taken) {
        struct cox_buf given = {0};
        struct cox_buf wanted = {0};
        if (!text)
            cox_json_dump(value, &given);
        cox_knob_explain(knob, &wanted);
        cox_fail(err, EINVAL, "%s cannot be '%.80s': it takes %.400s", cox_json_word(knob, "name"),
                 text ? text : cox_buf_str(&given), wanted.data);
        cox_buf_free(&given);
        cox_buf_free(&wanted);
    }
    free(text);
    return taken;
}

static int refuse_strangers(const json_t *knobs, const json_t *given, struct cox_error *err)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)given, name, value) {
        struct cox_suggestion suggestion = {.typed = name};
        bool known = false;
        for (size_t i = 0; i < json_array_size(knobs); i++) {
            const char *candidate = cox_json_word(json_array_get(knobs, i), "name");
            known |= cox_streq(candidate, name);
            cox_suggestion_offer(&suggestion, candidate);
        }
        if (known)
            continue;
        cox_fail(err, EINVAL, "there is no argument '%.80s'", name);
        return suggestion.nearest ? cox_error_hint(err, "did you mean '%s'?", suggestion.nearest)
                                  : -1;
    }
    return 0;
}

static json_t *take_or_default(const json_t *knob, const json_t *value, struct cox_error *err)
{
    if (value)
        return cox_knob_take(knob, value, err);
    if (json_object_get(knob, "default"))
        return json_incref(json_object_get(knob, "default"));
    struct cox_buf wanted = {0};
    cox_knob_explain(knob, &wanted);
    cox_fail(err, EINVAL, "%s must be given: it takes %.400s", cox_json_word(knob, "name"),
             wanted.data);
    cox_buf_free(&wanted);
    return NULL;
}

json_t *cox_knobs_fill(const json_t *knobs, const json_t *given, struct cox_error *err)
{
    if (refuse_strangers(knobs, given, err) < 0)
        return NULL;
    json_t *values = json_object();
    for (size_t i = 0; i < json_array_size(knobs); i++) {
        const json_t *knob = json_array_get(knobs, i);
        const char *name = cox_json_word(knob, "name");
        json_t *value = take_or_default(knob, json_object_get(given, name), err);
        if (json_object_set_new(values, name, value) < 0) {
            json_decref(values);
            return NULL;
        }
    }
    return values;
}

#include "agent/service/fields.h"

#include "base/mem.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBER_BYTES = 80 };

static const char blanks[] = " \t";

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static struct cox_span trim(struct cox_span span, const char *leading, const char *trailing)
{
    for (; span.size && strchr(leading, *span.text); span.size--)
        span.text++;
    while (span.size && strchr(trailing, span.text[span.size - 1]))
        span.size--;
    return span;
}

static void erase(char *text, char byte)
{
    for (char *at; (at = strchr(text, byte));)
        memmove(at, at + 1, strlen(at));
}

/* Whether `mark` parts the leading digits into thousands, as in 1,234,567. */
static bool groups_thousands(const char *text, char mark)
{
    text += *text == '-' || *text == '+';
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 3 || *text == '0' || text[digits] != mark)
        return false;
    for (text += digits; *text == mark; text += 4) {
        if (strspn(text + 1, "0123456789") != 3)
            return false;
    }
    return true;
}

/* A lone comma is a decimal one, except in a file that commas separate. */
static void mend_marks(char *text, char separator)
{
    bool lone_comma = strchr(text, ',') == strrchr(text, ',') && !strchr(text, '.');
    if (groups_thousands(text, ',') && (!lone_comma || separator == ','))
        erase(text, ',');
    else if (groups_thousands(text, '.') && strchr(text, ','))
        erase(text, '.');
    else if (groups_thousands(text, ' '))
        erase(text, ' ');
    else if (groups_thousands(text, '\''))
        erase(text, '\'');
    char *comma = strchr(text, ',');
    if (comma && comma > text && is_digit(comma[-1]) && is_digit(comma[1]))
        *comma = '.';
}

/* Fortran writes 1.0D-3, and 1.0-100 when the exponent needs the letter's place. */
static void mend_exponent(char *text)
{
    char *end = text + strspn(text, "+- ");
    end += strspn(end, "0123456789.");
    if (*end && strchr("dDqQ", *end)) {
        *end = 'e';
    } else if ((*end == '-' || *end == '+') && strchr(text, '.') && strlen(end) == 4) {
        memmove(end + 1, end, 5);
        *end = 'e';
    }
}

static bool is_whole_number(const char *text, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return end > text && !end[strspn(end, " %")] && !strpbrk(text, "xX");
}

static bool parse_number(struct cox_span span, char separator, double *value)
{
    char text[MAX_NUMBER_BYTES + 2];
    if (span.size > MAX_NUMBER_BYTES)
        return false;
    memcpy(text, span.text, span.size);
    text[span.size] = '\0';
    if (is_whole_number(text, value))
        return true;
    if (is_letter(*text))
        return false;
    mend_marks(text, separator);
    mend_exponent(text);
    return is_whole_number(text, value);
}

static bool is_gap(struct cox_span span)
{
    static const char *const words[] = {"na", "n/a", "#n/a", "null", "none", "-", "--", "?"};
    for (size_t i = 0; i < COX_COUNT(words); i++) {
        if (strlen(words[i]) == span.size && strncasecmp(words[i], span.text, span.size) == 0)
            return true;
    }
    return !trim(span, "*", "*").size;
}

static void add_field(struct cox_fields *fields, struct cox_span span, struct cox_span label)
{
    if (fields->count == COX_MAX_FIELDS)
        return;
    struct cox_field *field = &fields->items[fields->count++];
    *field = (struct cox_field){.kind = COX_FIELD_NUMBER, .span = span, .label = label};
    /* In prose a number may have punctuation around it. */
    struct cox_span bare = fields->separator == ' ' ? trim(span, "([", ")],;:") : span;
    if (!parse_number(bare, fields->separator, &field->value))
        field->kind = is_gap(span) ? COX_FIELD_GAP : COX_FIELD_TEXT;
    if (field->kind != COX_FIELD_NUMBER || !isfinite(field->value))
        field->value = NAN;
    fields->numbers += field->kind == COX_FIELD_NUMBER;
    fields->texts += field->kind == COX_FIELD_TEXT;
}

/* The field at `*at`, which is left on what ends it. */
static struct cox_span take_field(const char **at, const char *separators)
{
    const char *start = *at + strspn(*at, " ");
    const char *close = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    while (close && close[1] == *start)
        close = strchr(close + 2, *start);
    if (close) {
        *at = close + strcspn(close, separators);
        return trim((struct cox_span){start + 1, (size_t)(close - start - 1)}, blanks, blanks);
    }
    *at = start + strcspn(start, separators);
    return trim((struct cox_span){start, (size_t)(*at - start)}, blanks, blanks);
}

static void split_at_blanks(struct cox_fields *fields, const char *at)
{
    struct cox_span label = {0};
    while (*(at += strspn(at, blanks))) {
        struct cox_span span = take_field(&at, blanks);
        if (span.size == 1 && *span.text == '|')
            continue;
        add_field(fields, span, label);
        label = trim(span, "([", ":,");
        if (fields->items[fields->count - 1].kind != COX_FIELD_TEXT || !is_letter(*label.text))
            label.size = 0;
    }
}

static void split_at(struct cox_fields *fields, const char *at, char separator)
{
    if (separator == '|') /* a frame around the table */
        at += strspn(at, " |");
    do
        add_field(fields, take_field(&at, (char[]){separator, '\0'}), (struct cox_span){0});
    while (*at++);
    while (fields->count && !fields->items[fields->count - 1].span.size)
        fields->count--;
}

/* Drop a unit or a full stop, as in time=1.5s */
static struct cox_span without_unit(struct cox_span span)
{
    struct cox_span number = span;
    while (number.size && !is_digit(number.text[number.size - 1]))
        number.size--;
    return number.size && !is_letter(*span.text) ? number : span;
}

static struct cox_span take_word(const char **at)
{
    const char *start = *at;
    do
        *at += 1 + strcspn(*at + 1, " \t,;:=|}\"");
    while (**at && (**at == ':' || **at == ',') && is_digit((*at)[-1]) && is_digit((*at)[1]) &&
           !is_letter(*start));
    return (struct cox_span){start, (size_t)(*at - start)};
}

/* Each number becomes a field, labelled by the word before it. The rest is dropped. */
static void split_pairs(struct cox_fields *fields, const char *at)
{
    struct cox_span label = {0};
    while (*(at += strspn(at, " \t,;:=|{}[(\""))) {
        struct cox_span word = take_word(&at);
        struct cox_span bare = without_unit(trim(word, "", ")]"));
        double value = 0;
        if (parse_number(bare, '=', &value) || (label.size && is_gap(word))) {
            add_field(fields, bare, label);
            label.size = 0;
        } else if (is_letter(*word.text)) {
            label = word;
        }
    }
}

void cox_fields_split(struct cox_fields *fields, const char *line, char separator)
{
    fields->separator = separator;
    fields->count = fields->numbers = fields->texts = 0;
    if (separator == ' ')
        split_at_blanks(fields, line);
    else if (separator == '=')
        split_pairs(fields, line);
    else
        split_at(fields, line, separator);
}

/* name=1, name = 1, name:1 or, as in a line of JSON, "name": 1 */
static bool has_pairs(const char *line)
{
    for (const char *at = line; (at = strpbrk(at, "=:")); at++) {
        const char *value = at + 1 + strspn(at + 1, blanks);
        if (at == line || !is_digit(value[strspn(value, "+-.")]))
            continue;
        if (*at == '=' || at[-1] == '"' || (value == at + 1 && is_letter(at[-1])))
            return true;
    }
    return false;
}

static long merit(const struct cox_fields *fields)
{
    return fields->numbers ? COX_MAX_FIELDS + (long)fields->numbers - (long)fields->texts : 0;
}

void cox_fields_detect(struct cox_fields *fields, const char *line, char likely)
{
    if (likely && likely != '=') {
        cox_fields_split(fields, line, likely);
        if (fields->numbers > 1 && !fields->texts)
            return;
    }
    char best = ' ';
    long best_merit = 0;
    for (const char *separator = "\t;|, "; *separator; separator++) {
        if (*separator != ' ' && !strchr(line, *separator))
            continue;
        cox_fields_split(fields, line, *separator);
        if (merit(fields) > best_merit) {
            best = *separator;
            best_merit = merit(fields);
        }
    }
    /* A cell of a table may hold "a=1" too. */
    cox_fields_split(fields, line, best);
    if (has_pairs(line) && (best == ' ' || fields->numbers <= fields->texts))
        cox_fields_split(fields, line, '=');
}

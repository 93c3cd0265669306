#include "libcox/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 1024, STRAY_BASE = 0x10ff00 };

void cox_draft_free(struct cox_draft *draft)
{
    int code = errno;
    free(draft->data);
    errno = code;
}

bool cox_draft_reserve(struct cox_draft *draft, size_t size)
{
    if (!draft->failed && size > draft->capacity - draft->size) {
        size_t capacity = 2 * draft->size + size + FIRST_CAPACITY;
        char *data = size < SIZE_MAX / 4 ? realloc(draft->data, capacity) : NULL;
        if (data) {
            draft->data = data;
            draft->capacity = capacity;
        }
        draft->failed = !data;
    }
    return !draft->failed;
}

void cox_draft_bytes(struct cox_draft *draft, const void *data, size_t size)
{
    if (size && cox_draft_reserve(draft, size)) {
        memcpy(draft->data + draft->size, data, size);
        draft->size += size;
    }
}

void cox_draft_raw(struct cox_draft *draft, const char *text)
{
    cox_draft_bytes(draft, text, strlen(text));
}

void cox_draft_literal(struct cox_draft *draft, const char *key, const char *json)
{
    if (draft->size && !strchr("{[", draft->data[draft->size - 1]))
        cox_draft_raw(draft, ",");
    if (key) {
        cox_draft_raw(draft, "\"");
        cox_draft_raw(draft, key);
        cox_draft_raw(draft, "\":");
    }
    cox_draft_raw(draft, json);
}

void cox_draft_int(struct cox_draft *draft, const char *key, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof(digits), "%" PRId64, value);
    cox_draft_literal(draft, key, digits);
}

static size_t encode(uint32_t point, char out[4])
{
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(leads[length] | point);
    return length;
}

/* The length of the valid character that the bytes begin with, or 0. */
static size_t decode(const char *text, size_t size, uint32_t *point)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)*text;
    size_t length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (!length || length > size || lead > 0xf4)
        return 0;
    *point = length == 1 ? lead : lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < lowest[length] || *point > 0x10ffff || is_surrogate ? 0 : length;
}

void cox_draft_string(struct cox_draft *draft, const char *key, const void *data, size_t size)
{
    const char *text = data;
    size_t copied = 0;
    cox_draft_literal(draft, key, "\"");
    for (size_t at = 0; at < size;) {
        uint32_t point = 0;
        size_t length = decode(text + at, size - at, &point);
        bool is_stray = !length || point >= STRAY_BASE + 0x80;
        if (!is_stray && point >= ' ' && point != '"' && point != '\\') {
            at += length;
            continue;
        }
        char escape[8] = "";
        if (is_stray)
            encode(STRAY_BASE + (unsigned char)text[at], escape);
        else
            snprintf(escape, sizeof(escape), "\\u%04x", point & 0x7f);
        cox_draft_bytes(draft, text + copied, at - copied);
        cox_draft_raw(draft, escape);
        copied = ++at;
    }
    if (size)
        cox_draft_bytes(draft, text + copied, size - copied);
    cox_draft_raw(draft, "\"");
}

void cox_draft_text(struct cox_draft *draft, const char *key, const char *text)
{
    cox_draft_string(draft, key, text, strlen(text));
}

static bool is_among(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Keys and values come alike, so what parts them is passed over as blanks are. */
static bool take_value(struct cox_span *rest, struct cox_span *value)
{
    const char *at = rest->at;
    while (at < rest->end && is_among(*at, " \t\r\n,:"))
        at++;
    const char *start = at;
    size_t depth = 0;
    for (bool quoted = false; at < rest->end; at++) {
        if (quoted && *at == '\\' && at + 1 < rest->end)
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (quoted)
            continue;
        else if (!depth && is_among(*at, " \t\r\n,:]}"))
            break;
        else if (*at == '[' || *at == '{')
            depth++;
        else if (*at == ']' || *at == '}')
            depth--;
    }
    *value = (struct cox_span){start, at};
    rest->at = at;
    return at > start;
}

static bool enter(struct cox_span *span, char opener)
{
    bool opens = span->at != span->end && *span->at == opener;
    if (opens)
        span->at++;
    return opens;
}

struct cox_span cox_span_field(struct cox_span object, const char *key)
{
    size_t size = strlen(key);
    struct cox_span name;
    struct cox_span value;
    bool is_object = enter(&object, '{');
    while (is_object && take_value(&object, &name) && take_value(&object, &value)) {
        if ((size_t)(name.end - name.at) == size + 2 && memcmp(name.at + 1, key, size) == 0)
            return value;
    }
    return (struct cox_span){0};
}

bool cox_span_next(struct cox_span *rest, struct cox_span *item)
{
    enter(rest, '[');
    return rest->at != rest->end && take_value(rest, item);
}

bool cox_span_is(struct cox_span value, const char *json)
{
    size_t size = strlen(json);
    return value.at && (size_t)(value.end - value.at) == size && memcmp(value.at, json, size) == 0;
}

int64_t cox_span_int(struct cox_span value, int64_t fallback)
{
    int sign = enter(&value, '-') ? -1 : 1;
    int64_t number = 0;
    if (value.at == value.end)
        return fallback;
    for (const char *at = value.at; at < value.end; at++) {
        if (*at < '0' || *at > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, sign * (*at - '0'), &number))
            return fallback;
    }
    return number;
}

/* What follows a backslash. Our writers spell only control characters with \u. */
static uint32_t take_escape(struct cox_span *rest)
{
    static const char letters[] = "bfnrt";
    char letter = *rest->at++;
    if (letter == 'u' && rest->end - rest->at >= 4) {
        char digits[5] = "";
        memcpy(digits, rest->at, 4);
        rest->at += 4;
        return strtoul(digits, NULL, 16) & 0xffff;
    }
    if (is_among(letter, letters))
        return (unsigned char)"\b\f\n\r\t"[strchr(letters, letter) - letters];
    return (unsigned char)letter;
}

void cox_span_text(struct cox_span value, char *out, size_t capacity)
{
    size_t size = 0;
    bool is_string = enter(&value, '"');
    while (is_string && value.end - value.at > 1) {
        uint32_t point = 0;
        size_t length = decode(value.at, (size_t)(value.end - value.at), &point);
        value.at += length;
        if (point == '\\')
            point = take_escape(&value);
        char bytes[4] = {(char)(point & 0xff)};
        size_t count = point >= STRAY_BASE + 0x80 ? 1 : encode(point, bytes);
        if (!length || size + count >= capacity)
            break;
        memcpy(out + size, bytes, count);
        size += count;
    }
    out[size] = '\0';
}

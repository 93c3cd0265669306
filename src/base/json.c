#include "base/json.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_ESCAPE = 0x10ff80, HIGHEST_ERRNO = 133 };

/* How many bytes at the start of `data` travel as they are. */
static size_t plain_prefix(const char *data, size_t size)
{
    size_t at = 0;
    while (at < size) {
        uint32_t c = 0;
        size_t length =
            (unsigned char)data[at] < 0x80 ? 1 : cox_utf8_decode(data + at, size - at, &c);
        if (!length || c >= FIRST_ESCAPE)
            break;
        at += length;
    }
    return at;
}

json_t *cox_json_bytes(const void *data, size_t size)
{
    const char *bytes = size ? data : "";
    if (plain_prefix(bytes, size) == size)
        return json_stringn_nocheck(bytes, size);
    struct cox_buf text = {0};
    for (size_t at = 0; at < size; at++) {
        size_t plain = plain_prefix(bytes + at, size - at);
        cox_buf_add(&text, bytes + at, plain);
        at += plain;
        if (at == size)
            break;
        unsigned char byte = (unsigned char)bytes[at];
        unsigned char escape[] = {0xf4, 0x8f, (unsigned char)(0xbc | byte >> 6),
                                  (unsigned char)(0x80 | (byte & 0x3f))};
        cox_buf_add(&text, escape, sizeof(escape));
    }
    json_t *value = json_stringn_nocheck(text.data, text.size);
    cox_buf_free(&text);
    return value;
}

json_t *cox_json_str(const char *text)
{
    return text ? cox_json_bytes(text, strlen(text)) : json_null();
}

json_t *cox_json_strv(const struct cox_strv *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, cox_json_str(list->items[i]));
    return array;
}

bool cox_json_to_buf(const json_t *value, struct cox_buf *out)
{
    if (!json_is_string(value))
        return false;
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    for (size_t at = 0;;) {
        size_t plain = plain_prefix(text + at, size - at);
        cox_buf_add(out, text + at, plain);
        at += plain;
        if (size - at < 4)
            return true;
        cox_buf_add_char(out, (char)((text[at + 2] & 0x03) << 6 | (text[at + 3] & 0x3f)));
        at += 4;
    }
}

char *cox_json_to_str(const json_t *value)
{
    struct cox_buf bytes = {0};
    if (cox_json_to_buf(value, &bytes) && strlen(cox_buf_str(&bytes)) == bytes.size)
        return cox_buf_take(&bytes);
    cox_buf_free(&bytes);
    return NULL;
}

bool cox_json_to_strv(const json_t *value, struct cox_strv *out)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        char *text = cox_json_to_str(json_array_get(value, i));
        if (!text)
            return false;
        cox_strv_take(out, text);
    }
    return json_is_array(value);
}

void cox_json_set_str(json_t *object, const char *key, const char *text)
{
    json_object_set_new_nocheck(object, key, cox_json_str(text));
}

void cox_json_set_int(json_t *object, const char *key, int64_t value)
{
    json_object_set_new_nocheck(object, key, json_integer(value));
}

void cox_json_set_real(json_t *object, const char *key, double value)
{
    json_object_set_new_nocheck(object, key, isfinite(value) ? json_real(value) : json_null());
}

void cox_json_set_bool(json_t *object, const char *key, bool value)
{
    json_object_set_new_nocheck(object, key, json_boolean(value));
}

char *cox_json_dup(const json_t *object, const char *key)
{
    return cox_json_to_str(json_object_get(object, key));
}

const char *cox_json_word(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t cox_json_int(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

double cox_json_real(const json_t *object, const char *key, double fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

bool cox_json_bool(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

json_t *cox_json_sorted(const json_t *array, int (*compare)(const void *, const void *))
{
    size_t count = json_array_size(array);
    json_t **items = cox_alloc(count, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(array, i);
    qsort((void *)items, count, sizeof(json_t *), compare);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    free((void *)items);
    return sorted;
}

json_t *cox_json_parse(const void *data, size_t size, struct cox_error *err)
{
    json_error_t cause;
    json_t *value = json_loadb(size ? data : "", size, JSON_ALLOW_NUL, &cause);
    if (!value)
        cox_fail(err, EINVAL, "invalid JSON at byte %d: %s", cause.position, cause.text);
    return value;
}

static int add_to_buf(const char *data, size_t size, void *buf)
{
    cox_buf_add(buf, data, size);
    return 0;
}

void cox_json_dump(const json_t *value, struct cox_buf *out)
{
    json_dump_callback(value, add_to_buf, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

static bool survives_rounding(const json_t *value)
{
    char text[32];
    if (json_is_real(value)) {
        snprintf(text, sizeof(text), "%.15g", json_real_value(value));
        return strtod(text, NULL) == json_real_value(value);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!survives_rounding(json_array_get(value, i)))
            return false;
    }
    for (void *field = json_object_iter((json_t *)value); field;
         field = json_object_iter_next((json_t *)value, field)) {
        if (!survives_rounding(json_object_iter_value(field)))
            return false;
    }
    return true;
}

void cox_json_dump_exact(const json_t *value, struct cox_buf *out)
{
    if (survives_rounding(value))
        cox_json_dump(value, out);
    else
        json_dump_callback(value, add_to_buf, out,
                           JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(17));
}

json_t *cox_json_from_error(const struct cox_error *err)
{
    const char *name = err->code ? strerrorname_np(err->code) : NULL;
    json_t *detail = json_object();
    cox_json_set_str(detail, "code", name ? name : "EIO");
    cox_json_set_str(detail, "message", err->message);
    cox_json_set_str(detail, "hint", err->hint[0] ? err->hint : NULL);
    return json_pack("{s:o}", "error", detail);
}

int cox_json_to_error(const json_t *reply, struct cox_error *err)
{
    const json_t *detail = json_object_get(reply, "error");
    if (!json_is_object(detail))
        return 0;
    int code = HIGHEST_ERRNO;
    while (code && !cox_streq(strerrorname_np(code), cox_json_word(detail, "code")))
        code--;
    char *message = cox_json_dup(detail, "message");
    char *hint = cox_json_dup(detail, "hint");
    cox_fail(err, code ? code : EIO, "%s", message ? message : "no cause was given");
    if (hint)
        cox_error_hint(err, "%s", hint);
    free(message);
    free(hint);
    return -1;
}

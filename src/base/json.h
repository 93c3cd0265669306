/* json.h - JSON whose strings can hold any bytes.
 *
 * Paths, arguments and environments need not be UTF-8, but JSON must be. A byte that is not part
 * of a valid character travels as the private-use code point U+10FF00 plus its value. Should the
 * text itself contain U+10FF80 to U+10FFFF, those bytes travel the same way, so nothing is
 * ambiguous. Ordinary text is unchanged. Make strings with these functions, never with
 * json_string() or json_pack's "s", unless they are our own ASCII. */
#ifndef COX_JSON_H
#define COX_JSON_H

#include "base/buf.h"
#include "base/strv.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

json_t *cox_json_bytes(const void *data, size_t size);
json_t *cox_json_str(const char *text); /* NULL gives JSON null */
json_t *cox_json_strv(const struct cox_strv *list);

/* Append the bytes of a JSON string. False if `value` is not one. */
bool cox_json_to_buf(const json_t *value, struct cox_buf *out);
/* A new C string; NULL if `value` is not a string or holds a NUL. */
char *cox_json_to_str(const json_t *value);
/* Append an array of strings. False if `value` is anything else. */
bool cox_json_to_strv(const json_t *value, struct cox_strv *out);

void cox_json_set_str(json_t *object, const char *key, const char *text); /* NULL gives null */
void cox_json_set_int(json_t *object, const char *key, int64_t value);
void cox_json_set_real(json_t *object, const char *key, double value); /* null unless finite */
void cox_json_set_bool(json_t *object, const char *key, bool value);

/* Getters accept a NULL object, and give NULL, `fallback` or false for a missing or unlike field.
 */
char *cox_json_dup(const json_t *object, const char *key);        /* decoded; the caller frees */
const char *cox_json_word(const json_t *object, const char *key); /* borrowed; for ASCII keywords */
int64_t cox_json_int(const json_t *object, const char *key, int64_t fallback);
double cox_json_real(const json_t *object, const char *key, double fallback);
bool cox_json_bool(const json_t *object, const char *key);

/* A new array of the same items. `compare` is given two `json_t **`, as by qsort. Accepts NULL. */
json_t *cox_json_sorted(const json_t *array, int (*compare)(const void *, const void *));

json_t *cox_json_parse(const void *data, size_t size, struct cox_error *err);
void cox_json_dump(const json_t *value, struct cox_buf *out); /* appends one compact line, no \n */
/* The same, but no number is rounded to 15 digits. */
void cox_json_dump_exact(const json_t *value, struct cox_buf *out);

/* An error as {"error": {"code": "ENOENT", "message": ..., "hint": ...}}, and back. The second
 * returns -1 and fills `err` if `reply` has that form, and 0 otherwise. */
json_t *cox_json_from_error(const struct cox_error *err);
int cox_json_to_error(const json_t *reply, struct cox_error *err);

#endif

/* json.h - as much JSON as asks need, with nothing but the C library. Strings hold any bytes, in
 * the way of base/json.h. */
#ifndef COX_LIBCOX_JSON_H
#define COX_LIBCOX_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text that grows. Start it as {0}. A lack of memory sets `failed`. */
struct cox_draft {
    char *data;
    size_t size, capacity;
    bool failed;
};

void cox_draft_free(struct cox_draft *draft); /* keeps errno */
/* Make room for `size` more bytes. */
bool cox_draft_reserve(struct cox_draft *draft, size_t size);
void cox_draft_bytes(struct cox_draft *draft, const void *data, size_t size);
void cox_draft_raw(struct cox_draft *draft, const char *text);

/* These put a comma first where one is due. `key` is NULL inside an array. */
void cox_draft_int(struct cox_draft *draft, const char *key, int64_t value);
void cox_draft_string(struct cox_draft *draft, const char *key, const void *data, size_t size);
void cox_draft_text(struct cox_draft *draft, const char *key, const char *text);
/* `json` is a word such as true, or a bracket that the caller closes with cox_draft_raw. */
void cox_draft_literal(struct cox_draft *draft, const char *key, const char *json);

/* The text of one value. One that is missing or malformed is empty. */
struct cox_span {
    const char *at, *end;
};

struct cox_span cox_span_field(struct cox_span object, const char *key);
/* Take the next item off `rest`, which is at first the array. False if there is none. */
bool cox_span_next(struct cox_span *rest, struct cox_span *item);

bool cox_span_is(struct cox_span value, const char *json);
int64_t cox_span_int(struct cox_span value, int64_t fallback);
/* A string's bytes, as many as fit before a NUL; "" for anything else. */
void cox_span_text(struct cox_span value, char *out, size_t capacity);

#endif

/* wire.h - little-endian fields. A reader ignores what follows the fields it knows, so a later
 * version can add to the end of any message. */
#ifndef COX_WIRE_H
#define COX_WIRE_H

#include "base/buf.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stdint.h>

void cox_put_u32(struct cox_buf *out, uint32_t value);
void cox_put_i64(struct cox_buf *out, int64_t value);
void cox_put_bytes(struct cox_buf *out, const void *data, size_t size); /* the length first */
void cox_put_strv(struct cox_buf *out, const struct cox_strv *list);

/* Reading past the end gives zeros and sets `failed`, so one check at the end is enough. */
struct cox_reader {
    const char *data;
    size_t size;
    bool failed;
};

uint32_t cox_get_u32(struct cox_reader *reader);
int64_t cox_get_i64(struct cox_reader *reader);
const char *cox_get_bytes(struct cox_reader *reader, size_t *size); /* borrowed; no NUL follows */
void cox_get_text(struct cox_reader *reader, char *text, size_t capacity); /* cut to fit */
void cox_get_strv(struct cox_reader *reader, struct cox_strv *list);

#endif

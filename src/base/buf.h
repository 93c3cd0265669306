/* buf.h - a growing run of bytes. A zeroed struct is an empty buffer. */
#ifndef COX_BUF_H
#define COX_BUF_H

#include "base/error.h"

#include <stddef.h>

struct cox_buf {
    char *data; /* followed by a NUL; NULL until something is added */
    size_t size;
    size_t capacity;
};

void cox_buf_add(struct cox_buf *buf, const void *data, size_t size);
void cox_buf_add_str(struct cox_buf *buf, const char *text);
void cox_buf_add_char(struct cox_buf *buf, char byte);
void cox_buf_addf(struct cox_buf *buf, const char *fmt, ...) COX_PRINTF(2, 3);

/* Room for `size` more bytes. Fill some, then count them in with cox_buf_commit. */
char *cox_buf_reserve(struct cox_buf *buf, size_t size);
void cox_buf_commit(struct cox_buf *buf, size_t size);

void cox_buf_consume(struct cox_buf *buf, size_t size); /* drop from the front */
void cox_buf_truncate(struct cox_buf *buf, size_t size);

const char *cox_buf_str(const struct cox_buf *buf); /* never NULL */
char *cox_buf_take(struct cox_buf *buf);            /* the caller frees it; `buf` is left empty */
void cox_buf_free(struct cox_buf *buf);             /* `buf` is left empty and usable */

#endif

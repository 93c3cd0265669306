#include "base/buf.h"

#include "base/mem.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *cox_buf_reserve(struct cox_buf *buf, size_t size)
{
    if (!buf->data || buf->capacity - buf->size <= size) {
        buf->capacity = COX_MAX(buf->size + size + 1, buf->capacity * 2 + 64);
        buf->data = cox_realloc(buf->data, buf->capacity, 1);
        buf->data[buf->size] = '\0';
    }
    return buf->data + buf->size;
}

void cox_buf_commit(struct cox_buf *buf, size_t size)
{
    assert(buf->size + size < buf->capacity);
    buf->size += size;
    buf->data[buf->size] = '\0';
}

void cox_buf_add(struct cox_buf *buf, const void *data, size_t size)
{
    char *end = cox_buf_reserve(buf, size);
    if (size)
        memcpy(end, data, size);
    cox_buf_commit(buf, size);
}

void cox_buf_add_str(struct cox_buf *buf, const char *text)
{
    cox_buf_add(buf, text, strlen(text));
}

void cox_buf_add_char(struct cox_buf *buf, char byte)
{
    cox_buf_add(buf, &byte, 1);
}

void cox_buf_addf(struct cox_buf *buf, const char *fmt, ...)
{
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, fmt);
        int size = vsnprintf(cox_buf_reserve(buf, room), room + 1, fmt, args);
        va_end(args);
        assert(size >= 0);
        if ((size_t)size <= room) {
            cox_buf_commit(buf, (size_t)size);
            return;
        }
        room = (size_t)size;
    }
}

void cox_buf_consume(struct cox_buf *buf, size_t size)
{
    assert(size <= buf->size);
    if (!size)
        return;
    memmove(buf->data, buf->data + size, buf->size - size);
    cox_buf_truncate(buf, buf->size - size);
}

void cox_buf_truncate(struct cox_buf *buf, size_t size)
{
    assert(size <= buf->size);
    buf->size = size;
    if (buf->data)
        buf->data[size] = '\0';
}

const char *cox_buf_str(const struct cox_buf *buf)
{
    return buf->data ? buf->data : "";
}

char *cox_buf_take(struct cox_buf *buf)
{
    char *data = buf->data ? buf->data : cox_strdup("");
    *buf = (struct cox_buf){0};
    return data;
}

void cox_buf_free(struct cox_buf *buf)
{
    free(buf->data);
    *buf = (struct cox_buf){0};
}

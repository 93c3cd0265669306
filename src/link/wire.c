#include "link/wire.h"

#include "base/mem.h"

#include <endian.h>
#include <string.h>

void cox_put_u32(struct cox_buf *out, uint32_t value)
{
    value = htole32(value);
    cox_buf_add(out, &value, sizeof(value));
}

void cox_put_i64(struct cox_buf *out, int64_t value)
{
    uint64_t bits = htole64((uint64_t)value);
    cox_buf_add(out, &bits, sizeof(bits));
}

void cox_put_bytes(struct cox_buf *out, const void *data, size_t size)
{
    cox_put_u32(out, (uint32_t)size);
    cox_buf_add(out, data, size);
}

void cox_put_strv(struct cox_buf *out, const struct cox_strv *list)
{
    cox_put_u32(out, (uint32_t)list->count);
    for (size_t i = 0; i < list->count; i++)
        cox_put_bytes(out, list->items[i], strlen(list->items[i]));
}

static const char *take(struct cox_reader *reader, size_t size)
{
    if (reader->failed || size > reader->size) {
        reader->failed = true;
        return NULL;
    }
    const char *start = reader->data;
    reader->data += size;
    reader->size -= size;
    return start;
}

uint32_t cox_get_u32(struct cox_reader *reader)
{
    uint32_t value = 0;
    const char *bytes = take(reader, sizeof(value));
    if (bytes)
        memcpy(&value, bytes, sizeof(value));
    return le32toh(value);
}

int64_t cox_get_i64(struct cox_reader *reader)
{
    uint64_t bits = 0;
    const char *bytes = take(reader, sizeof(bits));
    if (bytes)
        memcpy(&bits, bytes, sizeof(bits));
    return (int64_t)le64toh(bits);
}

const char *cox_get_bytes(struct cox_reader *reader, size_t *size)
{
    *size = cox_get_u32(reader);
    const char *bytes = take(reader, *size);
    if (bytes)
        return bytes;
    *size = 0;
    return "";
}

void cox_get_text(struct cox_reader *reader, char *text, size_t capacity)
{
    size_t size = 0;
    const char *bytes = cox_get_bytes(reader, &size);
    size = COX_MIN(size, capacity - 1);
    memcpy(text, bytes, size);
    text[size] = '\0';
}

void cox_get_strv(struct cox_reader *reader, struct cox_strv *list)
{
    for (uint32_t count = cox_get_u32(reader); count && !reader->failed; count--) {
        size_t size = 0;
        const char *bytes = cox_get_bytes(reader, &size);
        cox_strv_take(list, cox_memdup(bytes, size));
    }
}

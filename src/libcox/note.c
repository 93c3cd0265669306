#include "libcox/note.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "fields are copied as they lie in memory");

static const char *take(struct cox_scan *scan, size_t size)
{
    if (scan->failed || size > scan->size) {
        scan->failed = true;
        return NULL;
    }
    const char *data = scan->data;
    scan->data += size;
    scan->size -= size;
    return data;
}

static void take_into(struct cox_scan *scan, void *value, size_t size)
{
    const char *data = take(scan, size);
    if (data)
        memcpy(value, data, size);
}

uint32_t cox_scan_u32(struct cox_scan *scan)
{
    uint32_t value = 0;
    take_into(scan, &value, sizeof(value));
    return value;
}

int64_t cox_scan_i64(struct cox_scan *scan)
{
    int64_t value = 0;
    take_into(scan, &value, sizeof(value));
    return value;
}

const char *cox_scan_bytes(struct cox_scan *scan, size_t *size)
{
    *size = cox_scan_u32(scan);
    const char *data = take(scan, *size);
    if (!data)
        *size = 0;
    return data ? data : "";
}

static void add(struct cox_slate *slate, const void *data, size_t size)
{
    if (slate->failed || size > slate->capacity - slate->size) {
        slate->failed = true;
        return;
    }
    memcpy(slate->data + slate->size, data, size);
    slate->size += size;
}

void cox_slate_u32(struct cox_slate *slate, uint32_t value)
{
    add(slate, &value, sizeof(value));
}

void cox_slate_i64(struct cox_slate *slate, int64_t value)
{
    add(slate, &value, sizeof(value));
}

void cox_slate_double(struct cox_slate *slate, double value)
{
    add(slate, &value, sizeof(value));
}

void cox_slate_text(struct cox_slate *slate, const char *text)
{
    size_t size = strlen(text);
    cox_slate_u32(slate, (uint32_t)size);
    add(slate, text, size);
}

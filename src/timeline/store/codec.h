/* codec.h - the small encodings that a store is made of. */
#ifndef COX_CODEC_H
#define COX_CODEC_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <zstd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are stored as memory has them");

enum { COX_VARINT_BYTES = 10, COX_MOST_PACKED_BYTES = 1 << 29 };

/* Reading past the end gives zeros and sets `bad`. */
struct cox_cursor {
    const unsigned char *at, *end;
    bool bad;
};

static inline unsigned char *cox_varint_write(unsigned char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (unsigned char)(number | 0x80);
    *out++ = (unsigned char)number;
    return out;
}

static inline uint64_t cox_varint_read(struct cox_cursor *cursor)
{
    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    uint64_t number = 0;
    for (int shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        number |= (uint64_t)(*cursor->at & 0x7f) << shift;
        if (*cursor->at++ < 0x80)
            return number;
    }
    cursor->bad = true;
    return 0;
}

static inline void cox_cursor_read(struct cox_cursor *cursor, void *data, size_t size)
{
    if ((size_t)(cursor->end - cursor->at) < size) {
        cursor->bad = true;
        memset(data, 0, size);
        return;
    }
    memcpy(data, cursor->at, size);
    cursor->at += size;
}

/* Differences wrap, and small ones of either sign become small numbers. */
static inline uint64_t cox_zigzag(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t cox_unzigzag(uint64_t number)
{
    return number >> 1 ^ (0 - (number & 1));
}

static inline struct cox_cursor cox_cursor_on(const struct cox_buf *buf)
{
    const unsigned char *data = (const unsigned char *)cox_buf_str(buf);
    return (struct cox_cursor){data, data + buf->size, false};
}

void cox_varint_add(struct cox_buf *out, uint64_t number);

/* A *pack* is bytes with their size, compressed if that is shorter. */
void cox_pack_add(struct cox_buf *out, const void *data, size_t size, ZSTD_CCtx *compressor);
/* Append its bytes to `out`, or skip them for NULL. More than `most_bytes` is bad. */
void cox_pack_read(struct cox_cursor *cursor, struct cox_buf *out, size_t most_bytes,
                   ZSTD_DCtx *decompressor);

uint32_t cox_checksum(const void *data, size_t size); /* CRC-32C */

#endif

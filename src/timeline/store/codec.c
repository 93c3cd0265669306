#include "timeline/store/codec.h"

#include "base/mem.h"

#include <pthread.h>
#include <stdlib.h>

enum { LEAST_WORTH_COMPRESSING = 48, LEVEL = 1, MOST_EXPANSION = 1 << 16 };

void cox_varint_add(struct cox_buf *out, uint64_t number)
{
    unsigned char *start = (unsigned char *)cox_buf_reserve(out, COX_VARINT_BYTES);
    cox_buf_commit(out, (size_t)(cox_varint_write(start, number) - start));
}

void cox_pack_add(struct cox_buf *out, const void *data, size_t size, ZSTD_CCtx *compressor)
{
    size_t bound = ZSTD_compressBound(size);
    char *frame = cox_buf_reserve(out, 2 * (size_t)COX_VARINT_BYTES + bound);
    unsigned char sizes[2 * COX_VARINT_BYTES];
    size_t packed = size;
    if (size >= LEAST_WORTH_COMPRESSING)
        packed = ZSTD_compressCCtx(compressor, frame + sizeof(sizes), bound, data, size, LEVEL);
    bool shorter = !ZSTD_isError(packed) && packed < size;
    unsigned char *end = cox_varint_write(sizes, size << 1 | shorter);
    end = shorter ? cox_varint_write(end, packed) : end;
    size_t head = (size_t)(end - sizes);
    memcpy(frame, sizes, head);
    if (size)
        memmove(frame + head, shorter ? frame + sizeof(sizes) : data, shorter ? packed : size);
    cox_buf_commit(out, head + (shorter ? packed : size));
}

void cox_pack_read(struct cox_cursor *cursor, struct cox_buf *out, size_t most_bytes,
                   ZSTD_DCtx *decompressor)
{
    uint64_t size = cox_varint_read(cursor);
    bool compressed = size & 1;
    size >>= 1;
    uint64_t packed = compressed ? cox_varint_read(cursor) : size;
    cursor->bad |= packed > (size_t)(cursor->end - cursor->at) ||
                   size > COX_MIN(most_bytes, packed * MOST_EXPANSION);
    if (cursor->bad)
        return;
    const unsigned char *data = cursor->at;
    cursor->at += packed;
    if (!out)
        return;
    char *room = cox_buf_reserve(out, size);
    if (compressed)
        cursor->bad = ZSTD_decompressDCtx(decompressor, room, size, data, packed) != size;
    else
        memcpy(room, data, size);
    cox_buf_commit(out, cursor->bad ? 0 : size);
}

static uint32_t crc_table[256];

static void make_crc_table(void)
{
    for (uint32_t byte = 0; byte < COX_COUNT(crc_table); byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
        crc_table[byte] = crc;
    }
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t add_words(uint32_t crc, const unsigned char *data,
                                                            size_t count)
{
    for (uint64_t word = 0; count; count--, data += sizeof(word)) {
        memcpy(&word, data, sizeof(word));
        crc = (uint32_t)__builtin_ia32_crc32di(crc, word);
    }
    return crc;
}
#endif

uint32_t cox_checksum(const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_crc_table);
    const unsigned char *bytes = data;
    uint32_t crc = UINT32_MAX;
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2")) {
        crc = add_words(crc, bytes, size / 8);
        done = size / 8 * 8;
    }
#endif
    for (; done < size; done++)
        crc = crc >> 8 ^ crc_table[(crc ^ bytes[done]) & 0xff];
    return ~crc;
}

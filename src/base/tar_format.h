/* tar_format.h - the header block, shared by the writer and the reader. */
#ifndef COX_TAR_FORMAT_H
#define COX_TAR_FORMAT_H

#include <stddef.h>
#include <stdint.h>

enum { COX_TAR_BLOCK = 512, COX_TAR_CHUNK = 256 << 10 };

/* Entries whose data is the next entry's path or target. */
enum { COX_TAR_LONG_PATH = 'L', COX_TAR_LONG_TARGET = 'K' };

/* A number is octal text or, after a first byte of 0x80, big-endian binary. */
struct cox_tar_header {
    char path[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
    char type;
    char target[100], magic[8], unused[247];
};
_Static_assert(sizeof(struct cox_tar_header) == COX_TAR_BLOCK, "a header is one block");

static inline size_t cox_tar_padding(int64_t size_bytes)
{
    return (size_t)((COX_TAR_BLOCK - size_bytes % COX_TAR_BLOCK) % COX_TAR_BLOCK);
}

/* The sum of the bytes, with the checksum's own taken for blanks. */
static inline int64_t cox_tar_checksum(const struct cox_tar_header *header)
{
    int64_t sum = 0;
    for (size_t i = 0; i < sizeof(*header); i++)
        sum += ((const unsigned char *)header)[i];
    for (size_t i = 0; i < sizeof(header->checksum); i++)
        sum += ' ' - (unsigned char)header->checksum[i];
    return sum;
}

#endif

/* The tar stream in which files come back from a host. It is read, and not unpacked. */
#include "base/tar.h"
#include "fuzz.h"
#include "link/wire.h"

#include <stdio.h>

enum { BLOCK_BYTES = 512, SUM_AT = 148, SUM_BYTES = 8 };

static ssize_t give(void *arg, void *data, size_t size, struct cox_error *err)
{
    (void)err;
    struct cox_reader *rest = arg;
    size = COX_MIN(size, rest->size);
    memcpy(data, rest->data, size);
    rest->data += size;
    rest->size -= size;
    return (ssize_t)size;
}

/* No changed header would pass its checksum, so a block that has '*' there is given the right one.
 */
static void mend_checksum(char *block)
{
    if (block[SUM_AT] != '*')
        return;
    memset(block + SUM_AT, ' ', SUM_BYTES);
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        sum += (unsigned char)block[i];
    snprintf(block + SUM_AT, SUM_BYTES, "%06o", sum & 0777777);
}

void fuzz_try(const char *data, size_t size)
{
    char *stream = cox_memdup(data, size);
    for (size_t at = 0; at + BLOCK_BYTES <= size; at += BLOCK_BYTES)
        mend_checksum(stream + at);
    struct cox_reader rest = {.data = stream, .size = size};
    struct cox_tar_reader *reader = cox_tar_reader_create(give, &rest);
    struct cox_tar_entry entry;
    struct cox_error err;
    while (cox_tar_next(reader, &entry, &err) > 0) {
        assert(entry.size_bytes >= 0 && strlen(entry.path) <= size);
        assert(entry.type != COX_TAR_LINK || strlen(entry.target) <= size);
    }
    cox_tar_reader_destroy(reader);
    free(stream);
}

static void add_entry(struct cox_buf *stream, char type, const char *name, const char *contents)
{
    char block[BLOCK_BYTES] = {[SUM_AT] = '*'};
    snprintf(block, 100, "%s", name);
    snprintf(block + 100, 8, "0000644");
    snprintf(block + 124, 12, "%011o", (unsigned)strlen(contents));
    block[156] = type;
    snprintf(block + 257, 8, "ustar  ");
    cox_buf_add(stream, block, sizeof(block));
    cox_buf_add_str(stream, contents);
    while (stream->size % BLOCK_BYTES)
        cox_buf_add_char(stream, '\0');
}

void fuzz_sow(void)
{
    struct cox_buf stream = {0};
    add_entry(&stream, COX_TAR_DIR, "out/", "");
    add_entry(&stream, 'L', "././@LongLink", "out/a long name");
    add_entry(&stream, COX_TAR_FILE, "out/a", "contents");
    add_entry(&stream, 'K', "././@LongLink", "a long target");
    add_entry(&stream, COX_TAR_LINK, "out/b", "");
    cox_buf_add(&stream, (char[2 * BLOCK_BYTES]){0}, 2 * BLOCK_BYTES);
    fuzz_seed(&stream);
}

/* The log is a header and then frames, each a page with its number, the salt of the log's current
 * round, and a checksum that continues from the one before it. SQLite stops at the first frame that
 * fails. Since each frame stores the running checksum, we can pick it up again after damage, and so
 * keep the commits that follow. Damage with no whole transaction after it is a commit torn by a
 * crash, which nobody was told of, and is dropped as SQLite would drop it. */
#include "store/salvage_pages.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LOG_HEADER_BYTES = 32,
    LOG_SALT_AT = 16,
    LOG_CHECKSUM_AT = 24,
    FRAME_HEADER_BYTES = 24,
    FRAME_BYTES = FRAME_HEADER_BYTES + COX_PAGE_BYTES,
    FRAME_COMMIT_AT = 4,
    FRAME_SALT_AT = 8,
    FRAME_CHECKSUM_AT = 16,
    LOG_MAGIC = 0x377f0682 /* plus one if checksums read words highest byte first */
};

struct frame {
    uint32_t page; /* 0 if the frame is damaged or of an earlier round */
    off_t offset;  /* of the page */
};

struct log_reader {
    bool big_endian;
    bool has_salt;
    uint64_t salt;
    uint64_t checksum; /* as stored in what came before */
};

uint64_t cox_big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static uint32_t word_at(const struct log_reader *log, const uint8_t *bytes)
{
    uint32_t word = (uint32_t)cox_big_endian(bytes, 4);
    return log->big_endian ? word : __builtin_bswap32(word);
}

static uint64_t add_to_checksum(const struct log_reader *log, uint64_t checksum,
                                const uint8_t *bytes, size_t size)
{
    uint32_t first = (uint32_t)(checksum >> 32);
    uint32_t second = (uint32_t)checksum;
    for (size_t at = 0; at < size; at += 8) {
        first += word_at(log, bytes + at) + second;
        second += word_at(log, bytes + at + 4) + first;
    }
    return (uint64_t)first << 32 | second;
}

/* Whether anything was read. */
static bool read_padded(int fd, uint8_t *bytes, size_t size, off_t offset)
{
    memset(bytes, 0, size);
    return TEMP_FAILURE_RETRY(pread(fd, bytes, size, offset)) > 0;
}

static struct log_reader read_log_header(int fd)
{
    uint8_t header[LOG_HEADER_BYTES];
    read_padded(fd, header, sizeof(header), 0);
    uint64_t magic = cox_big_endian(header, 4);
    bool has_magic = magic == LOG_MAGIC || magic == LOG_MAGIC + 1;
    struct log_reader log = {
        .big_endian = has_magic ? magic != LOG_MAGIC : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
        .salt = cox_big_endian(header + LOG_SALT_AT, 8),
        .checksum = cox_big_endian(header + LOG_CHECKSUM_AT, 8),
    };
    log.has_salt = has_magic && add_to_checksum(&log, 0, header, LOG_CHECKSUM_AT) == log.checksum;
    return log;
}

/* The page that the next frame holds, or 0 if it is not to be believed. */
static uint32_t check_frame(struct log_reader *log, const uint8_t frame[FRAME_BYTES])
{
    uint32_t page = (uint32_t)cox_big_endian(frame, 4);
    uint64_t salt = cox_big_endian(frame + FRAME_SALT_AT, 8);
    uint64_t expected = add_to_checksum(log, log->checksum, frame, FRAME_SALT_AT);
    expected = add_to_checksum(log, expected, frame + FRAME_HEADER_BYTES, COX_PAGE_BYTES);
    log->checksum = cox_big_endian(frame + FRAME_CHECKSUM_AT, 8);
    if (!page || log->checksum != expected || (log->has_salt && salt != log->salt))
        return 0;
    log->salt = salt; /* the current round starts at the front, so its frames are the first */
    log->has_salt = true;
    return page;
}

static void apply_frames(struct cox_pages *pages, const struct frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!frames[i].page) {
            pages->damaged_frames++;
            continue;
        }
        free(cox_map_get(&pages->logged, frames[i].page));
        cox_map_put(&pages->logged, frames[i].page, cox_memdup(&frames[i], sizeof(frames[i])));
    }
}

static void read_log(struct cox_pages *pages, off_t size_bytes)
{
    struct log_reader log = read_log_header(pages->log_fd);
    struct frame *pending = cox_alloc((size_t)size_bytes / FRAME_BYTES, sizeof(*pending));
    size_t count = 0;
    bool whole = true; /* the transaction so far */
    for (off_t at = LOG_HEADER_BYTES; at + FRAME_BYTES <= size_bytes; at += FRAME_BYTES) {
        uint8_t frame[FRAME_BYTES];
        read_padded(pages->log_fd, frame, sizeof(frame), at);
        uint32_t page = check_frame(&log, frame);
        uint32_t size_at_commit = (uint32_t)cox_big_endian(frame + FRAME_COMMIT_AT, 4);
        pending[count++] = (struct frame){page, at + FRAME_HEADER_BYTES};
        whole = whole && page;
        if (!page || !size_at_commit)
            continue;
        if (whole) {
            apply_frames(pages, pending, count);
            pages->logged_count = size_at_commit;
            count = 0;
        }
        whole = true;
    }
    free(pending);
}

/* Returns the file's size. */
static off_t open_file(const char *path, int *fd, struct cox_error *err)
{
    struct stat status;
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0 || fstat(*fd, &status) < 0)
        return cox_fail_errno(err, "cannot read '%s'", path);
    if (!S_ISREG(status.st_mode))
        return cox_fail(err, EINVAL, "cannot read '%s': it is not a regular file", path);
    return status.st_size;
}

int cox_pages_open(struct cox_pages *pages, const char *path, struct cox_error *err)
{
    *pages = (struct cox_pages){.fd = -1, .log_fd = -1};
    off_t size = open_file(path, &pages->fd, err);
    if (size < 0)
        return -1;
    pages->file_count = (uint32_t)COX_MIN((size + COX_PAGE_BYTES - 1) / COX_PAGE_BYTES, INT32_MAX);

    char *log_path = cox_strdupf("%s-wal", path);
    size = open_file(log_path, &pages->log_fd, err);
    free(log_path);
    if (size < 0)
        return err->code == ENOENT ? 0 : -1;
    read_log(pages, size);
    return 0;
}

void cox_pages_close(struct cox_pages *pages)
{
    size_t cursor = 0;
    for (struct frame *frame; (frame = cox_map_next(&pages->logged, &cursor));)
        free(frame);
    cox_map_free(&pages->logged);
    if (pages->fd >= 0)
        close(pages->fd);
    if (pages->log_fd >= 0)
        close(pages->log_fd);
}

bool cox_pages_read(const struct cox_pages *pages, uint32_t number, uint8_t page[COX_PAGE_BYTES])
{
    const struct frame *frame = cox_map_get(&pages->logged, number);
    if (frame)
        return read_padded(pages->log_fd, page, COX_PAGE_BYTES, frame->offset);
    return number && read_padded(pages->fd, page, COX_PAGE_BYTES, (number - 1LL) * COX_PAGE_BYTES);
}

uint32_t cox_pages_next_past_file(const struct cox_pages *pages, size_t *cursor)
{
    for (const struct frame *frame; (frame = cox_map_next(&pages->logged, cursor));) {
        if (frame->page > pages->file_count)
            return frame->page;
    }
    return 0;
}

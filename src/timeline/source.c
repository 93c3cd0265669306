/* Bytes go from the descriptor to `packed`, and from there, unpacked, to the caller or to `ahead`,
 * which holds what was peeked at and the rest of the current lines. */
#include "timeline/source.h"

#include "base/buf.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { PACKED_BYTES = 128 << 10, MAGIC_BYTES = 4, QUIET_MS = 100, GZIP_WINDOW = 16 + MAX_WBITS };
enum packing { UNKNOWN, PLAIN, GZIP, ZSTD };

struct cox_source {
    int fd;
    char *name;
    bool is_file, ended, cut, began;
    enum packing packing;
    unsigned char packed[PACKED_BYTES];
    size_t packed_at, packed_size;
    bool in_frame, drained; /* of the decompressor; the second if it holds no more output */
    z_stream gzip;
    ZSTD_DStream *zstd;
    struct cox_buf ahead;
    size_t ahead_at;
    uint64_t line_number;
    bool line_ended;
};

struct cox_source *cox_source_adopt(int fd, const char *name)
{
    struct cox_source *source = cox_alloc(1, sizeof(*source));
    struct stat status;
    source->fd = fd;
    source->name = cox_strdup(name);
    source->is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    source->drained = true;
    if (!source->is_file)
        fcntl(fd, F_SETPIPE_SZ, 1 << 20);
    return source;
}

struct cox_source *cox_source_open(const char *path, struct cox_error *err)
{
    bool standard = strcmp(path, "-") == 0;
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return cox_source_adopt(fd, standard ? "standard input" : path);
    cox_fail_errno(err, "cannot read '%s'", path);
    return NULL;
}

void cox_source_destroy(struct cox_source *source)
{
    if (!source)
        return;
    if (source->packing == GZIP)
        inflateEnd(&source->gzip);
    ZSTD_freeDStream(source->zstd);
    close(source->fd);
    cox_buf_free(&source->ahead);
    free(source->name);
    free(source);
}

const char *cox_source_name(const struct cox_source *source)
{
    return source->name;
}

bool cox_source_is_file(const struct cox_source *source)
{
    return source->is_file;
}

bool cox_source_was_cut(const struct cox_source *source)
{
    return source->cut;
}

static bool waits(const struct cox_source *source, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, timeout_ms) == 0;
}

static ssize_t read_raw(struct cox_source *source, void *data, size_t size, struct cox_error *err)
{
    while (!source->ended) {
        ssize_t count = read(source->fd, data, size);
        if (count > 0)
            return count;
        source->ended = count == 0;
        if (count < 0 && errno == EAGAIN)
            waits(source, -1);
        else if (count < 0 && errno != EINTR)
            return cox_fail_errno(err, "cannot read '%s'", source->name);
    }
    return 0;
}

static int find_packing(struct cox_source *source, struct cox_error *err)
{
    unsigned char *head = source->packed;
    while (source->packed_size < MAGIC_BYTES && !source->ended) {
        ssize_t count =
            read_raw(source, head + source->packed_size, PACKED_BYTES - source->packed_size, err);
        if (count < 0)
            return -1;
        source->packed_size += (size_t)count;
    }
    source->packing = PLAIN;
    /* pzstd begins with a frame that is to be skipped. */
    if (!memcmp(head, "\x28\xb5\x2f\xfd", MAGIC_BYTES) || !memcmp(head, "\x50\x2a\x4d\x18", 4)) {
        source->packing = ZSTD;
        if (!(source->zstd = ZSTD_createDStream()))
            abort();
    } else if (!memcmp(head, "\x1f\x8b", 2)) {
        source->packing = GZIP;
        if (inflateInit2(&source->gzip, GZIP_WINDOW) != Z_OK)
            abort();
    } else if (!memcmp(head,
                       "\xfd"
                       "7zX",
                       MAGIC_BYTES) ||
               !memcmp(head, "BZh9", MAGIC_BYTES)) {
        cox_fail(err, ENOTSUP, "'%s' is compressed by neither gzip nor zstd", source->name);
        return cox_error_hint(err, "pipe it through %s, and name the file as -",
                              *head == 'B' ? "bzcat" : "xzcat");
    }
    return 0;
}

/* These return the bytes made, which may be none, or -1. */

static ssize_t gunzip(struct cox_source *source, char *data, size_t size, struct cox_error *err)
{
    z_stream *stream = &source->gzip;
    if (!source->in_frame && !source->packed[source->packed_at]) { /* padding, as from tape */
        source->packed_at++;
        return 0;
    }
    stream->next_in = source->packed + source->packed_at;
    stream->avail_in = (uInt)(source->packed_size - source->packed_at);
    stream->next_out = (Bytef *)data;
    stream->avail_out = (uInt)size;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return cox_fail(err, EBADMSG, "'%s' is damaged: gzip says '%s'", source->name,
                        stream->msg ? stream->msg : "bad data");
    source->packed_at = source->packed_size - stream->avail_in;
    source->in_frame = result != Z_STREAM_END;
    size_t made = size - stream->avail_out;
    if (!source->in_frame)
        inflateReset(stream);
    return (ssize_t)made;
}

static ssize_t unzstd(struct cox_source *source, void *data, size_t size, struct cox_error *err)
{
    ZSTD_inBuffer in = {source->packed, source->packed_size, source->packed_at};
    ZSTD_outBuffer out = {data, size, 0};
    size_t result = ZSTD_decompressStream(source->zstd, &out, &in);
    if (ZSTD_isError(result))
        return cox_fail(err, EBADMSG, "'%s' is damaged: zstd says '%s'", source->name,
                        ZSTD_getErrorName(result));
    source->packed_at = in.pos;
    source->in_frame = result != 0;
    return (ssize_t)out.pos;
}

static ssize_t read_unpacked(struct cox_source *source, char *data, size_t size,
                             struct cox_error *err)
{
    if (source->packing == UNKNOWN && find_packing(source, err) < 0)
        return -1;
    size = COX_MIN(size, (size_t)1 << 30);
    if (source->packing == PLAIN) {
        size_t count = COX_MIN(size, source->packed_size - source->packed_at);
        memcpy(data, source->packed + source->packed_at, count);
        source->packed_at += count;
        return count ? (ssize_t)count : read_raw(source, data, size, err);
    }
    for (;;) {
        if (source->packed_at == source->packed_size && source->drained) {
            ssize_t count = read_raw(source, source->packed, PACKED_BYTES, err);
            source->cut = count == 0 && source->in_frame;
            if (count <= 0)
                return count;
            source->packed_at = 0;
            source->packed_size = (size_t)count;
        }
        ssize_t made = source->packing == GZIP ? gunzip(source, data, size, err)
                                               : unzstd(source, data, size, err);
        source->drained = !source->in_frame || (size_t)made < size;
        if (made)
            return made;
    }
}

static ssize_t read_ahead(struct cox_source *source, size_t size, struct cox_error *err)
{
    cox_buf_consume(&source->ahead, source->ahead_at);
    source->ahead_at = 0;
    ssize_t count = read_unpacked(source, cox_buf_reserve(&source->ahead, size), size, err);
    cox_buf_commit(&source->ahead, count > 0 ? (size_t)count : 0);
    return count;
}

static bool has_more_unpacked(const struct cox_source *source)
{
    return source->packed_at < source->packed_size || !source->drained;
}

static int begin(struct cox_source *source, struct cox_error *err)
{
    struct cox_buf *ahead = &source->ahead;
    for (ssize_t count = 1; !source->began && count && ahead->size < COX_SNIFF_BYTES;) {
        if (ahead->size && memchr(ahead->data, '\n', ahead->size) && !has_more_unpacked(source) &&
            waits(source, QUIET_MS))
            break;
        if ((count = read_ahead(source, COX_SNIFF_BYTES - ahead->size, err)) < 0)
            return -1;
    }
    if (!source->began && ahead->size >= 3 && !memcmp(ahead->data, "\xef\xbb\xbf", 3))
        source->ahead_at = 3;
    source->began = true;
    return 0;
}

int cox_source_peek(struct cox_source *source, const char **data, size_t *size,
                    struct cox_error *err)
{
    if (begin(source, err) < 0)
        return -1;
    *data = source->ahead.data + source->ahead_at;
    *size = source->ahead.size - source->ahead_at;
    return 0;
}

ssize_t cox_source_read(struct cox_source *source, char *data, size_t size, struct cox_error *err)
{
    if (begin(source, err) < 0)
        return -1;
    size_t count = COX_MIN(size, source->ahead.size - source->ahead_at);
    memcpy(data, source->ahead.data + source->ahead_at, count);
    source->ahead_at += count;
    return count ? (ssize_t)count : read_unpacked(source, data, size, err);
}

static char *next_newline(const struct cox_source *source)
{
    const struct cox_buf *ahead = &source->ahead;
    return memchr(ahead->data + source->ahead_at, '\n', ahead->size - source->ahead_at);
}

int cox_source_line(struct cox_source *source, char **line, size_t *size, struct cox_error *err)
{
    if (begin(source, err) < 0)
        return -1;
    struct cox_buf *ahead = &source->ahead;
    char *end = NULL;
    for (ssize_t count = 1; !(end = next_newline(source)) && count &&
                            ahead->size - source->ahead_at <= COX_MOST_LINE_BYTES;) {
        if ((count = read_ahead(source, PACKED_BYTES, err)) < 0)
            return -1;
    }
    *line = ahead->data + source->ahead_at;
    *size = end ? (size_t)(end - *line) : ahead->size - source->ahead_at;
    if (!end && !*size)
        return 0;
    source->line_number++;
    if (*size > COX_MOST_LINE_BYTES)
        return cox_fail(err, E2BIG, "%s:%llu: the line is over 1 MiB long, which is the limit",
                        source->name, (unsigned long long)source->line_number);
    source->line_ended = end != NULL;
    source->ahead_at += *size + source->line_ended;
    *size -= *size && (*line)[*size - 1] == '\r';
    (*line)[*size] = '\0';
    return 1;
}

uint64_t cox_source_line_number(const struct cox_source *source)
{
    return source->line_number;
}

bool cox_source_line_ended(const struct cox_source *source)
{
    return source->line_ended;
}

bool cox_source_is_quiet(struct cox_source *source)
{
    return !source->is_file && !source->ended && source->began && !next_newline(source) &&
           !has_more_unpacked(source) && waits(source, QUIET_MS);
}

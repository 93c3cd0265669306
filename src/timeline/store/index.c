#include "timeline/store/index.h"

#include "base/mem.h"
#include "timeline/store/catalog_codec.h"
#include "timeline/store/store_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool cox_store_file_sniff(const void *data, size_t size)
{
    return size >= strlen(COX_STORE_MAGIC) &&
           !memcmp(data, COX_STORE_MAGIC, strlen(COX_STORE_MAGIC));
}

const struct cox_chunk *cox_chunk_index_above(const struct cox_chunk_index *index, uint32_t exact,
                                              double grain)
{
    const struct cox_chunk *chunk = &index->chunks[index->exact[exact]];
    while (chunk->parent && index->chunks[chunk->parent].head.grain <= grain)
        chunk = &index->chunks[chunk->parent];
    return chunk;
}

bool cox_chunk_index_accepts(const struct cox_chunk_index *index, const struct cox_chunk_head *head)
{
    if (!head->level)
        return head->first == index->exact_count && head->count == 1;
    uint64_t end = (uint64_t)head->first + head->count;
    uint64_t at = head->first;
    while (at < end && end <= index->exact_count) {
        const struct cox_chunk *child = cox_chunk_index_above(index, (uint32_t)at, INFINITY);
        if (child->head.first != at || child->head.level >= head->level ||
            child->head.grain >= head->grain)
            return false;
        at += child->head.count;
    }
    return at == end;
}

void cox_chunk_index_add(struct cox_chunk_index *index, const struct cox_chunk_head *head)
{
    if (index->count == index->capacity) {
        index->capacity = index->capacity * 2 + 16;
        index->chunks = cox_realloc(index->chunks, index->capacity, sizeof(*index->chunks));
        index->exact = cox_realloc(index->exact, index->capacity, sizeof(*index->exact));
    }
    index->chunks[index->count] = (struct cox_chunk){*head, index->end, 0};
    for (uint32_t at = head->first; head->level && at < head->first + head->count;) {
        const struct cox_chunk *child = cox_chunk_index_above(index, at, INFINITY);
        index->chunks[child - index->chunks].parent = index->count;
        at += child->head.count;
    }
    if (!head->level)
        index->exact[index->exact_count++] = index->count;
    index->count++;
    index->end += cox_chunk_size(head);
}

void cox_chunk_index_free(struct cox_chunk_index *index)
{
    free(index->chunks);
    free(index->exact);
    *index = (struct cox_chunk_index){0};
}

int cox_chunk_fail(const char *name, const struct cox_chunk *chunk, struct cox_error *err)
{
    if (errno != EBADMSG)
        return cox_fail_errno(err, "cannot read '%s'", name);
    cox_fail(err, EBADMSG, "'%s' is damaged in its chunk at byte %lld", name,
             (long long)chunk->offset);
    return cox_error_hint(err,
                          "that chunk has the times %.9g to %.9g; --from and --to can avoid it",
                          chunk->head.start, chunk->head.end);
}

static int read_file_head(struct cox_chunk_index *index, int fd, const char *name,
                          struct cox_error *err)
{
    char head[COX_STORE_HEAD_BYTES];
    ssize_t size = pread(fd, head, sizeof(head), 0);
    if (size < 0)
        return cox_fail_errno(err, "cannot read '%s'", name);
    if (memcmp(head, COX_STORE_MAGIC, COX_MIN((size_t)size, strlen(COX_STORE_MAGIC))) != 0)
        return cox_fail(err, EINVAL, "'%s' is not a timeline store", name);
    if (size < COX_STORE_HEAD_BYTES)
        return 0;
    uint32_t version = 0;
    memcpy(&version, head + strlen(COX_STORE_MAGIC), sizeof(version));
    if (version != COX_STORE_VERSION) {
        cox_fail(err, ENOTSUP, "'%s' is a store of version %u, and this cox reads version %d", name,
                 version, COX_STORE_VERSION);
        return cox_error_hint(err, "use a newer cox");
    }
    index->end = COX_STORE_HEAD_BYTES;
    return 0;
}

enum finding { WHOLE, UNFINISHED, UNSOUND };

static enum finding read_head(const struct cox_chunk_index *index, int fd, struct cox_chunk *chunk)
{
    int64_t left = index->file_size - chunk->offset;
    if (left < (int64_t)sizeof(chunk->head) ||
        pread(fd, &chunk->head, sizeof(chunk->head), chunk->offset) != sizeof(chunk->head))
        return UNFINISHED;
    if (!cox_chunk_head_is_sound(&chunk->head))
        return UNSOUND;
    return cox_chunk_size(&chunk->head) <= left ? WHOLE : UNFINISHED;
}

int cox_chunk_index_scan(struct cox_chunk_index *index, struct cox_chunk_tools *tools, int fd,
                         const char *name, struct cox_catalog *catalog, struct cox_error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return cox_fail_errno(err, "cannot read '%s'", name);
    index->file_size = status.st_size;
    if (!index->end && read_file_head(index, fd, name, err) < 0)
        return -1;
    struct cox_buf news = {0};
    struct cox_chunk next = {.offset = index->end};
    int gained = 0;
    enum finding found = index->end ? read_head(index, fd, &next) : UNFINISHED;
    for (; found == WHOLE; gained++) {
        struct cox_chunk chunk = next;
        next.offset += cox_chunk_size(&chunk.head);
        found = read_head(index, fd, &next);
        cox_buf_truncate(&news, 0);
        /* A crash can leave the length of the last chunk on disk without its bytes. */
        if (!cox_chunk_index_accepts(index, &chunk.head) ||
            (found != WHOLE && cox_chunk_verify(tools, fd, &chunk) < 0) ||
            cox_chunk_read_news(tools, fd, &chunk, &news) < 0) {
            found = UNSOUND;
            break;
        }
        if (!cox_catalog_decode(catalog, cox_cursor_on(&news))) {
            cox_buf_free(&news);
            errno = EBADMSG;
            return cox_chunk_fail(name, &chunk, err);
        }
        cox_chunk_index_add(index, &chunk.head);
        catalog->start = chunk.head.catalog_start;
        catalog->end = chunk.head.catalog_end;
        catalog->origin = chunk.head.origin;
    }
    index->damaged = found == UNSOUND;
    cox_buf_free(&news);
    return gained;
}

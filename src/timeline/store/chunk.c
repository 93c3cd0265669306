/* Series are sorted by type, so that like lies with like and a page that is not wanted is not read.
 */
#include "timeline/store/chunk.h"

#include "base/mem.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE_ENTITIES = 16384, MOST_ENTITIES = 16000000 /* in a chunk */ };

void cox_chunk_tools_free(struct cox_chunk_tools *tools)
{
    cox_page_tools_free(&tools->page);
    cox_buf_free(&tools->directory);
    cox_buf_free(&tools->bytes);
    free(tools->sorted);
    free(tools->entries);
    *tools = (struct cox_chunk_tools){0};
}

static int compare_series(const void *left, const void *right, void *catalog)
{
    const struct cox_type *types = ((const struct cox_catalog *)catalog)->types;
    const struct cox_series *a = left;
    const struct cox_series *b = right;
    if (types[a->type].kind != types[b->type].kind)
        return types[a->type].kind < types[b->type].kind ? -1 : 1;
    if (a->type != b->type)
        return a->type < b->type ? -1 : 1;
    return (a->container > b->container) - (a->container < b->container);
}

static size_t sort_series(struct cox_chunk_tools *tools, const struct cox_slice *slice)
{
    if (slice->series_count >= tools->sorted_capacity) {
        tools->sorted_capacity = slice->series_count * 2 + 1;
        tools->sorted = cox_realloc(tools->sorted, tools->sorted_capacity, sizeof(*tools->sorted));
    }
    size_t count = 0;
    for (size_t i = 0; i < slice->series_count; i++) {
        if (slice->series[i].count)
            tools->sorted[count++] = slice->series[i];
    }
    qsort_r(tools->sorted, count, sizeof(*tools->sorted), compare_series, (void *)slice->catalog);
    return count;
}

static void describe(const struct cox_slice *slice, struct cox_chunk_head *head)
{
    const struct cox_catalog *catalog = slice->catalog;
    double earliest = INFINITY;
    double latest = -INFINITY;
    double squares = 0;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        bool of_links = catalog->types[series->type].kind == COX_LINK_TYPE;
        *(of_links ? &head->links : &head->others) += (uint32_t)series->count;
        squares += of_links ? 0 : (double)series->count * (double)series->count;
        for (size_t at = 0; at < series->count; at++) {
            const struct cox_entity *entity = &series->entities[at];
            if (entity->flags & COX_OPEN)
                continue;
            earliest = COX_MIN(earliest, COX_MIN(entity->start, entity->end));
            latest = COX_MAX(latest, COX_MAX(entity->start, entity->end));
        }
    }
    head->is_last = slice->last;
    head->typical = head->others ? squares / head->others : 0;
    head->start = slice->start;
    head->end = slice->end;
    head->grain = slice->grain;
    head->earliest = earliest;
    head->latest = latest;
    head->catalog_start = catalog->start;
    head->catalog_end = catalog->end;
    head->origin = catalog->origin;
}

static void add_page(struct cox_chunk_tools *tools, enum cox_type_kind kind,
                     const struct cox_series *series, size_t count)
{
    size_t offset = tools->bytes.size;
    cox_page_write(&tools->page, kind, series, count, &tools->bytes);
    uint32_t checksum = cox_checksum(tools->bytes.data + offset, tools->bytes.size - offset);
    cox_varint_add(&tools->directory, tools->bytes.size - offset);
    cox_buf_add(&tools->directory, &checksum, sizeof(checksum));
    cox_varint_add(&tools->directory, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t container = i ? series[i - 1].container : 0;
        cox_varint_add(&tools->directory, series[i].type);
        cox_varint_add(&tools->directory, cox_zigzag(series[i].container - container));
        cox_varint_add(&tools->directory, series[i].count);
    }
}

static uint32_t head_checksum(const struct cox_chunk_head *head)
{
    size_t skipped = offsetof(struct cox_chunk_head, level);
    return cox_checksum((const char *)head + skipped, sizeof(*head) - skipped);
}

static void add_part(struct cox_chunk_tools *tools, const struct cox_buf *part, uint32_t *size,
                     uint32_t *checksum, struct cox_buf *out)
{
    size_t offset = out->size;
    if (part->size)
        cox_pack_add(out, part->data, part->size, cox_page_compressor(&tools->page));
    *size = (uint32_t)(out->size - offset);
    *checksum = cox_checksum(out->data + offset, *size);
}

void cox_chunk_encode(struct cox_chunk_tools *tools, const struct cox_slice *slice,
                      const struct cox_buf *catalog_news, struct cox_chunk_head *head,
                      struct cox_buf *out)
{
    describe(slice, head);
    cox_buf_truncate(&tools->directory, 0);
    cox_buf_truncate(&tools->bytes, 0);
    size_t count = sort_series(tools, slice);
    const struct cox_type *types = slice->catalog->types;
    const struct cox_series *series = tools->sorted;
    for (size_t first = 0, next = 0; first < count; first = next) {
        enum cox_type_kind kind = types[series[first].type].kind;
        for (size_t entities = 0;
             next < count && entities < PAGE_ENTITIES && types[series[next].type].kind == kind;)
            entities += series[next++].count;
        add_page(tools, kind, series + first, next - first);
    }
    cox_buf_truncate(out, 0);
    cox_buf_add(out, head, sizeof(*head));
    add_part(tools, catalog_news, &head->catalog_bytes, &head->catalog_checksum, out);
    add_part(tools, &tools->directory, &head->directory_bytes, &head->directory_checksum, out);
    cox_buf_add(out, cox_buf_str(&tools->bytes), tools->bytes.size);
    head->page_bytes = tools->bytes.size;
    head->checksum = head_checksum(head);
    memcpy(out->data, head, sizeof(*head));
}

/* A fuzzer could not get past checksums, and so would try nothing behind them. */
static bool matches(uint32_t checksum, uint32_t stored)
{
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    checksum = stored;
#endif
    return checksum == stored;
}

bool cox_chunk_head_is_sound(const struct cox_chunk_head *head)
{
    return matches(head_checksum(head), head->checksum) && head->level < COX_MOST_CHUNK_LEVELS &&
           head->page_bytes < (uint64_t)1 << 40 && head->count &&
           (uint64_t)head->links + head->others <= MOST_ENTITIES && head->start <= head->end &&
           head->catalog_start <= head->catalog_end && head->grain >= 0 && isfinite(head->grain) &&
           isfinite(head->end - head->start) && isfinite(head->catalog_end - head->catalog_start);
}

static int damaged(void)
{
    errno = EBADMSG;
    return -1;
}

static int fetch(struct cox_chunk_tools *tools, int fd, int64_t offset, size_t size,
                 uint32_t checksum)
{
    cox_buf_truncate(&tools->bytes, 0);
    char *room = cox_buf_reserve(&tools->bytes, size);
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, room + done, size - done, offset + (off_t)done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return count ? -1 : damaged();
        done += (size_t)COX_MAX(count, 0);
    }
    cox_buf_commit(&tools->bytes, size);
    return matches(cox_checksum(room, size), checksum) ? 0 : damaged();
}

static int fetch_pack(struct cox_chunk_tools *tools, int fd, int64_t offset, size_t size,
                      uint32_t checksum, struct cox_buf *out)
{
    if (!size || fetch(tools, fd, offset, size, checksum) < 0)
        return size ? -1 : 0;
    struct cox_cursor pack = cox_cursor_on(&tools->bytes);
    cox_pack_read(&pack, out, COX_MOST_PACKED_BYTES, cox_page_decompressor(&tools->page));
    return pack.bad ? damaged() : 0;
}

int cox_chunk_read_news(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk,
                        struct cox_buf *news)
{
    return fetch_pack(tools, fd, chunk->offset + (int64_t)sizeof(chunk->head),
                      chunk->head.catalog_bytes, chunk->head.catalog_checksum, news);
}

struct page_walk {
    struct cox_cursor directory;
    int64_t offset, end;
    uint64_t entities_left;
    size_t size, count; /* of the current page, whose series are in the tools' entries */
    uint32_t checksum;
};

static int start_walk(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk,
                      struct page_walk *walk)
{
    const struct cox_chunk_head *head = &chunk->head;
    int64_t offset = chunk->offset + (int64_t)sizeof(*head) + head->catalog_bytes;
    cox_buf_truncate(&tools->directory, 0);
    if (fetch_pack(tools, fd, offset, head->directory_bytes, head->directory_checksum,
                   &tools->directory) < 0)
        return -1;
    *walk = (struct page_walk){.directory = cox_cursor_on(&tools->directory),
                               .offset = offset + head->directory_bytes,
                               .end = chunk->offset + cox_chunk_size(head),
                               .entities_left = (uint64_t)head->links + head->others};
    return 0;
}

/* 1 at a page, 0 past the last, or -1. */
static int next_page(struct cox_chunk_tools *tools, struct page_walk *walk)
{
    struct cox_cursor *in = &walk->directory;
    walk->offset += (int64_t)walk->size;
    if (in->at == in->end)
        return 0;
    walk->size = cox_varint_read(in);
    cox_cursor_read(in, &walk->checksum, sizeof(walk->checksum));
    walk->count = cox_varint_read(in);
    if (walk->size > (size_t)(walk->end - walk->offset) || !walk->count ||
        walk->count > PAGE_ENTITIES)
        return damaged();
    if (walk->count > tools->entry_capacity) {
        tools->entry_capacity = walk->count;
        tools->entries = cox_realloc(tools->entries, walk->count, sizeof(*tools->entries));
    }
    uint64_t container = 0;
    for (size_t i = 0; i < walk->count; i++) {
        uint32_t type = (uint32_t)cox_varint_read(in);
        container += cox_unzigzag(cox_varint_read(in));
        uint32_t count = (uint32_t)cox_varint_read(in);
        in->bad |= count > walk->entities_left;
        walk->entities_left -= count;
        tools->entries[i] = (struct cox_page_entry){(uint32_t)container, type, count, false};
    }
    return in->bad ? damaged() : 1;
}

/* Mark those that are wanted. Returns how many they are, or -1. */
static int choose(struct cox_page_entry *entries, size_t count, const struct cox_catalog *catalog,
                  const struct cox_query *query, bool only_links, uint64_t *last_place)
{
    int wanted = 0;
    for (struct cox_page_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->type >= catalog->type_count || entry->container >= catalog->container_count)
            return damaged();
        enum cox_type_kind kind = catalog->types[entry->type].kind;
        uint64_t place = (uint64_t)kind << 56 | (uint64_t)entry->type << 32 | entry->container;
        if (kind == COX_CONTAINER_TYPE || place + (kind == COX_LINK_TYPE) <= *last_place)
            return damaged(); /* no consumer is to meet a series twice */
        *last_place = place;
        entry->wanted =
            (!only_links || kind == COX_LINK_TYPE) &&
            (!query->wants || query->wants(query->wants_arg, entry->container, entry->type));
        wanted += entry->wanted;
    }
    return wanted;
}

int cox_chunk_read(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk,
                   const struct cox_query *query, const struct cox_page_reading *terms,
                   bool only_links)
{
    struct page_walk walk;
    uint64_t last_place = 0;
    int more = start_walk(tools, fd, chunk, &walk);
    while (more >= 0 && (more = next_page(tools, &walk)) > 0) {
        int wanted =
            choose(tools->entries, walk.count, terms->catalog, query, only_links, &last_place);
        if (wanted < 0 || (wanted && fetch(tools, fd, walk.offset, walk.size, walk.checksum) < 0))
            return -1;
        if (wanted && !cox_page_read(&tools->page, terms, cox_cursor_on(&tools->bytes),
                                     tools->entries, walk.count))
            return damaged();
    }
    return more;
}

int cox_chunk_verify(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk)
{
    struct page_walk walk;
    int more = fetch(tools, fd, chunk->offset + (int64_t)sizeof(chunk->head),
                     chunk->head.catalog_bytes, chunk->head.catalog_checksum);
    more = more < 0 ? more : start_walk(tools, fd, chunk, &walk);
    while (more >= 0 && (more = next_page(tools, &walk)) > 0)
        more = fetch(tools, fd, walk.offset, walk.size, walk.checksum);
    return more;
}

/* A query is answered from a *cover*: the coarsest chunks that are fine enough, in order. Whatever
 * began by the window's end has either ended by the last chunk that starts within it, or is OPEN
 * there, so later chunks matter only for links that were still on their way. */
#include "timeline/store/store_file.h"

#include "base/mem.h"
#include "timeline/store/index.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct store {
    struct cox_timeline timeline;
    int fd;
    char *name;
    struct cox_catalog *catalog;
    struct cox_chunk_index index;
    struct cox_chunk_tools tools;
    struct cox_slice_draft draft;
};

struct stop {
    const struct cox_chunk *chunk;
    double settled; /* the earliest start of those after it */
};

static size_t make_cover(const struct cox_chunk_index *index, double grain, struct stop *stops)
{
    size_t count = 0;
    for (uint32_t at = 0; at < index->exact_count; at += stops[count++].chunk->head.count)
        stops[count].chunk = cox_chunk_index_above(index, at, grain);
    double settled = INFINITY;
    for (size_t i = count; i-- > 0;) {
        stops[i].settled = COX_MIN(settled, stops[i].chunk->head.end);
        settled = COX_MIN(settled, stops[i].chunk->head.start);
    }
    return count;
}

static bool touches(const struct cox_chunk *chunk, const struct cox_query *query)
{
    return chunk->head.latest >= query->from && chunk->head.earliest <= query->to;
}

static int read_chunk(struct store *store, const struct cox_chunk *chunk,
                      const struct cox_query *query, double open_to, bool only_links,
                      struct cox_error *err)
{
    struct cox_page_reading terms = {store->catalog, query->from,    query->to,
                                     open_to,        query->details, &store->draft};
    if (cox_chunk_read(&store->tools, store->fd, chunk, query, &terms, only_links) < 0)
        return cox_chunk_fail(store->name, chunk, err);
    return 0;
}

static int give(struct store *store, struct cox_slice slice, struct cox_slice_sink sink,
                struct cox_error *err)
{
    slice.catalog = store->catalog;
    cox_slice_draft_finish(&store->draft, &slice);
    int result = sink.take(sink.arg, &slice, err);
    cox_slice_draft_clear(&store->draft);
    return result;
}

static struct cox_slice slice_of(const struct stop *stop)
{
    const struct cox_chunk_head *head = &stop->chunk->head;
    return (struct cox_slice){
        .start = head->start, .end = head->end, .settled = stop->settled, .grain = head->grain};
}

/* What is OPEN in the very last chunk has lasted as long as the timeline. */
static void stretch_open(struct store *store)
{
    for (size_t i = 0; i < store->draft.entity_count; i++) {
        struct cox_entity *entity = &store->draft.entities[i];
        if (entity->flags & COX_OPEN)
            entity->end = COX_MAX(entity->end, store->catalog->end);
    }
}

static int read_cover(struct store *store, const struct stop *stops, size_t count,
                      const struct cox_query *query, struct cox_slice_sink sink,
                      struct cox_error *err)
{
    size_t begun = count;
    while (begun && !query->true_ends && stops[begun - 1].chunk->head.start > query->to)
        begun--;
    for (size_t i = 0; i + 1 < begun; i++) {
        const struct cox_chunk *chunk = stops[i].chunk;
        bool overlaps = chunk->head.end >= query->from && chunk->head.start <= query->to;
        if ((overlaps || touches(chunk, query)) &&
            (read_chunk(store, chunk, query, -INFINITY, false, err) < 0 ||
             give(store, slice_of(&stops[i]), sink, err) < 0))
            return -1;
    }
    double start = store->catalog->start;
    struct cox_slice last = {.start = start, .end = start, .settled = start};
    if (begun) {
        last = slice_of(&stops[begun - 1]);
        if (begun == count)
            last.settled = last.end = COX_MAX(last.end, store->catalog->end);
        if (read_chunk(store, stops[begun - 1].chunk, query, last.end, false, err) < 0)
            return -1;
        if (begun == count)
            stretch_open(store);
    }
    for (size_t i = begun; i < count; i++) {
        if (stops[i].chunk->head.links && touches(stops[i].chunk, query) &&
            read_chunk(store, stops[i].chunk, query, -INFINITY, true, err) < 0)
            return -1;
    }
    last.last = true;
    return give(store, last, sink, err);
}

static int read_store(struct cox_timeline *timeline, const struct cox_query *query,
                      struct cox_slice_sink sink, struct cox_error *err)
{
    struct store *store = (struct store *)timeline;
    struct stop *stops = cox_realloc(NULL, store->index.exact_count + 1, sizeof(*stops));
    size_t count = make_cover(&store->index, query->grain, stops);
    cox_slice_draft_clear(&store->draft);
    int result = read_cover(store, stops, count, query, sink, err);
    free(stops);
    return result;
}

static int refresh(struct cox_timeline *timeline, struct cox_error *err)
{
    struct store *store = (struct store *)timeline;
    const struct cox_chunk_index *index = &store->index;
    int gained = cox_chunk_index_scan(&store->index, &store->tools, store->fd, store->name,
                                      store->catalog, err);
    if (index->exact_count)
        timeline->finished = index->chunks[index->exact[index->exact_count - 1]].head.is_last;
    return COX_MIN(gained, 1);
}

static void destroy(struct cox_timeline *timeline)
{
    struct store *store = (struct store *)timeline;
    close(store->fd);
    free(store->name);
    cox_catalog_destroy(store->catalog);
    cox_chunk_index_free(&store->index);
    cox_chunk_tools_free(&store->tools);
    cox_slice_draft_free(&store->draft);
    free(store);
}

struct cox_timeline *cox_store_file_adopt(int fd, const char *name, struct cox_error *err)
{
    static const struct cox_timeline_kind kind = {read_store, refresh, destroy};
    struct store *store = cox_alloc(1, sizeof(*store));
    store->fd = fd;
    store->name = cox_strdup(name);
    store->catalog = cox_catalog_create();
    store->timeline = (struct cox_timeline){.kind = &kind, .catalog = store->catalog};
    if (refresh(&store->timeline, err) >= 0)
        return &store->timeline;
    destroy(&store->timeline);
    return NULL;
}

struct cox_timeline *cox_store_file_open(const char *path, struct cox_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return cox_store_file_adopt(fd, path, err);
    cox_fail_errno(err, "cannot read '%s'", path);
    return NULL;
}

int64_t cox_store_file_damaged_bytes(const struct cox_timeline *store)
{
    const struct cox_chunk_index *index = &((const struct store *)store)->index;
    return index->damaged ? index->file_size - index->end : 0;
}

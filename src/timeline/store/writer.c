/* After each slice, every four chunks of a level are read back and summarised in one of the next,
 * so the writer keeps nothing but the index. A summary that fails is only left for later. */
#include "timeline/store/store_file.h"

#include "base/mem.h"
#include "timeline/store/catalog_codec.h"
#include "timeline/store/index.h"
#include "timeline/summary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    FAN = 4,
    ENTITIES_IN_GRAIN = 12, /* of a typical series, at the first level */
    FEW_ENTITIES = 8192,    /* are read quickly whatever the grain */
    FEW_LINKS = 4096,
    MOST_TRIES = 6
};

struct cox_store_writer {
    int fd;
    char *name;
    struct cox_chunk_index index;
    struct cox_catalog_mark written;
    struct cox_chunk_tools tools;
    struct cox_buf news, bytes;
    struct cox_slice_draft draft;
    struct cox_summary *summary;
    uint32_t summarise_from; /* after a failure, not before so many chunks */
};

struct cox_store_writer *cox_store_writer_create(int fd, const char *name)
{
    struct cox_store_writer *writer = cox_alloc(1, sizeof(*writer));
    writer->fd = fd;
    writer->name = cox_strdup(name);
    writer->written = (struct cox_catalog_mark){1, 1, 1, 0};
    writer->summary = cox_summary_create();
    return writer;
}

void cox_store_writer_destroy(struct cox_store_writer *writer)
{
    if (!writer)
        return;
    free(writer->name);
    cox_chunk_index_free(&writer->index);
    cox_chunk_tools_free(&writer->tools);
    cox_buf_free(&writer->news);
    cox_buf_free(&writer->bytes);
    cox_slice_draft_free(&writer->draft);
    cox_summary_destroy(writer->summary);
    free(writer);
}

static int append(struct cox_store_writer *writer, const char *data, size_t size,
                  struct cox_error *err)
{
    off_t offset = writer->index.end;
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(writer->fd, data + done, size - done, offset + (off_t)done);
        if (count < 0 && errno != EINTR) {
            cox_fail_errno(err, "cannot write '%s'", writer->name);
            if (ftruncate(writer->fd, offset) < 0)
                cox_error_hint(err, "it is whole up to its last chunk");
            return -1;
        }
        done += (size_t)COX_MAX(count, 0);
    }
    return 0;
}

static int write_chunk(struct cox_store_writer *writer, const struct cox_slice *slice,
                       struct cox_chunk_head head, struct cox_error *err)
{
    if (!writer->index.end) {
        char file_head[COX_STORE_HEAD_BYTES] = COX_STORE_MAGIC;
        file_head[strlen(COX_STORE_MAGIC)] = COX_STORE_VERSION;
        if (append(writer, file_head, sizeof(file_head), err) < 0)
            return -1;
        writer->index.end = sizeof(file_head);
    }
    cox_buf_truncate(&writer->news, 0);
    cox_catalog_encode(slice->catalog, writer->written, &writer->news);
    cox_chunk_encode(&writer->tools, slice, &writer->news, &head, &writer->bytes);
    if (!cox_chunk_head_is_sound(&head) || writer->news.size > COX_MOST_PACKED_BYTES)
        return cox_fail(err, ERANGE,
                        "cannot write '%s': its times are too large, or too much happens at once",
                        writer->name);
    if (append(writer, writer->bytes.data, writer->bytes.size, err) < 0)
        return -1;
    writer->written = cox_catalog_mark_of(slice->catalog);
    cox_chunk_index_add(&writer->index, &head);
    return 0;
}

/* The last chunks that have no parent, in order, and their sums. */
struct group {
    const struct cox_chunk *chunks[FAN];
    size_t count, links, others;
    double typical, span, grain;
    uint16_t level;
};

/* Those of the last one's level; or with `any` also higher ones, as at the end. */
static struct group last_group(const struct cox_chunk_index *index, bool any)
{
    struct group group = {0};
    for (uint32_t end = index->exact_count; end && group.count < FAN;) {
        const struct cox_chunk *chunk = cox_chunk_index_above(index, end - 1, INFINITY);
        const struct cox_chunk_head *head = &chunk->head;
        if (group.count && head->level > group.level + (any && group.count == 1))
            break;
        memmove(group.chunks + 1, group.chunks, group.count++ * sizeof(const struct cox_chunk *));
        group.chunks[0] = chunk;
        group.links += head->links;
        group.others += head->others;
        group.typical += head->typical;
        group.span += head->end - head->start;
        group.grain = COX_MAX(group.grain, head->grain);
        group.level = COX_MAX(group.level, head->level);
        end = head->first;
    }
    return group;
}

/* 1 if the summary stayed within `most` entities, 0 if not, or -1. */
static int try_grain(struct cox_store_writer *writer, const struct cox_catalog *catalog,
                     const struct group *group, double grain, size_t most, struct cox_error *err)
{
    struct cox_query all = COX_WHOLE_QUERY;
    struct cox_page_reading terms = {catalog, all.from, all.to, -INFINITY, false, &writer->draft};
    size_t most_links = COX_MAX(group->links / 8, (size_t)FEW_LINKS);
    cox_summary_start(writer->summary, grain, most_links);
    for (size_t i = 0; i < group->count; i++) {
        const struct cox_chunk *chunk = group->chunks[i];
        struct cox_slice slice = {
            .catalog = catalog, .start = chunk->head.start, .end = chunk->head.end};
        cox_slice_draft_clear(&writer->draft);
        if (cox_chunk_read(&writer->tools, writer->fd, chunk, &all, &terms, false) < 0)
            return cox_chunk_fail(writer->name, chunk, err);
        cox_slice_draft_finish(&writer->draft, &slice);
        cox_summary_add(writer->summary, &slice);
        if (cox_summary_size(writer->summary) > most + most_links * 4)
            return 0;
    }
    return 1;
}

/* A grain at which too little merges is made coarser. What no grain shrinks, such as a million
 * series of one entity, is left without a summary, which could only outgrow the memory. */
static bool summarise(struct cox_store_writer *writer, const struct cox_catalog *catalog,
                      const struct group *group)
{
    double grain = group->span * ENTITIES_IN_GRAIN / COX_MAX(group->typical, 1);
    grain = group->level ? group->grain * FAN : COX_MAX(grain, group->grain * 2);
    size_t most = group->others * 3 / 5 + FEW_ENTITIES;
    struct cox_error ignored;
    int fits = 0;
    for (int tries = 0; !fits && tries < MOST_TRIES && grain > 0 && isfinite(grain); tries++) {
        fits = try_grain(writer, catalog, group, grain, most, &ignored);
        grain = grain > group->span ? 0 : grain * FAN; /* past the span, no more would merge */
    }
    const struct cox_chunk_head *last = &group->chunks[group->count - 1]->head;
    struct cox_chunk_head head = {.level = (uint16_t)(group->level + 1),
                                  .first = group->chunks[0]->head.first};
    head.count = last->first + last->count - head.first;
    return fits > 0 && head.level < COX_MOST_CHUNK_LEVELS &&
           write_chunk(writer, cox_summary_finish(writer->summary), head, &ignored) == 0;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_store_writer *writer = arg;
    struct cox_chunk_head head = {.first = writer->index.exact_count, .count = 1};
    if (write_chunk(writer, slice, head, err) < 0)
        return -1;
    while (slice->last || writer->index.exact_count >= writer->summarise_from) {
        struct group group = last_group(&writer->index, slice->last);
        bool due =
            group.count == FAN || (slice->last && group.links + group.others > FEW_ENTITIES * 8);
        if (!due)
            break;
        if (!summarise(writer, slice->catalog, &group)) {
            writer->summarise_from = writer->index.exact_count + FAN;
            cox_summary_destroy(writer->summary); /* it may hold a track for every series */
            writer->summary = cox_summary_create();
            break;
        }
    }
    return 0;
}

struct cox_slice_sink cox_store_writer_sink(struct cox_store_writer *writer)
{
    return (struct cox_slice_sink){take, writer};
}

/* Sound chunks may lie beyond the damage, for whoever wants them back. */
static int set_aside(const struct cox_store_writer *writer, struct cox_error *err)
{
    char *path = cox_strdupf("%s.damaged", writer->name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ssize_t count = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    for (off_t at = writer->index.end; count >= 0 && at < writer->index.file_size;) {
        if ((count = sendfile(fd, writer->fd, &at, INT32_MAX)) == 0)
            break;
    }
    int result = count < 0 ? cox_fail_errno(err, "cannot write '%s'", path) : 0;
    if (fd >= 0)
        close(fd);
    free(path);
    return result;
}

static int resume(struct cox_recording *recording, struct cox_error *err)
{
    struct cox_store_writer *writer = recording->writer;
    struct cox_chunk_index *index = &writer->index;
    if (flock(writer->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return cox_fail(err, EBUSY, "'%s' is being written by another process", writer->name);
    if (cox_chunk_index_scan(index, &writer->tools, writer->fd, writer->name, recording->catalog,
                             err) < 0)
        return -1;
    if (index->damaged && set_aside(writer, err) < 0)
        return -1;
    if (index->file_size > index->end && ftruncate(writer->fd, index->end) < 0)
        return cox_fail_errno(err, "cannot write '%s'", writer->name);
    writer->written = cox_catalog_mark_of(recording->catalog);
    if (!index->exact_count)
        return 0;
    const struct cox_chunk *chunk = &index->chunks[index->exact[index->exact_count - 1]];
    struct cox_query all = COX_WHOLE_QUERY;
    struct cox_page_reading terms = {recording->catalog, all.from, all.to,
                                     -INFINITY,          true,     &writer->draft};
    if (cox_chunk_read(&writer->tools, writer->fd, chunk, &all, &terms, false) < 0)
        return cox_chunk_fail(writer->name, chunk, err);
    struct cox_slice slice = {.catalog = recording->catalog, .end = chunk->head.end};
    cox_slice_draft_finish(&writer->draft, &slice);
    return cox_recorder_resume(recording->recorder, &slice, err);
}

int cox_store_file_append(const char *path, struct cox_recording *recording, struct cox_error *err)
{
    *recording = (struct cox_recording){.fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
    if (recording->fd < 0)
        return cox_fail_errno(err, "cannot write '%s'", path);
    recording->catalog = cox_catalog_create();
    recording->writer = cox_store_writer_create(recording->fd, path);
    recording->recorder =
        cox_recorder_create(recording->catalog, cox_store_writer_sink(recording->writer));
    if (resume(recording, err) == 0)
        return 0;
    cox_recording_close(recording);
    return -1;
}

void cox_recording_close(struct cox_recording *recording)
{
    if (recording->writer)
        close(recording->fd);
    cox_recorder_destroy(recording->recorder);
    cox_store_writer_destroy(recording->writer);
    cox_catalog_destroy(recording->catalog);
    *recording = (struct cox_recording){.fd = -1};
}

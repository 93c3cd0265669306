/* A merge sort: each memoryful is sorted and appended to the file as a run, and the runs are then
 * read side by side, through a heap. If there is only one, it never leaves memory. */
#include "timeline/format/sorter.h"

#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WRITE_BYTES = 256 << 10, READ_BYTES = 16 << 10 };

struct header {
    double time;
    uint32_t rank, size;
};

struct entry {
    struct header header;
    size_t at; /* of its data in `held`, or of its run in the file */
};

struct run {
    struct entry head; /* the next record, whose header has been taken from `ahead` */
    size_t next, end;  /* in the file */
    struct cox_buf ahead;
    size_t used;
};

struct cox_sorter {
    size_t memory_bytes;
    struct cox_buf held, entries;
    size_t given; /* of the entries */
    int fd;
    const char *dir;
    size_t file_bytes;
    struct run *runs;
    size_t run_count;
    bool giving;
};

struct cox_sorter *cox_sorter_create(size_t memory_bytes)
{
    struct cox_sorter *sorter = cox_alloc(1, sizeof(*sorter));
    const char *dir = getenv("TMPDIR");
    *sorter = (struct cox_sorter){
        .memory_bytes = memory_bytes, .fd = -1, .dir = dir && *dir ? dir : "/var/tmp"};
    return sorter;
}

void cox_sorter_destroy(struct cox_sorter *sorter)
{
    if (!sorter)
        return;
    if (sorter->fd >= 0)
        close(sorter->fd);
    for (size_t i = 0; i < sorter->run_count; i++)
        cox_buf_free(&sorter->runs[i].ahead);
    free(sorter->runs);
    cox_buf_free(&sorter->held);
    cox_buf_free(&sorter->entries);
    free(sorter);
}

static int compare(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->header.time != b->header.time)
        return a->header.time < b->header.time ? -1 : 1;
    if (a->header.rank != b->header.rank)
        return a->header.rank < b->header.rank ? -1 : 1;
    return (a->at > b->at) - (a->at < b->at);
}

static struct entry *entries_of(const struct cox_sorter *sorter, size_t *count)
{
    *count = sorter->entries.size / sizeof(struct entry);
    return (struct entry *)(void *)sorter->entries.data;
}

static void sort_held(struct cox_sorter *sorter)
{
    size_t count = 0;
    struct entry *entries = entries_of(sorter, &count);
    if (count)
        qsort(entries, count, sizeof(*entries), compare);
}

static int fail(const struct cox_sorter *sorter, struct cox_error *err)
{
    cox_fail_errno(err, "cannot sort the records in '%s'", sorter->dir);
    return cox_error_hint(err, "set TMPDIR to a directory with room for them");
}

static int open_file(struct cox_sorter *sorter)
{
    char *path = cox_path_join(sorter->dir, "cox-sort-XXXXXX");
    sorter->fd = mkostemp(path, O_CLOEXEC);
    if (sorter->fd >= 0)
        unlink(path);
    free(path);
    return sorter->fd;
}

static int write_run(struct cox_sorter *sorter, struct cox_error *err)
{
    if (sorter->fd < 0 && open_file(sorter) < 0)
        return fail(sorter, err);
    sort_held(sorter);
    size_t count = 0;
    const struct entry *entries = entries_of(sorter, &count);
    struct run run = {.head.at = sorter->file_bytes, .next = sorter->file_bytes};
    struct cox_buf out = {0};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        cox_buf_add(&out, &entries[i].header, sizeof(struct header));
        cox_buf_add(&out, sorter->held.data + entries[i].at, entries[i].header.size);
        if (out.size < WRITE_BYTES && i + 1 < count)
            continue;
        result = cox_write_all(sorter->fd, out.data, out.size) < 0 ? fail(sorter, err) : 0;
        sorter->file_bytes += out.size;
        cox_buf_truncate(&out, 0);
    }
    cox_buf_free(&out);
    run.end = sorter->file_bytes;
    sorter->runs = cox_realloc(sorter->runs, sorter->run_count + 1, sizeof(run));
    sorter->runs[sorter->run_count++] = run;
    cox_buf_truncate(&sorter->held, 0);
    cox_buf_truncate(&sorter->entries, 0);
    return result;
}

int cox_sorter_add(struct cox_sorter *sorter, struct cox_sorted record, struct cox_error *err)
{
    if (sorter->held.size + sorter->entries.size > sorter->memory_bytes &&
        write_run(sorter, err) < 0)
        return -1;
    struct entry entry = {{record.time, record.rank, record.size}, sorter->held.size};
    cox_buf_add(&sorter->entries, &entry, sizeof(entry));
    cox_buf_add(&sorter->held, record.data, record.size);
    cox_buf_add_char(&sorter->held, '\0'); /* so that even empty ones differ in their place */
    return 0;
}

/* The next `size` bytes of a run, or NULL. */
static const char *take_bytes(const struct cox_sorter *sorter, struct run *run, size_t size)
{
    while (run->ahead.size - run->used < size) {
        cox_buf_consume(&run->ahead, run->used);
        run->used = 0;
        size_t wanted = COX_MIN(COX_MAX(size, (size_t)READ_BYTES), run->end - run->next);
        ssize_t count =
            pread(sorter->fd, cox_buf_reserve(&run->ahead, wanted), wanted, (off_t)run->next);
        if (count <= 0) {
            errno = count ? errno : EIO;
            return NULL;
        }
        cox_buf_commit(&run->ahead, (size_t)count);
        run->next += (size_t)count;
    }
    run->used += size;
    return run->ahead.data + run->used - size;
}

static int take_header(const struct cox_sorter *sorter, struct run *run, struct cox_error *err)
{
    const char *header = take_bytes(sorter, run, sizeof(struct header));
    if (!header)
        return fail(sorter, err);
    memcpy(&run->head.header, header, sizeof(struct header));
    return 0;
}

static int begin_merge(struct cox_sorter *sorter, struct cox_error *err)
{
    if (write_run(sorter, err) < 0)
        return -1;
    cox_buf_free(&sorter->held);
    cox_buf_free(&sorter->entries);
    for (size_t i = 0; i < sorter->run_count; i++) {
        if (take_header(sorter, &sorter->runs[i], err) < 0)
            return -1;
    }
    qsort(sorter->runs, sorter->run_count, sizeof(struct run), compare); /* which makes a heap */
    return 0;
}

/* Move the first run on from the record that it gave, and let it sink to its place. */
static int step_merge(struct cox_sorter *sorter, struct cox_error *err)
{
    struct run *runs = sorter->runs;
    if (runs->next == runs->end && runs->used == runs->ahead.size) {
        cox_buf_free(&runs->ahead);
        runs[0] = runs[--sorter->run_count];
    } else if (take_header(sorter, runs, err) < 0) {
        return -1;
    }
    for (size_t at = 0, child = 1; child < sorter->run_count; at = child, child = at * 2 + 1) {
        child += child + 1 < sorter->run_count && compare(&runs[child + 1], &runs[child]) < 0;
        if (compare(&runs[at], &runs[child]) < 0)
            break;
        struct run sinking = runs[at];
        runs[at] = runs[child];
        runs[child] = sinking;
    }
    return 0;
}

int cox_sorter_next(struct cox_sorter *sorter, struct cox_sorted *record, struct cox_error *err)
{
    bool first = !sorter->giving;
    sorter->giving = true;
    const struct entry *entry = NULL;
    const char *data = NULL;
    if (sorter->fd < 0) {
        size_t count = 0;
        if (first)
            sort_held(sorter);
        entry = entries_of(sorter, &count);
        if (sorter->given == count)
            return 0;
        entry += sorter->given++;
        data = sorter->held.data + entry->at;
    } else {
        if (sorter->run_count && (first ? begin_merge : step_merge)(sorter, err) < 0)
            return -1;
        if (!sorter->run_count)
            return 0;
        entry = &sorter->runs->head;
        if (!(data = take_bytes(sorter, sorter->runs, entry->header.size)))
            return fail(sorter, err);
    }
    *record = (struct cox_sorted){entry->header.time, entry->header.rank, entry->header.size, data};
    return 1;
}

/* Changes come series by series, in long rising runs, so those in memory are sorted by merging such
 * runs. The sorted runs on disk and the one in memory are then merged through a heap. */
#include "timeline/filter/agenda.h"

#include "base/fs.h"
#include "base/mem.h"
#include "timeline/scratch.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_AHEAD = 256 };

struct run {
    struct cox_change *changes;
    size_t first, count;
    off_t next, end; /* of what is still on disk */
    off_t age;       /* of two changes at one time, that of the run with the lesser came first */
};

struct cox_agenda {
    struct run held;
    struct cox_change *spare;
    size_t capacity, spare_capacity, most_held;
    bool sorted;
    double least; /* of those held, while they are not sorted */

    struct run *heap;
    size_t run_count;
    int fd;
    off_t file_size;
    bool failed;
    struct cox_error failure;
};

struct cox_agenda *cox_agenda_create(size_t most_held)
{
    struct cox_agenda *agenda = cox_alloc(1, sizeof(*agenda));
    agenda->most_held = most_held;
    agenda->sorted = true;
    agenda->fd = -1;
    return agenda;
}

void cox_agenda_destroy(struct cox_agenda *agenda)
{
    if (!agenda)
        return;
    for (size_t i = 0; i < agenda->run_count; i++)
        free(agenda->heap[i].changes);
    if (agenda->fd >= 0)
        close(agenda->fd);
    free(agenda->heap);
    free(agenda->held.changes);
    free(agenda->spare);
    free(agenda);
}

int cox_agenda_check(const struct cox_agenda *agenda, struct cox_error *err)
{
    if (agenda->failed)
        *err = agenda->failure;
    return agenda->failed ? -1 : 0;
}

static void fail(struct cox_agenda *agenda)
{
    if (!agenda->failed)
        cox_scratch_fail(&agenda->failure);
    agenda->failed = true;
}

static const struct cox_change *end_of_rise(const struct cox_change *at,
                                            const struct cox_change *end)
{
    while (at < end && ++at < end && at[-1].time <= at->time)
        continue;
    return at;
}

static void merge(const struct cox_change *left, const struct cox_change *middle,
                  const struct cox_change *end, struct cox_change *out)
{
    const struct cox_change *right = middle;
    while (left < middle && right < end) {
        bool from_right = right->time < left->time;
        *out++ = *(from_right ? right : left);
        right += from_right;
        left += !from_right;
    }
    memcpy(out, left, (size_t)(middle - left) * sizeof(*out));
    memcpy(out + (middle - left), right, (size_t)(end - right) * sizeof(*out));
}

static void sort_held(struct cox_agenda *agenda)
{
    struct run *held = &agenda->held;
    if (agenda->spare_capacity < agenda->capacity) {
        free(agenda->spare);
        agenda->spare = cox_realloc(NULL, agenda->capacity, sizeof(struct cox_change));
        agenda->spare_capacity = agenda->capacity;
    }
    for (size_t merges = 2; merges > 1;) {
        const struct cox_change *end = held->changes + held->count;
        merges = 0;
        for (const struct cox_change *left = held->changes; left < end; merges++) {
            const struct cox_change *middle = end_of_rise(left, end);
            const struct cox_change *right_end = end_of_rise(middle, end);
            merge(left, middle, right_end, agenda->spare + (left - held->changes));
            left = right_end;
        }
        struct cox_change *merged = agenda->spare;
        agenda->spare = held->changes;
        held->changes = merged;
    }
    agenda->sorted = true;
}

static bool comes_before(const struct run *a, const struct run *b)
{
    double time = a->changes[a->first].time;
    double other = b->changes[b->first].time;
    return time < other || (time == other && a->age < b->age);
}

static void swap(struct run *a, struct run *b)
{
    struct run kept = *a;
    *a = *b;
    *b = kept;
}

/* False at its end. */
static bool refill(struct cox_agenda *agenda, struct run *run)
{
    size_t size = COX_MIN((size_t)(run->end - run->next), READ_AHEAD * sizeof(struct cox_change));
    errno = EIO;
    if (size && pread(agenda->fd, run->changes, size, run->next) != (ssize_t)size) {
        fail(agenda);
        size = 0;
    }
    run->next += (off_t)size;
    run->first = 0;
    run->count = size / sizeof(struct cox_change);
    return size;
}

static void spill(struct cox_agenda *agenda)
{
    sort_held(agenda);
    size_t size = agenda->held.count * sizeof(struct cox_change);
    agenda->held.count = 0;
    if (agenda->fd < 0 && !agenda->failed)
        agenda->failed = (agenda->fd = cox_scratch_open(&agenda->failure)) < 0;
    if (agenda->failed || cox_write_all(agenda->fd, agenda->held.changes, size) < 0) {
        fail(agenda);
        return;
    }
    struct run run = {.changes = cox_alloc(READ_AHEAD, sizeof(struct cox_change)),
                      .next = agenda->file_size,
                      .end = agenda->file_size + (off_t)size,
                      .age = agenda->file_size};
    agenda->file_size = run.end;
    refill(agenda, &run);
    struct run *heap = agenda->heap = cox_realloc(agenda->heap, agenda->run_count + 1, sizeof(run));
    size_t at = agenda->run_count++;
    for (heap[at] = run; at && comes_before(&heap[at], &heap[(at - 1) / 2]); at = (at - 1) / 2)
        swap(&heap[at], &heap[(at - 1) / 2]);
}

void cox_agenda_add(struct cox_agenda *agenda, const struct cox_change *change)
{
    struct run *held = &agenda->held;
    if (held->first) {
        held->count -= held->first;
        memmove(held->changes, held->changes + held->first, held->count * sizeof(*change));
        held->first = 0;
    }
    if (held->count == agenda->most_held)
        spill(agenda);
    if (held->count == agenda->capacity) {
        agenda->capacity = COX_MIN(agenda->capacity * 4 + 64, agenda->most_held);
        held->changes = cox_realloc(held->changes, agenda->capacity, sizeof(*change));
    }
    if (agenda->sorted)
        agenda->least = held->count ? held->changes[0].time : INFINITY;
    agenda->sorted = false;
    agenda->least = COX_MIN(agenda->least, change->time);
    held->changes[held->count++] = *change;
}

/* What is held is the youngest. */
static bool held_is_first(const struct cox_agenda *agenda)
{
    const struct run *held = &agenda->held;
    return agenda->sorted && held->first < held->count &&
           (!agenda->run_count ||
            held->changes[held->first].time < agenda->heap->changes[agenda->heap->first].time);
}

const struct cox_change *cox_agenda_first(struct cox_agenda *agenda, double time)
{
    if (!agenda->sorted && agenda->least < time)
        sort_held(agenda);
    bool from_held = held_is_first(agenda);
    if (agenda->failed || (!from_held && !agenda->run_count))
        return NULL;
    const struct run *run = from_held ? &agenda->held : agenda->heap;
    return run->changes[run->first].time < time ? &run->changes[run->first] : NULL;
}

void cox_agenda_drop_first(struct cox_agenda *agenda)
{
    if (held_is_first(agenda)) {
        agenda->held.first++;
        return;
    }
    struct run *heap = agenda->heap;
    if (++heap->first == heap->count && !refill(agenda, heap)) {
        swap(heap, &heap[--agenda->run_count]);
        free(heap[agenda->run_count].changes);
    }
    for (size_t at = 0, child = 1; child < agenda->run_count; at = child, child = at * 2 + 1) {
        child += child + 1 < agenda->run_count && comes_before(&heap[child + 1], &heap[child]);
        if (!comes_before(&heap[child], &heap[at]))
            break;
        swap(&heap[at], &heap[child]);
    }
    if (!agenda->run_count) { /* an endless stream must not fill the disk */
        close(agenda->fd);
        agenda->fd = -1;
        agenda->file_size = 0;
    }
}

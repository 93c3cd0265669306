#include "server/monitor/note.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

void cox_notes_add(struct cox_notes *notes, struct cox_note note)
{
    const char **texts[] = {&note.host, &note.pool, &note.group, &note.name, &note.owner};
    size_t size = sizeof(note) + note.readings_size;
    for (size_t i = 0; i < COX_COUNT(texts); i++)
        size += *texts[i] ? strlen(*texts[i]) + 1 : 0;
    struct cox_note *copy = cox_alloc(1, size);
    char *at = (char *)(copy + 1);
    for (size_t i = 0; i < COX_COUNT(texts); i++) {
        if (*texts[i]) {
            char *end = stpcpy(at, *texts[i]);
            *texts[i] = at;
            at = end + 1;
        }
    }
    if (note.readings_size)
        note.readings = memcpy(at, note.readings, note.readings_size);
    note.number = notes->count;
    *copy = note;
    if (notes->count == notes->capacity) {
        notes->capacity = notes->capacity * 2 + 16;
        notes->items = cox_realloc(notes->items, notes->capacity, sizeof(struct cox_note *));
    }
    notes->items[notes->count++] = copy;
    notes->bytes += size;
}

static int by_time(const void *left, const void *right)
{
    const struct cox_note *a = *(struct cox_note *const *)left;
    const struct cox_note *b = *(struct cox_note *const *)right;
    if (a->time_ms != b->time_ms)
        return a->time_ms < b->time_ms ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

void cox_notes_sort(struct cox_notes *notes)
{
    if (notes->count)
        qsort(notes->items, notes->count, sizeof(struct cox_note *), by_time);
}

void cox_notes_free(struct cox_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->items[i]);
    free(notes->items);
    *notes = (struct cox_notes){0};
}

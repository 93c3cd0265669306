#include "timeline/names.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK_BYTES = 1024, MOST_BLOCK_BYTES = 256 << 10 };

struct cox_arena_block {
    struct cox_arena_block *earlier;
    char data[];
};

char *cox_arena_take(struct cox_arena *arena, size_t size)
{
    if (!arena->block || size > arena->capacity - arena->used) {
        size_t usual = COX_MIN(arena->capacity * 2 + FIRST_BLOCK_BYTES, (size_t)MOST_BLOCK_BYTES);
        arena->capacity = COX_MAX(size, usual);
        struct cox_arena_block *block = cox_realloc(NULL, 1, sizeof(*block) + arena->capacity);
        block->earlier = arena->block;
        arena->block = block;
        arena->used = 0;
    }
    arena->used += size;
    arena->total_bytes += size;
    return arena->block->data + arena->used - size;
}

const char *cox_arena_copy(struct cox_arena *arena, const char *data, size_t size)
{
    char *copy = cox_arena_take(arena, size + 1);
    memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void cox_arena_clear(struct cox_arena *arena)
{
    while (arena->block && arena->block->earlier) {
        struct cox_arena_block *gone = arena->block->earlier;
        arena->block->earlier = gone->earlier;
        free(gone);
    }
    arena->used = arena->total_bytes = 0;
}

void cox_arena_free(struct cox_arena *arena)
{
    cox_arena_clear(arena);
    free(arena->block);
    *arena = (struct cox_arena){0};
}

uint64_t cox_long_name_hash(const char *name, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += COX_SHORT_NAME) {
        uint64_t word = 0;
        memcpy(&word, name + COX_MIN(at, size - COX_SHORT_NAME), COX_SHORT_NAME);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash;
}

static void grow(struct cox_names *names)
{
    struct cox_names old = *names;
    names->capacity = old.capacity ? old.capacity * 2 : 64;
    names->entries = cox_alloc(names->capacity, sizeof(*names->entries));
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.entries[i].number)
            continue;
        size_t at = cox_name_home(names, old.entries[i].scope, old.entries[i].word);
        while (names->entries[at].number)
            at = (at + 1) & (names->capacity - 1);
        names->entries[at] = old.entries[i];
    }
    free(old.entries);
}

void cox_names_put(struct cox_names *names, uint64_t scope, const char *name, size_t size,
                   uint32_t number)
{
    /* A small table is kept sparse, since a second probe is a branch that is guessed wrong. */
    if (names->count * (names->capacity < 4096 ? 8 : 2) >= names->capacity)
        grow(names);
    struct cox_name_entry *entry = cox_name_probe(names, scope, name, size);
    if (!entry->number) {
        char *copy = size > COX_SHORT_NAME ? cox_memdup(name, size) : NULL;
        *entry = (struct cox_name_entry){scope, cox_name_word(name, size), copy, (uint32_t)size, 0};
        names->count++;
    }
    entry->number = number;
}

uint32_t cox_names_remove(struct cox_names *names, uint64_t scope, const char *name, size_t size)
{
    struct cox_name_entry *entry = names->count ? cox_name_probe(names, scope, name, size) : NULL;
    if (!entry || !entry->number)
        return 0;
    uint32_t number = entry->number;
    free(entry->long_name);
    size_t mask = names->capacity - 1;
    size_t hole = (size_t)(entry - names->entries);
    for (size_t i = (hole + 1) & mask; names->entries[i].number; i = (i + 1) & mask) {
        size_t home = cox_name_home(names, names->entries[i].scope, names->entries[i].word);
        if (((i - home) & mask) >= ((i - hole) & mask)) {
            names->entries[hole] = names->entries[i];
            hole = i;
        }
    }
    names->entries[hole] = (struct cox_name_entry){0};
    names->count--;
    return number;
}

void cox_names_free(struct cox_names *names)
{
    for (size_t i = 0; i < names->capacity; i++)
        free(names->entries[i].long_name);
    free(names->entries);
    *names = (struct cox_names){0};
}

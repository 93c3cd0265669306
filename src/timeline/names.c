/* The table is open-addressed. Most names in a trace are a few bytes long, so those of up to eight
 * are kept in their entries and compared as one word. */
#include "timeline/names.h"

#include "base/mem.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK_BYTES = 1024, MOST_BLOCK_BYTES = 256 << 10, WORD = 8 };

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

struct cox_name_entry {
    uint64_t scope;
    uint64_t word; /* a short name itself, or the hash of a long one */
    char *long_name;
    uint32_t size;
    uint32_t number; /* 0 in a free entry */
};

static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
    return bits ^ bits >> 29;
}

/* Overlapping loads, which together with the size tell any two short names apart. */
static inline uint64_t word_of(const char *name, size_t size)
{
    if (size > WORD) {
        uint64_t hash = size;
        uint64_t word = 0;
        for (size_t i = 0; i + WORD < size; i += WORD) {
            memcpy(&word, name + i, WORD);
            hash = mix(hash ^ word);
        }
        memcpy(&word, name + size - WORD, WORD);
        return mix(hash ^ word);
    }
    if (size >= sizeof(uint32_t)) {
        uint32_t head = 0;
        uint32_t tail = 0;
        memcpy(&head, name, sizeof(head));
        memcpy(&tail, name + size - sizeof(tail), sizeof(tail));
        return (uint64_t)head << 32 | tail;
    }
    const unsigned char *bytes = (const unsigned char *)name;
    return size ? (uint64_t)(bytes[0] << 16 | bytes[size / 2] << 8 | bytes[size - 1]) : 0;
}

static inline size_t home_of(const struct cox_names *names, uint64_t scope, uint64_t word)
{
    return mix(word + scope * 0xd6e8feb86659fd93U) & (names->capacity - 1);
}

/* Its entry, or the free one where it would go. */
static inline struct cox_name_entry *probe(const struct cox_names *names, uint64_t scope,
                                           const char *name, size_t size)
{
    uint64_t word = word_of(name, size);
    for (size_t i = home_of(names, scope, word);; i = (i + 1) & (names->capacity - 1)) {
        struct cox_name_entry *entry = &names->entries[i];
        if (!entry->number ||
            (entry->word == word && entry->scope == scope && entry->size == size &&
             (size <= WORD || memcmp(entry->long_name, name, size) == 0)))
            return entry;
    }
}

uint32_t cox_names_get(const struct cox_names *names, uint64_t scope, const char *name, size_t size)
{
    return names->count ? probe(names, scope, name, size)->number : 0;
}

static void grow(struct cox_names *names)
{
    struct cox_names old = *names;
    names->capacity = old.capacity ? old.capacity * 2 : 64;
    names->entries = cox_alloc(names->capacity, sizeof(*names->entries));
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.entries[i].number)
            continue;
        size_t at = home_of(names, old.entries[i].scope, old.entries[i].word);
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
    struct cox_name_entry *entry = probe(names, scope, name, size);
    if (!entry->number) {
        char *copy = size > WORD ? cox_memdup(name, size) : NULL;
        *entry = (struct cox_name_entry){scope, word_of(name, size), copy, (uint32_t)size, 0};
        names->count++;
    }
    entry->number = number;
}

uint32_t cox_names_remove(struct cox_names *names, uint64_t scope, const char *name, size_t size)
{
    struct cox_name_entry *entry = names->count ? probe(names, scope, name, size) : NULL;
    if (!entry || !entry->number)
        return 0;
    uint32_t number = entry->number;
    free(entry->long_name);
    size_t mask = names->capacity - 1;
    size_t hole = (size_t)(entry - names->entries);
    for (size_t i = (hole + 1) & mask; names->entries[i].number; i = (i + 1) & mask) {
        size_t home = home_of(names, names->entries[i].scope, names->entries[i].word);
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

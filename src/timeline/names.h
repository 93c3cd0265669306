/* names.h - text that stays where it is put, and a table from text to numbers. Zeroed, both are
 * empty. */
#ifndef COX_NAMES_H
#define COX_NAMES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cox_arena {
    struct cox_arena_block *block;
    size_t used, capacity; /* of that block */
    size_t total_bytes;    /* given out */
};

char *cox_arena_take(struct cox_arena *arena, size_t size) __attribute__((returns_nonnull));
const char *cox_arena_copy(struct cox_arena *arena, const char *data, size_t size); /* adds a NUL */
void cox_arena_clear(struct cox_arena *arena); /* keeps a block for next time */
void cox_arena_free(struct cox_arena *arena);

/* A key is a `scope` and some bytes, which the table copies. 0 is not a number that it can hold. */
struct cox_names {
    struct cox_name_entry *entries;
    size_t capacity, count;
};

void cox_names_put(struct cox_names *names, uint64_t scope, const char *name, size_t size,
                   uint32_t number);
uint32_t cox_names_remove(struct cox_names *names, uint64_t scope, const char *name, size_t size);
void cox_names_free(struct cox_names *names);

/* A trace is several look-ups a line, so those are inline. The table is open-addressed, and a short
 * name is kept in its entry and compared as one word. */
enum { COX_SHORT_NAME = 8 };

struct cox_name_entry {
    uint64_t scope;
    uint64_t word; /* a short name itself, or the hash of a long one */
    char *long_name;
    uint32_t size;
    uint32_t number; /* 0 in a free entry */
};

uint64_t cox_long_name_hash(const char *name, size_t size);

/* Overlapping loads, which together with the size tell any two short names apart. */
static inline uint64_t cox_name_word(const char *name, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)name;
    if (size - 1 < 3)
        return (uint64_t)(bytes[0] << 16 | bytes[size / 2] << 8 | bytes[size - 1]);
    if (size > COX_SHORT_NAME || !size)
        return cox_long_name_hash(name, size);
    uint32_t head = 0;
    uint32_t tail = 0;
    memcpy(&head, name, sizeof(head));
    memcpy(&tail, name + size - sizeof(tail), sizeof(tail));
    return (uint64_t)head << 32 | tail;
}

static inline size_t cox_name_home(const struct cox_names *names, uint64_t scope, uint64_t word)
{
    uint64_t mixed = (word + scope * 0xd6e8feb86659fd93U) * 0x9e3779b97f4a7c15U;
    return mixed >> (__builtin_clzll(names->capacity) + 1);
}

/* Its entry, or the free one where it would go. */
__attribute__((always_inline)) static inline struct cox_name_entry *
cox_name_probe(const struct cox_names *names, uint64_t scope, const char *name, size_t size)
{
    uint64_t word = cox_name_word(name, size);
    for (size_t i = cox_name_home(names, scope, word);; i = (i + 1) & (names->capacity - 1)) {
        struct cox_name_entry *entry = &names->entries[i];
        if (!entry->number ||
            (entry->word == word && entry->scope == scope && entry->size == size &&
             (size <= COX_SHORT_NAME || !memcmp(entry->long_name, name, size))))
            return entry;
    }
}

/* 0 if absent. */
__attribute__((always_inline)) static inline uint32_t
cox_names_get(const struct cox_names *names, uint64_t scope, const char *name, size_t size)
{
    return names->count ? cox_name_probe(names, scope, name, size)->number : 0;
}

#endif

/* names.h - text that stays where it is put, and a table from text to numbers. Zeroed, both are
 * empty. */
#ifndef COX_NAMES_H
#define COX_NAMES_H

#include <stddef.h>
#include <stdint.h>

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

uint32_t cox_names_get(const struct cox_names *names, uint64_t scope, const char *name,
                       size_t size); /* 0 if absent */
void cox_names_put(struct cox_names *names, uint64_t scope, const char *name, size_t size,
                   uint32_t number);
uint32_t cox_names_remove(struct cox_names *names, uint64_t scope, const char *name, size_t size);
void cox_names_free(struct cox_names *names);

#endif

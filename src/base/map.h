/* map.h - a hash table from integers to pointers. A zeroed struct is an empty map. */
#ifndef COX_MAP_H
#define COX_MAP_H

#include <stddef.h>
#include <stdint.h>

struct cox_map_entry {
    int64_t key;
    void *value; /* NULL in a free entry */
};

struct cox_map {
    struct cox_map_entry *entries;
    size_t capacity;
    size_t count;
};

void *cox_map_get(const struct cox_map *map, int64_t key);       /* NULL if absent */
void cox_map_put(struct cox_map *map, int64_t key, void *value); /* `value` is not NULL */
void *cox_map_remove(struct cox_map *map, int64_t key);          /* the old value, or NULL */
/* The next value, in no order, or NULL. `*cursor` starts at 0; the map must not change. */
void *cox_map_next(const struct cox_map *map, size_t *cursor);
void cox_map_free(struct cox_map *map); /* not the values */

#endif

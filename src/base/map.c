/* Linear probing; a removal shifts its followers back, so there are no tombstones. */
#include "base/map.h"

#include "base/mem.h"

#include <assert.h>
#include <stdlib.h>

static size_t home_of(const struct cox_map *map, int64_t key)
{
    return (size_t)((uint64_t)key * 0x9e3779b97f4a7c15U >> 32) & (map->capacity - 1);
}

static size_t find(const struct cox_map *map, int64_t key)
{
    size_t i = home_of(map, key);
    while (map->entries[i].value && map->entries[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return i;
}

void *cox_map_get(const struct cox_map *map, int64_t key)
{
    return map->count ? map->entries[find(map, key)].value : NULL;
}

static void grow(struct cox_map *map)
{
    struct cox_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 8;
    map->entries = cox_alloc(map->capacity, sizeof(*map->entries));
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].value)
            map->entries[find(map, old.entries[i].key)] = old.entries[i];
    }
    free(old.entries);
}

void cox_map_put(struct cox_map *map, int64_t key, void *value)
{
    assert(value);
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct cox_map_entry *entry = &map->entries[find(map, key)];
    map->count += !entry->value;
    *entry = (struct cox_map_entry){key, value};
}

void *cox_map_remove(struct cox_map *map, int64_t key)
{
    if (!map->count)
        return NULL;
    size_t mask = map->capacity - 1;
    size_t hole = find(map, key);
    void *value = map->entries[hole].value;
    if (!value)
        return NULL;
    for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
        if (((i - home_of(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
            map->entries[hole] = map->entries[i];
            hole = i;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

void *cox_map_next(const struct cox_map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->entries[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void cox_map_free(struct cox_map *map)
{
    free(map->entries);
    *map = (struct cox_map){0};
}

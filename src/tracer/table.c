#include "tracer/table.h"

#include <stdlib.h>

static struct cox_table_entry **bucket_of(const struct cox_handle_table *table, uintptr_t key)
{
    return &table->buckets[(key * 0x9e3779b97f4a7c15U >> 32) & (table->bucket_count - 1)];
}

/* Without memory the chains only grow longer. Entries of one key keep their order. */
static void grow(struct cox_handle_table *table)
{
    struct cox_table_entry **old = table->buckets;
    size_t old_count = table->bucket_count;
    void *larger = calloc(old_count * 2, sizeof(struct cox_table_entry *));
    if (!larger)
        return;
    table->buckets = larger;
    table->bucket_count *= 2;
    for (size_t i = 0; i < old_count; i++) {
        for (struct cox_table_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            struct cox_table_entry **end = bucket_of(table, entry->key);
            while (*end)
                end = &(*end)->next;
            entry->next = NULL;
            *end = entry;
        }
    }
    if (old != table->first_buckets)
        free((void *)old);
}

void cox_handles_add(struct cox_handle_table *table, struct cox_table_entry *entry)
{
    if (!table->buckets) {
        table->buckets = table->first_buckets;
        table->bucket_count = COX_TABLE_FIRST_BUCKETS;
    }
    if (++table->count > table->bucket_count)
        grow(table);
    struct cox_table_entry **bucket = bucket_of(table, entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

void *cox_handles_find(const struct cox_handle_table *table, uintptr_t key)
{
    struct cox_table_entry *entry = table->count ? *bucket_of(table, key) : NULL;
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

void cox_handles_remove(struct cox_handle_table *table, const struct cox_table_entry *entry)
{
    struct cox_table_entry **at = bucket_of(table, entry->key);
    while (*at != entry)
        at = &(*at)->next;
    *at = entry->next;
    table->count--;
}

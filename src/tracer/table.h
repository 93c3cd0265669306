/* table.h - a hash table from handles to pointers. A zeroed struct is empty.
 *
 * Unlike base/map.h, it does not end the program when memory runs out. */
#ifndef COX_TRACER_TABLE_H
#define COX_TRACER_TABLE_H

#include <stddef.h>
#include <stdint.h>

/* The first member of whatever is kept. */
struct cox_table_entry {
    struct cox_table_entry *next;
    uintptr_t key;
};

enum { COX_TABLE_FIRST_BUCKETS = 64 };

struct cox_handle_table {
    struct cox_table_entry **buckets, *first_buckets[COX_TABLE_FIRST_BUCKETS];
    size_t bucket_count, count;
};

/* An entry hides an older one of the same key, since MPI gives a handle out again before the thread
 * that has finished with it can say so. */
void cox_handles_add(struct cox_handle_table *table, struct cox_table_entry *entry);
void *cox_handles_find(const struct cox_handle_table *table, uintptr_t key);
void cox_handles_remove(struct cox_handle_table *table, const struct cox_table_entry *entry);

#endif

/* heap.h - a priority queue of pointers. One with only `precedes` and `moved` set is empty. */
#ifndef COX_HEAP_H
#define COX_HEAP_H

#include <stdbool.h>
#include <stddef.h>

struct cox_heap {
    bool (*precedes)(const void *item, const void *other);
    void (*moved)(void *item, size_t index); /* for items that must be found again; may be NULL */
    void **items;                            /* the first of them precedes all others */
    size_t count, capacity;
};

void cox_heap_add(struct cox_heap *heap, void *item);
void *cox_heap_first(const struct cox_heap *heap); /* or NULL */
void *cox_heap_take(struct cox_heap *heap);        /* the first, or NULL */
void cox_heap_remove(struct cox_heap *heap, size_t index);
void cox_heap_reorder(struct cox_heap *heap, size_t index); /* after a change to that item */
void cox_heap_free(struct cox_heap *heap);                  /* not the items; it is left empty */

/* Of heaps with the same `precedes`, the one whose first item precedes the others'; or NULL. It
 * merges orders that hold within each heap and need not be consistent across them. */
struct cox_heap *cox_heap_of_foremost(struct cox_heap *heaps, size_t count);

#endif

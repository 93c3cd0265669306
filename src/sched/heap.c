#include "sched/heap.h"

#include "base/mem.h"

#include <stdlib.h>

static void put(struct cox_heap *heap, size_t index, void *item)
{
    heap->items[index] = item;
    if (heap->moved)
        heap->moved(item, index);
}

void cox_heap_reorder(struct cox_heap *heap, size_t index)
{
    void **items = heap->items;
    void *item = items[index];
    for (; index && heap->precedes(item, items[(index - 1) / 2]); index = (index - 1) / 2)
        put(heap, index, items[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < heap->count; index = child) {
        child += child + 1 < heap->count && heap->precedes(items[child + 1], items[child]);
        if (!heap->precedes(items[child], item))
            break;
        put(heap, index, items[child]);
    }
    put(heap, index, item);
}

void cox_heap_add(struct cox_heap *heap, void *item)
{
    if (heap->count == heap->capacity) {
        heap->capacity = heap->capacity * 2 + 16;
        heap->items = cox_realloc(heap->items, heap->capacity, sizeof(void *));
    }
    heap->items[heap->count++] = item;
    cox_heap_reorder(heap, heap->count - 1);
}

void *cox_heap_first(const struct cox_heap *heap)
{
    return heap->count ? heap->items[0] : NULL;
}

void cox_heap_remove(struct cox_heap *heap, size_t index)
{
    heap->items[index] = heap->items[--heap->count];
    if (index < heap->count)
        cox_heap_reorder(heap, index);
}

void *cox_heap_take(struct cox_heap *heap)
{
    void *first = cox_heap_first(heap);
    if (first)
        cox_heap_remove(heap, 0);
    return first;
}

void cox_heap_free(struct cox_heap *heap)
{
    free(heap->items);
    *heap = (struct cox_heap){.precedes = heap->precedes, .moved = heap->moved};
}

struct cox_heap *cox_heap_of_foremost(struct cox_heap *heaps, size_t count)
{
    struct cox_heap *best = NULL;
    for (struct cox_heap *heap = heaps; heap < heaps + count; heap++) {
        if (heap->count && (!best || heap->precedes(heap->items[0], best->items[0])))
            best = heap;
    }
    return best;
}

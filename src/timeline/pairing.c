#include "timeline/pairing.h"

#include "base/mem.h"

#include <stdlib.h>

static uint32_t keep(struct cox_pairing *pairing, const struct cox_waiting_half *half)
{
    uint32_t index = pairing->first_free;
    if (index) {
        pairing->first_free = pairing->halves[index].next;
    } else {
        index = ++pairing->used;
        if (index >= pairing->capacity) {
            pairing->capacity = index * 2;
            pairing->halves = cox_realloc(pairing->halves, pairing->capacity, sizeof(*half));
        }
    }
    pairing->halves[index] = *half;
    pairing->halves[index].next = 0;
    pairing->halves[index].last = index;
    pairing->count++;
    return index;
}

bool cox_pairing_meet(struct cox_pairing *pairing, uint64_t scope, const char *key, size_t key_size,
                      const struct cox_waiting_half *half, struct cox_waiting_half *other)
{
    uint32_t first = cox_names_remove(&pairing->by_key, scope, key, key_size);
    bool met = first && pairing->halves[first].is_end != half->is_end;
    if (met) {
        *other = pairing->halves[first];
        pairing->halves[first] = (struct cox_waiting_half){.next = pairing->first_free};
        pairing->first_free = first;
        pairing->count--;
        first = other->next;
        if (first)
            pairing->halves[first].last = other->last;
    } else {
        uint32_t index = keep(pairing, half);
        if (first)
            pairing->halves[pairing->halves[first].last].next = index;
        first = first ? first : index;
        pairing->halves[first].last = index;
    }
    if (first)
        cox_names_put(&pairing->by_key, scope, key, key_size, first);
    return met;
}

void cox_pairing_free(struct cox_pairing *pairing)
{
    for (uint32_t i = 1; i <= pairing->used; i++)
        free(pairing->halves[i].details);
    free(pairing->halves);
    cox_names_free(&pairing->by_key);
    *pairing = (struct cox_pairing){0};
}

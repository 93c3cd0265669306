/* pairing.h - halves of links that wait for their other halves. A zeroed struct has none. */
#ifndef COX_PAIRING_H
#define COX_PAIRING_H

#include "timeline/names.h"

#include <stdbool.h>

struct cox_waiting_half {
    double time;
    uint32_t container, value;
    char *details; /* or NULL */
    bool is_end;
    uint32_t next, last; /* in the line for its key; `last` is kept by the first */
};

struct cox_pairing {
    struct cox_names by_key;
    struct cox_waiting_half *halves; /* from 1 */
    uint32_t used, capacity, first_free;
    size_t count;
};

/* If a half of the other side waits under this key, remove it into `other`, whose details the
 * caller then frees. Otherwise `half` waits, with its details taken, and the result is false. */
bool cox_pairing_meet(struct cox_pairing *pairing, uint64_t scope, const char *key, size_t key_size,
                      const struct cox_waiting_half *half, struct cox_waiting_half *other);
void cox_pairing_free(struct cox_pairing *pairing);

#endif

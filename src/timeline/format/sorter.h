/* sorter.h - puts more records in order than memory holds. */
#ifndef COX_SORTER_H
#define COX_SORTER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* They come back by time, then by rank, then as they were added. */
struct cox_sorted {
    double time;
    uint32_t rank, size;
    const char *data; /* not aligned */
};

struct cox_sorter;

/* What is over `memory_bytes` waits in a file with no name, under $TMPDIR or else /var/tmp. */
struct cox_sorter *cox_sorter_create(size_t memory_bytes);
void cox_sorter_destroy(struct cox_sorter *sorter);

int cox_sorter_add(struct cox_sorter *sorter, struct cox_sorted record, struct cox_error *err);
/* Once all are added: 1 with the next, which lasts until the next call; 0 at the end; or -1. */
int cox_sorter_next(struct cox_sorter *sorter, struct cox_sorted *record, struct cox_error *err);

#endif

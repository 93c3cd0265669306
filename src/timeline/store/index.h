/* index.h - the chunks of a store, in the order of the file. A zeroed struct has none. */
#ifndef COX_CHUNK_INDEX_H
#define COX_CHUNK_INDEX_H

#include "timeline/store/chunk.h"

struct cox_chunk_index {
    struct cox_chunk *chunks;
    uint32_t *exact; /* the indexes of those of level 0 */
    uint32_t count, exact_count, capacity;
    int64_t end; /* of the last whole chunk; 0 while the file lacks its head */
    int64_t file_size;
    bool damaged; /* what follows `end` is not merely a chunk that is unfinished */
};

/* A summary must stand for just what some chunks that have no parent yet stand for. */
bool cox_chunk_index_accepts(const struct cox_chunk_index *index,
                             const struct cox_chunk_head *head);
void cox_chunk_index_add(struct cox_chunk_index *index, const struct cox_chunk_head *head);
/* The coarsest chunk that stands for the chunk `exact` of level 0, and is no coarser than `grain`.
 */
const struct cox_chunk *cox_chunk_index_above(const struct cox_chunk_index *index, uint32_t exact,
                                              double grain);

/* Take in the whole chunks that the file has gained, and their news. Returns how many, or -1. */
int cox_chunk_index_scan(struct cox_chunk_index *index, struct cox_chunk_tools *tools, int fd,
                         const char *name, struct cox_catalog *catalog, struct cox_error *err);
void cox_chunk_index_free(struct cox_chunk_index *index);

/* Word a failure of chunk.h. */
int cox_chunk_fail(const char *name, const struct cox_chunk *chunk, struct cox_error *err);

#endif

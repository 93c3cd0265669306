/* chunk.h - one slice as it lies in a store: a head, the catalog's news, a directory and pages. */
#ifndef COX_CHUNK_H
#define COX_CHUNK_H

#include "timeline/store/page.h"
#include "timeline/timeline.h"

enum { COX_STORE_VERSION = 1, COX_STORE_HEAD_BYTES = 16, COX_MOST_CHUNK_LEVELS = 24 };
#define COX_STORE_MAGIC                                                                            \
    "\x89"                                                                                         \
    "COXTL\r\n"

/* As stored. */
struct cox_chunk_head {
    uint32_t checksum; /* of the rest of the head */
    uint16_t level;    /* 0, or 1 more than the chunks that it summarises */
    uint16_t is_last;
    uint32_t first, count; /* the chunks of level 0 that it stands for */
    uint32_t catalog_bytes, catalog_checksum, directory_bytes, directory_checksum;
    uint64_t page_bytes;
    uint32_t links, others; /* entities */
    double typical;         /* how many are in the series of the average one that is no link */
    double start, end, grain;
    double earliest, latest; /* of the entities that are not OPEN */
    double catalog_start, catalog_end, origin;
};
_Static_assert(sizeof(struct cox_chunk_head) == 120, "it has no padding");

struct cox_chunk {
    struct cox_chunk_head head;
    int64_t offset;  /* of the head */
    uint32_t parent; /* the index of the chunk that summarises it, or 0 */
};

/* Zeroed, it is ready. */
struct cox_chunk_tools {
    struct cox_page_tools page;
    struct cox_buf directory, bytes;
    struct cox_series *sorted;
    struct cox_page_entry *entries;
    size_t sorted_capacity, entry_capacity;
};
void cox_chunk_tools_free(struct cox_chunk_tools *tools);

static inline int64_t cox_chunk_size(const struct cox_chunk_head *head)
{
    return (int64_t)(sizeof(*head) + head->catalog_bytes + head->directory_bytes +
                     head->page_bytes);
}

/* Replace `out` by the whole chunk. `head` comes with its level, first and count, and is filled. */
void cox_chunk_encode(struct cox_chunk_tools *tools, const struct cox_slice *slice,
                      const struct cox_buf *catalog_news, struct cox_chunk_head *head,
                      struct cox_buf *out);
bool cox_chunk_head_is_sound(const struct cox_chunk_head *head);

/* Each of these returns -1 with errno, which is EBADMSG for damage. */

/* Append the catalog's news. */
int cox_chunk_read_news(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk,
                        struct cox_buf *news);
/* Add what `query` wants to the draft of `terms`, or with `only_links` just those. */
int cox_chunk_read(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk,
                   const struct cox_query *query, const struct cox_page_reading *terms,
                   bool only_links);
/* Check every byte against its checksum. */
int cox_chunk_verify(struct cox_chunk_tools *tools, int fd, const struct cox_chunk *chunk);

#endif

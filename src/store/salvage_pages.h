/* salvage_pages.h - the pages of a SQLite file, with its write-ahead log laid over them. */
#ifndef COX_SALVAGE_PAGES_H
#define COX_SALVAGE_PAGES_H

#include "base/error.h"
#include "base/map.h"

#include <stdbool.h>
#include <stdint.h>

enum { COX_PAGE_BYTES = 4096 };

struct cox_pages {
    int fd, log_fd;
    uint32_t file_count;     /* pages in the file, the last of which may be cut short */
    uint32_t logged_count;   /* the database's size at the log's last commit; 0 if it has none */
    struct cox_map logged;   /* page number to its newest committed frame */
    uint32_t damaged_frames; /* before that commit */
};

/* Close `pages` whether or not this succeeds. */
int cox_pages_open(struct cox_pages *pages, const char *path, struct cox_error *err);
void cox_pages_close(struct cox_pages *pages);

/* Pages count from 1. False if none of it can be read; what is cut off reads as zeros. */
bool cox_pages_read(const struct cox_pages *pages, uint32_t number, uint8_t page[COX_PAGE_BYTES]);

/* The next page that only the log has, in no order, or 0. `*cursor` starts at 0. */
uint32_t cox_pages_next_past_file(const struct cox_pages *pages, size_t *cursor);

/* The format's integers have their highest byte first. */
uint64_t cox_big_endian(const uint8_t *bytes, size_t size);

#endif

/* page.h - some series of one kind, as compressed columns. */
#ifndef COX_PAGE_H
#define COX_PAGE_H

#include "timeline/slice.h"
#include "timeline/store/codec.h"

enum { COX_PAGE_COLUMNS = 8 };

/* What is kept from page to page. Zeroed, it is ready. */
struct cox_page_tools {
    struct cox_buf columns[COX_PAGE_COLUMNS];
    uint64_t *ticks;
    size_t tick_capacity;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

ZSTD_CCtx *cox_page_compressor(struct cox_page_tools *tools);
ZSTD_DCtx *cox_page_decompressor(struct cox_page_tools *tools);
void cox_page_tools_free(struct cox_page_tools *tools);

void cox_page_write(struct cox_page_tools *tools, enum cox_type_kind kind,
                    const struct cox_series *series, size_t count, struct cox_buf *out);

/* Which entities are kept: those that touch [from, to], an OPEN one lasting at least to `open_to`.
 */
struct cox_page_reading {
    const struct cox_catalog *catalog;
    double from, to, open_to;
    bool details;
    struct cox_slice_draft *draft;
};

struct cox_page_entry {
    uint32_t container, type, count;
    bool wanted;
};

/* Add the wanted series to the draft. False if the page is malformed. */
bool cox_page_read(struct cox_page_tools *tools, const struct cox_page_reading *terms,
                   struct cox_cursor page, const struct cox_page_entry *entries, size_t count);

#endif

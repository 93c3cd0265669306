/* catalog_codec.h - what a catalog has gained, as bytes. */
#ifndef COX_CATALOG_CODEC_H
#define COX_CATALOG_CODEC_H

#include "timeline/catalog.h"
#include "timeline/store/codec.h"

struct cox_catalog_mark {
    uint32_t types, values, containers;
    size_t changes;
};

struct cox_catalog_mark cox_catalog_mark_of(const struct cox_catalog *catalog);
/* Append all since `since`: nothing, if there is nothing. */
void cox_catalog_encode(const struct cox_catalog *catalog, struct cox_catalog_mark since,
                        struct cox_buf *out);
/* False if it is malformed; the catalog is then sound but incomplete. */
bool cox_catalog_decode(struct cox_catalog *catalog, struct cox_cursor in);

#endif

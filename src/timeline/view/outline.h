/* outline.h - what a viewer needs to lay a timeline out: its catalog, and which series it has. */
#ifndef COX_OUTLINE_H
#define COX_OUTLINE_H

#include "base/map.h"
#include "timeline/timeline.h"

/* Zeroed, it is ready. */
struct cox_outline {
    struct cox_map series;
};

/* Read the answer to this query, which the coarsest summaries give, into this sink. */
struct cox_query cox_outline_query(const struct cox_catalog *catalog);
struct cox_slice_sink cox_outline_sink(struct cox_outline *outline);
/* Append the members "types", "values", "containers" and "series" of a JSON object. */
void cox_outline_write(const struct cox_outline *outline, const struct cox_catalog *catalog,
                       struct cox_buf *out);
void cox_outline_free(struct cox_outline *outline);

/* Equal for catalogs in which every id means the same. */
uint32_t cox_catalog_revision(const struct cox_catalog *catalog);

#endif

/* attributes.h - stored attributes, which last as long as their job's record. */
#ifndef COX_STORE_ATTRIBUTES_H
#define COX_STORE_ATTRIBUTES_H

#include "model/attribute.h"
#include "store/store.h"

typedef void cox_attribute_visitor(void *arg, const struct cox_attribute *attribute);

void cox_store_put_attribute(struct cox_store *store, int64_t context,
                             const struct cox_attribute *attribute);
/* All of a context's, or with a `name` only that one. */
void cox_store_scan_attributes(struct cox_store *store, int64_t context, const char *name,
                               cox_attribute_visitor *visit, void *arg);
/* A new array of up to a page of those whose names sort after `after`, with previews for values. */
json_t *cox_store_list_attributes(struct cox_store *store, int64_t context, const char *after);

#endif

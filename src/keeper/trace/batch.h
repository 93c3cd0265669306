/* batch.h - records as they travel from a member to the lead: a version, and a pack of them. */
#ifndef COX_TRACE_BATCH_H
#define COX_TRACE_BATCH_H

#include "keeper/trace/record.h"
#include "timeline/store/page.h"

enum { COX_MOST_BATCH_BYTES = 32768 * sizeof(struct cox_trace_record) };

/* Append the batch of `size` bytes of records, which are changed. */
void cox_batch_pack(struct cox_page_tools *tools, void *records, size_t size, struct cox_buf *out);
/* Replace `records`. False if the batch is malformed, or of another version. */
bool cox_batch_unpack(struct cox_page_tools *tools, const void *data, size_t size,
                      struct cox_buf *records);

#endif

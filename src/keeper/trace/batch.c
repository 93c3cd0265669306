/* Each time is sent as its distance from the one before, which compresses far better. */
#include "keeper/trace/batch.h"

void cox_batch_pack(struct cox_page_tools *tools, void *records, size_t size, struct cox_buf *out)
{
    struct cox_trace_record *record = records;
    for (size_t i = size / sizeof(*record); i-- > 1;)
        record[i].time_ns =
            (int64_t)((uint64_t)record[i].time_ns - (uint64_t)record[i - 1].time_ns);
    cox_varint_add(out, COX_TRACE_VERSION);
    cox_pack_add(out, records, size, cox_page_compressor(tools));
}

bool cox_batch_unpack(struct cox_page_tools *tools, const void *data, size_t size,
                      struct cox_buf *records)
{
    struct cox_cursor cursor = {data, (const unsigned char *)data + size, false};
    cox_buf_truncate(records, 0);
    if (cox_varint_read(&cursor) != COX_TRACE_VERSION)
        return false;
    cox_pack_read(&cursor, records, COX_MOST_BATCH_BYTES, cox_page_decompressor(tools));
    struct cox_trace_record *record = (void *)records->data;
    for (size_t i = 1; i < records->size / sizeof(*record); i++)
        record[i].time_ns =
            (int64_t)((uint64_t)record[i].time_ns + (uint64_t)record[i - 1].time_ns);
    return !cursor.bad && records->size % sizeof(*record) == 0;
}

/* tap.h - the keeper's end of one process's ring. The process may have written anything there. */
#ifndef COX_TRACE_TAP_H
#define COX_TRACE_TAP_H

#include "base/buf.h"
#include "keeper/trace/record.h"

#include <stdbool.h>

struct event_base;
struct cox_tap;

/* Both descriptors are borrowed. The process has ended when `socket_fd` closes. */
struct cox_tap *cox_tap_create(struct event_base *base, uint32_t number, int memory_fd,
                               int socket_fd, struct cox_error *err);
void cox_tap_destroy(struct cox_tap *tap);

/* Append all the records that there are, as a host sends them. Returns false after the last, which
 * come when the process has ended or, with `last`, now. */
bool cox_tap_drain(struct cox_tap *tap, struct cox_buf *records, bool last);

static inline void cox_trace_append(struct cox_buf *records, struct cox_trace_record record)
{
    cox_buf_add(records, &record, sizeof(record));
}

#endif

/* proc_text.h - the counters in the text of /proc. Each parser takes a C string. */
#ifndef COX_PROC_TEXT_H
#define COX_PROC_TEXT_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

struct cox_cpu_ticks {
    int64_t number; /* of the processor, or -1 for them all */
    uint64_t busy, waiting, total;
};

/* /proc/stat. Returns the count of processors, or 0 if it is not that file. `each`, unless NULL,
 * gains the ticks of every one. Time stolen by a hypervisor is not busy. */
size_t cox_parse_cpu_ticks(const char *text, struct cox_cpu_ticks *all, struct cox_buf *each);

/* /proc/meminfo */
bool cox_parse_memory(const char *text, int64_t *total_bytes, int64_t *available_bytes);

/* Bytes received and sent, or read and written, over some devices. */
struct cox_traffic {
    uint64_t in, out;
    uint64_t devices; /* a hash of their names; 0 if there are none */
};

/* Whether the device is one of its own, whose traffic is not counted under another name too. */
typedef bool cox_device_test(void *arg, const char *name);

/* /proc/net/dev. Where no interface passes the test, as in a container, all but `lo` count. */
struct cox_traffic cox_parse_network(const char *text, cox_device_test *is_real, void *arg);
/* /proc/diskstats */
struct cox_traffic cox_parse_disks(const char *text, cox_device_test *is_real, void *arg);

#endif

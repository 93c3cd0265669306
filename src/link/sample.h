/* sample.h - what hosts measure, and how it travels; docs/protocol/monitor.md explains it. */
#ifndef COX_LINK_SAMPLE_H
#define COX_LINK_SAMPLE_H

#include "link/conn.h"

enum cox_monitor_message {
    COX_MSG_PLAN = 170,
    COX_MSG_SAMPLES = 171,
    COX_MSG_TROUBLES = 172,
    COX_MSG_ROUND = 173,
    COX_MSG_SUMS = 174,
    COX_MSG_LAST_OF_MONITOR = 179
};

static inline bool cox_is_monitor_message(uint32_t type)
{
    return type >= COX_MSG_PLAN && type <= COX_MSG_LAST_OF_MONITOR;
}

enum {
    COX_USUAL_INTERVAL_MS = 5000,
    COX_LEAST_INTERVAL_MS = 100,
    COX_MOST_INTERVAL_MS = 3600 * 1000,
    COX_MOST_METRIC_NAME_BYTES = 127,
    COX_MOST_UNIT_BYTES = 31,
    COX_MOST_PROCESSORS = 4096,
    COX_MOST_NAMED_METRICS = 256, /* of one host, from PCP and probes */
    COX_MOST_BACKLOG_BYTES = 256 << 10
};

#define COX_MOST_CLOCK_MS (INT64_C(1) << 50)
#define COX_MOST_READING 1e30 /* so that no sum of them overflows, even as a float */

/* The numbers travel. */
enum cox_metric {
    COX_CPU_BUSY,
    COX_CPU_USED,
    COX_CPU_JOBS,
    COX_CPU_OTHER,
    COX_CPU_WAIT,
    COX_MEMORY_USED,
    COX_MEMORY_AVAILABLE,
    COX_NETWORK_IN,
    COX_NETWORK_OUT,
    COX_DISK_READ,
    COX_DISK_WRITE,
    COX_LOAD,
    COX_PROCESSOR_BUSY,
    COX_JOB_CPU,
    COX_JOB_MEMORY,
    COX_METRIC_COUNT,
    COX_HOST_METRIC_COUNT = COX_PROCESSOR_BUSY, /* those before it are of a whole host */
    COX_NAMED_METRIC = 255
};

struct cox_metric_facts {
    const char *name, *unit;
    const char *group;   /* by which it is chosen */
    const char *exposed; /* its name for Prometheus */
    const char *about;
};
extern const struct cox_metric_facts cox_metrics[COX_METRIC_COUNT];

struct cox_reading {
    uint32_t metric;
    int64_t subject; /* the processor's number or the job's id; otherwise 0 */
    double value;
    const char *name, *unit; /* to be given only for COX_NAMED_METRIC */
};

/* Readings that hold for the `span_ms` up to `taken_ms`, which is on the host's cox_boot_ms. */
struct cox_sample {
    int64_t taken_ms, span_ms;
    struct cox_reader readings;
};

/* Since boot, with the time asleep. */
int64_t cox_boot_ms(void);

/* Printable ASCII without a double quote, which Pajé cannot write. */
bool cox_metric_text_is_plain(const char *text, size_t most_bytes);

/* Whether `name` is `stem`, or goes on from it with a dot or, for an instance of PCP's, a dash. */
bool cox_metric_is_under(const char *name, const char *stem);
bool cox_metric_is_under_any(const json_t *stems, const char *name); /* an array of strings */

void cox_reading_encode(const struct cox_reading *reading, struct cox_buf *out);
void cox_sample_encode(int64_t taken_ms, int64_t span_ms, const struct cox_buf *readings,
                       struct cox_buf *out);
/* Both are false at the end, and at anything malformed or out of range. Readings of unknown metrics
 * are passed over. A reading's name and unit are always set, and point into the frame. */
bool cox_sample_next(struct cox_reader *reader, struct cox_sample *sample);
bool cox_reading_next(struct cox_reader *reader, struct cox_reading *reading);

/* The bits of a double. */
void cox_put_real(struct cox_buf *out, double value);
double cox_get_real(struct cox_reader *reader);

#endif

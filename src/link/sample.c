#include "link/sample.h"

#include <math.h>
#include <string.h>
#include <time.h>

const struct cox_metric_facts cox_metrics[COX_METRIC_COUNT] = {
    [COX_CPU_BUSY] = {"cpu.busy", "%", "cpu", "cox_host_cpu_busy_percent",
                      "How much of the host's CPU time was used"},
    [COX_CPU_USED] = {"cpu.used", "CPUs", "cpu", "cox_host_used_cpus", "CPUs kept busy"},
    [COX_CPU_JOBS] = {"cpu.jobs", "CPUs", "jobs", "cox_host_job_cpus", "CPUs kept busy by jobs"},
    [COX_CPU_OTHER] = {"cpu.other", "CPUs", "jobs", "cox_host_other_cpus",
                       "CPUs kept busy by anything but jobs"},
    [COX_CPU_WAIT] = {"cpu.wait", "CPUs", "cpu", "cox_host_waiting_cpus",
                      "CPUs idle while a task waited for a disk"},
    [COX_MEMORY_USED] = {"memory.used", "bytes", "memory", "cox_host_memory_used_bytes",
                         "Memory that is not available"},
    [COX_MEMORY_AVAILABLE] = {"memory.available", "bytes", "memory",
                              "cox_host_memory_available_bytes",
                              "Memory that can be had without swapping"},
    [COX_NETWORK_IN] = {"network.in", "bytes/s", "network", "cox_host_network_in_bytes_per_second",
                        "Traffic received"},
    [COX_NETWORK_OUT] = {"network.out", "bytes/s", "network",
                         "cox_host_network_out_bytes_per_second", "Traffic sent"},
    [COX_DISK_READ] = {"disk.read", "bytes/s", "disk", "cox_host_disk_read_bytes_per_second",
                       "Reading from local disks"},
    [COX_DISK_WRITE] = {"disk.write", "bytes/s", "disk", "cox_host_disk_write_bytes_per_second",
                        "Writing to local disks"},
    [COX_LOAD] = {"load", "tasks", "load", "cox_host_load", "The load average over a minute"},
    [COX_PROCESSOR_BUSY] = {"processor.busy", "%", "processors", "cox_processor_busy_percent",
                            "How much of a processor's time was used"},
    [COX_JOB_CPU] = {"job.cpu", "CPUs", "jobs", "cox_job_used_cpus",
                     "CPUs kept busy by a job on a host"},
    [COX_JOB_MEMORY] = {"job.memory", "bytes", "jobs", "cox_job_memory_bytes",
                        "The resident memory of a job's processes on a host"},
};

int64_t cox_boot_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool cox_metric_text_is_plain(const char *text, size_t most_bytes)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~' && text[length] != '"')
        length++;
    return !text[length] && length <= most_bytes;
}

bool cox_metric_is_under(const char *name, const char *stem)
{
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 && strchr(".-", name[length]);
}

bool cox_metric_is_under_any(const json_t *stems, const char *name)
{
    for (size_t i = 0; i < json_array_size(stems); i++) {
        if (cox_metric_is_under(name, json_string_value(json_array_get(stems, i))))
            return true;
    }
    return false;
}

void cox_put_real(struct cox_buf *out, double value)
{
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof(bits));
    cox_put_i64(out, bits);
}

double cox_get_real(struct cox_reader *reader)
{
    int64_t bits = cox_get_i64(reader);
    double value = 0;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

static bool has_subject(uint32_t metric)
{
    return metric >= COX_HOST_METRIC_COUNT && metric != COX_NAMED_METRIC;
}

void cox_reading_encode(const struct cox_reading *reading, struct cox_buf *out)
{
    cox_put_u32(out, reading->metric);
    cox_put_real(out, reading->value);
    if (has_subject(reading->metric))
        cox_put_i64(out, reading->subject);
    if (reading->metric == COX_NAMED_METRIC) {
        cox_put_bytes(out, reading->name, strlen(reading->name) + 1);
        cox_put_bytes(out, reading->unit, strlen(reading->unit) + 1);
    }
}

void cox_sample_encode(int64_t taken_ms, int64_t span_ms, const struct cox_buf *readings,
                       struct cox_buf *out)
{
    cox_put_i64(out, taken_ms);
    cox_put_i64(out, span_ms);
    cox_put_bytes(out, cox_buf_str(readings), readings->size);
}

bool cox_sample_next(struct cox_reader *reader, struct cox_sample *sample)
{
    *sample = (struct cox_sample){0};
    sample->taken_ms = cox_get_i64(reader);
    sample->span_ms = cox_get_i64(reader);
    sample->readings.data = cox_get_bytes(reader, &sample->readings.size);
    return !reader->failed && sample->taken_ms >= 0 && sample->taken_ms < COX_MOST_CLOCK_MS &&
           sample->span_ms > 0 && sample->span_ms < COX_MOST_CLOCK_MS;
}

static const char *get_plain(struct cox_reader *reader, size_t most_bytes)
{
    size_t size = 0;
    const char *text = cox_get_bytes(reader, &size);
    if (size && !text[size - 1] && cox_metric_text_is_plain(text, most_bytes))
        return text;
    reader->failed = true;
    return "";
}

bool cox_reading_next(struct cox_reader *reader, struct cox_reading *reading)
{
    do {
        *reading = (struct cox_reading){.metric = cox_get_u32(reader)};
        reading->value = cox_get_real(reader);
        if (has_subject(reading->metric))
            reading->subject = cox_get_i64(reader);
    } while (reading->metric >= COX_METRIC_COUNT && reading->metric != COX_NAMED_METRIC);
    bool named = reading->metric == COX_NAMED_METRIC;
    reading->name =
        named ? get_plain(reader, COX_MOST_METRIC_NAME_BYTES) : cox_metrics[reading->metric].name;
    reading->unit =
        named ? get_plain(reader, COX_MOST_UNIT_BYTES) : cox_metrics[reading->metric].unit;
    return !reader->failed && *reading->name && fabs(reading->value) <= COX_MOST_READING &&
           (named || reading->value >= 0) && reading->subject >= 0 &&
           (reading->metric != COX_PROCESSOR_BUSY || reading->subject < COX_MOST_PROCESSORS);
}

/* The files stay open, so a sample costs one read of each, into one buffer. */
#include "agent/sample/gauges.h"

#include "agent/sample/proc_text.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 8192, MOST_TEXT_BYTES = 4 << 20, MOST_KNOWN_DEVICES = 4096 };
enum file { STAT, MEMINFO, NET_DEV, DISKSTATS, LOADAVG, FILE_COUNT };

#define BIT(metric) (UINT32_C(1) << (metric))

struct devices {
    char *dir; /* in /sys, where a real one has `device` */
    struct cox_map verdicts;
    struct cox_traffic last;
};

struct cox_gauges {
    char *root;
    int fds[FILE_COUNT];
    struct cox_buf text;
    struct cox_cpu_ticks cpu;
    struct cox_buf processors, spare_processors;
    struct devices network, disks;

    uint32_t wanted; /* these two during a look */
    struct cox_reading_sink sink;
};

double cox_hundredths(double value)
{
    return round(value * 100) / 100;
}

struct cox_gauges *cox_gauges_create(const char *root)
{
    struct cox_gauges *gauges = cox_alloc(1, sizeof(*gauges));
    gauges->root = cox_strdup(root);
    gauges->network.dir = cox_strdupf("%s/sys/class/net", root);
    gauges->disks.dir = cox_strdupf("%s/sys/block", root);
    for (size_t i = 0; i < FILE_COUNT; i++)
        gauges->fds[i] = -1;
    return gauges;
}

void cox_gauges_destroy(struct cox_gauges *gauges)
{
    if (!gauges)
        return;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        if (gauges->fds[i] >= 0)
            close(gauges->fds[i]);
    }
    cox_map_free(&gauges->network.verdicts);
    cox_map_free(&gauges->disks.verdicts);
    cox_buf_free(&gauges->text);
    cox_buf_free(&gauges->processors);
    cox_buf_free(&gauges->spare_processors);
    free(gauges->network.dir);
    free(gauges->disks.dir);
    free(gauges->root);
    free(gauges);
}

/* Empty if it cannot be read. The tables of devices come a page at a time, and the rest whole. */
static const char *read_file(struct cox_gauges *gauges, enum file file)
{
    static const char *const names[] = {"stat", "meminfo", "net/dev", "diskstats", "loadavg"};
    if (gauges->fds[file] < 0) {
        char *path = cox_strdupf("%s/proc/%s", gauges->root, names[file]);
        gauges->fds[file] = open(path, O_RDONLY | O_CLOEXEC);
        free(path);
    }
    struct cox_buf *text = &gauges->text;
    ssize_t least = file == NET_DEV || file == DISKSTATS ? 1 : READ_BYTES;
    cox_buf_truncate(text, 0);
    for (ssize_t count = least; count >= least && text->size < MOST_TEXT_BYTES;) {
        count = pread(gauges->fds[file], cox_buf_reserve(text, READ_BYTES), READ_BYTES,
                      (off_t)text->size);
        cox_buf_commit(text, (size_t)COX_MAX(count, 0));
    }
    return cox_buf_str(text);
}

static void give(const struct cox_gauges *gauges, enum cox_metric metric, int64_t subject,
                 double value)
{
    if (gauges->wanted & BIT(metric))
        gauges->sink.take(gauges->sink.arg,
                          &(struct cox_reading){metric, subject, value, NULL, NULL});
}

/* The count of waiting is known to go back at times. */
static double part_of(uint64_t before, uint64_t now, uint64_t whole)
{
    return now > before ? COX_MIN((double)(now - before) / (double)whole, 1) : 0;
}

static void look_at_processors(struct cox_gauges *gauges, const struct cox_buf *each)
{
    const struct cox_cpu_ticks *now = (const void *)each->data;
    const struct cox_cpu_ticks *old = (const void *)gauges->processors.data;
    size_t old_count = gauges->processors.size / sizeof(*old);
    for (size_t i = 0, at = 0; i < each->size / sizeof(*now); i++) {
        while (at < old_count && old[at].number < now[i].number)
            at++;
        if (at < old_count && old[at].number == now[i].number && now[i].total > old[at].total &&
            now[i].number < COX_MOST_PROCESSORS)
            give(gauges, COX_PROCESSOR_BUSY, now[i].number,
                 round(100 * part_of(old[at].busy, now[i].busy, now[i].total - old[at].total)));
    }
}

static void look_at_cpu(struct cox_gauges *gauges, double job_cpus)
{
    const uint32_t metrics = BIT(COX_CPU_BUSY) | BIT(COX_CPU_USED) | BIT(COX_CPU_JOBS) |
                             BIT(COX_CPU_OTHER) | BIT(COX_CPU_WAIT) | BIT(COX_PROCESSOR_BUSY);
    struct cox_cpu_ticks old = gauges->cpu;
    struct cox_cpu_ticks now = {0};
    struct cox_buf each = gauges->spare_processors;
    cox_buf_truncate(&each, 0);
    double cpus = 0;
    if (gauges->wanted & metrics)
        cpus = (double)cox_parse_cpu_ticks(read_file(gauges, STAT), &now,
                                           gauges->wanted & BIT(COX_PROCESSOR_BUSY) ? &each : NULL);
    if (old.total && now.total > old.total) {
        double busy = part_of(old.busy, now.busy, now.total - old.total);
        double used = cox_hundredths(busy * cpus);
        double ours = COX_MIN(cox_hundredths(job_cpus), used);
        give(gauges, COX_CPU_BUSY, 0, cox_hundredths(busy * 100));
        give(gauges, COX_CPU_USED, 0, used);
        give(gauges, COX_CPU_JOBS, 0, ours);
        give(gauges, COX_CPU_OTHER, 0, cox_hundredths(used - ours));
        give(gauges, COX_CPU_WAIT, 0,
             cox_hundredths(cpus * part_of(old.waiting, now.waiting, now.total - old.total)));
        look_at_processors(gauges, &each);
    }
    gauges->cpu = now;
    gauges->spare_processors = gauges->processors;
    gauges->processors = each;
}

/* A path through a multipath NVMe disk, such as nvme0c1n1, has its traffic counted twice. */
static bool is_hidden_path(const char *name)
{
    return cox_starts_with(name, "nvme") && strchr(name, 'c');
}

static bool is_real(void *arg, const char *name)
{
    static bool verdicts[] = {false, true};
    struct devices *devices = arg;
    int64_t key = (int64_t)cox_text_hash(name);
    bool *verdict = cox_map_get(&devices->verdicts, key);
    if (verdict)
        return *verdict;
    if (devices->verdicts.count >= MOST_KNOWN_DEVICES)
        cox_map_free(&devices->verdicts);
    char *path = cox_strdupf("%s/%s/device", devices->dir, name);
    verdict = &verdicts[access(path, F_OK) == 0 && !is_hidden_path(name)];
    free(path);
    cox_map_put(&devices->verdicts, key, verdict);
    return *verdict;
}

/* A device that comes, goes or is reset leaves a gap, and not a spike. */
static void look_at_traffic(struct cox_gauges *gauges, enum file file, enum cox_metric in,
                            enum cox_metric out, int64_t span_ms)
{
    struct devices *devices = file == NET_DEV ? &gauges->network : &gauges->disks;
    struct cox_traffic old = devices->last;
    struct cox_traffic now = {0};
    if (gauges->wanted & (BIT(in) | BIT(out)))
        now = (file == NET_DEV ? cox_parse_network : cox_parse_disks)(read_file(gauges, file),
                                                                      is_real, devices);
    devices->last = now;
    if (!now.devices || now.devices != old.devices || now.in < old.in || now.out < old.out)
        return;
    give(gauges, in, 0, round((double)(now.in - old.in) * 1000 / (double)span_ms));
    give(gauges, out, 0, round((double)(now.out - old.out) * 1000 / (double)span_ms));
}

void cox_gauges_look(struct cox_gauges *gauges, uint32_t wanted, int64_t span_ms, double job_cpus,
                     struct cox_reading_sink sink)
{
    gauges->wanted = wanted;
    gauges->sink = sink;
    look_at_cpu(gauges, job_cpus);
    int64_t total = 0;
    int64_t available = 0;
    if (wanted & (BIT(COX_MEMORY_USED) | BIT(COX_MEMORY_AVAILABLE)) &&
        cox_parse_memory(read_file(gauges, MEMINFO), &total, &available)) {
        give(gauges, COX_MEMORY_USED, 0, (double)(total - available));
        give(gauges, COX_MEMORY_AVAILABLE, 0, (double)available);
    }
    look_at_traffic(gauges, NET_DEV, COX_NETWORK_IN, COX_NETWORK_OUT, span_ms);
    look_at_traffic(gauges, DISKSTATS, COX_DISK_READ, COX_DISK_WRITE, span_ms);
    if (wanted & BIT(COX_LOAD) && *read_file(gauges, LOADAVG))
        give(gauges, COX_LOAD, 0, strtod(gauges->text.data, NULL));
}

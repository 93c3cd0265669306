#include "agent/sample/proc_text.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

enum { SECTOR_BYTES = 512, NAME_SIZE = 40 };
enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, CPU_FIELDS };
enum { BYTES_RECEIVED = 0, BYTES_SENT = 8, SECTORS_READ = 2, SECTORS_WRITTEN = 6 };

static const char *skip_blanks(const char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

/* Those that the line lacks are 0. */
static const char *read_numbers(const char *at, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        numbers[i] = 0;
        for (at = skip_blanks(at); *at >= '0' && *at <= '9'; at++)
            numbers[i] = numbers[i] * 10 + (uint64_t)(*at - '0');
    }
    return at;
}

static const char *next_line(const char *at)
{
    at = strchrnul(at, '\n');
    return *at ? at + 1 : at;
}

static const char *read_name(const char *at, char name[NAME_SIZE])
{
    size_t length = 0;
    for (at = skip_blanks(at); *at && *at != ' ' && *at != ':' && *at != '\n'; at++) {
        if (length < NAME_SIZE - 1)
            name[length++] = *at;
    }
    name[length] = '\0';
    return at;
}

/* A guest's time is in the user's already. */
static struct cox_cpu_ticks read_ticks(const char *at, int64_t number)
{
    uint64_t field[CPU_FIELDS];
    read_numbers(at, field, CPU_FIELDS);
    uint64_t busy = field[USER] + field[NICE] + field[SYSTEM] + field[IRQ] + field[SOFTIRQ];
    return (struct cox_cpu_ticks){number, busy, field[IOWAIT],
                                  busy + field[IDLE] + field[IOWAIT] + field[STEAL]};
}

size_t cox_parse_cpu_ticks(const char *text, struct cox_cpu_ticks *all, struct cox_buf *each)
{
    if (!cox_starts_with(text, "cpu "))
        return 0;
    *all = read_ticks(text + strlen("cpu"), -1);
    size_t count = 0;
    for (; cox_starts_with(text = next_line(text), "cpu"); count++) {
        if (!each)
            continue;
        uint64_t number = 0;
        const char *fields = read_numbers(text + strlen("cpu"), &number, 1);
        struct cox_cpu_ticks ticks = read_ticks(fields, (int64_t)(number & INT32_MAX));
        cox_buf_add(each, &ticks, sizeof(ticks));
    }
    return count;
}

static int64_t memory_field(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    uint64_t kibibytes = 0;
    if (!at)
        return -1;
    read_numbers(at + strlen(label), &kibibytes, 1);
    return (int64_t)COX_MIN(kibibytes, UINT64_C(1) << 50) * 1024;
}

bool cox_parse_memory(const char *text, int64_t *total_bytes, int64_t *available_bytes)
{
    *total_bytes = memory_field(text, "MemTotal:");
    *available_bytes = memory_field(text, "\nMemAvailable:");
    if (*available_bytes < 0) /* before Linux 3.14 */
        *available_bytes = memory_field(text, "\nMemFree:") + memory_field(text, "\nCached:");
    *available_bytes = COX_MIN(*available_bytes, *total_bytes);
    return *available_bytes >= 0;
}

static void count_device(struct cox_traffic *traffic, const char *name, uint64_t in, uint64_t out)
{
    traffic->in += in;
    traffic->out += out;
    traffic->devices += cox_text_hash(name);
}

struct cox_traffic cox_parse_network(const char *text, cox_device_test *is_real, void *arg)
{
    struct cox_traffic real = {0};
    struct cox_traffic others = {0};
    for (; *text; text = next_line(text)) {
        char name[NAME_SIZE];
        uint64_t field[BYTES_SENT + 1];
        text = read_name(text, name);
        if (*text != ':' || cox_streq(name, "lo"))
            continue;
        text = read_numbers(text + 1, field, COX_COUNT(field));
        count_device(is_real(arg, name) ? &real : &others, name, field[BYTES_RECEIVED],
                     field[BYTES_SENT]);
    }
    return real.devices ? real : others;
}

struct cox_traffic cox_parse_disks(const char *text, cox_device_test *is_real, void *arg)
{
    struct cox_traffic traffic = {0};
    for (; *text; text = next_line(text)) {
        char name[NAME_SIZE];
        uint64_t field[SECTORS_WRITTEN + 1];
        text = read_name(read_numbers(text, field, 2), name);
        if (!*name || !is_real(arg, name))
            continue;
        text = read_numbers(text, field, COX_COUNT(field));
        count_device(&traffic, name, field[SECTORS_READ] * SECTOR_BYTES,
                     field[SECTORS_WRITTEN] * SECTOR_BYTES);
    }
    return traffic;
}

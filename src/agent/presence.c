/* Input devices can be read only by the group `input`, so keyboards and mice are also seen by what
 * anybody may read: the interrupts of PS/2 and I2C devices, and the request counts of USB ones. */
#include "agent/presence.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/input.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RESCAN_MS = 10000, MOST_DEVICES = 64, MOST_TABLE_BYTES = 8 << 20 };

struct cox_sensors {
    char *root;
    int64_t rescan_due_ms;
    struct cox_strv usb_counters, interrupt_names;
    int device_fds[MOST_DEVICES];
    size_t device_count;
    uint64_t events_read;
};

/* gl_pathv is valid, and the caller frees it, whether or not anything matches. */
static glob_t find(const struct cox_sensors *sensors, const char *pattern)
{
    glob_t found = {0};
    char *whole = cox_strdupf("%s%s", sensors->root, pattern);
    glob(whole, GLOB_NOSORT, NULL, &found);
    free(whole);
    return found;
}

static int64_t number_in(const char *dir, const char *name, int base)
{
    char *path = cox_path_join(dir, name);
    char *line = cox_file_first_line(path);
    int64_t value = line ? strtoll(line, NULL, base) : -1;
    free(line);
    free(path);
    return value;
}

/* Only interfaces that call themselves a keyboard or a mouse: a UPS is of the same class. */
static void find_usb_devices(struct cox_sensors *sensors)
{
    enum { HUMAN_INTERFACE = 3, KEYBOARD = 1, MOUSE = 2 };
    glob_t interfaces = find(sensors, "/sys/bus/usb/devices/*:*");
    for (size_t i = 0; i < interfaces.gl_pathc; i++) {
        const char *dir = interfaces.gl_pathv[i];
        int64_t protocol = number_in(dir, "bInterfaceProtocol", 16);
        if (number_in(dir, "bInterfaceClass", 16) != HUMAN_INTERFACE ||
            (protocol != KEYBOARD && protocol != MOUSE))
            continue;
        char *device = cox_strdupf("%.*s", (int)(strrchr(dir, ':') - dir), dir);
        cox_strv_add(&sensors->usb_counters, device);
        free(device);
    }
    globfree(&interfaces);
}

static void find_interrupt_names(struct cox_sensors *sensors)
{
    cox_strv_add(&sensors->interrupt_names, "i8042");
    glob_t pads = find(sensors, "/sys/bus/i2c/drivers/i2c_hid*/i2c-*");
    for (size_t i = 0; i < pads.gl_pathc; i++)
        cox_strv_add(&sensors->interrupt_names, cox_path_base(pads.gl_pathv[i]) + strlen("i2c-"));
    globfree(&pads);
}

static void open_devices(struct cox_sensors *sensors)
{
    glob_t devices = find(sensors, "/dev/input/event*");
    for (size_t i = 0; i < devices.gl_pathc && sensors->device_count < MOST_DEVICES; i++) {
        int fd = open(devices.gl_pathv[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
        if (fd >= 0)
            sensors->device_fds[sensors->device_count++] = fd;
    }
    globfree(&devices);
}

static void forget_devices(struct cox_sensors *sensors)
{
    while (sensors->device_count)
        close(sensors->device_fds[--sensors->device_count]);
    cox_strv_free(&sensors->usb_counters);
    cox_strv_free(&sensors->interrupt_names);
}

/* Events are counted and wiped. Which keys they were is never looked at. */
static void read_devices(struct cox_sensors *sensors)
{
    struct input_event events[64];
    for (size_t i = 0; i < sensors->device_count; i++) {
        for (ssize_t size; (size = read(sensors->device_fds[i], events, sizeof(events))) > 0;) {
            for (size_t k = 0; k < (size_t)size / sizeof(*events); k++)
                sensors->events_read += events[k].type == EV_KEY || events[k].type == EV_REL;
        }
    }
    explicit_bzero(events, sizeof(events));
}

static char *read_table(const struct cox_sensors *sensors, const char *name)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    char *path = cox_strdupf("%s%s", sensors->root, name);
    cox_file_read(path, MOST_TABLE_BYTES, &text, &ignored);
    free(path);
    return cox_buf_take(&text);
}

/* The sum of the numbers that `text` begins with. */
static uint64_t sum_of_counts(const char *text)
{
    uint64_t sum = 0;
    for (char *end = NULL;; text = end) {
        uint64_t count = strtoull(text, &end, 10);
        if (end == text || *end != ' ')
            return sum;
        sum += count;
    }
}

static uint64_t count_interrupts(const struct cox_sensors *sensors)
{
    uint64_t total = 0;
    char *table = read_table(sensors, "/proc/interrupts");
    char *rest = table;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *counts = strchr(line, ':');
        for (size_t i = 0; counts && i < sensors->interrupt_names.count; i++)
            total +=
                strstr(counts, sensors->interrupt_names.items[i]) ? sum_of_counts(counts + 1) : 0;
    }
    free(table);
    return total;
}

static uint64_t count_device_events(struct cox_sensors *sensors, int64_t now_ms)
{
    read_devices(sensors);
    if (now_ms >= sensors->rescan_due_ms) {
        sensors->rescan_due_ms = now_ms + RESCAN_MS;
        forget_devices(sensors);
        find_usb_devices(sensors);
        find_interrupt_names(sensors);
        open_devices(sensors);
    }
    uint64_t total = sensors->events_read + count_interrupts(sensors);
    for (size_t i = 0; i < sensors->usb_counters.count; i++)
        total += (uint64_t)number_in(sensors->usb_counters.items[i], "urbnum", 10);
    return total;
}

/* User, nice and system time. Interrupts are left out, since a task's traffic causes them too. */
static int64_t all_cpu_us(const struct cox_sensors *sensors)
{
    char *table = read_table(sensors, "/proc/stat");
    char *at = table + (cox_starts_with(table, "cpu ") ? strlen("cpu ") : 0);
    int64_t ticks = 0;
    for (int field = 0; field < 3; field++)
        ticks += strtoll(at, &at, 10);
    free(table);
    return ticks * (1000000 / sysconf(_SC_CLK_TCK));
}

/* Input moves a terminal's access time on from the moment that it was made or taken. */
static int64_t last_typed_s(const struct cox_sensors *sensors, const struct cox_map *own_terminals)
{
    static const char *const patterns[] = {"/dev/pts/[0-9]*", "/dev/tty[0-9]*"};
    int64_t latest = 0;
    for (size_t i = 0; i < COX_COUNT(patterns); i++) {
        glob_t terminals = find(sensors, patterns[i]);
        for (size_t k = 0; k < terminals.gl_pathc; k++) {
            struct stat status;
            if (stat(terminals.gl_pathv[k], &status) == 0 && status.st_atime > status.st_ctime &&
                !cox_map_get(own_terminals, (int64_t)status.st_rdev))
                latest = COX_MAX(latest, (int64_t)status.st_atime);
        }
        globfree(&terminals);
    }
    return latest;
}

/* Returns the CPU time of our processes, and of the sshd that carries our files. */
static int64_t survey_own(struct cox_map *own, struct cox_map *terminals)
{
    struct cox_proc_list all = cox_proc_all();
    for (size_t known = 0; known != own->count;) {
        known = own->count;
        for (size_t i = 0; i < all.count; i++) {
            if (cox_map_get(own, all.items[i].parent))
                cox_map_put(own, all.items[i].pid, own);
        }
    }
    int64_t cpu_us = 0;
    for (const struct cox_proc *proc = all.items; proc < all.items + all.count; proc++) {
        bool is_own = cox_map_get(own, proc->pid) != NULL;
        if (is_own || cox_starts_with(proc->name, "sshd"))
            cpu_us += proc->cpu_us;
        if (is_own && proc->terminal)
            cox_map_put(terminals, proc->terminal, terminals);
    }
    free(all.items);
    return cpu_us;
}

struct cox_presence cox_sensors_look(struct cox_sensors *sensors, struct cox_map *own)
{
    struct cox_map terminals = {0};
    struct cox_presence look = {.time_ms = cox_monotonic_ms(), .all_cpu_us = all_cpu_us(sensors)};
    look.own_cpu_us = survey_own(own, &terminals);
    look.device_events = count_device_events(sensors, look.time_ms);
    look.typed_ms = INT64_MIN;
    int64_t typed_s = last_typed_s(sensors, &terminals);
    int64_t wall_ms = cox_wall_us() / 1000;
    /* The kernel notes only the first input in each 8 s, so the last may have come at their end. A
     * time ahead of the clock is from before the clock was set back. */
    if (typed_s && typed_s * 1000 <= wall_ms)
        look.typed_ms = look.time_ms - wall_ms + ((typed_s | 7) + 1) * 1000;
    cox_map_free(&terminals);
    return look;
}

struct cox_sensors *cox_sensors_create(const char *root)
{
    struct cox_sensors *sensors = cox_alloc(1, sizeof(*sensors));
    sensors->root = cox_strdup(root);
    return sensors;
}

void cox_sensors_destroy(struct cox_sensors *sensors)
{
    if (!sensors)
        return;
    forget_devices(sensors);
    free(sensors->root);
    free(sensors);
}

#include "agent/ledger.h"

#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VERSION = 1, CELL_BYTES = 2048, GROWTH_CELLS = 128, MAX_CELLS = 32768 };

/* The first cell. Every other one is an entry. */
struct header {
    uint32_t version;
    char boot_id[40];
    char instance[COX_KEY_SIZE];
    cpu_set_t cpus[COX_MAX_HOST_CPUS / CPU_SETSIZE]; /* that the entries' slots stand for */
};
_Static_assert(sizeof(struct cox_entry) <= CELL_BYTES, "an entry fits its cell");

struct cox_ledger {
    int fd;
    char *path;
    char *cells; /* mapped at full size from the start, so that entries never move */
    size_t cell_count;
    uint32_t *free_cells; /* a stack, which keeps the same few pages in use */
    size_t free_count;
};

static struct cox_entry *entry_at(const struct cox_ledger *ledger, size_t cell)
{
    return (void *)(ledger->cells + cell * CELL_BYTES);
}

/* FNV-1a: enough to notice a result that a power cut left half written. */
static uint32_t checksum(const struct cox_entry *entry)
{
    uint32_t sum = 2166136261U ^ (uint32_t)entry->run;
    for (size_t i = 0; i < COX_MIN(entry->result_size, sizeof(entry->result)); i++)
        sum = (sum ^ (unsigned char)entry->result[i]) * 16777619U;
    return sum;
}

static void take_in_cells(struct cox_ledger *ledger, size_t count, bool are_new)
{
    ledger->free_cells = cox_realloc(ledger->free_cells, count, sizeof(uint32_t));
    for (size_t cell = count - 1; cell >= COX_MAX(ledger->cell_count, 1); cell--) {
        if (are_new || entry_at(ledger, cell)->state == COX_ENTRY_FREE)
            ledger->free_cells[ledger->free_count++] = (uint32_t)cell;
    }
    ledger->cell_count = count;
}

static int grow(struct cox_ledger *ledger, struct cox_error *err)
{
    size_t count = ledger->cell_count + GROWTH_CELLS;
    errno = count > MAX_CELLS ? EFBIG : posix_fallocate(ledger->fd, 0, (off_t)(count * CELL_BYTES));
    if (errno)
        return cox_fail_errno(err, "cannot record another task in '%s'", ledger->path);
    take_in_cells(ledger, count, true);
    return 0;
}

static void check_boot(struct cox_ledger *ledger)
{
    struct header *header = (void *)ledger->cells;
    char *boot_id = cox_file_first_line("/proc/sys/kernel/random/boot_id");
    bool rebooted = header->version != VERSION ||
                    (boot_id && strncmp(boot_id, header->boot_id, sizeof(header->boot_id)) != 0);
    if (rebooted) {
        size_t cursor = 0;
        for (struct cox_entry *entry; (entry = cox_ledger_next(ledger, &cursor));) {
            entry->keeper_pid = 0;
            if (entry->state != COX_ENTRY_ENDED || entry->result_checksum != checksum(entry) ||
                entry->result_size > sizeof(entry->result))
                cox_ledger_release(ledger, entry);
        }
        cox_key_generate(header->instance);
        snprintf(header->boot_id, sizeof(header->boot_id), "%s", boot_id ? boot_id : "");
        header->version = VERSION;
    }
    free(boot_id);
}

static int map_file(struct cox_ledger *ledger, struct cox_error *err)
{
    struct stat status;
    ledger->fd = open(ledger->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger->fd < 0 || fstat(ledger->fd, &status) < 0)
        return cox_fail_errno(err, "cannot open '%s'", ledger->path);
    void *cells = mmap(NULL, (size_t)MAX_CELLS * CELL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                       ledger->fd, 0);
    if (cells == MAP_FAILED)
        return cox_fail_errno(err, "cannot map '%s'", ledger->path);
    ledger->cells = cells;
    size_t count = COX_MIN((size_t)status.st_size / CELL_BYTES, MAX_CELLS);
    if (!count)
        return grow(ledger, err);
    if (((const struct header *)cells)->version > VERSION)
        return cox_fail(err, EPROTO, "'%s' was written by a newer cox", ledger->path);
    take_in_cells(ledger, count, false);
    return 0;
}

struct cox_ledger *cox_ledger_open(const char *path, struct cox_error *err)
{
    struct cox_ledger *ledger = cox_alloc(1, sizeof(*ledger));
    ledger->path = cox_strdup(path);
    if (map_file(ledger, err) < 0) {
        cox_ledger_close(ledger);
        return NULL;
    }
    check_boot(ledger);
    return ledger;
}

void cox_ledger_close(struct cox_ledger *ledger)
{
    if (!ledger)
        return;
    if (ledger->cells)
        munmap(ledger->cells, (size_t)MAX_CELLS * CELL_BYTES);
    if (ledger->fd >= 0)
        close(ledger->fd);
    free(ledger->free_cells);
    free(ledger->path);
    free(ledger);
}

const char *cox_ledger_instance(const struct cox_ledger *ledger)
{
    return ((const struct header *)(void *)ledger->cells)->instance;
}

void cox_ledger_keep_affinity(struct cox_ledger *ledger)
{
    struct header *header = (void *)ledger->cells;
    size_t cursor = 0;
    if (!cox_ledger_next(ledger, &cursor) ||
        sched_setaffinity(0, sizeof(header->cpus), header->cpus) < 0)
        sched_getaffinity(0, sizeof(header->cpus), header->cpus);
}

struct cox_entry *cox_ledger_next(struct cox_ledger *ledger, size_t *cursor)
{
    while (++*cursor < ledger->cell_count) {
        if (entry_at(ledger, *cursor)->state != COX_ENTRY_FREE)
            return entry_at(ledger, *cursor);
    }
    return NULL;
}

struct cox_entry *cox_ledger_take(struct cox_ledger *ledger, struct cox_error *err)
{
    if (!ledger->free_count && grow(ledger, err) < 0)
        return NULL;
    return entry_at(ledger, ledger->free_cells[--ledger->free_count]);
}

void cox_ledger_release(struct cox_ledger *ledger, struct cox_entry *entry)
{
    entry->state = COX_ENTRY_FREE;
    ledger->free_cells[ledger->free_count++] =
        (uint32_t)(((char *)entry - ledger->cells) / CELL_BYTES);
}

void cox_entry_set_result(struct cox_entry *entry, const void *payload, size_t size)
{
    entry->result_size = (uint32_t)COX_MIN(size, sizeof(entry->result));
    memcpy(entry->result, payload, entry->result_size);
    entry->result_checksum = checksum(entry);
    entry->state = COX_ENTRY_ENDED;
}

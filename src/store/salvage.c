/* Rows live in the cells of table leaf pages, which say what they are in their first byte. A cell
 * is a length, a rowid and a record; a long record continues along a chain of overflow pages. A
 * record is a list of types and then the values, and we believe it only if their sizes add up to
 * exactly its length. https://www.sqlite.org/fileformat2.html defines all of this. */
#include "store/salvage.h"

#include "base/buf.h"
#include "base/mem.h"
#include "store/salvage_pages.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

/* The file's header, at the start of page 1. */
enum { FILE_HEADER_BYTES = 100, PAGE_COUNT_AT = 28, FREE_LIST_AT = 32, AUTO_VACUUM_AT = 52 };
enum { INDEX_INTERIOR = 2, TABLE_INTERIOR = 5, INDEX_LEAF = 10, TABLE_LEAF = 13 };
enum { TYPE_NULL = 0, TYPE_FLOAT = 7, TYPE_ONE = 9, FIRST_STRING_TYPE = 12 };
enum {
    LEAF_HEADER_BYTES = 8,
    CELL_COUNT_AT = 3,
    MAX_CELLS = (COX_PAGE_BYTES - LEAF_HEADER_BYTES) / 6,
    MAX_COLUMNS = 2000,
    MAX_LOCAL_BYTES = COX_PAGE_BYTES - 35,
    MIN_LOCAL_BYTES = (COX_PAGE_BYTES - 12) * 32 / 255 - 23,
    OVERFLOW_BYTES = COX_PAGE_BYTES - 4,
    MAX_FREE_PER_TRUNK = COX_PAGE_BYTES / 4 - 2,
    POINTER_MAP_STRIDE = COX_PAGE_BYTES / 5 + 1,
    LOCK_PAGE = (1 << 30) / COX_PAGE_BYTES + 1 /* never used */
};

struct salvage {
    struct cox_pages pages;
    uint32_t page_count;
    struct cox_map rowless;    /* sets of page numbers: those that are not to be scanned, */
    struct cox_map understood; /* and all whose purpose we know */
    struct cox_buf record;
    struct cox_salvage_value values[MAX_COLUMNS];
    void (*row)(void *arg, int64_t rowid, const struct cox_salvage_value *values, size_t count);
    void *arg;
    struct cox_salvage_report *report;
};

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* NULL if there are not that many. */
static const uint8_t *take(struct bytes *bytes, uint64_t size)
{
    if (size > bytes->size)
        return NULL;
    const uint8_t *start = bytes->data;
    *bytes = (struct bytes){start + size, bytes->size - (size_t)size};
    return start;
}

static bool take_varint(struct bytes *bytes, uint64_t *value)
{
    *value = 0;
    for (int i = 0;; i++) {
        const uint8_t *byte = take(bytes, 1);
        if (!byte)
            return false;
        *value = i == 8 ? *value << 8 | *byte : *value << 7 | (*byte & 0x7fU);
        if (i == 8 || *byte < 0x80)
            return true;
    }
}

static uint32_t u32_at(const uint8_t *bytes)
{
    return (uint32_t)cox_big_endian(bytes, 4);
}

static bool take_value(struct bytes *body, uint64_t type, struct cox_salvage_value *value)
{
    static const uint8_t sizes[TYPE_ONE + 1] = {0, 1, 2, 3, 4, 6, 8, 8, 0, 0};
    if (type > TYPE_ONE && type < FIRST_STRING_TYPE)
        return false;
    uint64_t size = type <= TYPE_ONE ? sizes[type] : (type - FIRST_STRING_TYPE) / 2;
    const uint8_t *data = take(body, size);
    if (!data)
        return false;

    *value = (struct cox_salvage_value){.type = SQLITE_INTEGER};
    if (type >= FIRST_STRING_TYPE) {
        value->type = type % 2 ? SQLITE_TEXT : SQLITE_BLOB;
        value->data = data;
        value->size = (size_t)size;
    } else if (type == TYPE_NULL) {
        value->type = SQLITE_NULL;
    } else if (type == TYPE_FLOAT) {
        uint64_t bits = cox_big_endian(data, sizeof(bits));
        value->type = SQLITE_FLOAT;
        memcpy(&value->real, &bits, sizeof(bits));
    } else if (size == 0) {
        value->integer = type == TYPE_ONE;
    } else {
        uint64_t sign = (uint64_t)1 << (size * 8 - 1);
        value->integer = (int64_t)((cox_big_endian(data, (size_t)size) ^ sign) - sign);
    }
    return true;
}

/* The number of values, or 0 if the record is not sound. */
static size_t decode_record(struct bytes record, struct cox_salvage_value values[MAX_COLUMNS])
{
    struct bytes body = record;
    uint64_t header_size = 0;
    if (!take_varint(&record, &header_size) || !take(&body, header_size) || body.size > record.size)
        return 0;
    struct bytes types = {record.data, record.size - body.size};
    size_t count = 0;
    while (types.size) {
        uint64_t type = 0;
        if (count == MAX_COLUMNS || !take_varint(&types, &type) ||
            !take_value(&body, type, &values[count++]))
            return 0;
    }
    return body.size ? 0 : count;
}

static bool in_range(const struct salvage *salvage, uint32_t number)
{
    return number >= 1 && number <= salvage->page_count;
}

static void understand(struct salvage *salvage, uint32_t number)
{
    if (in_range(salvage, number))
        cox_map_put(&salvage->understood, number, salvage);
}

static bool is_blank(const uint8_t page[COX_PAGE_BYTES])
{
    return page[0] == 0 && memcmp(page, page + 1, COX_PAGE_BYTES - 1) == 0;
}

/* Add `size` bytes from the chain that starts at page `number`, which must end just there. */
static bool add_overflow(struct salvage *salvage, uint32_t number, uint64_t size)
{
    if (size / OVERFLOW_BYTES > salvage->pages.file_count + salvage->pages.logged.count)
        return false;
    while (size) {
        uint8_t page[COX_PAGE_BYTES];
        if (!cox_pages_read(&salvage->pages, number, page) || is_blank(page))
            return false;
        understand(salvage, number);
        size_t part = (size_t)COX_MIN(size, (uint64_t)OVERFLOW_BYTES);
        cox_buf_add(&salvage->record, page + 4, part);
        size -= part;
        number = u32_at(page);
    }
    return number == 0;
}

/* How much of a record lies in its cell. */
static size_t local_size(uint64_t size)
{
    if (size <= MAX_LOCAL_BYTES)
        return (size_t)size;
    size_t filling = MIN_LOCAL_BYTES + (size_t)((size - MIN_LOCAL_BYTES) % OVERFLOW_BYTES);
    return filling <= MAX_LOCAL_BYTES ? filling : MIN_LOCAL_BYTES;
}

static bool read_cell(struct salvage *salvage, struct bytes cell)
{
    uint64_t size = 0;
    uint64_t rowid = 0;
    if (!take_varint(&cell, &size) || !take_varint(&cell, &rowid))
        return false;
    struct bytes record = {.size = local_size(size)};
    if (!(record.data = take(&cell, record.size)))
        return false;
    if (record.size < size) {
        const uint8_t *link = take(&cell, 4);
        cox_buf_truncate(&salvage->record, 0);
        cox_buf_add(&salvage->record, record.data, record.size);
        if (!link || !add_overflow(salvage, u32_at(link), size - record.size))
            return false;
        record = (struct bytes){(const uint8_t *)salvage->record.data, salvage->record.size};
    }
    size_t count = decode_record(record, salvage->values);
    if (count)
        salvage->row(salvage->arg, (int64_t)rowid, salvage->values, count);
    return count > 0;
}

/* False if the page only looked like a leaf. */
static bool scan_leaf(struct salvage *salvage, const uint8_t page[COX_PAGE_BYTES], size_t start)
{
    size_t count = (size_t)cox_big_endian(page + start + CELL_COUNT_AT, 2);
    if (count > MAX_CELLS)
        return false;
    size_t offsets = start + LEAF_HEADER_BYTES;
    for (size_t i = 0; i < count; i++) {
        size_t at = (size_t)cox_big_endian(page + offsets + 2 * i, 2);
        if (at > offsets + 2 * i && at < COX_PAGE_BYTES &&
            read_cell(salvage, (struct bytes){page + at, COX_PAGE_BYTES - at}))
            salvage->report->rows++;
        else
            salvage->report->broken_rows++;
    }
    return true;
}

static void scan_page(struct salvage *salvage, uint32_t number)
{
    uint8_t page[COX_PAGE_BYTES];
    if (!in_range(salvage, number) || cox_map_get(&salvage->rowless, number) ||
        !cox_pages_read(&salvage->pages, number, page))
        return;
    size_t start = number == 1 ? FILE_HEADER_BYTES : 0;
    uint8_t kind = page[start];
    if (kind == INDEX_INTERIOR || kind == TABLE_INTERIOR || kind == INDEX_LEAF ||
        (kind == TABLE_LEAF && scan_leaf(salvage, page, start)))
        understand(salvage, number);
}

static void pass_over(struct salvage *salvage, uint32_t number)
{
    cox_map_put(&salvage->rowless, number, salvage);
    understand(salvage, number);
}

/* A trunk is the number of the next trunk, a count, and that many numbers of free pages. */
static bool is_trunk(const struct salvage *salvage, const uint8_t page[COX_PAGE_BYTES])
{
    size_t count = u32_at(page + 4);
    bool sound = u32_at(page) <= salvage->page_count && count <= MAX_FREE_PER_TRUNK;
    for (size_t i = 0; sound && i < count; i++)
        sound = in_range(salvage, u32_at(page + 8 + 4 * i));
    return sound;
}

static void pass_over_free_list(struct salvage *salvage, uint32_t trunk)
{
    uint8_t page[COX_PAGE_BYTES];
    while (!cox_map_get(&salvage->rowless, trunk) && cox_pages_read(&salvage->pages, trunk, page) &&
           is_trunk(salvage, page)) {
        pass_over(salvage, trunk);
        for (size_t i = 0; i < u32_at(page + 4); i++)
            pass_over(salvage, u32_at(page + 8 + 4 * i));
        trunk = u32_at(page);
    }
}

/* Learn how many pages there should be, and which of them hold no rows. */
static void survey(struct salvage *salvage)
{
    static const char magic[] = "SQLite format 3";
    const struct cox_pages *pages = &salvage->pages;
    uint8_t header[COX_PAGE_BYTES];
    bool has_header = cox_pages_read(pages, 1, header) && memcmp(header, magic, sizeof(magic)) == 0;
    uint32_t stated_count = has_header ? u32_at(header + PAGE_COUNT_AT) : 0;
    salvage->page_count =
        pages->logged_count ? pages->logged_count : COX_MAX(pages->file_count, stated_count);
    pass_over(salvage, LOCK_PAGE);
    if (!has_header)
        return;
    pass_over_free_list(salvage, u32_at(header + FREE_LIST_AT));
    if (!u32_at(header + AUTO_VACUUM_AT))
        return;
    /* Pointer maps never look like leaves, so a damaged flag costs no row. */
    size_t last = pages->file_count + pages->logged.count;
    for (size_t number = 2; number <= last; number += POINTER_MAP_STRIDE)
        understand(salvage, (uint32_t)number);
}

static void scan(struct salvage *salvage)
{
    const struct cox_pages *pages = &salvage->pages;
    survey(salvage);
    for (uint32_t number = 1; number <= pages->file_count; number++)
        scan_page(salvage, number);
    size_t cursor = 0;
    for (uint32_t number; (number = cox_pages_next_past_file(pages, &cursor));)
        scan_page(salvage, number);
    salvage->report->pages = salvage->page_count;
    salvage->report->unreadable_pages =
        salvage->page_count - (int64_t)salvage->understood.count + pages->damaged_frames;
}

int cox_salvage(const char *path,
                void (*row)(void *arg, int64_t rowid, const struct cox_salvage_value *values,
                            size_t count),
                void *arg, struct cox_salvage_report *report, struct cox_error *err)
{
    struct salvage *salvage = cox_alloc(1, sizeof(*salvage));
    salvage->row = row;
    salvage->arg = arg;
    salvage->report = report;
    *report = (struct cox_salvage_report){0};
    int result = cox_pages_open(&salvage->pages, path, err);
    if (result == 0)
        scan(salvage);
    cox_pages_close(&salvage->pages);
    cox_map_free(&salvage->rowless);
    cox_map_free(&salvage->understood);
    cox_buf_free(&salvage->record);
    free(salvage);
    return result;
}

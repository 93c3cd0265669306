/* Times and numbers become integers by the least power of ten that keeps every one of the page
 * exact, and otherwise stay as their bits. The columns then hold differences, as varints. */
#include "timeline/store/page.h"

#include "base/mem.h"
#include "timeline/decimal.h"

#include <math.h>
#include <stdlib.h>

enum column {
    HEADS,
    STARTS,
    LENGTHS,
    VALUES,
    FROMS,
    TOS,
    MERGES,
    DETAILS
}; /* see the format's page */
enum { AS_BITS = 255, FLAG_BITS = 7, HAS_DETAILS = 8, DEPTH_SHIFT = 4, WHOLE_SHARE = UINT16_MAX };
enum { MOST_BYTES_IN_COLUMN = COX_VARINT_BYTES + 3 * sizeof(float) }; /* for an entity */

ZSTD_CCtx *cox_page_compressor(struct cox_page_tools *tools)
{
    if (!tools->compressor && !(tools->compressor = ZSTD_createCCtx()))
        abort();
    return tools->compressor;
}

ZSTD_DCtx *cox_page_decompressor(struct cox_page_tools *tools)
{
    if (!tools->decompressor && !(tools->decompressor = ZSTD_createDCtx()))
        abort();
    return tools->decompressor;
}

void cox_page_tools_free(struct cox_page_tools *tools)
{
    for (int i = 0; i < COX_PAGE_COLUMNS; i++)
        cox_buf_free(&tools->columns[i]);
    free(tools->ticks);
    ZSTD_freeCCtx(tools->compressor);
    ZSTD_freeDCtx(tools->decompressor);
    *tools = (struct cox_page_tools){0};
}

static inline bool to_tick(double number, double scale, uint64_t *tick)
{
    double scaled = number * scale;
    if (!(fabs(scaled) < 0x1p52))
        return false;
    int64_t nearest = (int64_t)(scaled + copysign(0.5, scaled));
    *tick = (uint64_t)nearest;
    return (double)nearest / scale == number;
}

/* A scale of 0 is for bits. */
static inline double from_tick(uint64_t tick, double scale)
{
    double number = 0;
    if (scale)
        return (double)(int64_t)tick / scale;
    memcpy(&number, &tick, sizeof(number));
    return number;
}

/* `ticks` come in as the bits of doubles. Returns the count of decimals, or AS_BITS. */
static unsigned char make_ticks(uint64_t *ticks, size_t count)
{
    uint64_t *made = ticks + count;
    int decimals = 0;
    for (size_t i = 0; i < count;) {
        double number = from_tick(ticks[i], 0);
        if (to_tick(number, cox_powers_of_ten[decimals], &made[i])) {
            i++;
            continue;
        }
        do {
            if (++decimals > COX_MOST_DECIMALS)
                return AS_BITS;
        } while (!to_tick(number, cox_powers_of_ten[decimals], &made[i]));
        i = 0;
    }
    memcpy(ticks, made, count * sizeof(*ticks));
    return (unsigned char)decimals;
}

struct writing {
    unsigned char *out[COX_PAGE_COLUMNS];
    const uint64_t *time, *number;
    bool numbers_as_bits;
    struct cox_buf *details;
};

static inline void put(struct writing *writing, enum column column, uint64_t number)
{
    writing->out[column] = cox_varint_write(writing->out[column], number);
}

static void put_merge(struct writing *writing, enum cox_type_kind kind,
                      const struct cox_entity *entity)
{
    put(writing, kind == COX_LINK_TYPE ? MERGES : FROMS, entity->count);
    if (kind == COX_STATE_TYPE) {
        float share = entity->share < 1 ? COX_MAX(entity->share, 0) : 1;
        uint16_t part = (uint16_t)(share * WHOLE_SHARE + 0.5F);
        memcpy(writing->out[MERGES], &part, sizeof(part));
        writing->out[MERGES] += sizeof(part);
    } else if (kind == COX_VARIABLE_TYPE) {
        float mean = (float)entity->number;
        float range[] = {entity->low, entity->high};
        memcpy(writing->out[MERGES], &mean, sizeof(mean));
        memcpy(writing->out[TOS], range, sizeof(range));
        writing->out[MERGES] += sizeof(mean);
        writing->out[TOS] += sizeof(range);
    }
}

__attribute__((always_inline)) static inline void write_series(struct writing *writing,
                                                               enum cox_type_kind kind,
                                                               const struct cox_series *series,
                                                               uint64_t *first_start)
{
    uint64_t time = *first_start;
    uint64_t number = 0;
    uint32_t from = 0;
    *first_start = *writing->time;
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *entity = &series->entities[i];
        uint64_t depth = kind == COX_STATE_TYPE ? entity->depth : 0;
        put(writing, HEADS,
            depth << DEPTH_SHIFT | (entity->details ? HAS_DETAILS : 0) |
                (entity->flags & FLAG_BITS));
        uint64_t start = *writing->time++;
        uint64_t end = *writing->time++;
        put(writing, STARTS, cox_zigzag(start - time));
        put(writing, LENGTHS, cox_zigzag(end - start));
        time = kind == COX_LINK_TYPE ? start : end;
        if (kind != COX_VARIABLE_TYPE) {
            put(writing, VALUES, entity->value);
        } else if (!(entity->flags & COX_MERGED)) {
            uint64_t next = *writing->number++;
            put(writing, VALUES,
                writing->numbers_as_bits ? __builtin_bswap64(next ^ number)
                                         : cox_zigzag(next - number));
            number = next;
        }
        if (kind == COX_LINK_TYPE) {
            put(writing, FROMS, cox_zigzag((uint64_t)entity->from - from));
            put(writing, TOS, cox_zigzag((uint64_t)entity->to - entity->from));
            from = entity->from;
        }
        if (entity->flags & COX_MERGED)
            put_merge(writing, kind, entity);
        if (entity->details)
            cox_buf_add(writing->details, entity->details, cox_details_size(entity->details) + 1);
    }
}

/* Every start and end, and after room for their ticks every exact number. */
static size_t gather(struct cox_page_tools *tools, enum cox_type_kind kind,
                     const struct cox_series *series, size_t count, size_t entities)
{
    if (entities * 6 > tools->tick_capacity) {
        tools->tick_capacity = entities * 6;
        tools->ticks = cox_realloc(tools->ticks, tools->tick_capacity, sizeof(*tools->ticks));
    }
    uint64_t *time = tools->ticks;
    size_t numbers = 0;
    for (const struct cox_series *end = series + count; series < end; series++) {
        for (size_t i = 0; i < series->count; i++) {
            const struct cox_entity *entity = &series->entities[i];
            memcpy(time++, &entity->start, sizeof(*time));
            memcpy(time++, &entity->end, sizeof(*time));
            if (kind == COX_VARIABLE_TYPE && !(entity->flags & COX_MERGED))
                memcpy(&tools->ticks[entities * 4 + numbers++], &entity->number, sizeof(*time));
        }
    }
    return numbers;
}

void cox_page_write(struct cox_page_tools *tools, enum cox_type_kind kind,
                    const struct cox_series *series, size_t count, struct cox_buf *out)
{
    size_t entities = 0;
    for (size_t i = 0; i < count; i++)
        entities += series[i].count;
    size_t numbers = gather(tools, kind, series, count, entities);
    unsigned char decimals[] = {make_ticks(tools->ticks, entities * 2),
                                make_ticks(tools->ticks + entities * 4, numbers)};
    struct writing writing = {.time = tools->ticks,
                              .number = tools->ticks + entities * 4,
                              .numbers_as_bits = decimals[1] == AS_BITS,
                              .details = &tools->columns[DETAILS]};
    for (int i = 0; i < COX_PAGE_COLUMNS; i++) {
        cox_buf_truncate(&tools->columns[i], 0);
        if (i != DETAILS)
            writing.out[i] = (unsigned char *)cox_buf_reserve(&tools->columns[i],
                                                              entities * MOST_BYTES_IN_COLUMN);
    }
    uint64_t first_start = 0;
    for (size_t i = 0; i < count; i++) { /* each call is compiled for its kind */
        if (kind == COX_STATE_TYPE)
            write_series(&writing, COX_STATE_TYPE, &series[i], &first_start);
        else if (kind == COX_VARIABLE_TYPE)
            write_series(&writing, COX_VARIABLE_TYPE, &series[i], &first_start);
        else
            write_series(&writing, kind, &series[i], &first_start);
    }
    cox_buf_add(out, decimals, sizeof(decimals));
    for (int i = 0; i < COX_PAGE_COLUMNS; i++) {
        const struct cox_buf *column = &tools->columns[i];
        size_t size = i == DETAILS ? column->size : (size_t)((char *)writing.out[i] - column->data);
        cox_pack_add(out, column->data, size, cox_page_compressor(tools));
    }
}

struct reading {
    struct cox_cursor in[COX_PAGE_COLUMNS];
    double time_scale, number_scale;
    uint64_t first_start;
    bool has_details, bad;
};

static inline void take_merge(struct reading *reading, enum cox_type_kind kind,
                              struct cox_entity *entity)
{
    uint64_t count = cox_varint_read(&reading->in[kind == COX_LINK_TYPE ? MERGES : FROMS]);
    entity->count = (uint32_t)count;
    reading->bad |= !entity->count;
    if (kind == COX_STATE_TYPE) {
        uint16_t part = 0;
        cox_cursor_read(&reading->in[MERGES], &part, sizeof(part));
        entity->share = (float)part * (1.0F / WHOLE_SHARE);
    } else if (kind == COX_VARIABLE_TYPE) {
        float mean = 0;
        cox_cursor_read(&reading->in[MERGES], &mean, sizeof(mean));
        cox_cursor_read(&reading->in[TOS], &entity->low, sizeof(entity->low));
        cox_cursor_read(&reading->in[TOS], &entity->high, sizeof(entity->high));
        entity->number = mean;
    }
}

static const char *take_details(struct reading *reading)
{
    struct cox_cursor *cursor = &reading->in[DETAILS];
    const char *details = (const char *)cursor->at;
    size_t size = cox_details_check(details, (size_t)(cursor->end - cursor->at));
    cursor->at += size;
    reading->bad |= !size;
    return size ? details : NULL;
}

/* Whatever a consumer would index by is checked here, and so is the order of starts. */
__attribute__((always_inline)) static inline size_t
read_series(struct reading *reading, const struct cox_page_reading *terms, enum cox_type_kind kind,
            const struct cox_page_entry *entry, struct cox_entity *first)
{
    const struct cox_catalog *catalog = terms->catalog;
    struct cox_entity *entity = first;
    uint64_t time = reading->first_start;
    uint64_t number = 0;
    uint64_t from = 0;
    double last_start = -INFINITY;
    bool bad = false;
    for (uint32_t i = 0; i < entry->count; i++) {
        uint64_t head = cox_varint_read(&reading->in[HEADS]);
        uint64_t start = time + cox_unzigzag(cox_varint_read(&reading->in[STARTS]));
        uint64_t end = start + cox_unzigzag(cox_varint_read(&reading->in[LENGTHS]));
        reading->first_start = i ? reading->first_start : start;
        time = kind == COX_LINK_TYPE ? start : end;
        *entity = (struct cox_entity){.start = from_tick(start, reading->time_scale),
                                      .end = from_tick(end, reading->time_scale),
                                      .count = 1,
                                      .flags = head & FLAG_BITS};
        bad |= !isfinite(entity->end - entity->start);
        if (kind != COX_VARIABLE_TYPE) {
            uint64_t value = cox_varint_read(&reading->in[VALUES]);
            bad |= value >= catalog->value_count;
            entity->value = (uint32_t)value;
        } else if (!(head & COX_MERGED)) {
            uint64_t change = cox_varint_read(&reading->in[VALUES]);
            number = reading->number_scale ? number + cox_unzigzag(change)
                                           : number ^ __builtin_bswap64(change);
            entity->number = from_tick(number, reading->number_scale);
        }
        if (kind == COX_LINK_TYPE) {
            from += cox_unzigzag(cox_varint_read(&reading->in[FROMS]));
            uint64_t to = from + cox_unzigzag(cox_varint_read(&reading->in[TOS]));
            bad |= from >= catalog->container_count || to >= catalog->container_count;
            entity->from = (uint32_t)from;
            entity->to = (uint32_t)to;
        } else {
            bad |= entity->start < last_start || entity->end < entity->start;
            last_start = entity->start;
        }
        if (kind == COX_STATE_TYPE) {
            bad |= head >> DEPTH_SHIFT >= COX_MOST_DEPTH;
            entity->depth = (uint32_t)(head >> DEPTH_SHIFT);
            entity->share = 1;
        } else if (kind != COX_VARIABLE_TYPE) {
            entity->flags &= COX_MERGED;
        }
        if (head & COX_MERGED)
            take_merge(reading, kind, entity);
        if (head & HAS_DETAILS && reading->has_details)
            entity->details = take_details(reading);
        double latest = COX_MAX(entity->start, entity->end);
        if (entity->flags & COX_OPEN)
            latest = COX_MAX(latest, terms->open_to);
        entity += latest >= terms->from && COX_MIN(entity->start, entity->end) <= terms->to;
    }
    reading->bad |= bad;
    return (size_t)(entity - first);
}

static double scale_of(unsigned char decimals, bool *bad)
{
    *bad |= decimals > COX_MOST_DECIMALS && decimals != AS_BITS;
    return decimals <= COX_MOST_DECIMALS ? cox_powers_of_ten[decimals] : 0;
}

static bool unpack(struct cox_page_tools *tools, const struct cox_page_reading *terms,
                   struct cox_cursor page, size_t entities, struct reading *reading)
{
    unsigned char decimals[2];
    cox_cursor_read(&page, decimals, sizeof(decimals));
    reading->time_scale = scale_of(decimals[0], &page.bad);
    reading->number_scale = scale_of(decimals[1], &page.bad);
    /* Values that the catalog had no room for are named in the details. */
    reading->has_details = terms->details || terms->catalog->value_count > COX_MOST_VALUES;
    for (int i = 0; i < COX_PAGE_COLUMNS; i++) {
        struct cox_buf *column = &tools->columns[i];
        cox_buf_truncate(column, 0);
        cox_pack_read(&page, i != DETAILS || reading->has_details ? column : NULL,
                      i == DETAILS ? COX_MOST_PACKED_BYTES : entities * MOST_BYTES_IN_COLUMN,
                      cox_page_decompressor(tools));
        reading->in[i] = cox_cursor_on(column);
    }
    size_t size = tools->columns[DETAILS].size;
    page.bad |= terms->draft->text.total_bytes + size > COX_MOST_PACKED_BYTES;
    if (size && !page.bad) {
        const char *kept = cox_arena_copy(&terms->draft->text, tools->columns[DETAILS].data, size);
        reading->in[DETAILS].at = (const unsigned char *)kept;
        reading->in[DETAILS].end = reading->in[DETAILS].at + size;
    }
    return !page.bad && tools->columns[HEADS].size >= entities;
}

bool cox_page_read(struct cox_page_tools *tools, const struct cox_page_reading *terms,
                   struct cox_cursor page, const struct cox_page_entry *entries, size_t count)
{
    size_t entities = 0;
    for (size_t i = 0; i < count; i++)
        entities += entries[i].count;
    struct reading reading = {0};
    if (!unpack(tools, terms, page, entities, &reading))
        return false;
    while (count && !entries[count - 1].wanted)
        count--;
    for (const struct cox_page_entry *entry = entries; entry < entries + count; entry++) {
        enum cox_type_kind kind = terms->catalog->types[entry->type].kind;
        struct cox_entity *room = cox_slice_draft_reserve(terms->draft, entry->count);
        size_t kept = 0;
        if (kind == COX_STATE_TYPE)
            kept = read_series(&reading, terms, COX_STATE_TYPE, entry, room);
        else if (kind == COX_VARIABLE_TYPE)
            kept = read_series(&reading, terms, COX_VARIABLE_TYPE, entry, room);
        else
            kept = read_series(&reading, terms, kind, entry, room);
        if (entry->wanted) {
            cox_slice_draft_begin(terms->draft, entry->container, entry->type);
            cox_slice_draft_commit(terms->draft, kept);
        }
    }
    for (int i = 0; i < COX_PAGE_COLUMNS; i++)
        reading.bad |= reading.in[i].bad;
    return !reading.bad;
}

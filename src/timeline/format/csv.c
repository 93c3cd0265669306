/* One table with a row for each entity and, at the end, for each container. */
#include "timeline/format/others.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/format/outlet.h"

#include <math.h>
#include <stdlib.h>

enum { NUMBERS_BYTES = 5 * (COX_DECIMAL_BYTES + 1), MOST_CELL_BYTES = 8 << 20 };

struct writer {
    struct cox_outlet outlet;
    const struct cox_catalog *catalog;
    struct cox_buf prefix, plain, quoted;
    struct cox_map cells; /* of paths and values, ready to be written, by twice their id */
    struct cox_arena text;
};

static void *create(int fd, const char *name)
{
    struct writer *writer = cox_alloc(1, sizeof(*writer));
    writer->outlet = (struct cox_outlet){.fd = fd, .name = name};
    cox_buf_add_str(&writer->outlet.text,
                    "kind,container,type,start,end,duration,depth,value,from,to,key,fields\n");
    return writer;
}

static void destroy(void *arg)
{
    struct writer *writer = arg;
    if (!writer)
        return;
    cox_buf_free(&writer->outlet.text);
    cox_buf_free(&writer->prefix);
    cox_buf_free(&writer->plain);
    cox_buf_free(&writer->quoted);
    cox_map_free(&writer->cells);
    cox_arena_free(&writer->text);
    free(writer);
}

static void add_path(struct cox_buf *out, const struct cox_catalog *catalog, uint32_t container)
{
    const struct cox_container *entry = &catalog->containers[container];
    if (entry->parent) {
        add_path(out, catalog, entry->parent);
        cox_buf_add_char(out, '/');
    }
    cox_buf_add_str(out, entry->name);
}

/* A container's path or a value's name, and a comma. */
static void add_named(struct writer *writer, struct cox_buf *out, uint32_t id, bool is_container)
{
    int64_t key = (int64_t)id * 2 + is_container;
    const char *cell = cox_map_get(&writer->cells, key);
    if (!cell) {
        if (writer->text.total_bytes > MOST_CELL_BYTES) {
            cox_map_free(&writer->cells);
            cox_arena_clear(&writer->text);
        }
        cox_buf_truncate(&writer->plain, 0);
        cox_buf_truncate(&writer->quoted, 0);
        if (is_container)
            add_path(&writer->plain, writer->catalog, id);
        else
            cox_buf_add_str(&writer->plain, writer->catalog->values[id].name);
        cox_text_csv_field(&writer->quoted, cox_buf_str(&writer->plain));
        cox_buf_add_char(&writer->quoted, ',');
        cell = cox_arena_copy(&writer->text, writer->quoted.data, writer->quoted.size);
        cox_map_put(&writer->cells, key, (void *)cell);
    }
    cox_buf_add_str(out, cell);
}

static void begin_series(struct writer *writer, uint32_t container, uint32_t type)
{
    const struct cox_type *entry = &writer->catalog->types[type];
    cox_buf_truncate(&writer->prefix, 0);
    cox_buf_add_str(&writer->prefix, cox_type_kind_name(entry->kind));
    cox_buf_add_char(&writer->prefix, ',');
    add_named(writer, &writer->prefix, container, true);
    cox_text_csv_field(&writer->prefix, entry->name);
    cox_buf_add_char(&writer->prefix, ',');
}

/* With a comma. Raises `*decimals` to as many as it has, or past the most for an exponent. */
static char *put_number(char *out, double number, int *decimals)
{
    char *end = isfinite(number) ? cox_decimal_exact(out, number) : out;
    const char *mark = end;
    while (mark > out && mark[-1] >= '0' && mark[-1] <= '9')
        mark--;
    if (mark > out + 1)
        *decimals = COX_MAX(*decimals, mark[-1] == '.' ? (int)(end - mark) : COX_MOST_DECIMALS + 1);
    *end = ',';
    return end + 1;
}

/* The duration has the decimals of the two times, and not the noise of their subtraction. */
static char *put_times(char *out, double start, double end)
{
    int decimals = 0;
    out = put_number(put_number(out, start, &decimals), end, &decimals);
    if (decimals > COX_MOST_DECIMALS || !isfinite(end - start))
        return put_number(out, end - start, &decimals);
    out = cox_decimal_fixed(out, end - start, decimals);
    while (decimals && out[-1] == '0')
        out--;
    out -= out[-1] == '.';
    *out = ',';
    return out + 1;
}

static int end_row(struct writer *writer, const char *details, struct cox_error *err)
{
    struct cox_buf *out = &writer->outlet.text;
    const char *key = cox_details_key(details);
    if (key)
        cox_text_csv_field(out, key);
    cox_buf_add_char(out, ',');
    cox_buf_truncate(&writer->plain, 0);
    for (struct cox_detail field; cox_details_next(&details, &field);) {
        if (!field.name)
            continue;
        cox_buf_add_str(&writer->plain, writer->plain.size ? "; " : "");
        cox_buf_add_str(&writer->plain, field.name);
        cox_buf_add_char(&writer->plain, '=');
        cox_buf_add_str(&writer->plain, field.text);
    }
    if (writer->plain.size)
        cox_text_csv_field(out, writer->plain.data);
    cox_buf_add_char(out, '\n');
    return cox_outlet_spill(&writer->outlet, err);
}

static int add_row(struct writer *writer, enum cox_type_kind kind, const struct cox_entity *entity,
                   struct cox_error *err)
{
    struct cox_buf *text = &writer->outlet.text;
    char *out = cox_buf_reserve(text, writer->prefix.size + NUMBERS_BYTES);
    out = cox_put(out, writer->prefix.data, writer->prefix.size);
    out = put_times(out, entity->start, entity->end);
    out = kind == COX_STATE_TYPE ? cox_decimal_whole(out, entity->depth) : out;
    *out++ = ',';
    cox_outlet_commit(&writer->outlet,
                      kind == COX_VARIABLE_TYPE ? put_number(out, entity->number, &(int){0}) : out);
    if (kind != COX_VARIABLE_TYPE && entity->value) {
        add_named(writer, text, entity->value, false);
    } else if (kind != COX_VARIABLE_TYPE) {
        cox_text_csv_field(text, cox_entity_value_name(writer->catalog, entity));
        cox_buf_add_char(text, ',');
    }
    if (kind == COX_LINK_TYPE) {
        add_named(writer, text, entity->from, true);
        add_named(writer, text, entity->to, true);
    } else {
        cox_buf_add(text, ",,", 2);
    }
    return end_row(writer, entity->details, err);
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct writer *writer = arg;
    const struct cox_catalog *catalog = writer->catalog = slice->catalog;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        begin_series(writer, series->container, series->type);
        for (size_t j = 0; j < series->count; j++) {
            if (cox_entity_is_final(slice, &series->entities[j]) &&
                add_row(writer, catalog->types[series->type].kind, &series->entities[j], err) < 0)
                return -1;
        }
    }
    for (uint32_t id = 1; slice->last && id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        struct cox_entity span = {.start = container->start,
                                  .end = cox_container_end(catalog, id),
                                  .details = container->details};
        begin_series(writer, id, container->type);
        if (add_row(writer, COX_CONTAINER_TYPE, &span, err) < 0)
            return -1;
    }
    return cox_outlet_flush(&writer->outlet, err);
}

const struct cox_export_format cox_csv_export = {"csv",  ".csv", "a table for a spreadsheet",
                                                 create, take,   destroy};

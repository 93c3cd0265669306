/* The JSON is written as text, since a million containers would be five million of jansson's nodes.
 */
#include "timeline/view/outline.h"

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct extent {
    uint32_t container, type, depths;
    double low, high;
};

struct cox_query cox_outline_query(const struct cox_catalog *catalog)
{
    return (struct cox_query){
        .from = -INFINITY, .to = INFINITY, .grain = catalog->end - catalog->start};
}

static void widen(struct extent *extent, const struct cox_series *series, enum cox_type_kind kind)
{
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *entity = &series->entities[i];
        bool merged = entity->flags & COX_MERGED;
        if (kind == COX_STATE_TYPE) {
            extent->depths = COX_MAX(extent->depths, entity->depth + 1);
        } else if (kind == COX_VARIABLE_TYPE && isfinite(entity->number)) {
            extent->low = fmin(extent->low, merged ? entity->low : entity->number);
            extent->high = fmax(extent->high, merged ? entity->high : entity->number);
        }
    }
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct cox_outline *outline = arg;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        int64_t key = cox_series_key(series->container, series->type);
        struct extent *extent = cox_map_get(&outline->series, key);
        if (!extent) {
            extent = cox_alloc(1, sizeof(*extent));
            *extent = (struct extent){series->container, series->type, 0, NAN, NAN};
            cox_map_put(&outline->series, key, extent);
        }
        widen(extent, series, slice->catalog->types[series->type].kind);
    }
    return 0;
}

struct cox_slice_sink cox_outline_sink(struct cox_outline *outline)
{
    return (struct cox_slice_sink){take, outline};
}

void cox_outline_free(struct cox_outline *outline)
{
    size_t cursor = 0;
    for (struct extent *extent; (extent = cox_map_next(&outline->series, &cursor));)
        free(extent);
    cox_map_free(&outline->series);
}

/* Each of these appends the field that `field` points to. */
typedef void field_writer(struct cox_buf *out, const void *field);

static void write_text(struct cox_buf *out, const void *field)
{
    const char *text = *(const char *const *)field;
    const char *at = text;
    while (at && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (at && !*at) {
        cox_buf_add_char(out, '"');
        cox_buf_add(out, text, (size_t)(at - text));
        cox_buf_add_char(out, '"');
        return;
    }
    json_t *json = cox_json_str(text);
    cox_json_dump(json, out);
    json_decref(json);
}

static void write_id(struct cox_buf *out, const void *field)
{
    char *room = cox_buf_reserve(out, COX_DECIMAL_BYTES);
    cox_buf_commit(out, (size_t)(cox_decimal_whole(room, *(const uint32_t *)field) - room));
}

static void write_number(struct cox_buf *out, const void *field)
{
    double number = *(const double *)field;
    char *room = cox_buf_reserve(out, COX_DECIMAL_BYTES);
    if (isfinite(number))
        cox_buf_commit(out, (size_t)(cox_decimal_exact(room, number) - room));
    else
        cox_buf_add_str(out, "null");
}

static void write_color(struct cox_buf *out, const void *field)
{
    int32_t color = cox_color_parse(*(const char *const *)field);
    if (color == COX_NO_COLOR)
        cox_buf_add_str(out, "null");
    else
        cox_buf_addf(out, "\"#%06x\"", (unsigned)color);
}

struct column {
    const char *name;
    size_t offset;
    field_writer *write;
};

static void write_table(struct cox_buf *out, const char *name, const void *rows, size_t count,
                        size_t row_size, const struct column *columns)
{
    cox_buf_addf(out, ",\"%s\":{", name);
    for (const struct column *column = columns; column->name; column++) {
        cox_buf_addf(out, "%s\"%s\":[", column == columns ? "" : ",", column->name);
        for (size_t i = 0; i < count; i++) {
            if (i)
                cox_buf_add_char(out, ',');
            column->write(out, (const char *)rows + i * row_size + column->offset);
        }
        cox_buf_add_char(out, ']');
    }
    cox_buf_add_char(out, '}');
}

static void write_types(const struct cox_catalog *catalog, struct cox_buf *out)
{
    cox_buf_add_str(out, "\"types\":[");
    for (uint32_t id = 0; id < catalog->type_count; id++) {
        const struct cox_type *type = &catalog->types[id];
        cox_buf_addf(out, "%s{\"kind\":\"%s\",\"parent\":%u,\"name\":", id ? "," : "",
                     cox_type_kind_name(type->kind), type->parent);
        write_text(out, &type->name);
        cox_buf_add_str(out, ",\"color\":");
        write_color(out, &type->color);
        cox_buf_add_str(out, ",\"unit\":");
        write_text(out, &type->unit);
        cox_buf_add_char(out, '}');
    }
    cox_buf_add_char(out, ']');
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left;
    const struct extent *b = right;
    return cox_series_key(a->container, a->type) < cox_series_key(b->container, b->type) ? -1 : 1;
}

void cox_outline_write(const struct cox_outline *outline, const struct cox_catalog *catalog,
                       struct cox_buf *out)
{
    static const struct column of_values[] = {
        {"name", offsetof(struct cox_value, name), write_text},
        {"type", offsetof(struct cox_value, type), write_id},
        {"color", offsetof(struct cox_value, color), write_color},
        {0}};
    static const struct column of_containers[] = {
        {"name", offsetof(struct cox_container, name), write_text},
        {"type", offsetof(struct cox_container, type), write_id},
        {"parent", offsetof(struct cox_container, parent), write_id},
        {"start", offsetof(struct cox_container, start), write_number},
        {"end", offsetof(struct cox_container, end), write_number},
        {0}};
    static const struct column of_series[] = {
        {"container", offsetof(struct extent, container), write_id},
        {"type", offsetof(struct extent, type), write_id},
        {"depths", offsetof(struct extent, depths), write_id},
        {"low", offsetof(struct extent, low), write_number},
        {"high", offsetof(struct extent, high), write_number},
        {0}};
    write_types(catalog, out);
    write_table(out, "values", catalog->values, catalog->value_count, sizeof(struct cox_value),
                of_values);
    write_table(out, "containers", catalog->containers, catalog->container_count,
                sizeof(struct cox_container), of_containers);
    size_t count = outline->series.count;
    struct extent *extents = cox_alloc(count + 1, sizeof(*extents));
    for (size_t cursor = 0, i = 0; i < count; i++)
        extents[i] = *(const struct extent *)cox_map_next(&outline->series, &cursor);
    qsort(extents, count, sizeof(*extents), compare_extents);
    write_table(out, "series", extents, count, sizeof(*extents), of_series);
    free(extents);
}

static uint64_t mix(uint64_t hash, const char *name, uint32_t first, uint32_t second)
{
    hash = (hash ^ cox_text_hash(name)) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32 ^ (uint64_t)first << 32 ^ second) * 0xbf58476d1ce4e5b9U;
    return hash ^ hash >> 29;
}

uint32_t cox_catalog_revision(const struct cox_catalog *catalog)
{
    uint64_t hash = 0;
    for (uint32_t id = 1; id < catalog->type_count; id++)
        hash =
            mix(hash, catalog->types[id].name, catalog->types[id].kind, catalog->types[id].parent);
    for (uint32_t id = 1; id < catalog->value_count; id++)
        hash = mix(hash, catalog->values[id].name, catalog->values[id].type, 0);
    for (uint32_t id = 1; id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        hash = mix(hash, container->name, container->type * 2 + (container->end < INFINITY),
                   container->parent);
    }
    return (uint32_t)hash;
}

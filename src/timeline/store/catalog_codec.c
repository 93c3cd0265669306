#include "timeline/store/catalog_codec.h"

#include "timeline/details.h"

enum entry { TYPE = 1, VALUE, CONTAINER, CONTAINER_END, VALUE_COLOR };

struct cox_catalog_mark cox_catalog_mark_of(const struct cox_catalog *catalog)
{
    return (struct cox_catalog_mark){catalog->type_count, catalog->value_count,
                                     catalog->container_count, catalog->change_count};
}

static void put_text(struct cox_buf *out, const char *text)
{
    text = text ? text : "";
    cox_buf_add(out, text, strlen(text) + 1);
}

static void put_details(struct cox_buf *out, const char *details)
{
    cox_buf_add(out, details ? details : "", cox_details_size(details) + 1);
}

static void put_change(const struct cox_catalog *catalog, uint32_t change, struct cox_buf *out)
{
    cox_varint_add(out, change & 1 ? VALUE_COLOR : CONTAINER_END);
    cox_varint_add(out, change / 2);
    if (change & 1) {
        put_text(out, catalog->values[change / 2].color);
    } else {
        cox_buf_add(out, &catalog->containers[change / 2].end, sizeof(double));
        put_details(out, catalog->containers[change / 2].details);
    }
}

void cox_catalog_encode(const struct cox_catalog *catalog, struct cox_catalog_mark since,
                        struct cox_buf *out)
{
    for (uint32_t id = since.types; id < catalog->type_count; id++) {
        const struct cox_type *type = &catalog->types[id];
        const uint32_t numbers[] = {TYPE, type->kind, type->parent, type->from_type, type->to_type};
        for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
            cox_varint_add(out, numbers[i]);
        put_text(out, type->name);
        put_text(out, type->color);
        put_text(out, type->unit);
        put_details(out, type->details);
    }
    for (uint32_t id = since.values; id < catalog->value_count; id++) {
        const struct cox_value *value = &catalog->values[id];
        cox_varint_add(out, VALUE);
        cox_varint_add(out, value->type);
        put_text(out, value->name);
        put_text(out, value->color);
        put_details(out, value->details);
    }
    for (uint32_t id = since.containers; id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        cox_varint_add(out, CONTAINER);
        cox_varint_add(out, container->type);
        cox_varint_add(out, id - container->parent);
        cox_buf_add(out, &container->start, sizeof(double));
        put_text(out, container->name);
        put_details(out, container->details);
    }
    for (size_t i = since.changes; i < catalog->change_count; i++)
        put_change(catalog, catalog->changes[i], out);
}

static uint32_t take_id(struct cox_cursor *in)
{
    uint64_t id = cox_varint_read(in);
    in->bad |= id > UINT32_MAX;
    return (uint32_t)id;
}

static const char *take_name(struct cox_cursor *in)
{
    const char *text = (const char *)in->at;
    const unsigned char *end = memchr(in->at, '\0', (size_t)(in->end - in->at));
    in->bad |= !end;
    in->at = end ? end + 1 : in->end;
    return end ? text : "";
}

static const char *take_text(struct cox_cursor *in)
{
    const char *text = take_name(in);
    return *text ? text : NULL;
}

static const char *take_details(struct cox_cursor *in)
{
    const char *details = (const char *)in->at;
    size_t size = cox_details_check(details, (size_t)(in->end - in->at));
    in->bad |= !size;
    in->at += size;
    return size > 1 ? details : NULL;
}

static bool take_type(struct cox_catalog *catalog, struct cox_cursor *in, struct cox_error *err)
{
    struct cox_type type = {0};
    uint32_t kind = take_id(in);
    type.kind = kind <= COX_LINK_TYPE ? (enum cox_type_kind)kind : COX_CONTAINER_TYPE;
    type.parent = take_id(in);
    type.from_type = take_id(in);
    type.to_type = take_id(in);
    type.name = take_name(in);
    type.color = take_text(in);
    type.unit = take_text(in);
    type.details = take_details(in);
    return kind <= COX_LINK_TYPE && cox_catalog_add_type(catalog, type, err);
}

static bool take_value(struct cox_catalog *catalog, struct cox_cursor *in, struct cox_error *err)
{
    struct cox_value value = {.type = take_id(in)};
    value.name = take_name(in);
    value.color = take_text(in);
    value.details = take_details(in);
    return cox_catalog_add_value(catalog, value, err);
}

static bool take_container(struct cox_catalog *catalog, struct cox_cursor *in,
                           struct cox_error *err)
{
    struct cox_container container = {.type = take_id(in)};
    container.parent = catalog->container_count - take_id(in);
    cox_cursor_read(in, &container.start, sizeof(container.start));
    container.name = take_name(in);
    container.details = take_details(in);
    return cox_catalog_add_container(catalog, container, err);
}

static bool take_change(struct cox_catalog *catalog, struct cox_cursor *in, bool of_value)
{
    uint32_t id = take_id(in);
    if (id >= (of_value ? catalog->value_count : catalog->container_count))
        return false;
    if (of_value) {
        cox_catalog_color_value(catalog, id, take_text(in));
        return true;
    }
    double end = 0;
    cox_cursor_read(in, &end, sizeof(end));
    cox_catalog_end_container(catalog, id, end, take_details(in));
    return true;
}

bool cox_catalog_decode(struct cox_catalog *catalog, struct cox_cursor in)
{
    struct cox_error err;
    while (!in.bad && in.at < in.end) {
        uint64_t entry = cox_varint_read(&in);
        bool taken = false;
        if (entry == TYPE)
            taken = take_type(catalog, &in, &err);
        else if (entry == VALUE)
            taken = take_value(catalog, &in, &err);
        else if (entry == CONTAINER)
            taken = take_container(catalog, &in, &err);
        else if (entry == CONTAINER_END || entry == VALUE_COLOR)
            taken = take_change(catalog, &in, entry == VALUE_COLOR);
        in.bad |= !taken;
    }
    return !in.bad;
}

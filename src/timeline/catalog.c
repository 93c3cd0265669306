#include "timeline/catalog.h"

#include "base/mem.h"
#include "timeline/details.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum name_space { TYPES, VALUES, CONTAINERS };

static uint64_t scope_of(enum name_space space, uint32_t parent)
{
    return (uint64_t)space << 32 | parent;
}

/* An array doubles whenever its count is a power of two. */
static void *with_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : cox_realloc(items, count ? count * 2 : 1, size);
}

static const char *keep(struct cox_catalog *catalog, const char *text)
{
    return text ? cox_arena_copy(&catalog->text, text, strlen(text)) : NULL;
}

static const char *keep_details(struct cox_catalog *catalog, const char *details)
{
    size_t size = cox_details_size(details);
    return size ? cox_arena_copy(&catalog->text, details, size) : NULL;
}

struct cox_catalog *cox_catalog_create(void)
{
    struct cox_catalog *catalog = cox_alloc(1, sizeof(*catalog));
    catalog->types = cox_alloc(1, sizeof(*catalog->types));
    catalog->values = cox_alloc(1, sizeof(*catalog->values));
    catalog->containers = cox_alloc(1, sizeof(*catalog->containers));
    catalog->types[0].name = catalog->containers[0].name = "0";
    catalog->values[0].name = "";
    catalog->containers[0].end = INFINITY;
    catalog->type_count = catalog->value_count = catalog->container_count = 1;
    catalog->origin = NAN;
    return catalog;
}

void cox_catalog_destroy(struct cox_catalog *catalog)
{
    if (!catalog)
        return;
    free(catalog->types);
    free(catalog->values);
    free(catalog->containers);
    free(catalog->changes);
    cox_arena_free(&catalog->text);
    cox_names_free(&catalog->by_name);
    free(catalog);
}

static int check_entry(const char *what, const char *name, uint32_t count, uint32_t most,
                       int levels, struct cox_error *err)
{
    if (strlen(name) > COX_MOST_NAME_BYTES)
        return cox_fail(err, E2BIG, "the name of a %s has over %d bytes", what,
                        COX_MOST_NAME_BYTES);
    if (count > most)
        return cox_fail(err, E2BIG, "there are over %u %ss, which is the limit", most, what);
    if (levels > COX_MOST_LEVELS)
        return cox_fail(err, E2BIG, "%ss are nested over %d deep, which is the limit", what,
                        COX_MOST_LEVELS);
    return 0;
}

static bool holds_others(const struct cox_catalog *catalog, uint32_t type)
{
    return type < catalog->type_count && catalog->types[type].kind == COX_CONTAINER_TYPE;
}

uint32_t cox_catalog_add_type(struct cox_catalog *catalog, struct cox_type type,
                              struct cox_error *err)
{
    if (type.kind > COX_LINK_TYPE || !holds_others(catalog, type.parent) ||
        !holds_others(catalog, type.from_type) || !holds_others(catalog, type.to_type)) {
        cox_fail(err, EINVAL, "the type '%s' refers to what is not a type of container", type.name);
        return 0;
    }
    int levels = 1;
    for (uint32_t above = type.parent; above; above = catalog->types[above].parent)
        levels += type.kind == COX_CONTAINER_TYPE;
    uint32_t id = catalog->type_count;
    if (check_entry("type", type.name, id, COX_MOST_TYPES, levels, err) < 0)
        return 0;
    type.name = keep(catalog, type.name);
    type.color = keep(catalog, type.color);
    type.unit = keep(catalog, type.unit);
    type.details = keep_details(catalog, type.details);
    catalog->types = with_room(catalog->types, id, sizeof(type));
    catalog->types[catalog->type_count++] = type;
    cox_names_put(&catalog->by_name, scope_of(TYPES, type.parent), type.name, strlen(type.name),
                  id);
    return id;
}

uint32_t cox_catalog_add_value(struct cox_catalog *catalog, struct cox_value value,
                               struct cox_error *err)
{
    if (value.type >= catalog->type_count || holds_others(catalog, value.type) ||
        catalog->types[value.type].kind == COX_VARIABLE_TYPE) {
        cox_fail(err, EINVAL, "'%s' is not a value of a state, an event or a link", value.name);
        return 0;
    }
    uint32_t id = catalog->value_count;
    if (check_entry("value", value.name, id, COX_MOST_VALUES, 0, err) < 0)
        return 0;
    value.name = keep(catalog, value.name);
    value.color = keep(catalog, value.color);
    value.details = keep_details(catalog, value.details);
    catalog->values = with_room(catalog->values, id, sizeof(value));
    catalog->values[catalog->value_count++] = value;
    cox_names_put(&catalog->by_name, scope_of(VALUES, value.type), value.name, strlen(value.name),
                  id);
    return id;
}

uint32_t cox_catalog_add_container(struct cox_catalog *catalog, struct cox_container container,
                                   struct cox_error *err)
{
    uint32_t id = catalog->container_count;
    if (container.parent >= id || !holds_others(catalog, container.type) ||
        !isfinite(container.start)) {
        cox_fail(err, EINVAL, "the container '%s' lacks a parent, a container's type or a start",
                 container.name);
        return 0;
    }
    int levels = 1;
    for (uint32_t above = container.parent; above; above = catalog->containers[above].parent)
        levels++;
    if (check_entry("container", container.name, id, COX_MOST_CONTAINERS, levels, err) < 0)
        return 0;
    container.name = keep(catalog, container.name);
    container.details = keep_details(catalog, container.details);
    container.end = INFINITY;
    catalog->containers = with_room(catalog->containers, id, sizeof(container));
    catalog->containers[catalog->container_count++] = container;
    cox_names_put(&catalog->by_name, scope_of(CONTAINERS, container.parent), container.name,
                  strlen(container.name), id);
    return id;
}

static void note_change(struct cox_catalog *catalog, uint32_t change)
{
    catalog->changes = with_room(catalog->changes, catalog->change_count, sizeof(change));
    catalog->changes[catalog->change_count++] = change;
}

void cox_catalog_end_container(struct cox_catalog *catalog, uint32_t container, double end,
                               const char *details)
{
    struct cox_container *entry = &catalog->containers[container];
    entry->end = end >= entry->start ? end : entry->start;
    if (details)
        entry->details = keep_details(catalog, details);
    note_change(catalog, container * 2);
}

void cox_catalog_color_value(struct cox_catalog *catalog, uint32_t value, const char *color)
{
    catalog->values[value].color = keep(catalog, color);
    note_change(catalog, value * 2 + 1);
}

uint32_t cox_catalog_find_type(const struct cox_catalog *catalog, uint32_t parent, const char *name)
{
    return cox_names_get(&catalog->by_name, scope_of(TYPES, parent), name, strlen(name));
}

uint32_t cox_catalog_find_value(const struct cox_catalog *catalog, uint32_t type, const char *name)
{
    return cox_names_get(&catalog->by_name, scope_of(VALUES, type), name, strlen(name));
}

uint32_t cox_catalog_find_container(const struct cox_catalog *catalog, uint32_t parent,
                                    const char *name)
{
    return cox_names_get(&catalog->by_name, scope_of(CONTAINERS, parent), name, strlen(name));
}

double cox_container_end(const struct cox_catalog *catalog, uint32_t container)
{
    const struct cox_container *entry = &catalog->containers[container];
    return isinf(entry->end) ? COX_MAX(catalog->end, entry->start) : entry->end;
}

int32_t cox_color_parse(const char *color)
{
    double parts[3];
    double full = 1;
    for (int i = 0; i < 3; i++) {
        char *end = NULL;
        parts[i] = color ? strtod(color, &end) : NAN;
        if (end == color || !(parts[i] >= 0 && parts[i] <= UINT8_MAX))
            return COX_NO_COLOR;
        full = parts[i] > 1 ? UINT8_MAX : full;
        color = end + strspn(end, ", ");
    }
    int32_t rgb = 0;
    for (int i = 0; i < 3; i++)
        rgb = rgb << 8 | (int32_t)lround(parts[i] / full * UINT8_MAX);
    return rgb;
}

const char *cox_type_kind_name(enum cox_type_kind kind)
{
    static const char *const names[] = {"container", "state", "variable", "event", "link"};
    return names[kind];
}

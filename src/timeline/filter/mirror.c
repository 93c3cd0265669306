#include "timeline/filter/mirror.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

uint32_t *cox_ids_at(struct cox_ids *ids, uint32_t id)
{
    if (id >= ids->capacity) {
        size_t capacity = (size_t)id * 2 + 16;
        ids->numbers = cox_realloc(ids->numbers, capacity, sizeof(id));
        memset(ids->numbers + ids->capacity, 0, (capacity - ids->capacity) * sizeof(id));
        ids->capacity = capacity;
    }
    return &ids->numbers[id];
}

void cox_ids_free(struct cox_ids *ids)
{
    free(ids->numbers);
    *ids = (struct cox_ids){0};
}

static double cut(const struct cox_mirror *mirror, double time)
{
    return COX_MIN(COX_MAX(time, mirror->from), mirror->to);
}

static void copy_end(struct cox_mirror *mirror, uint32_t container)
{
    const struct cox_container *source = &mirror->in->containers[container];
    uint32_t id = cox_mirror_container(mirror, container);
    if (id || !container)
        cox_catalog_end_container(mirror->own, id,
                                  isinf(source->end) ? INFINITY : cut(mirror, source->end),
                                  source->details);
}

static int follow_types(struct cox_mirror *mirror, const struct cox_ids *left_out,
                        struct cox_error *err)
{
    for (; mirror->type_count < mirror->in->type_count; mirror->type_count++) {
        uint32_t id = mirror->type_count;
        if (!id || (left_out && cox_ids_get(left_out, id)))
            continue;
        struct cox_type type = mirror->in->types[id];
        type.parent = cox_mirror_type(mirror, type.parent);
        type.from_type = cox_mirror_type(mirror, type.from_type);
        type.to_type = cox_mirror_type(mirror, type.to_type);
        uint32_t copy = cox_catalog_add_type(mirror->own, type, err);
        if (!copy)
            return -1;
        *cox_ids_at(&mirror->types, id) = copy;
    }
    return 0;
}

static int follow_values(struct cox_mirror *mirror, struct cox_error *err)
{
    for (; mirror->value_count < mirror->in->value_count; mirror->value_count++) {
        uint32_t id = mirror->value_count;
        struct cox_value value = mirror->in->values[id];
        value.type = cox_mirror_type(mirror, value.type);
        if (!value.type)
            continue;
        uint32_t copy = cox_catalog_add_value(mirror->own, value, err);
        if (!copy)
            return -1;
        *cox_ids_at(&mirror->values, id) = copy;
        mirror->renumbers_values |= copy != id;
    }
    return 0;
}

int cox_mirror_follow(struct cox_mirror *mirror, const struct cox_ids *left_out,
                      struct cox_error *err)
{
    const struct cox_catalog *in = mirror->in;
    if (!mirror->own)
        return 0;
    for (; mirror->change_count < in->change_count; mirror->change_count++) {
        uint32_t id = in->changes[mirror->change_count] / 2;
        if (in->changes[mirror->change_count] % 2 == 0)
            copy_end(mirror, id);
        else if (cox_mirror_value(mirror, id))
            cox_catalog_color_value(mirror->own, cox_mirror_value(mirror, id),
                                    in->values[id].color);
    }
    mirror->own->start = cut(mirror, in->start);
    mirror->own->end = cut(mirror, in->end);
    mirror->own->origin = in->origin;
    return follow_types(mirror, left_out, err) < 0 ? -1 : follow_values(mirror, err);
}

bool cox_mirror_came_hollow(const struct cox_mirror *mirror, uint32_t container)
{
    return mirror->before && cox_ids_get(&mirror->before->hollow, container);
}

/* No deeper than COX_MOST_LEVELS. */
static int copy_container(struct cox_mirror *mirror, uint32_t id, struct cox_error *err)
{
    if (!id || cox_mirror_container(mirror, id))
        return 0;
    struct cox_container container = mirror->in->containers[id];
    if (copy_container(mirror, container.parent, err) < 0)
        return -1;
    container.parent = cox_mirror_container(mirror, container.parent);
    container.type = cox_mirror_type(mirror, container.type);
    container.start = cut(mirror, container.start);
    uint32_t copy = cox_catalog_add_container(mirror->own, container, err);
    if (!copy)
        return -1;
    *cox_ids_at(&mirror->containers, id) = copy;
    *cox_ids_at(&mirror->hollow, copy) = true; /* an ancestor, until it is shown for itself */
    mirror->renumbers_containers |= copy != id;
    if (!isinf(container.end))
        copy_end(mirror, id);
    return 0;
}

int cox_mirror_show(struct cox_mirror *mirror, uint32_t container, bool hollow,
                    struct cox_error *err)
{
    if (copy_container(mirror, container, err) < 0)
        return -1;
    *cox_ids_at(&mirror->hollow, cox_mirror_container(mirror, container)) =
        hollow || cox_mirror_came_hollow(mirror, container);
    return 0;
}

void cox_mirror_free(struct cox_mirror *mirror)
{
    cox_catalog_destroy(mirror->own);
    cox_ids_free(&mirror->types);
    cox_ids_free(&mirror->values);
    cox_ids_free(&mirror->containers);
    cox_ids_free(&mirror->hollow);
}

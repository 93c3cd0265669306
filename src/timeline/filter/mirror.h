/* mirror.h - the catalog that a filter gives, as it follows the one that it receives. */
#ifndef COX_FILTER_MIRROR_H
#define COX_FILTER_MIRROR_H

#include "timeline/catalog.h"

/* A number for each id, 0 until it is set. Zeroed, it is empty. */
struct cox_ids {
    uint32_t *numbers;
    size_t capacity;
};

static inline uint32_t cox_ids_get(const struct cox_ids *ids, uint32_t id)
{
    return id < ids->capacity ? ids->numbers[id] : 0;
}

uint32_t *cox_ids_at(struct cox_ids *ids, uint32_t id); /* valid until the next call */
void cox_ids_free(struct cox_ids *ids);

/* Zeroed but for `from` and `to`, it passes its input on. Give it an `own` for anything else. */
struct cox_mirror {
    const struct cox_catalog *in;
    struct cox_catalog *own;
    const struct cox_mirror *before; /* whose catalog `in` is, or NULL */
    double from, to;                 /* containers' lives are cut to these */

    struct cox_ids types, values, containers; /* from ids of `in` to those of `own` */
    struct cox_ids hollow; /* by ids given: containers that are there without their data */
    uint32_t type_count, value_count; /* of `in`, that have been followed */
    size_t change_count;
    bool renumbers_values, renumbers_containers;
};

static inline const struct cox_catalog *cox_mirror_catalog(const struct cox_mirror *mirror)
{
    return mirror->own ? mirror->own : mirror->in;
}

/* Each of these is 0 for what was left out, and for the roots. */

static inline uint32_t cox_mirror_type(const struct cox_mirror *mirror, uint32_t type)
{
    return mirror->own ? cox_ids_get(&mirror->types, type) : type;
}

static inline uint32_t cox_mirror_value(const struct cox_mirror *mirror, uint32_t value)
{
    return mirror->own ? cox_ids_get(&mirror->values, value) : value;
}

static inline uint32_t cox_mirror_container(const struct cox_mirror *mirror, uint32_t container)
{
    return mirror->own ? cox_ids_get(&mirror->containers, container) : container;
}

/* Copy the new types but those `left_out`, which may be NULL, their values, and what has changed.
 */
int cox_mirror_follow(struct cox_mirror *mirror, const struct cox_ids *left_out,
                      struct cox_error *err);
/* Copy a container and its ancestors, unless they are there. */
int cox_mirror_show(struct cox_mirror *mirror, uint32_t container, bool hollow,
                    struct cox_error *err);
/* Whether an earlier filter took the data out of this container of `in`. */
bool cox_mirror_came_hollow(const struct cox_mirror *mirror, uint32_t container);
void cox_mirror_free(struct cox_mirror *mirror);

#endif

/* catalog.h - the names in a timeline: its types, their values, and its containers.
 *
 * Ids are indexes, and a parent's is below its children's. Type 0 and container 0 are the roots,
 * both named "0". A catalog only grows, apart from the ends of containers and the colours of
 * values. Adding moves the arrays but not the names. */
#ifndef COX_CATALOG_H
#define COX_CATALOG_H

#include "base/error.h"
#include "timeline/names.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    COX_MOST_TYPES = 65536,
    COX_MOST_CONTAINERS = 1000000,
    COX_MOST_VALUES = 100000, /* further ones are text in their entities, and are not refused */
    COX_MOST_LEVELS = 64,     /* of containers, and of types */
    COX_MOST_NAME_BYTES = 4096,
    COX_NO_COLOR = -1
};

/* The numbers are stored. */
enum cox_type_kind {
    COX_CONTAINER_TYPE,
    COX_STATE_TYPE,
    COX_VARIABLE_TYPE,
    COX_EVENT_TYPE,
    COX_LINK_TYPE
};

struct cox_type {
    const char *name;
    enum cox_type_kind kind;
    uint32_t parent;             /* the type of the containers that have it */
    uint32_t from_type, to_type; /* of a link's ends */
    const char *color;           /* as Pajé writes one, "r g b"; or NULL */
    const char *unit;            /* of a variable, such as "bytes/s" or "%"; or NULL */
    const char *details;         /* user-defined fields (details.h), or NULL */
};

/* What a state, an event or a link can be. Value 0 is none. */
struct cox_value {
    const char *name;
    uint32_t type;
    const char *color;
    const char *details;
};

struct cox_container {
    const char *name; /* not unique, even among siblings */
    uint32_t type, parent;
    double start, end; /* the end is INFINITY until it is destroyed */
    const char *details;
};

struct cox_catalog {
    struct cox_type *types;
    struct cox_value *values;
    struct cox_container *containers;
    uint32_t type_count, value_count, container_count;
    double start, end; /* of all that has been seen; equal while there is nothing */
    double origin; /* seconds since 1970 at time 0, if times are seconds of a real clock; or NAN */

    /* Every change to an old entry, in order: twice a container's id, or twice a value's plus 1. */
    uint32_t *changes;
    size_t change_count;

    struct cox_arena text;
    struct cox_names by_name;
};

struct cox_catalog *cox_catalog_create(void);
void cox_catalog_destroy(struct cox_catalog *catalog);

/* These copy their text and return the new id, or 0 with `err` filled if a limit is passed or the
 * entry refers to something that is not there. A new container's `end` is ignored. Its type need
 * not be a child of its parent's type, nor an entity's of its container's: real traces break both
 * rules. */
uint32_t cox_catalog_add_type(struct cox_catalog *catalog, struct cox_type type,
                              struct cox_error *err);
uint32_t cox_catalog_add_value(struct cox_catalog *catalog, struct cox_value value,
                               struct cox_error *err);
uint32_t cox_catalog_add_container(struct cox_catalog *catalog, struct cox_container container,
                                   struct cox_error *err);

/* `details` replaces its own unless NULL. An end of INFINITY brings it back. */
void cox_catalog_end_container(struct cox_catalog *catalog, uint32_t container, double end,
                               const char *details);
void cox_catalog_color_value(struct cox_catalog *catalog, uint32_t value, const char *color);

/* The newest of that name under that parent or type, or 0. */
uint32_t cox_catalog_find_type(const struct cox_catalog *catalog, uint32_t parent,
                               const char *name);
uint32_t cox_catalog_find_value(const struct cox_catalog *catalog, uint32_t type, const char *name);
uint32_t cox_catalog_find_container(const struct cox_catalog *catalog, uint32_t parent,
                                    const char *name);

/* Its end, or the timeline's if it has not been destroyed. */
double cox_container_end(const struct cox_catalog *catalog, uint32_t container);

/* 0xRRGGBB from parts in 0..1 or 0..255, or COX_NO_COLOR. Accepts NULL. */
int32_t cox_color_parse(const char *color);
const char *cox_type_kind_name(enum cox_type_kind kind); /* "container", "state"... */

#endif

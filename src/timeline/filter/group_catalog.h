/* group_catalog.h - which containers a `group` puts together, and the types of their lines.
 *
 * Pajé's readers want an entity's type to belong to its container's type, so a group gets copies
 * of its members' types and values, unless ids are to be kept. */
#ifndef COX_FILTER_GROUP_CATALOG_H
#define COX_FILTER_GROUP_CATALOG_H

#include "timeline/filter/stage.h"

struct cox_group {
    uint32_t container;  /* the id that is given */
    uint32_t type;       /* of that container, in the input's ids, as are the others here */
    uint32_t head;       /* the container that the others are under; or UINT32_MAX */
    uint32_t size, last; /* of its members, which a head is one of */
};

/* A type of entity, and the types of container that it is to belong to and join. */
struct cox_type_use {
    uint32_t type, parent, from, to;
};

/* Zeroed but for `stage`, it is ready. */
struct cox_group_catalog {
    struct cox_stage *stage;
    struct cox_group *groups;
    uint32_t group_count;
    struct cox_ids group_of, place_of, member_before; /* by container; a group's index plus 1 */

    /* Which types of container have gone into which. */
    struct cox_names has_move;
    struct cox_ids moved_from, moved_to;
    uint32_t move_count;
    struct cox_names copies; /* of types, by their use */
    struct cox_ids copy_sources, copy_ids;
    uint32_t copy_count, values_copied, copies_with_values;
    struct cox_names value_copies;
};

int cox_group_catalog_learn(struct cox_group_catalog *catalog, struct cox_error *err);
void cox_group_catalog_free(struct cox_group_catalog *catalog);

static inline const struct cox_group *cox_group_of(const struct cox_group_catalog *catalog,
                                                   uint32_t container)
{
    uint32_t number = cox_ids_get(&catalog->group_of, container);
    return number ? &catalog->groups[number - 1] : NULL;
}

/* These give the ids that the stage gives. A type is 0 past a limit. */
uint32_t cox_group_type(struct cox_group_catalog *catalog, struct cox_type_use use,
                        struct cox_error *err);
uint32_t cox_group_value(const struct cox_group_catalog *catalog, uint32_t given_type,
                         uint32_t value);

#endif

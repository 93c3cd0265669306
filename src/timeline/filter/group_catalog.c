#include "timeline/filter/group_catalog.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

void cox_group_catalog_free(struct cox_group_catalog *catalog)
{
    free(catalog->groups);
    cox_ids_free(&catalog->group_of);
    cox_ids_free(&catalog->place_of);
    cox_ids_free(&catalog->member_before);
    cox_names_free(&catalog->has_move);
    cox_ids_free(&catalog->moved_from);
    cox_ids_free(&catalog->moved_to);
    cox_names_free(&catalog->copies);
    cox_ids_free(&catalog->copy_sources);
    cox_ids_free(&catalog->copy_ids);
    cox_names_free(&catalog->value_copies);
}

uint32_t cox_group_value(const struct cox_group_catalog *catalog, uint32_t given_type,
                         uint32_t value)
{
    const struct cox_mirror *mirror = &catalog->stage->mirror;
    if (!value || cox_mirror_type(mirror, mirror->in->values[value].type) == given_type)
        return cox_mirror_value(mirror, value);
    return cox_names_get(&catalog->value_copies, given_type, (const char *)&value, sizeof(value));
}

static int copy_values(struct cox_group_catalog *catalog, struct cox_error *err)
{
    const struct cox_mirror *mirror = &catalog->stage->mirror;
    for (uint32_t copy = 0; copy < catalog->copy_count; copy++) {
        uint32_t id = copy < catalog->copies_with_values ? catalog->values_copied : 1;
        for (; id < mirror->in->value_count; id++) {
            struct cox_value value = mirror->in->values[id];
            if (value.type != cox_ids_get(&catalog->copy_sources, copy))
                continue;
            value.type = cox_ids_get(&catalog->copy_ids, copy);
            uint32_t made = cox_catalog_find_value(mirror->own, value.type, value.name);
            made = made ? made : cox_catalog_add_value(mirror->own, value, err);
            if (!made)
                return -1;
            cox_names_put(&catalog->value_copies, value.type, (const char *)&id, sizeof(id), made);
        }
    }
    catalog->copies_with_values = catalog->copy_count;
    catalog->values_copied = mirror->in->value_count;
    return 0;
}

/* Groups that were made one after another share their types. So a copy says which type of container
 * it first belonged to, and takes that into its name if the name is another's. */
static uint32_t find_or_add_copy(struct cox_catalog *own, struct cox_type type, const char *holder,
                                 struct cox_error *err)
{
    static const char field[] = "Grouped";
    const char *origin = cox_details_field(type.details, field);
    struct cox_buf details = {0};
    if (!origin) {
        origin = holder;
        cox_details_add(&details, (struct cox_detail){COX_FIELD_STRING, false, field, origin});
        type.details = details.data;
    }
    char *longer = cox_strdupf("%s.%s", origin, type.name);
    uint32_t id = 0;
    for (int tries = 0; !id && tries < 2; tries++) {
        uint32_t namesake = cox_catalog_find_type(own, type.parent, type.name);
        if (namesake && own->types[namesake].kind == type.kind &&
            cox_streq(cox_details_field(own->types[namesake].details, field), origin))
            id = namesake;
        else if (namesake)
            type.name = longer;
    }
    id = id ? id : cox_catalog_add_type(own, type, err);
    cox_buf_free(&details);
    free(longer);
    return id;
}

uint32_t cox_group_type(struct cox_group_catalog *catalog, struct cox_type_use use,
                        struct cox_error *err)
{
    const struct cox_mirror *mirror = &catalog->stage->mirror;
    struct cox_type type = mirror->in->types[use.type];
    if (catalog->stage->settings->keep_ids ||
        (use.parent == type.parent && use.from == type.from_type && use.to == type.to_type))
        return cox_mirror_type(mirror, use.type);
    uint32_t id = cox_names_get(&catalog->copies, 0, (const char *)&use, sizeof(use));
    if (id)
        return id;
    const char *holder = mirror->in->types[type.parent].name;
    type.parent = cox_mirror_type(mirror, use.parent);
    type.from_type = cox_mirror_type(mirror, use.from);
    type.to_type = cox_mirror_type(mirror, use.to);
    id = type.kind == COX_LINK_TYPE ? cox_catalog_add_type(mirror->own, type, err)
                                    : find_or_add_copy(mirror->own, type, holder, err);
    if (!id)
        return 0;
    cox_names_put(&catalog->copies, 0, (const char *)&use, sizeof(use), id);
    *cox_ids_at(&catalog->copy_sources, catalog->copy_count) = use.type;
    *cox_ids_at(&catalog->copy_ids, catalog->copy_count++) = id;
    return copy_values(catalog, err) < 0 ? 0 : id;
}

/* What a type of container may have become: first itself. False after the last. */
static bool next_choice(const struct cox_group_catalog *catalog, uint32_t type, uint32_t *cursor,
                        uint32_t *choice)
{
    while (*cursor && *cursor <= catalog->move_count &&
           cox_ids_get(&catalog->moved_from, *cursor - 1) != type)
        ++*cursor;
    *choice = *cursor ? cox_ids_get(&catalog->moved_to, *cursor - 1) : type;
    return (*cursor)++ <= catalog->move_count;
}

static int copy_type(struct cox_group_catalog *catalog, uint32_t id, struct cox_error *err)
{
    const struct cox_type *type = &catalog->stage->mirror.in->types[id];
    struct cox_type_use use = {id, 0, type->from_type, type->to_type};
    for (uint32_t parents = 0; next_choice(catalog, type->parent, &parents, &use.parent);) {
        if (type->kind != COX_LINK_TYPE) {
            if (!cox_group_type(catalog, use, err))
                return -1;
            continue;
        }
        for (uint32_t froms = 0; next_choice(catalog, type->from_type, &froms, &use.from);) {
            for (uint32_t tos = 0; next_choice(catalog, type->to_type, &tos, &use.to);) {
                if (!cox_group_type(catalog, use, err))
                    return -1;
            }
        }
    }
    return 0;
}

static void join(struct cox_group_catalog *catalog, uint32_t container, uint32_t number)
{
    struct cox_group *group = &catalog->groups[number - 1];
    *cox_ids_at(&catalog->group_of, container) = number;
    *cox_ids_at(&catalog->place_of, container) = group->size++;
    *cox_ids_at(&catalog->member_before, container) = group->last;
    group->last = container;
    struct cox_mirror *mirror = &catalog->stage->mirror;
    if (group->head != UINT32_MAX && !cox_mirror_came_hollow(mirror, container))
        *cox_ids_at(&mirror->hollow, group->container) = false;
    uint32_t type = mirror->in->containers[container].type;
    const char *key = (const char *)&type;
    if (type == group->type || cox_names_get(&catalog->has_move, group->type, key, sizeof(type)))
        return;
    cox_names_put(&catalog->has_move, group->type, key, sizeof(type), 1);
    *cox_ids_at(&catalog->moved_from, catalog->move_count) = type;
    *cox_ids_at(&catalog->moved_to, catalog->move_count++) = group->type;
}

static struct cox_group *add_group(struct cox_group_catalog *catalog, uint32_t first, uint32_t head)
{
    uint32_t count = catalog->group_count++;
    if (!(count & (count - 1)))
        catalog->groups = cox_realloc(catalog->groups, count * 2 + 1, sizeof(struct cox_group));
    const struct cox_mirror *mirror = &catalog->stage->mirror;
    catalog->groups[count] = (struct cox_group){.container = cox_mirror_container(mirror, first),
                                                .type = mirror->in->containers[first].type,
                                                .head = head};
    return &catalog->groups[count];
}

/* It stands beside its first member, for as long as their parent. */
static int add_named_container(struct cox_group_catalog *catalog, uint32_t first,
                               struct cox_error *err)
{
    const struct cox_mirror *mirror = &catalog->stage->mirror;
    const struct cox_container *member = &mirror->in->containers[first];
    struct cox_container container = {.name = catalog->stage->filter->made.name,
                                      .type = cox_mirror_type(mirror, member->type),
                                      .parent = cox_mirror_container(mirror, member->parent),
                                      .start = member->parent
                                                   ? mirror->in->containers[member->parent].start
                                                   : COX_MIN(mirror->in->start, member->start)};
    catalog->groups[0].container = cox_catalog_add_container(mirror->own, container, err);
    return catalog->groups[0].container ? 0 : -1;
}

static int learn_container(struct cox_group_catalog *catalog, uint32_t id, uint32_t *first_named,
                           struct cox_error *err)
{
    struct cox_stage *stage = catalog->stage;
    const struct cox_filter *filter = stage->filter;
    const struct cox_catalog *in = stage->mirror.in;
    uint32_t number = cox_ids_get(&catalog->group_of, in->containers[id].parent);
    bool matches = !number && (id || !filter->of) &&
                   cox_patterns_match(filter->of, in->types[in->containers[id].type].name) &&
                   cox_patterns_match_container(filter->patterns, in, id);
    bool goes = number || (matches && filter->made.name);
    if ((!goes || stage->settings->keep_ids) && cox_mirror_show(&stage->mirror, id, goes, err) < 0)
        return -1;
    if (matches && !filter->made.name) {
        add_group(catalog, id, id);
    } else if (matches && !catalog->group_count) {
        add_group(catalog, id, UINT32_MAX);
        *first_named = id;
    }
    if (number || matches)
        join(catalog, id, matches ? catalog->group_count : number);
    return 0;
}

int cox_group_catalog_learn(struct cox_group_catalog *catalog, struct cox_error *err)
{
    struct cox_stage *stage = catalog->stage;
    const struct cox_catalog *in = stage->mirror.in;
    if (stage->filter->made.name || !stage->settings->keep_ids)
        cox_stage_own_catalog(stage);
    uint32_t moves_before = catalog->move_count;
    uint32_t first_named = UINT32_MAX;
    int result = cox_mirror_follow(&stage->mirror, NULL, err);
    for (uint32_t id = stage->container_count; result == 0 && id < in->container_count; id++)
        result = learn_container(catalog, id, &first_named, err);
    if (result == 0 && first_named != UINT32_MAX)
        result = add_named_container(catalog, first_named, err);
    if (result < 0 || stage->settings->keep_ids)
        return result;
    uint32_t id = catalog->move_count > moves_before ? 0 : stage->type_count;
    for (; result == 0 && id < in->type_count; id++)
        result = in->types[id].kind == COX_CONTAINER_TYPE ? 0 : copy_type(catalog, id, err);
    return result < 0 ? -1 : copy_values(catalog, err);
}

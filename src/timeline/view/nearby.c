#include "timeline/view/nearby.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

struct cox_query cox_nearby_query(const struct cox_nearby *nearby)
{
    return (struct cox_query){.from = nearby->at - nearby->within,
                              .to = nearby->at + nearby->within,
                              .wants = cox_lines_want,
                              .wants_arg = (void *)nearby->lines,
                              .details = true,
                              .true_ends = true};
}

static double distance_to_end(const struct cox_nearby *nearby, uint32_t container, double time)
{
    return cox_line_of(nearby->lines, container) == COX_NO_LINE ? INFINITY
                                                                : fabs(time - nearby->at);
}

static double distance_to(const struct cox_nearby *nearby, const struct cox_entity *entity,
                          enum cox_type_kind kind)
{
    if (kind == COX_LINK_TYPE)
        return fmin(distance_to_end(nearby, entity->from, entity->start),
                    distance_to_end(nearby, entity->to, entity->end));
    return fmax(fmax(entity->start - nearby->at, nearby->at - entity->end), 0);
}

/* Of two that meet at the point, the one that begins there is the one that holds. */
static bool comes_before(const struct cox_found *a, const struct cox_found *b)
{
    if (a->distance != b->distance)
        return a->distance < b->distance;
    if (a->depth != b->depth)
        return a->depth > b->depth;
    return a->container == b->container && a->type == b->type && a->entity.start > b->entity.start;
}

static void offer(struct cox_nearby *nearby, struct cox_found found)
{
    size_t place = nearby->count;
    while (place && comes_before(&found, &nearby->found[place - 1]))
        place--;
    if (nearby->count == nearby->limit) {
        nearby->more++;
        if (place == nearby->limit)
            return;
        free((char *)nearby->found[--nearby->count].entity.details);
    }
    const char *details = found.entity.details;
    found.entity.details = details ? cox_memdup(details, cox_details_size(details)) : NULL;
    memmove(nearby->found + place + 1, nearby->found + place,
            (nearby->count++ - place) * sizeof(found));
    nearby->found[place] = found;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct cox_nearby *nearby = arg;
    if (!nearby->found)
        nearby->found = cox_alloc(nearby->limit + 1, sizeof(*nearby->found));
    for (size_t s = 0; s < slice->series_count; s++) {
        const struct cox_series *series = &slice->series[s];
        enum cox_type_kind kind = slice->catalog->types[series->type].kind;
        if (!cox_lines_want((void *)nearby->lines, series->container, series->type))
            continue;
        for (size_t i = 0; i < series->count; i++) {
            const struct cox_entity *entity = &series->entities[i];
            double distance = distance_to(nearby, entity, kind);
            if (distance <= nearby->within && cox_entity_is_final(slice, entity))
                offer(nearby, (struct cox_found){series->container, series->type, *entity, distance,
                                                 kind == COX_STATE_TYPE ? entity->depth : 0});
        }
    }
    return 0;
}

struct cox_slice_sink cox_nearby_sink(struct cox_nearby *nearby)
{
    return (struct cox_slice_sink){take, nearby};
}

void cox_nearby_free(struct cox_nearby *nearby)
{
    for (size_t i = 0; i < nearby->count; i++)
        free((char *)nearby->found[i].entity.details);
    free(nearby->found);
    nearby->found = NULL;
    nearby->count = 0;
}

#include "timeline/slice.h"

#include "base/mem.h"

#include <stdlib.h>

const char *cox_entity_value_name(const struct cox_catalog *catalog,
                                  const struct cox_entity *entity)
{
    const char *own = entity->value ? NULL : cox_details_value(entity->details);
    return own ? own : catalog->values[entity->value].name;
}

void cox_slice_draft_begin(struct cox_slice_draft *draft, uint32_t container, uint32_t type)
{
    if (draft->series_count && !draft->series[draft->series_count - 1].count)
        draft->series_count--;
    if (draft->series_count == draft->series_capacity) {
        draft->series_capacity = draft->series_capacity * 2 + 16;
        draft->series = cox_realloc(draft->series, draft->series_capacity, sizeof(*draft->series));
    }
    draft->series[draft->series_count++] = (struct cox_series){container, type, NULL, 0};
}

struct cox_entity *cox_slice_draft_reserve(struct cox_slice_draft *draft, size_t count)
{
    if (!draft->entities || count > draft->entity_capacity - draft->entity_count) {
        draft->entity_capacity += COX_MAX(count, draft->entity_capacity / 2) + 16;
        draft->entities =
            cox_realloc(draft->entities, draft->entity_capacity, sizeof(*draft->entities));
    }
    return draft->entities + draft->entity_count;
}

void cox_slice_draft_commit(struct cox_slice_draft *draft, size_t count)
{
    draft->entity_count += count;
    draft->series[draft->series_count - 1].count += count;
}

void cox_slice_draft_add(struct cox_slice_draft *draft, const struct cox_entity *entity)
{
    *cox_slice_draft_reserve(draft, 1) = *entity;
    cox_slice_draft_commit(draft, 1);
}

void cox_slice_draft_finish(struct cox_slice_draft *draft, struct cox_slice *slice)
{
    size_t count = draft->series_count;
    count -= count && !draft->series[count - 1].count;
    for (size_t i = 0, first = 0; i < count; first += draft->series[i++].count)
        draft->series[i].entities = draft->entities + first;
    slice->series = draft->series;
    slice->series_count = count;
}

void cox_slice_draft_clear(struct cox_slice_draft *draft)
{
    draft->series_count = draft->entity_count = 0;
    cox_arena_clear(&draft->text);
}

void cox_slice_draft_free(struct cox_slice_draft *draft)
{
    free(draft->series);
    free(draft->entities);
    cox_arena_free(&draft->text);
    *draft = (struct cox_slice_draft){0};
}

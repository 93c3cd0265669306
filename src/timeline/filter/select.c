/* `select` and `hide`. Each container, type or value is judged once, when it is first seen. */
#include "timeline/filter/stage.h"

#include "base/mem.h"

#include <errno.h>

struct selection {
    struct cox_stage stage;
    struct cox_ids matched;  /* containers or values */
    struct cox_ids left_out; /* types; for a selection of values, those that it does not touch */
    struct cox_ids levels;   /* by depth: how many states are kept down to there */
    uint32_t value_count;
};

static bool keeps(const struct selection *selection, uint32_t id)
{
    return (bool)cox_ids_get(&selection->matched, id) != selection->stage.filter->hides;
}

static int learn_containers(struct selection *selection, struct cox_error *err)
{
    struct cox_stage *stage = &selection->stage;
    const struct cox_catalog *in = stage->mirror.in;
    int result = cox_mirror_follow(&stage->mirror, NULL, err);
    for (uint32_t id = stage->container_count; result == 0 && id < in->container_count; id++) {
        const struct cox_container *container = &in->containers[id];
        bool matched = cox_ids_get(&selection->matched, container->parent) ||
                       ((id || !stage->filter->of) &&
                        cox_patterns_match(stage->filter->of, in->types[container->type].name) &&
                        cox_patterns_match_container(stage->filter->patterns, in, id));
        *cox_ids_at(&selection->matched, id) = matched;
        if (keeps(selection, id) || stage->settings->keep_ids || !id)
            result = cox_mirror_show(&stage->mirror, id, !keeps(selection, id), err);
    }
    return result;
}

static int learn(struct cox_stage *stage, double settled, struct cox_error *err)
{
    (void)settled;
    struct selection *selection = (struct selection *)stage;
    const struct cox_filter *filter = stage->filter;
    const struct cox_catalog *in = stage->mirror.in;
    if (filter->subject != COX_OF_VALUES && !stage->settings->keep_ids)
        cox_stage_own_catalog(stage);
    if (filter->subject == COX_OF_CONTAINERS)
        return learn_containers(selection, err);
    for (uint32_t id = stage->type_count; id < in->type_count; id++) {
        const struct cox_type *type = &in->types[id];
        *cox_ids_at(&selection->left_out, id) =
            filter->subject == COX_OF_TYPES
                ? type->kind != COX_CONTAINER_TYPE &&
                      cox_patterns_match(filter->patterns, type->name) == filter->hides
                : type->kind == COX_VARIABLE_TYPE || !cox_patterns_match(filter->of, type->name);
    }
    for (; filter->subject == COX_OF_VALUES && selection->value_count < in->value_count;
         selection->value_count++)
        *cox_ids_at(&selection->matched, selection->value_count) =
            cox_patterns_match(filter->patterns, in->values[selection->value_count].name);
    return cox_stage_mirror_all(stage, &selection->left_out, err);
}

static int check(struct cox_stage *stage, struct cox_error *err)
{
    const struct cox_filter *filter = stage->filter;
    const struct cox_catalog *in = stage->mirror.in;
    if (cox_patterns_check(filter->patterns, in, err) < 0 ||
        cox_patterns_check(filter->of, in, err) < 0)
        return -1;
    if (filter->subject != COX_OF_TYPES)
        return 0;
    for (uint32_t id = 1; id < in->type_count; id++) {
        if (in->types[id].kind != COX_CONTAINER_TYPE &&
            cox_patterns_match(filter->patterns, in->types[id].name))
            return 0;
    }
    return cox_fail(err, ENOENT, "it matches only types of container; write '%s container of TYPE'",
                    filter->hides ? "hide" : "select");
}

static bool wants(struct cox_stage *stage, uint32_t container, uint32_t type)
{
    const struct selection *selection = (struct selection *)stage;
    bool kept = true;
    if (stage->filter->subject == COX_OF_TYPES)
        kept = !cox_ids_get(&selection->left_out, type);
    else if (stage->filter->subject == COX_OF_CONTAINERS)
        kept = keeps(selection, container) ||
               (!stage->filter->hides && stage->mirror.in->types[type].kind == COX_LINK_TYPE);
    return kept && cox_stage_would_pass(stage, container, type);
}

/* The names of values past the catalog's limit are details. */
static int plan(struct cox_stage *stage, struct cox_timeline *input, struct cox_query *query,
                struct cox_error *err)
{
    (void)err;
    query->details |=
        stage->filter->subject == COX_OF_VALUES && input->catalog->value_count > COX_MOST_VALUES;
    return 0;
}

static int add_links(struct selection *selection, const struct cox_series *series,
                     struct cox_error *err)
{
    struct cox_stage *stage = &selection->stage;
    struct cox_entity *kept = NULL;
    size_t count = 0;
    for (const struct cox_entity *link = series->entities; link < series->entities + series->count;
         link++) {
        if (!keeps(selection, link->from) || !keeps(selection, link->to))
            continue;
        /* Their owner is nearly always an ancestor, and there already. */
        if (!kept && cox_mirror_show(&stage->mirror, series->container,
                                     !keeps(selection, series->container), err) < 0)
            return -1;
        kept = kept ? kept : cox_stage_rewrite(stage, series);
        kept[count] = *link;
        cox_stage_renumber(stage, COX_LINK_TYPE, &kept[count++]);
    }
    if (kept)
        cox_slice_draft_commit(&stage->draft, count);
    return 0;
}

static void add_values(struct selection *selection, const struct cox_series *series, bool states)
{
    struct cox_stage *stage = &selection->stage;
    struct cox_entity *kept = cox_stage_rewrite(stage, series);
    size_t count = 0;
    uint32_t known = 0; /* levels of this series */
    for (const struct cox_entity *entity = series->entities;
         entity < series->entities + series->count; entity++) {
        const char *own = entity->value ? NULL : cox_details_value(entity->details);
        bool keep = own ? cox_patterns_match(stage->filter->patterns, own) != stage->filter->hides
                        : keeps(selection, entity->value);
        kept[count] = *entity;
        if (states) {
            uint32_t depth = COX_MIN(entity->depth, known);
            kept[count].depth = depth ? cox_ids_get(&selection->levels, depth - 1) : 0;
            *cox_ids_at(&selection->levels, depth) = kept[count].depth + keep;
            known = COX_MAX(known, depth + 1);
        }
        count += keep;
    }
    cox_slice_draft_commit(&stage->draft, count);
}

static int take(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err)
{
    struct selection *selection = (struct selection *)stage;
    enum cox_pattern_subject subject = stage->filter->subject;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        enum cox_type_kind kind = slice->catalog->types[series->type].kind;
        if (!wants(stage, series->container, series->type))
            continue;
        if (subject == COX_OF_VALUES && !cox_ids_get(&selection->left_out, series->type))
            add_values(selection, series, kind == COX_STATE_TYPE);
        else if (subject != COX_OF_CONTAINERS || kind != COX_LINK_TYPE)
            cox_stage_pass(stage, series);
        else if (add_links(selection, series, err) < 0)
            return -1;
    }
    return cox_stage_give(stage, *slice, err);
}

static void release(struct cox_stage *stage)
{
    struct selection *selection = (struct selection *)stage;
    cox_ids_free(&selection->matched);
    cox_ids_free(&selection->left_out);
    cox_ids_free(&selection->levels);
}

const struct cox_stage_kind cox_select_stage = {.size = sizeof(struct selection),
                                                .learn = learn,
                                                .check = check,
                                                .plan = plan,
                                                .wants = wants,
                                                .take = take,
                                                .release = release};

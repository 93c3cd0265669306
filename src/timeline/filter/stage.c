#include "timeline/filter/stage.h"

#include "base/mem.h"
#include "model/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { NAMES_IN_HINT = 250 };

struct cox_stage *cox_stage_create(const struct cox_filter *filter,
                                   const struct cox_filter_settings *settings,
                                   const struct cox_stage *before)
{
    static const struct cox_stage_kind *const kinds[] = {
        [COX_FILTER_SELECT] = &cox_select_stage, [COX_FILTER_WINDOW] = &cox_window_stage,
        [COX_FILTER_GROUP] = &cox_group_stage,   [COX_FILTER_AGGREGATE] = &cox_derive_stage,
        [COX_FILTER_DERIVE] = &cox_derive_stage, [COX_FILTER_RATE] = &cox_rate_stage};
    struct cox_stage *stage = cox_alloc(1, kinds[filter->verb]->size);
    stage->kind = kinds[filter->verb];
    stage->filter = filter;
    stage->settings = settings;
    stage->mirror = (struct cox_mirror){
        .before = before ? &before->mirror : NULL, .from = -INFINITY, .to = INFINITY};
    return stage;
}

void cox_stage_destroy(struct cox_stage *stage)
{
    if (!stage)
        return;
    if (stage->kind->forget)
        stage->kind->forget(stage);
    if (stage->kind->release)
        stage->kind->release(stage);
    cox_mirror_free(&stage->mirror);
    cox_slice_draft_free(&stage->draft);
    free(stage->lent);
    free(stage);
}

int cox_filter_blame(const struct cox_filter *filter, struct cox_error *err)
{
    return filter->text ? cox_error_prefix(err, "filter '%s'", filter->text) : -1;
}

int cox_stage_learn(struct cox_stage *stage, const struct cox_catalog *in, double settled,
                    struct cox_error *err)
{
    stage->mirror.in = in;
    if (stage->kind->learn(stage, settled, err) < 0)
        return cox_filter_blame(stage->filter, err);
    stage->type_count = in->type_count;
    stage->container_count = in->container_count;
    return 0;
}

void cox_stage_warn(const struct cox_stage *stage, const char *message)
{
    struct cox_error warning;
    cox_fail(&warning, 0, "%s", message);
    cox_filter_blame(stage->filter, &warning);
    if (stage->settings->warn)
        stage->settings->warn(stage->settings->arg, warning.message);
}

int cox_stage_check(struct cox_stage *stage, bool final, struct cox_error *err)
{
    struct cox_error lack;
    if (!stage->kind->check || stage->kind->check(stage, &lack) == 0)
        return 0;
    if (final && lack.code != ENOENT) {
        *err = lack;
        return cox_filter_blame(stage->filter, err);
    }
    if (!final)
        cox_error_prefix(&lack, "so far");
    if (!stage->warned)
        cox_stage_warn(stage, lack.message);
    stage->warned = true;
    return 0;
}

void cox_stage_begin(struct cox_stage *stage, const struct cox_query *query,
                     struct cox_slice_sink next)
{
    stage->query = *query;
    stage->next = next;
    stage->last_end = INFINITY;
    stage->lent_count = 0;
    cox_slice_draft_clear(&stage->draft);
}

void cox_stage_own_catalog(struct cox_stage *stage)
{
    if (!stage->mirror.own)
        stage->mirror.own = cox_catalog_create();
}

int cox_stage_mirror_all(struct cox_stage *stage, const struct cox_ids *left_out,
                         struct cox_error *err)
{
    int result = cox_mirror_follow(&stage->mirror, left_out, err);
    for (uint32_t id = stage->container_count;
         result == 0 && id < stage->mirror.in->container_count; id++)
        result = cox_mirror_show(&stage->mirror, id, false, err);
    return result;
}

static int refuse_name(const char *name, struct cox_error *err)
{
    cox_fail(err, EINVAL, "there is a type '%s' already", name);
    return cox_error_hint(err, "give what the filter makes another name");
}

uint32_t cox_stage_add_variable(struct cox_stage *stage, uint32_t parent, const char *unit,
                                struct cox_error *err)
{
    struct cox_type type = {.name = stage->filter->made.name,
                            .kind = COX_VARIABLE_TYPE,
                            .parent = cox_mirror_type(&stage->mirror, parent),
                            .color = "0.2 0.4 0.8", /* other readers of Pajé need one */
                            .unit = unit};
    if (stage->filter->is_interim || !cox_catalog_find_type(stage->mirror.in, parent, type.name))
        return cox_catalog_add_type(stage->mirror.own, type, err);
    refuse_name(type.name, err);
    return 0;
}

int cox_stage_check_name(struct cox_stage *stage, const struct cox_ids *made, struct cox_error *err)
{
    const struct cox_catalog *in = stage->mirror.in;
    for (uint32_t id = stage->type_count; id < in->type_count; id++) {
        if (!stage->filter->is_interim && cox_ids_get(made, in->types[id].parent) &&
            strcmp(in->types[id].name, stage->filter->made.name) == 0)
            return refuse_name(in->types[id].name, err);
    }
    return 0;
}

static void hint_at_types(const struct cox_catalog *catalog, const char *name,
                          enum cox_type_kind kind, struct cox_error *err)
{
    struct cox_suggestion suggestion = {.typed = name};
    struct cox_buf names = {0};
    for (uint32_t id = 1; id < catalog->type_count; id++) {
        const struct cox_type *type = &catalog->types[id];
        if (type->kind != kind)
            continue;
        cox_suggestion_offer(&suggestion, type->name);
        if (names.size < NAMES_IN_HINT)
            cox_buf_addf(&names, "%s'%s'", names.size ? ", " : "", type->name);
    }
    if (suggestion.nearest)
        cox_error_hint(err, "did you mean '%s'?", suggestion.nearest);
    else if (kind == COX_VARIABLE_TYPE && strchr(name, '-'))
        cox_error_hint(err, "to subtract, put blanks around the -");
    else if (names.size)
        cox_error_hint(err, "there %s %s", strchr(names.data, ',') ? "are" : "is", names.data);
    cox_buf_free(&names);
}

int cox_stage_need_type(struct cox_stage *stage, const char *name, enum cox_type_kind kind,
                        struct cox_error *err)
{
    const struct cox_catalog *in = stage->mirror.in;
    const struct cox_type *namesake = NULL;
    for (uint32_t id = 0; id < in->type_count; id++) {
        if (strcmp(in->types[id].name, name) != 0)
            continue;
        namesake = &in->types[id];
        if (namesake->kind == kind)
            return 0;
    }
    const char *wanted = cox_type_kind_name(kind);
    if (!namesake) {
        cox_fail(err, EINVAL, "there is no type of %s '%s'", wanted, name);
        hint_at_types(in, name, kind, err);
        return -1;
    }
    cox_fail(err, EINVAL, "'%s' is a type of %s, not of %s", name,
             cox_type_kind_name(namesake->kind), wanted);
    if (kind == COX_VARIABLE_TYPE && namesake->kind == COX_STATE_TYPE)
        cox_error_hint(err, "compare it with a value, as in %s == \"VALUE\"", name);
    else if (kind == COX_STATE_TYPE && namesake->kind == COX_VARIABLE_TYPE)
        cox_error_hint(err, "compare it with a number, or with a variable as in a - b == 0");
    return -1;
}

bool cox_stage_would_pass(const struct cox_stage *stage, uint32_t container, uint32_t type)
{
    uint32_t own_container = cox_mirror_container(&stage->mirror, container);
    uint32_t own_type = cox_mirror_type(&stage->mirror, type);
    if (!own_type)
        return false;
    return own_container || !container ? cox_stage_is_wanted(stage, own_container, own_type)
                                       : !stage->query.wants;
}

void cox_stage_lend(struct cox_stage *stage, struct cox_series series)
{
    if (stage->lent_count == stage->lent_capacity) {
        stage->lent_capacity = stage->lent_capacity * 2 + 16;
        stage->lent = cox_realloc(stage->lent, stage->lent_capacity, sizeof(series));
    }
    stage->lent[stage->lent_count++] = series;
}

struct cox_entity *cox_stage_rewrite(struct cox_stage *stage, const struct cox_series *series)
{
    cox_slice_draft_begin(&stage->draft, cox_mirror_container(&stage->mirror, series->container),
                          cox_mirror_type(&stage->mirror, series->type));
    return cox_slice_draft_reserve(&stage->draft, series->count);
}

void cox_stage_renumber(const struct cox_stage *stage, enum cox_type_kind kind,
                        struct cox_entity *entity)
{
    if (kind != COX_VARIABLE_TYPE)
        entity->value = cox_mirror_value(&stage->mirror, entity->value);
    if (kind == COX_LINK_TYPE) {
        entity->from = cox_mirror_container(&stage->mirror, entity->from);
        entity->to = cox_mirror_container(&stage->mirror, entity->to);
    }
}

void cox_stage_pass(struct cox_stage *stage, const struct cox_series *series)
{
    const struct cox_mirror *mirror = &stage->mirror;
    if (!cox_stage_would_pass(stage, series->container, series->type))
        return;
    enum cox_type_kind kind = mirror->in->types[series->type].kind;
    if (!(mirror->renumbers_values && kind != COX_VARIABLE_TYPE) &&
        !(mirror->renumbers_containers && kind == COX_LINK_TYPE)) {
        cox_stage_lend(stage, (struct cox_series){cox_mirror_container(mirror, series->container),
                                                  cox_mirror_type(mirror, series->type),
                                                  series->entities, series->count});
        return;
    }
    struct cox_entity *copies = cox_stage_rewrite(stage, series);
    for (size_t i = 0; i < series->count; i++) {
        copies[i] = series->entities[i];
        cox_stage_renumber(stage, kind, &copies[i]);
    }
    cox_slice_draft_commit(&stage->draft, series->count);
}

int cox_stage_give(struct cox_stage *stage, struct cox_slice slice, struct cox_error *err)
{
    cox_slice_draft_finish(&stage->draft, &slice);
    for (size_t i = 0; i < slice.series_count; i++)
        cox_stage_lend(stage, slice.series[i]);
    slice.catalog = cox_mirror_catalog(&stage->mirror);
    slice.series = stage->lent;
    slice.series_count = stage->lent_count;
    /* A store finds what is OPEN at a time only if its slices leave no gap. */
    slice.start = COX_MIN(COX_MIN(slice.start, slice.end), stage->last_end);
    stage->last_end = slice.end;
    int result = stage->next.take(stage->next.arg, &slice, err);
    stage->lent_count = 0;
    cox_slice_draft_clear(&stage->draft);
    return result;
}

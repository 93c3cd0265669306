/* `group`. Each type in a group becomes a *line*. An exact reading sweeps through the members'
 * changes; one with a grain blends them, which needs no order and is several times quicker. */
#include "timeline/filter/blend.h"
#include "timeline/filter/group_catalog.h"
#include "timeline/filter/sweep.h"
#include "timeline/filter/tally.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

struct vote {
    uint32_t value, count;
};

struct line {
    uint32_t group;        /* its index */
    uint32_t source, type; /* a type of the members, and the one given */
    bool is_wanted, changed;
    enum cox_fold fold;
    struct cox_blend *blend;

    struct cox_track *output;
    struct line *next_changed;
    struct cox_tally tally;
    struct vote *votes; /* for the values that members are in */
    uint32_t vote_count, vote_capacity;
};

struct member {
    struct line *line;
    struct cox_input *input;
    uint32_t place, value;
    bool votes;
};

struct grouping {
    struct cox_stage stage;
    struct cox_group_catalog catalog;
    struct cox_ids link_types; /* of each link of a series */

    struct cox_map lines, members;
    struct cox_sweep *sweep;
    struct cox_grid grid;
    struct line *changed;
    bool said_dropped;
};

static int learn(struct cox_stage *stage, double settled, struct cox_error *err)
{
    (void)settled;
    struct grouping *grouping = (struct grouping *)stage;
    grouping->catalog.stage = stage;
    return cox_group_catalog_learn(&grouping->catalog, err);
}

static int check(struct cox_stage *stage, struct cox_error *err)
{
    if (cox_patterns_check(stage->filter->patterns, stage->mirror.in, err) < 0)
        return -1;
    return cox_patterns_check(stage->filter->of, stage->mirror.in, err);
}

static uint32_t given_container(const struct grouping *grouping, uint32_t container)
{
    const struct cox_group *group = cox_group_of(&grouping->catalog, container);
    return group ? group->container : cox_mirror_container(&grouping->stage.mirror, container);
}

static uint32_t holder_type(const struct grouping *grouping, uint32_t container, uint32_t usual)
{
    const struct cox_group *group = cox_group_of(&grouping->catalog, container);
    return group && group->head != container ? group->type : usual;
}

/* A head keeps its own series. */
static bool stays(const struct cox_group *group, uint32_t container, const struct cox_type *type)
{
    return !group || (group->head == container && type->parent == group->type);
}

/* NULL past a limit. */
static struct line *line_for(struct grouping *grouping, const struct cox_group *group,
                             uint32_t source, struct cox_error *err)
{
    const struct cox_filter *filter = grouping->stage.filter;
    const struct cox_type *members_type = &grouping->stage.mirror.in->types[source];
    struct cox_type_use use = {source, group->type, members_type->from_type, members_type->to_type};
    uint32_t type = cox_group_type(&grouping->catalog, use, err);
    uint32_t index = (uint32_t)(group - grouping->catalog.groups);
    struct line *line = cox_map_get(&grouping->lines, cox_series_key(index, type));
    if (line || !type)
        return line;
    line = cox_alloc(1, sizeof(*line));
    bool is_share = !filter->fold_is_given && cox_streq(members_type->unit, "%");
    *line =
        (struct line){.group = index,
                      .source = source,
                      .type = type,
                      .is_wanted = cox_stage_is_wanted(&grouping->stage, group->container, type),
                      .fold = is_share ? COX_FOLD_MEAN : filter->made.fold};
    cox_map_put(&grouping->lines, cox_series_key(index, type), line);
    return line;
}

static bool wants(struct cox_stage *stage, uint32_t container, uint32_t type)
{
    struct grouping *grouping = (struct grouping *)stage;
    const struct cox_group *group = cox_group_of(&grouping->catalog, container);
    if (stage->mirror.in->types[type].kind == COX_LINK_TYPE)
        return grouping->catalog.copy_count ||
               cox_stage_is_wanted(stage, given_container(grouping, container),
                                   cox_mirror_type(&stage->mirror, type));
    if (stays(group, container, &stage->mirror.in->types[type]))
        return cox_stage_would_pass(stage, container, type);
    struct cox_error said_when_taken;
    const struct line *line = line_for(grouping, group, type, &said_when_taken);
    return !line || line->is_wanted;
}

static int type_links(struct grouping *grouping, const struct cox_series *series,
                      struct cox_error *err)
{
    const struct cox_type *type = &grouping->stage.mirror.in->types[series->type];
    uint32_t parent = holder_type(grouping, series->container, type->parent);
    struct cox_type_use before = {0};
    uint32_t given = 0;
    for (uint32_t i = 0; i < series->count; i++) {
        const struct cox_entity *link = &series->entities[i];
        struct cox_type_use use = {series->type, parent,
                                   holder_type(grouping, link->from, type->from_type),
                                   holder_type(grouping, link->to, type->to_type)};
        if ((!given || use.from != before.from || use.to != before.to) &&
            !(given = cox_group_type(&grouping->catalog, use, err)))
            return -1;
        *cox_ids_at(&grouping->link_types, i) = given;
        before = use;
    }
    return 0;
}

/* The links of one series may become those of several types, by what their ends have become. */
static int add_links(struct grouping *grouping, const struct cox_series *series,
                     struct cox_error *err)
{
    struct cox_stage *stage = &grouping->stage;
    if (type_links(grouping, series, err) < 0)
        return -1;
    uint32_t *types = grouping->link_types.numbers;
    uint32_t owner = given_container(grouping, series->container);
    for (size_t first = 0; first < series->count; first++) {
        uint32_t type = types[first];
        bool wanted = type && cox_stage_is_wanted(stage, owner, type);
        if (wanted)
            cox_slice_draft_begin(&stage->draft, owner, type);
        for (size_t i = first; type && i < series->count; i++) {
            if (types[i] != type)
                continue;
            types[i] = 0;
            struct cox_entity link = series->entities[i];
            link.from = given_container(grouping, link.from);
            link.to = given_container(grouping, link.to);
            link.value = cox_group_value(&grouping->catalog, type, link.value);
            if (wanted)
                cox_slice_draft_add(&stage->draft, &link);
        }
    }
    return 0;
}

static uint32_t mark(struct cox_stage *stage, const struct cox_input *input,
                     const struct cox_entity *entity)
{
    const struct member *member = input->owner;
    return cox_group_value(&((struct grouping *)stage)->catalog, member->line->type, entity->value);
}

static void count_vote(struct line *line, uint32_t value, bool is_cast)
{
    uint32_t at = 0;
    while (at < line->vote_count && line->votes[at].value != value)
        at++;
    if (at == line->vote_capacity) {
        line->vote_capacity = at * 2 + 4;
        line->votes = cox_realloc(line->votes, line->vote_capacity, sizeof(struct vote));
    }
    if (at == line->vote_count)
        line->votes[line->vote_count++] = (struct vote){value, 0};
    if (is_cast)
        line->votes[at].count++;
    else if (!--line->votes[at].count)
        line->votes[at] = line->votes[--line->vote_count];
}

static void note_change(struct cox_stage *stage, struct cox_input *input,
                        const struct cox_change *change)
{
    struct grouping *grouping = (struct grouping *)stage;
    struct member *member = input->owner;
    struct line *line = member->line;
    if (input->kind == COX_EVENT_TYPE) {
        cox_sweep_add_event(grouping->sweep, line->output, change->value, change->count);
        return;
    }
    if (input->kind == COX_VARIABLE_TYPE) {
        bool has_value = isfinite(input->number);
        cox_tally_set(&line->tally, line->fold, member->place,
                      (struct cox_partial){has_value ? input->number : 0, has_value});
    } else {
        if (member->votes)
            count_vote(line, member->value, false);
        member->votes = input->height;
        if (member->votes)
            count_vote(line, member->value = input->levels[input->height - 1].mark, true);
    }
    if (!line->changed) {
        line->changed = true;
        line->next_changed = grouping->changed;
        grouping->changed = line;
    }
}

/* A tie goes to the value that was defined first. */
static uint32_t winner(const struct line *line)
{
    struct vote best = {0};
    for (const struct vote *vote = line->votes; vote && vote < line->votes + line->vote_count;
         vote++) {
        if (vote->count > best.count || (vote->count == best.count && vote->value < best.value))
            best = *vote;
    }
    return best.value;
}

static void settle(struct cox_stage *stage)
{
    struct grouping *grouping = (struct grouping *)stage;
    for (struct line *line = grouping->changed; line; line = line->next_changed) {
        line->changed = false;
        if (stage->mirror.in->types[line->source].kind == COX_VARIABLE_TYPE)
            cox_sweep_set_number(grouping->sweep, line->output,
                                 cox_tally_result(&line->tally, line->fold));
        else
            cox_sweep_set_state(grouping->sweep, line->output, line->vote_count, winner(line));
    }
    grouping->changed = NULL;
}

static void feed(struct grouping *grouping, struct line *line, const struct cox_series *series,
                 enum cox_type_kind kind)
{
    int64_t key = cox_series_key(series->container, series->type);
    struct member *member = cox_map_get(&grouping->members, key);
    if (!member) {
        cox_map_put(&grouping->members, key, member = cox_alloc(1, sizeof(*member)));
        member->line = line;
        member->place = cox_ids_get(&grouping->catalog.place_of, series->container);
        member->input = cox_sweep_listen(grouping->sweep, kind);
        member->input->owner = member;
        line->output = cox_sweep_output(
            grouping->sweep, grouping->catalog.groups[line->group].container, line->type);
    }
    cox_sweep_feed(grouping->sweep, member->input, series);
}

static int add_series(struct grouping *grouping, const struct cox_slice *slice,
                      const struct cox_series *series, struct cox_error *err)
{
    const struct cox_group *group = cox_group_of(&grouping->catalog, series->container);
    const struct cox_type *type = &slice->catalog->types[series->type];
    if (type->kind == COX_LINK_TYPE)
        return add_links(grouping, series, err);
    if (stays(group, series->container, type)) {
        cox_stage_pass(&grouping->stage, series);
        return 0;
    }
    if (stays(group, group->head, type) && group->head != UINT32_MAX) {
        if (!grouping->said_dropped)
            cox_stage_warn(&grouping->stage, "members have types of the container that they are "
                                             "under, and only that container's own data is kept");
        grouping->said_dropped = true;
        return 0;
    }
    struct line *line = line_for(grouping, group, series->type, err);
    if (!line || !line->is_wanted)
        return line ? 0 : -1;
    if (grouping->sweep) {
        feed(grouping, line, series, type->kind);
        return 0;
    }
    line->blend = line->blend ? line->blend : cox_blend_create(&grouping->grid, type->kind);
    cox_blend_add(line->blend, slice, series);
    return 0;
}

static void write_blend(struct grouping *grouping, const struct line *line)
{
    struct cox_stage *stage = &grouping->stage;
    const struct cox_catalog *in = stage->mirror.in;
    const struct cox_type *type = &in->types[line->source];
    const struct cox_group *group = &grouping->catalog.groups[line->group];
    uint32_t id = group->last;
    for (uint32_t left = group->size; type->kind == COX_STATE_TYPE && left--;
         id = cox_ids_get(&grouping->catalog.member_before, id)) {
        if (in->containers[id].type == type->parent && !cox_mirror_came_hollow(&stage->mirror, id))
            cox_blend_add_life(line->blend, in->containers[id].start, cox_container_end(in, id));
    }
    struct cox_slice_draft *draft = &stage->draft;
    size_t first = draft->entity_count;
    cox_slice_draft_begin(draft, group->container, line->type);
    cox_blend_write(line->blend, line->fold, draft);
    for (size_t i = first; type->kind != COX_VARIABLE_TYPE && i < draft->entity_count; i++)
        draft->entities[i].value =
            cox_group_value(&grouping->catalog, line->type, draft->entities[i].value);
}

/* The lines all come in the last slice. */
static int give_blends(struct grouping *grouping, struct cox_slice slice, struct cox_error *err)
{
    size_t cursor = 0;
    for (struct line *line; slice.last && (line = cox_map_next(&grouping->lines, &cursor));) {
        if (line->blend)
            write_blend(grouping, line);
    }
    if (cox_grid_check(&grouping->grid, err) < 0)
        return cox_filter_blame(grouping->stage.filter, err);
    if (slice.last)
        slice.start = COX_MIN(slice.start, grouping->grid.from);
    else
        slice.settled = COX_MIN(slice.settled, grouping->grid.from);
    slice.grain = COX_MAX(slice.grain, grouping->grid.grain);
    return cox_stage_give(&grouping->stage, slice, err);
}

static int take(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err)
{
    static const struct cox_sweep_owner owner = {mark, note_change, settle};
    struct grouping *grouping = (struct grouping *)stage;
    const struct cox_query *query = &stage->query;
    bool blends = query->grain > 0 && isfinite(query->grain);
    if (blends && !grouping->grid.count)
        grouping->grid = cox_grid_make(COX_MAX(query->from, slice->catalog->start),
                                       COX_MIN(query->to, slice->catalog->end), query->grain);
    if (!blends && !grouping->sweep)
        grouping->sweep = cox_sweep_create(stage, &owner, COX_FOLD_SUM);
    for (size_t i = 0; i < slice->series_count; i++) {
        if (add_series(grouping, slice, &slice->series[i], err) < 0)
            return cox_filter_blame(stage->filter, err);
    }
    return blends ? give_blends(grouping, *slice, err)
                  : cox_sweep_give(grouping->sweep, slice, err);
}

static void forget(struct cox_stage *stage)
{
    struct grouping *grouping = (struct grouping *)stage;
    size_t cursor = 0;
    for (struct line *line; (line = cox_map_next(&grouping->lines, &cursor));) {
        cox_blend_destroy(line->blend);
        free(line->tally.nodes);
        free(line->votes);
        free(line);
    }
    cursor = 0;
    for (struct member *member; (member = cox_map_next(&grouping->members, &cursor));)
        free(member);
    cox_map_free(&grouping->lines);
    cox_map_free(&grouping->members);
    cox_sweep_destroy(grouping->sweep);
    grouping->sweep = NULL;
    grouping->grid = (struct cox_grid){0};
}

static void release(struct cox_stage *stage)
{
    struct grouping *grouping = (struct grouping *)stage;
    cox_group_catalog_free(&grouping->catalog);
    cox_ids_free(&grouping->link_types);
}

const struct cox_stage_kind cox_group_stage = {.size = sizeof(struct grouping),
                                               .learn = learn,
                                               .check = check,
                                               .wants = wants,
                                               .take = take,
                                               .forget = forget,
                                               .release = release};

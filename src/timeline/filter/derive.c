/* The aggregates, and `derive`, which is a sum over each container alone.
 *
 * A *member* is a container for which the formula is worked out, and its *target* is the one that
 * gets the result. A member has a value while its variables do. If the formula names only states,
 * every container that could have them is a member for as long as it lives. */
#include "timeline/filter/formula.h"
#include "timeline/filter/sweep.h"
#include "timeline/filter/tally.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct target {
    struct cox_tally tally;
    struct cox_track *output;
    struct target *next_changed;
    bool changed;
};

struct member {
    struct target *target;
    struct member *next_changed;
    struct cox_input *life; /* or NULL */
    uint32_t container;
    bool changed, has_end;
    struct cox_input *inputs[]; /* for each operand, or NULL */
};

struct derivation {
    struct cox_stage stage;
    /* By type, a bit for each operand that it is, or for a type of container that it has. */
    struct cox_ids operands;
    struct cox_ids left_out; /* types that were made only for this filter */
    struct cox_ids made;     /* by type of container */
    struct cox_ids target_of, place_of, member_counts; /* by container; a target's id plus 1 */
    struct cox_ids marks[COX_MOST_OPERANDS];           /* by value: 1 plus the mark, once known */
    uint32_t found, states;                            /* sets of operands */
    const char *unit;

    struct cox_sweep *sweep;
    struct cox_map members, targets;
    struct member *changed;
    uint32_t met_types, met_containers; /* in the search for members by the catalog */
};

static uint32_t all_operands(const struct cox_aggregate *made)
{
    return (1U << made->operand_count) - 1;
}

static void learn_operand_type(struct derivation *derivation, uint32_t id)
{
    const struct cox_aggregate *made = &derivation->stage.filter->made;
    const struct cox_type *type = &derivation->stage.mirror.in->types[id];
    for (uint32_t i = 0; i < made->operand_count; i++) {
        const struct cox_operand *operand = &made->operands[i];
        if (type->kind != (operand->values ? COX_STATE_TYPE : COX_VARIABLE_TYPE) ||
            strcmp(type->name, operand->type) != 0)
            continue;
        *cox_ids_at(&derivation->operands, id) |= 1U << i;
        *cox_ids_at(&derivation->operands, type->parent) |= 1U << i;
        *cox_ids_at(&derivation->left_out, id) = operand->is_rate;
        derivation->found |= 1U << i;
        derivation->states |= operand->values ? 1U << i : 0;
        if (!i && !derivation->unit && cox_formula_is_plain(made->value))
            derivation->unit = type->unit;
    }
}

static bool is_target_type(const struct derivation *derivation, uint32_t id)
{
    const struct cox_filter *filter = derivation->stage.filter;
    const struct cox_type *type = &derivation->stage.mirror.in->types[id];
    if (type->kind != COX_CONTAINER_TYPE)
        return false;
    if (filter->verb == COX_FILTER_DERIVE)
        return cox_ids_get(&derivation->operands, id) == all_operands(&filter->made);
    return filter->made.by ? strcmp(type->name, filter->made.by) == 0 : !id;
}

static int make_types(struct derivation *derivation, struct cox_error *err)
{
    struct cox_stage *stage = &derivation->stage;
    for (uint32_t id = 0; id < stage->mirror.in->type_count; id++) {
        if (cox_ids_get(&derivation->made, id) || !is_target_type(derivation, id))
            continue;
        uint32_t made = cox_stage_add_variable(stage, id, derivation->unit, err);
        if (!made)
            return -1;
        *cox_ids_at(&derivation->made, id) = made;
    }
    return cox_stage_check_name(stage, &derivation->made, err);
}

static int learn(struct cox_stage *stage, double settled, struct cox_error *err)
{
    (void)settled;
    struct derivation *derivation = (struct derivation *)stage;
    const struct cox_catalog *in = stage->mirror.in;
    cox_stage_own_catalog(stage);
    for (uint32_t id = stage->type_count; id < in->type_count; id++)
        learn_operand_type(derivation, id);
    if (cox_stage_mirror_all(stage, stage->settings->keep_ids ? NULL : &derivation->left_out, err))
        return -1;
    for (uint32_t id = stage->container_count; id < in->container_count; id++) {
        const struct cox_container *container = &in->containers[id];
        bool is_target =
            stage->filter->verb == COX_FILTER_DERIVE || is_target_type(derivation, container->type);
        uint32_t target =
            is_target ? id + 1 : cox_ids_get(&derivation->target_of, container->parent);
        *cox_ids_at(&derivation->target_of, id) = target;
        *cox_ids_at(&derivation->place_of, id) =
            (*cox_ids_at(&derivation->member_counts, target))++;
    }
    bool ready = derivation->found == all_operands(&stage->filter->made);
    return ready && stage->type_count < in->type_count ? make_types(derivation, err) : 0;
}

static int check_hierarchy(const struct derivation *derivation, struct cox_error *err)
{
    const struct cox_catalog *in = derivation->stage.mirror.in;
    const struct cox_aggregate *made = &derivation->stage.filter->made;
    bool together = false;
    for (uint32_t id = 0; id < in->type_count; id++)
        together |= in->types[id].kind == COX_CONTAINER_TYPE &&
                    cox_ids_get(&derivation->operands, id) == all_operands(made);
    if (!together)
        return cox_fail(err, EINVAL, "no one type of container has all that the formula names");
    for (uint32_t id = 0; made->by && id < in->container_count; id++) {
        if (cox_ids_get(&derivation->operands, in->containers[id].type) &&
            cox_ids_get(&derivation->target_of, id))
            return 0;
    }
    return made->by ? cox_fail(err, ENOENT, "nothing that has '%s' is in a '%s'",
                               made->operands[0].type, made->by)
                    : 0;
}

static int check(struct cox_stage *stage, struct cox_error *err)
{
    const struct cox_aggregate *made = &stage->filter->made;
    for (const struct cox_operand *operand = made->operands;
         operand < made->operands + made->operand_count; operand++) {
        enum cox_type_kind kind = operand->values ? COX_STATE_TYPE : COX_VARIABLE_TYPE;
        if (cox_stage_need_type(stage, operand->type, kind, err) < 0)
            return -1;
    }
    if ((made->by && cox_stage_need_type(stage, made->by, COX_CONTAINER_TYPE, err) < 0) ||
        check_hierarchy((struct derivation *)stage, err) < 0)
        return -1;
    for (size_t i = 0; i < made->operand_count; i++) {
        if (cox_patterns_check(made->operands[i].values, stage->mirror.in, err) < 0)
            return -1;
    }
    return 0;
}

/* The type of the result for a member that has the types of `holder`; 0 if none is wanted. */
static uint32_t wanted_result(const struct derivation *derivation, uint32_t container,
                              uint32_t holder)
{
    const struct cox_stage *stage = &derivation->stage;
    uint32_t target = cox_ids_get(&derivation->target_of, container);
    if (!target--)
        return 0;
    if (stage->filter->verb != COX_FILTER_DERIVE)
        holder = stage->mirror.in->containers[target].type;
    uint32_t type = cox_ids_get(&derivation->made, holder);
    return type && cox_stage_is_wanted(stage, cox_mirror_container(&stage->mirror, target), type)
               ? type
               : 0;
}

static bool passes(const struct derivation *derivation, uint32_t container, uint32_t type)
{
    return !cox_ids_get(&derivation->left_out, type) &&
           cox_stage_would_pass(&derivation->stage, container, type);
}

static bool wants(struct cox_stage *stage, uint32_t container, uint32_t type)
{
    const struct derivation *derivation = (struct derivation *)stage;
    return (cox_ids_get(&derivation->operands, type) &&
            wanted_result(derivation, container, stage->mirror.in->types[type].parent)) ||
           passes(derivation, container, type);
}

static int plan(struct cox_stage *stage, struct cox_timeline *input, struct cox_query *query,
                struct cox_error *err)
{
    (void)err;
    query->details |=
        ((struct derivation *)stage)->states && input->catalog->value_count > COX_MOST_VALUES;
    return 0;
}

static uint32_t mark(struct cox_stage *stage, const struct cox_input *input,
                     const struct cox_entity *state)
{
    uint32_t *known = cox_ids_at(&((struct derivation *)stage)->marks[input->role], state->value);
    if (!*known || !state->value)
        *known = 1 + (uint32_t)cox_operand_of_state(&stage->filter->made.operands[input->role],
                                                    cox_entity_value_name(stage->mirror.in, state));
    return *known - 1;
}

static void note_change(struct cox_stage *stage, struct cox_input *input,
                        const struct cox_change *change)
{
    (void)change;
    struct derivation *derivation = (struct derivation *)stage;
    struct member *member = input->owner;
    if (member->changed)
        return;
    member->changed = true;
    member->next_changed = derivation->changed;
    derivation->changed = member;
}

static struct cox_partial work_out(const struct cox_aggregate *made, const struct member *member)
{
    if (member->life && isnan(member->life->number))
        return (struct cox_partial){0};
    double operands[COX_MOST_OPERANDS];
    for (size_t i = 0; i < made->operand_count; i++) {
        const struct cox_input *input = member->inputs[i];
        if (made->operands[i].values)
            operands[i] = input ? cox_input_marked_share(input) : 0;
        else
            operands[i] = input ? input->number : NAN;
    }
    return cox_aggregate_member(made, operands);
}

static void settle(struct cox_stage *stage)
{
    struct derivation *derivation = (struct derivation *)stage;
    const struct cox_aggregate *made = &stage->filter->made;
    struct target *changed = NULL;
    for (struct member *member = derivation->changed; member; member = member->next_changed) {
        struct target *target = member->target;
        cox_tally_set(&target->tally, made->fold,
                      cox_ids_get(&derivation->place_of, member->container),
                      work_out(made, member));
        member->changed = false;
        if (!target->changed) {
            target->changed = true;
            target->next_changed = changed;
            changed = target;
        }
    }
    derivation->changed = NULL;
    for (; changed; changed = changed->next_changed) {
        cox_sweep_set_number(derivation->sweep, changed->output,
                             cox_tally_result(&changed->tally, made->fold));
        changed->changed = false;
    }
}

static struct target *target_for(struct derivation *derivation, uint32_t container, uint32_t type)
{
    uint32_t id = cox_ids_get(&derivation->target_of, container) - 1;
    struct target *target = cox_map_get(&derivation->targets, id);
    if (!target) {
        cox_map_put(&derivation->targets, id, target = cox_alloc(1, sizeof(*target)));
        target->output = cox_sweep_output(
            derivation->sweep, cox_mirror_container(&derivation->stage.mirror, id), type);
    }
    return target;
}

/* NULL if its result is not wanted. */
static struct member *member_for(struct derivation *derivation, uint32_t container, uint32_t holder)
{
    const struct cox_aggregate *made = &derivation->stage.filter->made;
    struct member *member = cox_map_get(&derivation->members, container);
    uint32_t type = member ? 0 : wanted_result(derivation, container, holder);
    if (!type)
        return member;
    member = cox_alloc(1, sizeof(*member) + made->operand_count * sizeof(struct cox_input *));
    member->container = container;
    member->target = target_for(derivation, container, type);
    cox_map_put(&derivation->members, container, member);
    if (derivation->states == all_operands(made)) {
        const struct cox_catalog *in = derivation->stage.mirror.in;
        member->life = cox_sweep_listen(derivation->sweep, COX_VARIABLE_TYPE);
        member->life->owner = member;
        cox_sweep_plan_step(derivation->sweep, member->life,
                            container ? in->containers[container].start : in->start, 1);
    }
    return member;
}

/* An end is taken only once it has settled, since until then a change may undo it. */
static void follow_lives(struct derivation *derivation, const struct cox_slice *slice)
{
    const struct cox_catalog *in = slice->catalog;
    uint32_t id = derivation->met_types == in->type_count ? derivation->met_containers : 0;
    for (; id < in->container_count; id++) {
        if (cox_ids_get(&derivation->operands, in->containers[id].type) &&
            !cox_mirror_came_hollow(&derivation->stage.mirror, id))
            member_for(derivation, id, in->containers[id].type);
    }
    derivation->met_types = in->type_count;
    derivation->met_containers = in->container_count;
    size_t cursor = 0;
    for (struct member *member; (member = cox_map_next(&derivation->members, &cursor));) {
        double end = in->containers[member->container].end;
        if (!member->has_end && end < (slice->last ? INFINITY : slice->settled)) {
            cox_sweep_plan_step(derivation->sweep, member->life, end, NAN);
            member->has_end = true;
        }
    }
}

static void feed(struct derivation *derivation, const struct cox_series *series)
{
    const struct cox_type *type = &derivation->stage.mirror.in->types[series->type];
    uint32_t operands = cox_ids_get(&derivation->operands, series->type);
    struct member *member =
        operands ? member_for(derivation, series->container, type->parent) : NULL;
    for (uint32_t i = 0; member && operands >> i; i++) {
        if (!(operands >> i & 1))
            continue;
        if (!member->inputs[i]) {
            member->inputs[i] = cox_sweep_listen(derivation->sweep, type->kind);
            member->inputs[i]->owner = member;
            member->inputs[i]->role = i;
            member->inputs[i]->type = series->type;
        }
        if (member->inputs[i]->type == series->type) /* and not another of its name */
            cox_sweep_feed(derivation->sweep, member->inputs[i], series);
    }
}

static int take(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err)
{
    static const struct cox_sweep_owner owner = {mark, note_change, settle};
    struct derivation *derivation = (struct derivation *)stage;
    const struct cox_aggregate *made = &stage->filter->made;
    bool keeps_peaks = cox_formula_is_plain(made->value) && !made->condition;
    if (!derivation->sweep)
        derivation->sweep =
            cox_sweep_create(stage, &owner, keeps_peaks ? made->fold : COX_FOLD_SUM);
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        feed(derivation, series);
        if (passes(derivation, series->container, series->type))
            cox_stage_pass(stage, series);
    }
    if (derivation->states == all_operands(made))
        follow_lives(derivation, slice);
    return cox_sweep_give(derivation->sweep, slice, err);
}

static void forget(struct cox_stage *stage)
{
    struct derivation *derivation = (struct derivation *)stage;
    size_t cursor = 0;
    for (struct member *member; (member = cox_map_next(&derivation->members, &cursor));)
        free(member);
    cursor = 0;
    for (struct target *target; (target = cox_map_next(&derivation->targets, &cursor));) {
        free(target->tally.nodes);
        free(target);
    }
    cox_map_free(&derivation->members);
    cox_map_free(&derivation->targets);
    cox_sweep_destroy(derivation->sweep);
    derivation->sweep = NULL;
    derivation->met_containers = 0;
}

static void release(struct cox_stage *stage)
{
    struct derivation *derivation = (struct derivation *)stage;
    cox_ids_free(&derivation->operands);
    cox_ids_free(&derivation->left_out);
    cox_ids_free(&derivation->made);
    cox_ids_free(&derivation->target_of);
    cox_ids_free(&derivation->place_of);
    cox_ids_free(&derivation->member_counts);
    for (size_t i = 0; i < COX_MOST_OPERANDS; i++)
        cox_ids_free(&derivation->marks[i]);
}

const struct cox_stage_kind cox_derive_stage = {
    sizeof(struct derivation), learn, check, plan, wants, take, forget, release};

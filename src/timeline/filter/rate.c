/* `rate`. A step's rate is known once the next step is, so each series is worked on by itself and
 * its result comes a step late. */
#include "timeline/filter/stage.h"

#include "base/map.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PROBES = 4, WIDENING = 16 };

struct rate {
    struct cox_stage stage;
    struct cox_ids made;   /* by the type that it is the rate of */
    struct cox_ids beside; /* the same, by that type's parent */
    struct cox_map latest; /* the step of each series whose rate is still to come */
};

static int learn(struct cox_stage *stage, double settled, struct cox_error *err)
{
    (void)settled;
    struct rate *rate = (struct rate *)stage;
    const struct cox_catalog *in = stage->mirror.in;
    cox_stage_own_catalog(stage);
    if (cox_stage_mirror_all(stage, NULL, err) < 0)
        return -1;
    for (uint32_t id = stage->type_count; id < in->type_count; id++) {
        const struct cox_type *type = &in->types[id];
        if (type->kind != COX_VARIABLE_TYPE ||
            strcmp(type->name, stage->filter->made.operands[0].type) != 0)
            continue;
        char *unit = type->unit ? cox_strdupf("%s/s", type->unit) : NULL;
        uint32_t made = cox_stage_add_variable(stage, type->parent, unit, err);
        free(unit);
        if (!made)
            return -1;
        *cox_ids_at(&rate->made, id) = *cox_ids_at(&rate->beside, type->parent) = made;
    }
    return cox_stage_check_name(stage, &rate->beside, err);
}

static int check(struct cox_stage *stage, struct cox_error *err)
{
    return cox_stage_need_type(stage, stage->filter->made.operands[0].type, COX_VARIABLE_TYPE, err);
}

static bool needs(void *arg, uint32_t container, uint32_t type)
{
    const struct rate *rate = arg;
    uint32_t made = cox_ids_get(&rate->made, type);
    return made && cox_stage_is_wanted(&rate->stage,
                                       cox_mirror_container(&rate->stage.mirror, container), made);
}

static bool wants(struct cox_stage *stage, uint32_t container, uint32_t type)
{
    return needs(stage, container, type) || cox_stage_would_pass(stage, container, type);
}

/* What a look at the steps on the edges of a query finds. An earlier filter may have cut them. */
struct probe {
    const struct cox_query *asked;
    struct cox_query query;
    double next_steps; /* have all begun by then */
    bool cut_start, cut_end;
};

static int take_probed(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    struct probe *probe = arg;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        for (const struct cox_entity *step = series->entities;
             step < series->entities + series->count; step++) {
            if (!cox_entity_is_final(slice, step) || step->start > probe->asked->to ||
                step->end < probe->asked->from)
                continue;
            probe->cut_start |= step->start == probe->query.from;
            if (step->flags & COX_OPEN)
                probe->cut_end |= step->end < slice->catalog->end;
            else
                probe->next_steps = COX_MAX(probe->next_steps, step->end);
        }
    }
    return 0;
}

static int plan(struct cox_stage *stage, struct cox_timeline *input, struct cox_query *query,
                struct cox_error *err)
{
    const struct cox_catalog *in = input->catalog;
    struct probe probe = {.asked = &stage->query, .query = *query};
    probe.query.wants = needs;
    probe.query.wants_arg = stage;
    probe.query.details = false;
    probe.query.true_ends = true;
    double margin = COX_MIN(query->to, in->end) - COX_MAX(query->from, in->start);
    margin = COX_MAX(margin, (in->end - in->start) * 1e-6);
    for (int tries = 1; query->from > in->start || query->to < in->end; tries++) {
        probe.query.from = query->from;
        probe.query.to = probe.next_steps = query->to;
        probe.cut_start = probe.cut_end = false;
        if (cox_timeline_read(input, &probe.query, (struct cox_slice_sink){take_probed, &probe},
                              err) < 0)
            return -1;
        query->to = probe.next_steps;
        if (!probe.cut_start && !probe.cut_end)
            break;
        margin = tries < MOST_PROBES ? margin : INFINITY;
        query->from -= probe.cut_start ? margin : 0;
        query->to += probe.cut_end ? margin : 0;
        margin *= WIDENING;
    }
    return 0;
}

/* Returns the start of the first step that it adds, or INFINITY. */
static double add_rates(struct rate *rate, const struct cox_slice *slice,
                        const struct cox_series *series)
{
    struct cox_stage *stage = &rate->stage;
    int64_t key = cox_series_key(series->container, series->type);
    struct cox_entity *latest = cox_map_get(&rate->latest, key);
    if (!latest) {
        cox_map_put(&rate->latest, key, latest = cox_alloc(1, sizeof(*latest)));
        latest->start = latest->end = NAN;
    }
    cox_slice_draft_begin(&stage->draft, cox_mirror_container(&stage->mirror, series->container),
                          cox_ids_get(&rate->made, series->type));
    double first = INFINITY;
    for (const struct cox_entity *step = series->entities; step < series->entities + series->count;
         step++) {
        /* Its number may yet change at the instant of its start. */
        if (!cox_entity_is_final(slice, step) && step->start >= slice->settled)
            break;
        double number = (step->number - latest->number) / (step->start - latest->start);
        if (!(latest->flags & COX_OPEN) && latest->end == step->start && isfinite(number)) {
            struct cox_entity made = {
                .start = latest->start, .end = step->start, .number = number, .count = 1};
            cox_slice_draft_add(&stage->draft, &made);
            first = COX_MIN(first, made.start);
        }
        *latest = *step;
    }
    return first;
}

static int take(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err)
{
    struct rate *rate = (struct rate *)stage;
    struct cox_slice own = *slice;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        cox_stage_pass(stage, series);
        if (needs(stage, series->container, series->type))
            own.start = fmin(own.start, add_rates(rate, slice, series));
    }
    size_t cursor = 0;
    for (const struct cox_entity *step;
         !slice->last && (step = cox_map_next(&rate->latest, &cursor));) {
        if (step->flags & COX_OPEN || step->end >= slice->settled)
            own.settled = COX_MIN(own.settled, step->start);
    }
    return cox_stage_give(stage, own, err);
}

static void forget(struct cox_stage *stage)
{
    struct rate *rate = (struct rate *)stage;
    size_t cursor = 0;
    for (struct cox_entity *step; (step = cox_map_next(&rate->latest, &cursor));)
        free(step);
    cox_map_free(&rate->latest);
}

static void release(struct cox_stage *stage)
{
    cox_ids_free(&((struct rate *)stage)->made);
    cox_ids_free(&((struct rate *)stage)->beside);
}

const struct cox_stage_kind cox_rate_stage = {
    sizeof(struct rate), learn, check, plan, wants, take, forget, release};

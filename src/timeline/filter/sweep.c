/* A state becomes two changes, which add its share to a level and take it away, so their order
 * within an instant does not matter. What began before the query begins with it. */
#include "timeline/filter/sweep.h"

#include "base/mem.h"

#include <stdlib.h>

enum { MOST_HELD = 1 << 18, SLICE_ENTITIES = 1 << 17, BEGINS = 1, ENDS = 0 };

struct cox_sweep {
    struct cox_stage *stage;
    const struct cox_sweep_owner *owner;
    enum cox_fold fold;
    struct cox_agenda *agenda;
    struct cox_input **inputs;
    uint32_t input_count, input_capacity;
    struct cox_change *ends; /* of the states around the one being fed */
    size_t end_capacity;
    uint64_t round;

    double time;  /* of the changes being made */
    double floor; /* nothing earlier can be changed any more */
    bool was_late, said_late;

    struct cox_tracks outputs;
    size_t made;                    /* entities, for this slice */
    struct cox_slice_draft carried; /* the OPEN entities that the stage passes on */
};

struct cox_sweep *cox_sweep_create(struct cox_stage *stage, const struct cox_sweep_owner *owner,
                                   enum cox_fold fold)
{
    struct cox_sweep *sweep = cox_alloc(1, sizeof(*sweep));
    *sweep = (struct cox_sweep){.stage = stage,
                                .owner = owner,
                                .fold = fold,
                                .agenda = cox_agenda_create(MOST_HELD),
                                .floor = stage->query.from};
    return sweep;
}

void cox_sweep_destroy(struct cox_sweep *sweep)
{
    if (!sweep)
        return;
    for (uint32_t i = 0; i < sweep->input_count; i++) {
        free(sweep->inputs[i]->levels);
        free(sweep->inputs[i]->open);
        free(sweep->inputs[i]);
    }
    free((void *)sweep->inputs);
    free(sweep->ends);
    cox_agenda_destroy(sweep->agenda);
    cox_tracks_free(&sweep->outputs);
    cox_slice_draft_free(&sweep->carried);
    free(sweep);
}

struct cox_input *cox_sweep_listen(struct cox_sweep *sweep, enum cox_type_kind kind)
{
    if (sweep->input_count == sweep->input_capacity) {
        sweep->input_capacity = sweep->input_capacity * 2 + 16;
        sweep->inputs = (struct cox_input **)cox_realloc(
            (void *)sweep->inputs, sweep->input_capacity, sizeof(struct cox_input *));
    }
    struct cox_input *input = cox_alloc(1, sizeof(*input));
    *input = (struct cox_input){.kind = kind, .id = sweep->input_count, .number = NAN};
    sweep->inputs[sweep->input_count++] = input;
    return input;
}

static void plan(struct cox_sweep *sweep, struct cox_change change)
{
    if (change.time > sweep->stage->query.to)
        return;
    if (change.time < sweep->floor) {
        sweep->was_late |= sweep->floor > sweep->stage->query.from;
        change.time = sweep->floor;
    }
    cox_agenda_add(sweep->agenda, &change);
}

void cox_sweep_plan_step(struct cox_sweep *sweep, const struct cox_input *input, double time,
                         double number)
{
    plan(sweep, (struct cox_change){.time = time, .number = number, .input = input->id});
}

static struct cox_change end_of(const struct cox_input *input, struct cox_change start, double time)
{
    start.time = time;
    start.count = ENDS;
    start.number = input->kind == COX_STATE_TYPE ? start.number : NAN;
    return start;
}

/* What was OPEN and does not come again ended before the query's window. */
static void drop_open(struct cox_sweep *sweep, struct cox_input *input, uint32_t kept)
{
    for (; input->open_count > kept; input->open_count--) {
        struct cox_change start = input->open[input->open_count - 1];
        plan(sweep, end_of(input, start, COX_MAX(start.time, sweep->floor)));
    }
}

static void keep_open(struct cox_input *input, struct cox_change start)
{
    if (input->open_count == input->open_capacity) {
        input->open_capacity = input->open_capacity * 2 + 1;
        input->open = cox_realloc(input->open, input->open_capacity, sizeof(start));
    }
    input->open[input->open_count++] = start;
}

/* How many of its first entities have begun already. */
static uint32_t take_up(struct cox_sweep *sweep, struct cox_input *input,
                        const struct cox_series *series)
{
    uint32_t begun = 0;
    while (begun < input->open_count && begun < series->count &&
           series->entities[begun].flags & COX_CONTINUED &&
           series->entities[begun].start == input->open[begun].time)
        begun++;
    drop_open(sweep, input, begun);
    input->open_count = 0;
    return begun;
}

static void feed_steps(struct cox_sweep *sweep, struct cox_input *input,
                       const struct cox_series *series)
{
    uint32_t begun = take_up(sweep, input, series);
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *step = &series->entities[i];
        struct cox_change start = {.time = step->start, .number = step->number, .input = input->id};
        if (step->flags & COX_MERGED &&
            (sweep->fold == COX_FOLD_MIN || sweep->fold == COX_FOLD_MAX))
            start.number = sweep->fold == COX_FOLD_MIN ? step->low : step->high;
        if (i >= begun || start.number != input->open[i].number)
            plan(sweep, start);
        if (step->flags & COX_OPEN)
            keep_open(input, start);
        else if (i + 1 == series->count || step[1].start > step->end)
            plan(sweep, end_of(input, start, step->end));
    }
}

/* Ends wait on a stack, so that the agenda gets the changes in order. */
static void feed_states(struct cox_sweep *sweep, struct cox_input *input,
                        const struct cox_series *series)
{
    uint32_t begun = take_up(sweep, input, series);
    size_t waiting = 0;
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *state = &series->entities[i];
        bool open = state->flags & COX_OPEN;
        if (i >= begun && !open && state->end <= state->start)
            continue;
        while (waiting && sweep->ends[waiting - 1].time <= state->start)
            plan(sweep, sweep->ends[--waiting]);
        struct cox_change start =
            i < begun ? input->open[i]
                      : (struct cox_change){state->start,
                                            state->share,
                                            input->id,
                                            sweep->owner->mark(sweep->stage, input, state),
                                            COX_MIN(state->depth, (uint32_t)COX_MOST_DEPTH),
                                            BEGINS};
        if (i >= begun)
            plan(sweep, start);
        if (open) {
            keep_open(input, start);
            continue;
        }
        if (waiting == sweep->end_capacity) {
            sweep->end_capacity = waiting * 2 + 16;
            sweep->ends = cox_realloc(sweep->ends, sweep->end_capacity, sizeof(start));
        }
        sweep->ends[waiting++] = end_of(input, start, COX_MAX(state->start, state->end));
    }
    while (waiting)
        plan(sweep, sweep->ends[--waiting]);
}

void cox_sweep_feed(struct cox_sweep *sweep, struct cox_input *input,
                    const struct cox_series *series)
{
    input->round = sweep->round;
    if (input->kind == COX_VARIABLE_TYPE)
        feed_steps(sweep, input, series);
    else if (input->kind == COX_STATE_TYPE)
        feed_states(sweep, input, series);
    for (size_t i = 0; input->kind == COX_EVENT_TYPE && i < series->count; i++) {
        const struct cox_entity *event = &series->entities[i];
        if (event->end >= sweep->stage->query.from)
            plan(sweep, (struct cox_change){.time = event->start,
                                            .input = input->id,
                                            .value = sweep->owner->mark(sweep->stage, input, event),
                                            .count = event->count});
    }
}

static void change_level(struct cox_input *input, const struct cox_change *change)
{
    if (change->depth >= input->level_capacity) {
        input->level_capacity = change->depth * 2 + 2;
        input->levels = cox_realloc(input->levels, input->level_capacity, sizeof(struct cox_level));
    }
    while (input->height <= change->depth)
        input->levels[input->height++] = (struct cox_level){0};
    struct cox_level *level = &input->levels[change->depth];
    double share = change->count == BEGINS ? change->number : -change->number;
    level->filled += share;
    level->marked += change->value ? share : 0;
    if (change->count == BEGINS) {
        level->count++;
        level->mark = change->value;
    } else if (level->count-- <= 1) {
        *level = (struct cox_level){0};
    }
    while (input->height && !input->levels[input->height - 1].count)
        input->height--;
}

/* Where states are MERGED, those within are taken to be spread evenly over those around them. */
double cox_input_marked_share(const struct cox_input *input)
{
    double share = 0;
    double within = 0;
    for (uint32_t depth = input->height; within < 1 && depth-- > 0;) {
        const struct cox_level *level = &input->levels[depth];
        if (level->filled > within)
            share += level->marked * (1 - within / level->filled);
        within = COX_MAX(within, level->filled);
    }
    return share;
}

struct cox_track *cox_sweep_output(struct cox_sweep *sweep, uint32_t container, uint32_t type)
{
    struct cox_track *output = cox_tracks_find(&sweep->outputs, container, type);
    return output ? output : cox_tracks_add(&sweep->outputs, container, type);
}

static struct cox_entity *append(struct cox_sweep *sweep, struct cox_track *output, bool open)
{
    struct cox_entity *entity = cox_track_append(&sweep->outputs, output);
    *entity = (struct cox_entity){
        .start = sweep->time, .end = sweep->time, .count = 1, .flags = open ? COX_OPEN : 0};
    if (open)
        cox_track_open(output, output->count - 1);
    sweep->made++;
    return entity;
}

static void close_output(struct cox_sweep *sweep, struct cox_track *output)
{
    if (!output->depth)
        return;
    struct cox_entity *entity = &output->entities[output->open[--output->depth]];
    entity->end = sweep->time;
    entity->flags &= ~(uint32_t)COX_OPEN;
}

void cox_sweep_set_number(struct cox_sweep *sweep, struct cox_track *output, double number)
{
    if (output->depth && output->entities[output->open[0]].number == number)
        return;
    close_output(sweep, output);
    if (!isnan(number))
        append(sweep, output, true)->number = number;
}

void cox_sweep_set_state(struct cox_sweep *sweep, struct cox_track *output, bool any,
                         uint32_t value)
{
    if (any && output->depth && output->entities[output->open[0]].value == value)
        return;
    close_output(sweep, output);
    if (!any)
        return;
    struct cox_entity *state = append(sweep, output, true);
    state->value = value;
    state->share = 1;
}

void cox_sweep_add_event(struct cox_sweep *sweep, struct cox_track *output, uint32_t value,
                         uint32_t count)
{
    struct cox_entity *event = append(sweep, output, false);
    event->value = value;
    event->count = count;
    event->flags = count > 1 ? COX_MERGED : 0;
}

/* Make the changes before `until`, or enough for a slice. Returns whether any are left, and lowers
 * `*earliest` to the time of the first. */
static bool advance(struct cox_sweep *sweep, double until, double *earliest)
{
    size_t enough =
        SLICE_ENTITIES + 2 * (sweep->outputs.listed_count + sweep->carried.entity_count);
    const struct cox_change *change = cox_agenda_first(sweep->agenda, until);
    *earliest = change ? COX_MIN(*earliest, change->time) : *earliest;
    for (sweep->made = 0; change && sweep->made < enough;) {
        sweep->time = change->time;
        do {
            struct cox_input *input = sweep->inputs[change->input];
            if (input->kind == COX_STATE_TYPE)
                change_level(input, change);
            else
                input->number = change->number;
            sweep->owner->changed(sweep->stage, input, change);
            cox_agenda_drop_first(sweep->agenda);
            change = cox_agenda_first(sweep->agenda, until);
        } while (change && change->time == sweep->time);
        sweep->owner->settle(sweep->stage);
    }
    sweep->floor = COX_MAX(sweep->floor, change ? change->time : until);
    return change;
}

static void carry_series(struct cox_sweep *sweep, const struct cox_series *series, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cox_slice_draft_begin(&sweep->carried, series[i].container, series[i].type);
        for (size_t at = 0; at < series[i].count; at++) {
            struct cox_entity entity = series[i].entities[at];
            entity.flags |= COX_CONTINUED;
            if (entity.flags & COX_OPEN)
                cox_slice_draft_add(&sweep->carried, &entity);
        }
    }
}

static void lend_all(struct cox_stage *stage, const struct cox_slice *slice)
{
    for (size_t i = 0; i < slice->series_count; i++)
        cox_stage_lend(stage, slice->series[i]);
}

static int give_outputs(struct cox_sweep *sweep, struct cox_slice slice, double open_end,
                        struct cox_error *err)
{
    struct cox_tracks *outputs = &sweep->outputs;
    for (size_t i = 0; i < outputs->listed_count; i++) {
        struct cox_track *output = outputs->listed[i];
        if (output->depth) {
            struct cox_entity *open = &output->entities[output->open[0]];
            open->end = COX_MAX(open->start, open_end);
        }
    }
    cox_tracks_show(outputs, &slice);
    lend_all(sweep->stage, &slice);
    int result = cox_stage_give(sweep->stage, slice, err);
    cox_tracks_reap(outputs, true);
    for (size_t i = 0; i < outputs->listed_count; i++) {
        if (outputs->listed[i]->depth)
            outputs->listed[i]->entities[0].flags |= COX_CONTINUED;
    }
    return result;
}

static void end_round(struct cox_sweep *sweep)
{
    for (uint32_t i = 0; i < sweep->input_count; i++) {
        if (sweep->inputs[i]->round != sweep->round)
            drop_open(sweep, sweep->inputs[i], 0);
    }
    sweep->round++;
    if (sweep->was_late && !sweep->said_late)
        cox_stage_warn(sweep->stage, "the stream goes back to before results that were given, and "
                                     "those lack what came late; read it from a file instead");
    sweep->said_late = sweep->was_late;
}

int cox_sweep_give(struct cox_sweep *sweep, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_stage *stage = sweep->stage;
    end_round(sweep);
    double end = COX_MIN(stage->query.to, slice->catalog->end);
    double until = slice->last ? nextafter(end, INFINITY) : slice->settled;
    struct cox_slice again = {0};
    cox_slice_draft_clear(&sweep->carried);
    for (bool first = true, more = true; more; first = false) {
        struct cox_slice own = *slice;
        own.start = first ? slice->start : INFINITY;
        more = advance(sweep, until, &own.start);
        if (cox_agenda_check(sweep->agenda, err) < 0)
            return cox_filter_blame(stage->filter, err);
        if (more) {
            own.last = false;
            own.settled = sweep->floor;
            own.end = first ? COX_MAX(slice->end, sweep->floor) : sweep->floor;
        }
        lend_all(stage, &again);
        if (more && first) {
            carry_series(sweep, stage->lent, stage->lent_count);
            cox_slice_draft_finish(&stage->draft, &again);
            carry_series(sweep, again.series, again.series_count);
            cox_slice_draft_finish(&sweep->carried, &again);
        }
        if (give_outputs(sweep, own, own.last ? end : COX_MIN(own.end, end), err) < 0)
            return -1;
    }
    return 0;
}

/* `window`. A state or a container that began before the window and has not ended may yet turn out
 * to end before it, when the trace goes back in time. It is held back until that is ruled out. */
#include "timeline/filter/stage.h"

#include "base/map.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

struct window {
    struct cox_stage stage;
    struct cox_ids held; /* a list of containers */
    uint32_t held_count;
    uint32_t ended_count; /* of the containers given, the last that was ended at the window's end */
    struct cox_map given; /* for each series, how many OPEN entities it had in the last slice */
    double earliest;      /* of what was held and is now given */
};

static int resolve(struct cox_stage *stage, struct cox_error *err)
{
    struct cox_mirror *mirror = &stage->mirror;
    if (cox_when_resolve(stage->filter->from, mirror->in->origin, &mirror->from, err) < 0 ||
        cox_when_resolve(stage->filter->to, mirror->in->origin, &mirror->to, err) < 0)
        return -1;
    if (mirror->from > mirror->to)
        return cox_fail(err, EINVAL, "the window ends before it starts");
    cox_stage_own_catalog(stage);
    return 0;
}

/* With its ancestors, which have data of their own. */
static int show(struct cox_mirror *mirror, uint32_t container, struct cox_error *err)
{
    if (!container || cox_mirror_container(mirror, container))
        return 0;
    if (show(mirror, mirror->in->containers[container].parent, err) < 0)
        return -1;
    return cox_mirror_show(mirror, container, false, err);
}

static int show_lasting(struct window *window, double settled, struct cox_error *err)
{
    struct cox_stage *stage = &window->stage;
    struct cox_mirror *mirror = &stage->mirror;
    if (cox_mirror_follow(mirror, NULL, err) < 0)
        return -1;
    for (uint32_t id = stage->container_count; id < mirror->in->container_count; id++) {
        if (mirror->in->containers[id].start <= mirror->to)
            *cox_ids_at(&window->held, window->held_count++) = id;
    }
    uint32_t count = window->held_count;
    window->held_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = window->held.numbers[i];
        const struct cox_container *container = &mirror->in->containers[id];
        double lasted = isinf(container->end) ? COX_MAX(settled, container->start) : container->end;
        if (lasted < mirror->from)
            window->held.numbers[window->held_count++] = id;
        else if (show(mirror, id, err) < 0)
            return -1;
    }
    return 0;
}

static void end_containers(struct window *window, double settled)
{
    const struct cox_mirror *mirror = &window->stage.mirror;
    while (settled >= mirror->to && ++window->ended_count < mirror->own->container_count) {
        if (isinf(mirror->own->containers[window->ended_count].end))
            cox_catalog_end_container(mirror->own, window->ended_count, mirror->to, NULL);
    }
    window->ended_count = COX_MIN(window->ended_count, mirror->own->container_count - 1);
}

static int learn(struct cox_stage *stage, double settled, struct cox_error *err)
{
    struct window *window = (struct window *)stage;
    if (!stage->mirror.own && resolve(stage, err) < 0)
        return -1;
    int result = stage->settings->keep_ids ? cox_stage_mirror_all(stage, NULL, err)
                                           : show_lasting(window, settled, err);
    end_containers(window, settled);
    return result;
}

static int check(struct cox_stage *stage, struct cox_error *err)
{
    const struct cox_mirror *mirror = &stage->mirror;
    if (mirror->from <= mirror->in->end && mirror->to >= mirror->in->start)
        return 0;
    return cox_fail(err, ENOENT, "the window is outside the timeline, which is from %.12g to %.12g",
                    mirror->in->start, mirror->in->end);
}

static int plan(struct cox_stage *stage, struct cox_timeline *input, struct cox_query *query,
                struct cox_error *err)
{
    (void)input;
    (void)err;
    const struct cox_mirror *mirror = &stage->mirror;
    query->true_ends &= query->to < mirror->to || isinf(mirror->to);
    query->from = COX_MIN(COX_MAX(query->from, mirror->from), mirror->to);
    query->to = COX_MAX(COX_MIN(query->to, mirror->to), mirror->from);
    return 0;
}

static bool wants(struct cox_stage *stage, uint32_t container, uint32_t type)
{
    return cox_stage_would_pass(stage, container, type);
}

static double cut(const struct cox_mirror *mirror, double time)
{
    return COX_MIN(COX_MAX(time, mirror->from), mirror->to);
}

/* How long the OPEN entities of a series are sure to last. */
static double sure_end(const struct cox_slice *slice, const struct cox_series *series)
{
    double time = slice->settled;
    for (size_t i = 0; i < series->count; i++) {
        const struct cox_entity *entity = &series->entities[i];
        time = COX_MAX(time, entity->flags & COX_OPEN ? entity->start : entity->end);
    }
    return time;
}

static uint32_t *given_count(struct window *window, const struct cox_series *series)
{
    int64_t key = cox_series_key(series->container, series->type);
    uint32_t *count = cox_map_get(&window->given, key);
    if (!count)
        cox_map_put(&window->given, key, count = cox_alloc(1, sizeof(*count)));
    return count;
}

/* What only touches the window is left out. What has no length is kept if all around it is. */
static size_t cut_spans(struct window *window, const struct cox_slice *slice,
                        const struct cox_series *series, bool states, struct cox_entity *kept)
{
    const struct cox_mirror *mirror = &window->stage.mirror;
    uint32_t *given = given_count(window, series);
    uint32_t given_before = *given;
    double sure = sure_end(slice, series);
    double outermost_start = -INFINITY;
    size_t count = 0;
    *given = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct cox_entity entity = series->entities[i];
        outermost_start = states && entity.depth ? outermost_start : entity.start;
        bool comes_again = entity.flags & COX_CONTINUED && i < given_before;
        double end = cox_entity_is_final(slice, &entity) ? entity.end : sure;
        if (!comes_again &&
            (entity.start >= mirror->to || (outermost_start < mirror->from && end <= mirror->from)))
            continue;
        if (slice->last && entity.end >= mirror->to)
            entity.flags &= ~(uint32_t)COX_OPEN;
        entity.start = cut(mirror, entity.start);
        entity.end = cut(mirror, entity.end);
        if (!comes_again) {
            entity.flags &= ~(uint32_t)COX_CONTINUED;
            window->earliest = COX_MIN(window->earliest, entity.start);
        }
        *given += entity.flags & COX_OPEN ? 1 : 0;
        kept[count++] = entity;
    }
    return count;
}

static size_t keep_inside(const struct cox_mirror *mirror, const struct cox_series *series,
                          bool links, struct cox_entity *kept)
{
    size_t count = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct cox_entity entity = series->entities[i];
        double start = cut(mirror, entity.start);
        double end = cut(mirror, entity.end);
        if (links ? start != entity.start || end != entity.end
                  : entity.start > mirror->to || entity.end < mirror->from)
            continue;
        entity.start = start;
        entity.end = end;
        kept[count++] = entity;
    }
    return count;
}

static int add_series(struct window *window, const struct cox_slice *slice,
                      const struct cox_series *series, struct cox_error *err)
{
    struct cox_stage *stage = &window->stage;
    struct cox_mirror *mirror = &stage->mirror;
    enum cox_type_kind kind = slice->catalog->types[series->type].kind;
    struct cox_entity *kept = cox_slice_draft_reserve(&stage->draft, series->count);
    size_t count = kind == COX_STATE_TYPE || kind == COX_VARIABLE_TYPE
                       ? cut_spans(window, slice, series, kind == COX_STATE_TYPE, kept)
                       : keep_inside(mirror, series, kind == COX_LINK_TYPE, kept);
    if (!count)
        return 0;
    if (show(mirror, series->container, err) < 0)
        return -1;
    for (size_t i = 0; kind == COX_LINK_TYPE && i < count; i++) {
        if (show(mirror, kept[i].from, err) < 0 || show(mirror, kept[i].to, err) < 0)
            return -1;
        cox_stage_renumber(stage, kind, &kept[i]);
    }
    cox_slice_draft_begin(&stage->draft, cox_mirror_container(mirror, series->container),
                          series->type);
    cox_slice_draft_commit(&stage->draft, count);
    return 0;
}

static int take(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err)
{
    struct window *window = (struct window *)stage;
    const struct cox_mirror *mirror = &stage->mirror;
    window->earliest = cut(mirror, slice->start);
    for (size_t i = 0; i < slice->series_count; i++) {
        if (add_series(window, slice, &slice->series[i], err) < 0)
            return -1;
    }
    struct cox_slice own = *slice;
    own.start = window->earliest;
    own.end = cut(mirror, slice->end);
    own.settled = COX_MIN(slice->settled, mirror->to);
    return cox_stage_give(stage, own, err);
}

static void forget(struct cox_stage *stage)
{
    struct window *window = (struct window *)stage;
    size_t cursor = 0;
    for (uint32_t *count; (count = cox_map_next(&window->given, &cursor));)
        free(count);
    cox_map_free(&window->given);
}

static void release(struct cox_stage *stage)
{
    cox_ids_free(&((struct window *)stage)->held);
}

const struct cox_stage_kind cox_window_stage = {
    sizeof(struct window), learn, check, plan, wants, take, forget, release};

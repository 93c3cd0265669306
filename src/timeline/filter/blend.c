/* A *lane* sums one quantity over the grains. A span changes only the cells at its two ends, so a
 * long one costs no more than a short one, and cells are allocated a page at a time. */
#include "timeline/filter/blend.h"

#include "base/map.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_GRAINS = 1 << 15, PAGE_CELLS = 64, MOST_PAGES = 1 << 17 };

struct cell {
    double part; /* within this grain alone */
    double step; /* from this grain on */
    uint64_t count;
};

struct lane {
    uint32_t depth, value;
    struct cell *pages[];
};

struct cox_blend {
    struct cox_grid *grid;
    enum cox_type_kind kind;
    struct cox_map lanes;
    struct lane *members; /* how many live, or have a value */
    struct cell spare;    /* takes what does not fit */
};

/* Below this, a sum over a grain is only what rounding left. */
static const double least_share = 1e-9;

struct cox_grid cox_grid_make(double from, double to, double grain)
{
    struct cox_grid grid = {.from = from, .to = COX_MAX(from, to)};
    grain = COX_MAX(grain, grid.to / MOST_GRAINS - from / MOST_GRAINS);
    grid.grain = COX_MAX(grain, COX_MAX(fabs(from), fabs(to)) * 1e-15);
    grid.base = COX_MIN(floor(from / grid.grain) * grid.grain, from);
    grid.count = (size_t)fmin((grid.to - grid.base) / grid.grain, MOST_GRAINS + 1) + 1;
    return grid;
}

int cox_grid_check(const struct cox_grid *grid, struct cox_error *err)
{
    if (grid->pages < MOST_PAGES)
        return 0;
    cox_fail(err, E2BIG, "the groups have too many values to show at once");
    return cox_error_hint(err, "select fewer types or containers");
}

static size_t page_count(const struct cox_grid *grid)
{
    return grid->count / PAGE_CELLS + 1;
}

static struct lane *make_lane(const struct cox_grid *grid)
{
    return cox_alloc(1, sizeof(struct lane) + page_count(grid) * sizeof(struct cell *));
}

static void destroy_lane(const struct cox_grid *grid, struct lane *lane)
{
    for (size_t i = 0; i < page_count(grid); i++)
        free(lane->pages[i]);
    free(lane);
}

struct cox_blend *cox_blend_create(struct cox_grid *grid, enum cox_type_kind kind)
{
    struct cox_blend *blend = cox_alloc(1, sizeof(*blend));
    *blend = (struct cox_blend){.grid = grid, .kind = kind, .members = make_lane(grid)};
    return blend;
}

void cox_blend_destroy(struct cox_blend *blend)
{
    if (!blend)
        return;
    size_t cursor = 0;
    for (struct lane *lane; (lane = cox_map_next(&blend->lanes, &cursor));)
        destroy_lane(blend->grid, lane);
    destroy_lane(blend->grid, blend->members);
    cox_map_free(&blend->lanes);
    free(blend);
}

static struct lane *lane_for(struct cox_blend *blend, uint32_t depth, uint32_t value)
{
    struct lane *lane = cox_map_get(&blend->lanes, cox_series_key(depth, value));
    if (!lane) {
        cox_map_put(&blend->lanes, cox_series_key(depth, value), lane = make_lane(blend->grid));
        lane->depth = depth;
        lane->value = value;
    }
    return lane;
}

static inline struct cell *cell_at(struct cox_blend *blend, struct lane *lane, size_t index)
{
    struct cell **page = &lane->pages[index / PAGE_CELLS];
    if (!*page) {
        if (blend->grid->pages == MOST_PAGES)
            return &blend->spare;
        blend->grid->pages++;
        *page = cox_alloc(PAGE_CELLS, sizeof(struct cell));
    }
    return &(*page)[index % PAGE_CELLS];
}

/* In grains from the base. */
static inline double place_of(const struct cox_grid *grid, double time)
{
    double place = (COX_MIN(COX_MAX(time, grid->from), grid->to) - grid->base) / grid->grain;
    return place < (double)grid->count ? place : nextafter((double)grid->count, 0);
}

static inline void add_span(struct cox_blend *blend, struct lane *lane, double start, double end,
                            double height, uint32_t count)
{
    size_t first = (size_t)start;
    size_t last = (size_t)end;
    struct cell *cell = cell_at(blend, lane, first);
    cell->count += count;
    if (first == last) {
        cell->part += height * (end - start);
        return;
    }
    cell->step += height;
    cell->part -= height * (start - (double)first);
    cell = cell_at(blend, lane, last);
    cell->step -= height;
    cell->part += height * (end - (double)last);
}

void cox_blend_add_life(struct cox_blend *blend, double start, double end)
{
    if (end > start)
        add_span(blend, blend->members, place_of(blend->grid, start), place_of(blend->grid, end), 1,
                 0);
}

void cox_blend_add(struct cox_blend *blend, const struct cox_slice *slice,
                   const struct cox_series *series)
{
    const struct cox_grid *grid = blend->grid;
    for (const struct cox_entity *entity = series->entities;
         entity < series->entities + series->count; entity++) {
        if (!cox_entity_is_final(slice, entity) || entity->end < grid->from ||
            entity->start > grid->to)
            continue;
        double start = place_of(grid, entity->start);
        double end = place_of(grid, COX_MAX(entity->start, entity->end));
        if (blend->kind == COX_STATE_TYPE) {
            add_span(blend, lane_for(blend, entity->depth, entity->value), start, end,
                     entity->share, entity->count);
        } else if (blend->kind == COX_EVENT_TYPE) {
            struct cell *cell = cell_at(blend, lane_for(blend, 0, entity->value), (size_t)start);
            cell->count += entity->count;
            cell->part += start * entity->count;
        } else if (isfinite(entity->number)) {
            add_span(blend, lane_for(blend, 0, 0), start, end, entity->number, entity->count);
            add_span(blend, blend->members, start, end, 1, 0);
        }
    }
}

/* Fill `sums`, one for each grain, whose `part` is then all of it. */
static void read_lane(const struct cox_grid *grid, const struct lane *lane, struct cell *sums)
{
    double level = 0;
    for (size_t i = 0; i < grid->count; i++) {
        const struct cell *page = lane->pages[i / PAGE_CELLS];
        sums[i] = page ? page[i % PAGE_CELLS] : (struct cell){0};
        level += sums[i].step;
        sums[i].part += level;
    }
}

static struct cox_entity entity_at(const struct cox_grid *grid, size_t index, uint64_t count)
{
    return (struct cox_entity){
        .start = COX_MAX(grid->base + (double)index * grid->grain, grid->from),
        .end = COX_MIN(grid->base + (double)(index + 1) * grid->grain, grid->to),
        .count = (uint32_t)COX_MIN(COX_MAX(count, 1), UINT32_MAX),
        .flags = COX_MERGED};
}

static void write_events(const struct cox_grid *grid, const struct lane *lane,
                         const struct cell *sums, struct cox_slice_draft *draft)
{
    for (size_t i = 0; i < grid->count; i++) {
        if (!sums[i].count)
            continue;
        struct cox_entity event = entity_at(grid, i, sums[i].count);
        event.start = event.end = grid->base + sums[i].part / (double)sums[i].count * grid->grain;
        event.value = lane->value;
        event.flags = event.count > 1 ? COX_MERGED : 0;
        cox_slice_draft_add(draft, &event);
    }
}

/* Neighbours that look alike are joined. */
static void write_spans(const struct cox_blend *blend, const struct lane *lane, enum cox_fold fold,
                        const struct cell *sums, const struct cell *members,
                        struct cox_slice_draft *draft)
{
    bool states = blend->kind == COX_STATE_TYPE;
    struct cox_entity *before = NULL;
    for (size_t i = 0; i < blend->grid->count; i++) {
        struct cox_entity entity = entity_at(blend->grid, i, sums[i].count);
        if ((states ? sums[i].part : members[i].part) < least_share || entity.end <= entity.start) {
            before = NULL;
            continue;
        }
        double width = (entity.end - entity.start) / blend->grid->grain;
        if (states) {
            entity.depth = lane->depth;
            entity.value = lane->value;
            entity.share = (float)(sums[i].part / COX_MAX(members[i].part, sums[i].part));
        } else {
            entity.number =
                sums[i].part /
                (fold == COX_FOLD_MEAN ? members[i].part : COX_MIN(members[i].part, width));
            entity.low = entity.high = (float)entity.number;
        }
        if (before && (states ? before->share == entity.share : before->low == entity.low)) {
            before->end = entity.end;
            before->count = (uint32_t)COX_MIN(before->count + sums[i].count, UINT32_MAX);
        } else {
            cox_slice_draft_add(draft, &entity);
            before = &draft->entities[draft->entity_count - 1];
        }
    }
}

static int compare_entities(const void *left, const void *right)
{
    const struct cox_entity *a = left;
    const struct cox_entity *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Traces have states in containers of other types, which no life was added for. */
static void count_busy_members(const struct cox_blend *blend, struct cell *members,
                               struct cell *sums)
{
    size_t count = blend->grid->count;
    double *busy = cox_alloc(count, sizeof(*busy));
    size_t cursor = 0;
    for (const struct lane *lane; (lane = cox_map_next(&blend->lanes, &cursor));) {
        if (lane->depth)
            continue;
        read_lane(blend->grid, lane, sums);
        for (size_t i = 0; i < count; i++)
            busy[i] += sums[i].part;
    }
    for (size_t i = 0; i < count; i++)
        members[i].part = COX_MAX(members[i].part, busy[i]);
    free(busy);
}

void cox_blend_write(struct cox_blend *blend, enum cox_fold fold, struct cox_slice_draft *draft)
{
    const struct cox_grid *grid = blend->grid;
    struct cell *members = cox_alloc(grid->count * 2, sizeof(*members));
    struct cell *sums = members + grid->count;
    read_lane(grid, blend->members, members);
    if (blend->kind == COX_STATE_TYPE)
        count_busy_members(blend, members, sums);
    size_t first = draft->entity_count;
    size_t cursor = 0;
    for (const struct lane *lane; (lane = cox_map_next(&blend->lanes, &cursor));) {
        read_lane(grid, lane, sums);
        if (blend->kind == COX_EVENT_TYPE)
            write_events(grid, lane, sums, draft);
        else
            write_spans(blend, lane, fold, sums, members, draft);
    }
    if (blend->lanes.count > 1 && draft->entity_count > first)
        qsort(draft->entities + first, draft->entity_count - first, sizeof(struct cox_entity),
              compare_entities);
    free(members);
}

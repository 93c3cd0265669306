/* Each entity is counted in the cell of its container, type and value. A state's time is also taken
 * from the exclusive time of the state around it, or at depth 0 from the time in no state. */
#include "timeline/stats.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"
#include "timeline/stats_cell.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { RECENT_CELLS = 64 };

struct cox_stats {
    char *by;
    struct cox_query query;
    struct cox_map cells;
    struct cox_stats_cell *recent[RECENT_CELLS];       /* by value */
    struct cox_stats_cell *around[COX_MOST_DEPTH + 1]; /* by depth */
    bool merged;
    json_t *result;
};

struct cox_stats *cox_stats_create(const char *by)
{
    struct cox_stats *stats = cox_alloc(1, sizeof(*stats));
    stats->by = cox_strdup(by);
    stats->query = COX_WHOLE_QUERY;
    return stats;
}

void cox_stats_destroy(struct cox_stats *stats)
{
    if (!stats)
        return;
    size_t cursor = 0;
    for (struct cox_stats_cell *cell; (cell = cox_map_next(&stats->cells, &cursor));)
        free(cell);
    cox_map_free(&stats->cells);
    json_decref(stats->result);
    free(stats->by);
    free(stats);
}

const json_t *cox_stats_result(const struct cox_stats *stats)
{
    return stats->result;
}

static inline struct cox_stats_cell *cell_for(struct cox_stats *stats, uint32_t container,
                                              uint32_t type, uint32_t value)
{
    struct cox_stats_cell **cell = &stats->recent[value % RECENT_CELLS];
    if (*cell && (*cell)->value == value && (*cell)->container == container &&
        (*cell)->type == type)
        return *cell;
    int64_t key = ((int64_t)container * (COX_MOST_TYPES + 1) + type) * (COX_NO_STATE + 1) + value;
    *cell = cox_map_get(&stats->cells, key);
    if (!*cell) {
        cox_map_put(&stats->cells, key, *cell = cox_alloc(1, sizeof(**cell)));
        **cell = (struct cox_stats_cell){container, type, value, .min = INFINITY, .max = -INFINITY};
    }
    return *cell;
}

static inline void note_range(struct cox_stats_cell *cell, double low, double high)
{
    cell->min = COX_MIN(cell->min, low);
    cell->max = COX_MAX(cell->max, high);
}

/* Its time in the window, or -1 if it is not to be counted. */
static inline double time_within(const struct cox_query *window, const struct cox_slice *slice,
                                 const struct cox_entity *entity)
{
    if (!cox_entity_is_final(slice, entity) || entity->start >= window->to ||
        (entity->start < window->from && entity->end <= window->from))
        return -1;
    return COX_MIN(entity->end, window->to) - COX_MAX(entity->start, window->from);
}

static void add_states(struct cox_stats *stats, const struct cox_slice *slice,
                       const struct cox_series *series)
{
    stats->around[0] = cell_for(stats, series->container, series->type, COX_NO_STATE);
    uint32_t known = 0;
    for (const struct cox_entity *state = series->entities;
         state < series->entities + series->count; state++) {
        struct cox_stats_cell *cell =
            cell_for(stats, series->container, series->type, state->value);
        uint32_t depth = COX_MIN(COX_MIN(state->depth, known), COX_MOST_DEPTH - 1U);
        stats->around[depth + 1] = cell;
        known = COX_MAX(known, depth + 1);
        double time = time_within(&stats->query, slice, state) * state->share;
        if (!(time >= 0))
            continue;
        cell->count += state->count;
        cell->time += time;
        cell->amount += time;
        stats->around[depth]->amount -= time;
        stats->around[0]->count++;
        if (state->flags & COX_MERGED)
            stats->merged = true;
        else
            note_range(cell, time, time);
    }
}

static void add_steps(struct cox_stats *stats, const struct cox_slice *slice,
                      const struct cox_series *series)
{
    struct cox_stats_cell *cell = cell_for(stats, series->container, series->type, 0);
    for (const struct cox_entity *step = series->entities; step < series->entities + series->count;
         step++) {
        double time = time_within(&stats->query, slice, step);
        if (time < 0)
            continue;
        bool merged = step->flags & COX_MERGED;
        cell->count += step->count;
        cell->time += time;
        cell->amount += time * step->number;
        note_range(cell, merged ? step->low : step->number, merged ? step->high : step->number);
        stats->merged |= merged;
    }
}

static void add_events(struct cox_stats *stats, const struct cox_series *series)
{
    for (const struct cox_entity *event = series->entities;
         event < series->entities + series->count; event++) {
        if (event->end < stats->query.from || event->start > stats->query.to)
            continue;
        cell_for(stats, series->container, series->type, event->value)->count += event->count;
        stats->merged |= event->flags & COX_MERGED;
    }
}

static bool find_size(const char *details, double *size)
{
    for (struct cox_detail field; cox_details_next(&details, &field);) {
        if (field.name && (!strcasecmp(field.name, "size") || !strcasecmp(field.name, "bytes")))
            return cox_decimal_parse(field.text, strlen(field.text), size) && isfinite(*size);
    }
    return false;
}

static void add_links(struct cox_stats *stats, const struct cox_series *series)
{
    for (const struct cox_entity *link = series->entities; link < series->entities + series->count;
         link++) {
        if (COX_MIN(link->start, link->end) < stats->query.from ||
            COX_MAX(link->start, link->end) > stats->query.to)
            continue;
        struct cox_stats_cell *cell =
            cell_for(stats, stats->by ? link->from : 0, series->type, link->value);
        double time = link->end - link->start;
        double size = 0;
        cell->count += link->count;
        cell->time += time * link->count;
        note_range(cell, time, time);
        if (find_size(link->details, &size)) {
            cell->amount += size;
            cell->has_size = true;
        }
        stats->merged |= link->flags & COX_MERGED;
    }
}

static int check_size(const struct cox_stats *stats, struct cox_error *err)
{
    if (stats->cells.count <= COX_MOST_STATS_CELLS)
        return 0;
    cox_fail(err, E2BIG, "there are over %d pairs of a container and a value to count",
             COX_MOST_STATS_CELLS);
    return cox_error_hint(err, "select fewer, as with the filter 'select type NAME'");
}

static double life_within(const struct cox_query *window, const struct cox_catalog *catalog,
                          uint32_t container)
{
    double start = container ? catalog->containers[container].start : catalog->start;
    return COX_MIN(cox_container_end(catalog, container), window->to) -
           COX_MAX(start, window->from);
}

/* A container that is in no state all the while has had no series, but its time counts. */
static int add_idle_containers(struct cox_stats *stats, const struct cox_catalog *catalog,
                               struct cox_error *err)
{
    /* The types of state that were seen, in a list for each type of container. */
    uint32_t *next = cox_alloc(catalog->type_count, sizeof(*next));
    bool *listed = cox_alloc(catalog->type_count, sizeof(*listed));
    size_t cursor = 0;
    for (const struct cox_stats_cell *cell; (cell = cox_map_next(&stats->cells, &cursor));) {
        if (cell->value != COX_NO_STATE || listed[cell->type])
            continue;
        listed[cell->type] = true;
        next[cell->type] = next[catalog->types[cell->type].parent];
        next[catalog->types[cell->type].parent] = cell->type;
    }
    const struct cox_query *query = &stats->query;
    int result = 0;
    for (uint32_t id = 0; result == 0 && id < catalog->container_count; id++) {
        for (uint32_t type = next[catalog->containers[id].type]; type; type = next[type]) {
            if (life_within(query, catalog, id) > 0 &&
                (!query->wants || query->wants(query->wants_arg, id, type)))
                cell_for(stats, id, type, COX_NO_STATE);
        }
        result = check_size(stats, err);
    }
    free(listed);
    free(next);
    return result;
}

static int check_by(const char *by, const struct cox_catalog *catalog, struct cox_error *err)
{
    struct cox_buf choices = {0};
    bool found = !by || cox_streq(by, "container");
    for (uint32_t id = 1; !found && id < catalog->type_count; id++) {
        if (catalog->types[id].kind != COX_CONTAINER_TYPE)
            continue;
        found = cox_streq(by, catalog->types[id].name);
        cox_buf_addf(&choices, ", '%s'", catalog->types[id].name);
    }
    if (!found) {
        cox_fail(err, EINVAL, "there is no type of container '%s'", by);
        cox_error_hint(err, "statistics can be by 'container'%s", cox_buf_str(&choices));
    }
    cox_buf_free(&choices);
    return found ? 0 : -1;
}

/* What is in no container of that type has rows of its own. */
static uint32_t holder_of(const char *by, const struct cox_catalog *catalog, uint32_t container)
{
    for (uint32_t id = container; by && id; id = catalog->containers[id].parent) {
        if (cox_streq(by, catalog->types[catalog->containers[id].type].name))
            return id;
    }
    return by ? container : 0;
}

static int finish(struct cox_stats *stats, const struct cox_catalog *catalog, struct cox_error *err)
{
    if (check_by(stats->by, catalog, err) < 0 || add_idle_containers(stats, catalog, err) < 0)
        return -1;
    struct cox_stats_cell **cells = (struct cox_stats_cell **)cox_alloc(
        stats->cells.count + 1, sizeof(struct cox_stats_cell *));
    size_t count = 0;
    size_t cursor = 0;
    for (struct cox_stats_cell *cell; (cell = cox_map_next(&stats->cells, &cursor));) {
        bool counts = cell->count;
        if (cell->value == COX_NO_STATE) {
            cell->time = fmax(life_within(&stats->query, catalog, cell->container), -cell->amount);
            cell->amount += cell->time;
            cell->count = 0;
            counts |= cell->time > 0;
        }
        cell->holder = holder_of(stats->by, catalog, cell->container);
        if (counts)
            cells[count++] = cell;
    }
    stats->result = json_object();
    double from = COX_MAX(stats->query.from, catalog->start);
    cox_json_set_real(stats->result, "from", from);
    cox_json_set_real(stats->result, "to", fmax(from, COX_MIN(stats->query.to, catalog->end)));
    cox_json_set_real(stats->result, "origin", catalog->origin);
    cox_json_set_bool(stats->result, "exact", !stats->merged);
    int result = cox_stats_add_rows(stats->result, catalog, cells, count, stats->by, err);
    free((void *)cells);
    return result;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_stats *stats = arg;
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        enum cox_type_kind kind = slice->catalog->types[series->type].kind;
        if (kind == COX_STATE_TYPE)
            add_states(stats, slice, series);
        else if (kind == COX_VARIABLE_TYPE)
            add_steps(stats, slice, series);
        else if (kind == COX_EVENT_TYPE)
            add_events(stats, series);
        else
            add_links(stats, series);
        if (check_size(stats, err) < 0)
            return -1;
    }
    return slice->last ? finish(stats, slice->catalog, err) : 0;
}

struct cox_slice_sink cox_stats_sink(struct cox_stats *stats)
{
    return (struct cox_slice_sink){take, stats};
}

json_t *cox_stats_read(struct cox_timeline *timeline, const struct cox_query *query, const char *by,
                       struct cox_error *err)
{
    struct cox_stats *stats = cox_stats_create(by);
    stats->query = *query;
    stats->query.true_ends = false;
    int result = cox_timeline_read(timeline, &stats->query, cox_stats_sink(stats), err);
    json_t *json = result < 0 ? NULL : json_incref(stats->result);
    cox_stats_destroy(stats);
    return json;
}

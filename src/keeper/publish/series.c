#include "keeper/publish/series.h"

#include "base/mem.h"
#include "keeper/publish/line.h"
#include "keeper/steer/gate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN = 1 << 15, MOST_POINTS = 2048, ALL_POINTS = 1 << 16 };

static const int64_t opening_ns = 2000000000; /* for one that does not step to give a first value */

/* The values of one step that have come so far, or some of them. */
struct share {
    int64_t step, time_ns;
    double value, calls;
    uint32_t rank, givers;
    double extreme; /* of a least or greatest, over it and the steps dropped for it; else NaN */
};

struct cox_reducer {
    struct cox_scene *scene;
    const char *name;
    enum cox_subject_kind kind;
    struct cox_line *lines; /* one, or one for each rank */
    size_t line_count;

    int64_t *next_steps; /* by rank: 1 more than that of its latest value, or 0 */
    bool *publishes;     /* by rank, even if all its values so far were dropped */
    uint32_t publishers;
    bool by_stepping, by_passive;
    int64_t began_ns, closed_before;
    int64_t thinned_before[COX_TOP_LEVEL + 1]; /* some rank may have been at that level */
    struct share *open;
    size_t open_count, open_room;
};

struct cox_reducer *cox_reducer_create(struct cox_scene *scene, const char *name,
                                       enum cox_subject_kind kind)
{
    struct cox_reducer *series = cox_alloc(1, sizeof(*series));
    *series = (struct cox_reducer){scene, name, kind, .began_ns = scene->now_ns};
    series->line_count = kind == COX_SUBJECT_EACH ? COX_MIN(scene->ranks, COX_MOST_LINES) : 1;
    series->lines = cox_alloc(series->line_count, sizeof(*series->lines));
    series->next_steps = cox_alloc(scene->ranks, sizeof(*series->next_steps));
    series->publishes = cox_alloc(scene->ranks, sizeof(*series->publishes));
    return series;
}

void cox_reducer_destroy(struct cox_reducer *series)
{
    if (!series)
        return;
    for (size_t i = 0; i < series->line_count; i++)
        cox_line_free(&series->lines[i]);
    free(series->lines);
    free(series->next_steps);
    free(series->publishes);
    free(series->open);
    free(series);
}

static size_t most_points(const struct cox_scene *scene)
{
    size_t most = MOST_POINTS;
    while (most * scene->line_count > ALL_POINTS)
        most /= 2;
    return most;
}

static void add_point(struct cox_reducer *series, size_t index, const struct share *share)
{
    struct cox_scene *scene = series->scene;
    if (index >= series->line_count)
        return;
    struct cox_line *line = &series->lines[index];
    if (!line->count && scene->line_count == COX_MOST_LINES)
        return;
    scene->line_count += !line->count;
    double value = series->kind == COX_SUBJECT_MEAN ? share->value / share->calls : share->value;
    double time = cox_scene_seconds(scene, share->time_ns);
    if (line->count)
        time = COX_MAX(time, line->points[line->count - 1].time);
    cox_line_add(line, (struct cox_point){share->step, ++scene->serial, time, .value = value},
                 most_points(scene));
    int64_t rank = series->kind == COX_SUBJECT_EACH ? (int64_t)index : -1;
    cox_scene_mark(scene, (struct cox_mark){series->name, NULL, rank, share->step, share->time_ns,
                                            .value = value});
}

/* A spike on one rank is one of the least or greatest too, whatever the others had at that step. */
static double outermost(const struct cox_reducer *series, double a, double b)
{
    return series->kind == COX_SUBJECT_MAX   ? fmax(a, b)
           : series->kind == COX_SUBJECT_MIN ? fmin(a, b)
                                             : NAN;
}

static void widen(struct cox_reducer *series, double extreme)
{
    bool is_high = series->kind == COX_SUBJECT_MAX;
    cox_line_widen(series->lines, is_high ? NAN : extreme, is_high ? extreme : NAN);
}

static int by_step_and_rank(const void *left, const void *right)
{
    const struct share *a = left;
    const struct share *b = right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Leave one share for each step, in order. */
static void fold(struct cox_reducer *series)
{
    qsort(series->open, series->open_count, sizeof(*series->open), by_step_and_rank);
    size_t count = 0;
    for (size_t i = 0; i < series->open_count; i++) {
        const struct share *share = &series->open[i];
        if (!count || series->open[count - 1].step != share->step) {
            series->open[count++] = *share;
            continue;
        }
        struct share *sum = &series->open[count - 1];
        sum->value = cox_subject_reduce(series->kind, sum->value, share->value);
        sum->time_ns = COX_MAX(sum->time_ns, share->time_ns);
        sum->calls += share->calls;
        sum->givers += share->givers;
        sum->extreme = outermost(series, sum->extreme, share->extreme);
    }
    series->open_count = count;
}

static void note_thinning(struct cox_reducer *series, uint32_t level, int64_t step)
{
    int64_t *before = &series->thinned_before[COX_MIN(level, COX_TOP_LEVEL)];
    *before = COX_MAX(*before, step + 1);
}

/* The ranks are far apart. Drop steps as they would, but for the last. */
static void make_room(struct cox_reducer *series)
{
    fold(series);
    for (uint32_t level = 1; series->open_count > MOST_OPEN / 2; level++) {
        note_thinning(series, level, series->open[series->open_count - 1].step);
        size_t count = 0;
        for (size_t i = 0; i < series->open_count; i++) {
            struct share *share = &series->open[i];
            if (cox_grade(share->step) >= level || i + 1 == series->open_count)
                series->open[count++] = *share;
            else
                share[1].extreme = outermost(series, share[1].extreme, share->extreme);
        }
        series->open_count = count;
    }
}

void cox_reducer_take(struct cox_reducer *series, uint32_t rank, struct cox_board_value value)
{
    const struct cox_scene *scene = series->scene;
    if (value.step < 0 || value.step > COX_LAST_STEP)
        return;
    note_thinning(series, value.level, value.step);
    series->publishers += !series->publishes[rank];
    series->publishes[rank] = true;
    *(scene->standings[rank].presence == COX_PASSIVE ? &series->by_passive : &series->by_stepping) =
        true;
    if (!(value.count || value.is_extreme) || value.step < series->next_steps[rank])
        return;
    series->next_steps[rank] = value.step + 1;
    int64_t age_ns = COX_MAX(COX_MIN(value.time_ns, scene->now_ns - scene->origin_ns), 0);
    struct share share = {value.step,
                          scene->now_ns - age_ns,
                          value.value,
                          value.count,
                          rank,
                          value.count > 0,
                          outermost(series, isfinite(value.value) ? value.value : NAN, NAN)};
    if (series->kind == COX_SUBJECT_EACH) {
        if (value.count)
            add_point(series, rank, &share);
        else if (rank < series->line_count)
            cox_line_widen(&series->lines[rank], value.value, value.value);
        return;
    }
    if (value.step < series->closed_before) {
        widen(series, value.count ? NAN : share.extreme);
        return;
    }
    if (series->open_count == MOST_OPEN)
        make_room(series);
    if (series->open_count == series->open_room) {
        series->open_room = COX_MAX(2 * series->open_room, 16);
        series->open = cox_realloc(series->open, series->open_room, sizeof(*series->open));
    }
    series->open[series->open_count++] = share;
}

/* The first step for which the rank may still give a value. */
static int64_t horizon_of(const struct cox_reducer *series, uint32_t rank)
{
    const struct cox_scene *scene = series->scene;
    const struct cox_news_standing *standing = &scene->standings[rank];
    bool is_opening = series->by_passive && scene->now_ns - series->began_ns < opening_ns;
    switch (standing->presence) {
    case COX_UNHEARD:
        return cox_scene_is_opening(scene) ? 0 : INT64_MAX;
    case COX_STEPPING:
        return series->by_stepping || is_opening ? standing->step : INT64_MAX;
    case COX_PASSIVE:
        return series->publishes[rank] || is_opening ? series->next_steps[rank] : INT64_MAX;
    default:
        return INT64_MAX;
    }
}

static bool is_exact(const struct cox_reducer *series, const struct share *share,
                     int64_t broken_step)
{
    if (share->givers >= series->publishers)
        return true;
    for (uint32_t level = cox_grade(share->step) + 1; level <= COX_TOP_LEVEL; level++) {
        if (share->step < series->thinned_before[level])
            return false;
    }
    return share->givers && share->step < broken_step;
}

static void close_steps(struct cox_reducer *series)
{
    const struct cox_scene *scene = series->scene;
    int64_t horizon = INT64_MAX;
    int64_t broken_step = INT64_MAX;
    for (uint32_t rank = 0; rank < scene->ranks; rank++) {
        int64_t step = horizon_of(series, rank);
        horizon = COX_MIN(horizon, step);
        if (scene->standings[rank].presence == COX_BROKEN_OFF && series->publishes[rank])
            broken_step = COX_MIN(broken_step,
                                  COX_MAX(scene->standings[rank].step, series->next_steps[rank]));
    }
    if (horizon <= series->closed_before)
        return;
    fold(series);
    size_t count = 0;
    for (; count < series->open_count && series->open[count].step < horizon; count++) {
        series->closed_before = series->open[count].step + 1;
        widen(series, series->open[count].extreme);
        if (is_exact(series, &series->open[count], broken_step))
            add_point(series, 0, &series->open[count]);
    }
    series->open_count -= count;
    memmove(series->open, series->open + count, series->open_count * sizeof(*series->open));
}

void cox_reducer_settle(struct cox_reducer *series)
{
    if (series->open_count)
        close_steps(series);
    size_t most = most_points(series->scene);
    for (size_t i = 0; i < series->line_count; i++) {
        if (series->lines[i].count > most)
            cox_line_fit(&series->lines[i], most, ++series->scene->serial);
    }
}

void cox_reducer_describe(const struct cox_reducer *series, int64_t after, json_t *lines)
{
    static const char *const reductions[] = {"sum", "min", "max", "mean", "each"};
    for (size_t i = 0; i < series->line_count; i++) {
        json_t *columns = cox_line_describe(&series->lines[i], after);
        if (!columns)
            continue;
        json_t *line =
            json_pack("{s:s, s:s, s:o}", "name", series->name, "reduction",
                      reductions[series->kind - COX_SUBJECT_SUM], "rank",
                      series->kind == COX_SUBJECT_EACH ? json_integer((json_int_t)i) : json_null());
        json_object_update_new(line, columns);
        json_array_append_new(lines, line);
    }
}

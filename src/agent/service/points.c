#include "agent/service/points.h"

#include "base/mem.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

size_t cox_points_limit(size_t width)
{
    return COX_MAX((size_t)4096, 1024 * width);
}

static void mark_extremes(const struct cox_points *series, size_t start, size_t end, bool *keep)
{
    size_t width = series->width;
    for (size_t column = 0; column < width; column++) {
        const double *values = series->values + column;
        size_t low = start;
        size_t high = start;
        for (size_t i = start + 1; i < end; i++) {
            if (values[i * width] < values[low * width] || isnan(values[low * width]))
                low = i;
            if (values[i * width] > values[high * width] || isnan(values[high * width]))
                high = i;
        }
        keep[low] = keep[high] = true;
    }
}

/* Runs start at multiples of their length, which only doubles, so the extremes of a run are among
 * those of the shorter runs that it is made of. */
static void thin(struct cox_points *series)
{
    bool *keep = cox_alloc(series->count, sizeof(*keep));
    keep[0] = keep[series->count - 1] = true;
    for (size_t start = 0, end = 0; start < series->count; start = end) {
        int64_t next_run = (series->rows[start] / series->run + 1) * series->run;
        while (end < series->count && series->rows[end] < next_run)
            end++;
        mark_extremes(series, start, end, keep);
    }
    size_t kept = 0;
    for (size_t i = 0; i < series->count; i++) {
        if (!keep[i])
            continue;
        memmove(series->values + kept * series->width, series->values + i * series->width,
                series->width * sizeof(double));
        series->rows[kept++] = series->rows[i];
    }
    series->count = kept;
    free(keep);
}

static void make_room(struct cox_points *series)
{
    size_t limit = cox_points_limit(series->width);
    if (series->capacity < limit) {
        series->capacity = COX_MIN(series->capacity * 2 + 16, limit);
        series->values =
            cox_realloc(series->values, series->capacity, series->width * sizeof(double));
        series->rows = cox_realloc(series->rows, series->capacity, sizeof(*series->rows));
        return;
    }
    series->run = COX_MAX(series->run, (int64_t)2);
    for (thin(series); series->count > limit / 4 * 3; thin(series))
        series->run *= 2;
    series->thinnings++;
}

void cox_points_add(struct cox_points *series, const double *point)
{
    if (series->count == series->capacity)
        make_room(series);
    memcpy(series->values + series->count * series->width, point, series->width * sizeof(double));
    series->rows[series->count++] = series->row_count++;
}

void cox_points_widen(struct cox_points *series)
{
    size_t old = series->width++;
    series->values = cox_realloc(series->values, series->capacity + 1, (old + 1) * sizeof(double));
    for (size_t i = series->count; i > 0; i--) {
        double *point = series->values + (i - 1) * series->width;
        memmove(point, series->values + (i - 1) * old, old * sizeof(double));
        point[old] = NAN;
    }
}

void cox_points_free(struct cox_points *series)
{
    free(series->values);
    free(series->rows);
    *series = (struct cox_points){0};
}

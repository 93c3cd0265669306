#include "keeper/publish/line.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>

json_t *cox_live_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static struct cox_point joined(struct cox_point earlier, struct cox_point later)
{
    later.low = fmin(earlier.low, later.low);
    later.high = fmax(earlier.high, later.high);
    return later;
}

void cox_line_fit(struct cox_line *line, size_t most_points, int64_t serial)
{
    while (line->count > most_points) {
        size_t count = (line->count + 1) / 2;
        for (size_t i = 0; i < count; i++) {
            line->points[i] =
                joined(line->points[2 * i], line->points[COX_MIN(2 * i + 1, line->count - 1)]);
            line->points[i].serial = serial;
        }
        line->in_last += line->count % 2 ? 0 : UINT64_C(1) << line->halvings;
        line->halvings += line->halvings < 62;
        line->count = count;
    }
    if (line->room > 2 * most_points) {
        line->room = most_points + 1;
        line->points = cox_realloc(line->points, line->room, sizeof(*line->points));
    }
}

void cox_line_widen(struct cox_line *line, double low, double high)
{
    if (!line->is_widened)
        line->next_low = line->next_high = NAN;
    line->is_widened = true;
    line->next_low = isfinite(low) ? fmin(line->next_low, low) : line->next_low;
    line->next_high = isfinite(high) ? fmax(line->next_high, high) : line->next_high;
}

void cox_line_add(struct cox_line *line, struct cox_point point, size_t most_points)
{
    cox_line_widen(line, point.value, point.value);
    point.low = line->next_low;
    point.high = line->next_high;
    line->is_widened = false;
    if (line->count && line->in_last < UINT64_C(1) << line->halvings) {
        line->points[line->count - 1] = joined(line->points[line->count - 1], point);
        line->in_last++;
        return;
    }
    if (line->count == line->room) {
        line->room = COX_MAX(COX_MIN(2 * line->room, most_points), line->count) + 1;
        line->points = cox_realloc(line->points, line->room, sizeof(*line->points));
    }
    line->points[line->count++] = point;
    line->in_last = 1;
    cox_line_fit(line, most_points, point.serial);
}

json_t *cox_line_describe(const struct cox_line *line, int64_t after)
{
    size_t from = line->count;
    while (from && line->points[from - 1].serial > after)
        from--;
    if (from == line->count)
        return NULL;
    json_t *columns[] = {json_array(), json_array(), json_array(), json_array(), json_array()};
    for (const struct cox_point *point = line->points + from; point < line->points + line->count;
         point++) {
        double numbers[] = {round(point->time * 1e6) / 1e6, point->value, point->low, point->high};
        json_array_append_new(columns[0], json_integer(point->step));
        for (size_t i = 0; i < COX_COUNT(numbers); i++)
            json_array_append_new(columns[i + 1], cox_live_number(numbers[i]));
    }
    return json_pack("{s:I, s:o, s:o, s:o, s:o, s:o}", "from", (json_int_t)from, "step", columns[0],
                     "time", columns[1], "value", columns[2], "low", columns[3], "high",
                     columns[4]);
}

void cox_line_free(struct cox_line *line)
{
    free(line->points);
    *line = (struct cox_line){0};
}

/* line.h - the history of one series, or of one rank's part of it, in a bounded number of points.
 *
 * When the line is full, neighbours are joined. A *serial* says when something last changed, so a
 * viewer that knows the latest that it has seen can be given just the rest. */
#ifndef COX_PUBLISH_LINE_H
#define COX_PUBLISH_LINE_H

#include "base/json.h"

struct cox_point {
    int64_t step, serial;
    double time, value, low, high;
};

/* A zeroed struct is an empty line. */
struct cox_line {
    struct cox_point *points;
    size_t count, room;
    uint64_t halvings, in_last; /* a point stands for 2^halvings values, and the last for these */
    bool is_widened;
    double next_low, next_high; /* what the next point must then span */
};

/* `low` and `high` are ignored. `most_points` is 2 or more. */
void cox_line_add(struct cox_line *line, struct cox_point point, size_t most_points);
/* For steps that have no point. Either may be NaN, if nothing is known of it. */
void cox_line_widen(struct cox_line *line, double low, double high);
void cox_line_fit(struct cox_line *line, size_t most_points, int64_t serial);
/* `from` and the columns of what has changed since `after`, or NULL if nothing has. */
json_t *cox_line_describe(const struct cox_line *line, int64_t after);
void cox_line_free(struct cox_line *line);

json_t *cox_live_number(double number); /* null unless it is finite */

#endif

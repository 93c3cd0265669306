/* points.h - any number of points, kept in bounded memory. No I/O.
 *
 * When there are too many, each run of rows is reduced to the rows in which some value is lowest
 * or highest. A spike of one row therefore always stays, and every point is a real row. */
#ifndef COX_SERVICE_SERIES_H
#define COX_SERVICE_SERIES_H

#include <stddef.h>
#include <stdint.h>

enum { COX_MAX_CURVES = 16 };

/* Zeroed but for `width`, it is empty. */
struct cox_points {
    size_t width;   /* values in a point: x, then up to COX_MAX_CURVES of y */
    double *values; /* point after point; NaN is a gap */
    int64_t *rows;  /* which row each point was, from 0 */
    size_t count, capacity;
    int64_t row_count; /* all that were added */
    int64_t run;       /* rows in a run at the last thinning */
    int64_t thinnings;
};

size_t cox_points_limit(size_t width); /* `count` never exceeds it */
void cox_points_add(struct cox_points *series, const double *point);
void cox_points_widen(struct cox_points *series); /* by a last value, a gap so far */
void cox_points_free(struct cox_points *series);

#endif

/* columns.h - the numbers in a file that a program is still writing. No I/O.
 *
 * A log is rarely one table. Lines are therefore sorted into tables by their form, and the plot is
 * of the longest that has the wanted columns; banners, warnings and summaries fall elsewhere. */
#ifndef COX_SERVICE_COLUMNS_H
#define COX_SERVICE_COLUMNS_H

#include "agent/service/points.h"
#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>
#include <sys/types.h>

enum { COX_ROW_NUMBER = -1, COX_NO_COLUMN = -2 };

struct cox_column_table {
    int64_t serial;        /* differs between tables, and when one gains a curve */
    struct cox_strv names; /* a column without one has its number */
    /* For each value of a point: an index into `names`, or one of the above. */
    ssize_t sources[1 + COX_MAX_CURVES];
    struct cox_points series;
};

struct cox_columns;

/* `x` is a column's name or number from 1, "0" for the row, or NULL. `y` is up to COX_MAX_CURVES
 * of those, or empty. docs/probe.md gives the defaults. */
struct cox_columns *cox_columns_create(const char *x, const struct cox_strv *y);
void cox_columns_destroy(struct cox_columns *columns); /* accepts NULL */

/* The result does not depend on how the bytes are cut. */
void cox_columns_feed(struct cox_columns *columns, const char *data, size_t size);

/* The table to plot, valid until the next feed; NULL if there is no number yet. `problem->code` is
 * 0, or `problem` says why there is nothing to plot. */
const struct cox_column_table *cox_columns_best(const struct cox_columns *columns,
                                                struct cox_error *problem);
/* Whether a last line waits for its end. It may be half written, so it is not used. */
bool cox_columns_unfinished(const struct cox_columns *columns);

#endif
